"""`acp:COMMAND`: run an agent in our sandbox, with a private home, and talk to it over its stdin and stdout."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import EngineError, UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import EngineOptions, Tier
from truefleet.core.threads import offload
from truefleet.engines.acp.agents import KNOWN_AGENTS, AgentProfile
from truefleet.engines.acp.home import copy_home
from truefleet.engines.acp.stream import AcpStream
from truefleet.engines.base import Charged, Job, Listener, Outcome, Worker
from truefleet.engines.cli_errors import notice_in
from truefleet.engines.cli_home import link
from truefleet.engines.cli_login import LoginFile, RefreshLock, SharedLogin
from truefleet.engines.cli_sessions import Session, in_session
from truefleet.engines.cli_settings import tier_of
from truefleet.engines.cli_stream import StepCap
from truefleet.engines.command import LONGEST_DETAIL, exported, room_for
from truefleet.workspace import process
from truefleet.workspace.copy import discard
from truefleet.workspace.room import Room
from truefleet.workspace.sandbox.environment import create_home
from truefleet.workspace.sandbox.named_programs import named_programs
from truefleet.workspace.sandbox.toolchains import installation

_BASE_URL = r"""(?i)(?:base_?url|_host|endpoint)["']?\s*[:=]\s*["']?(https?://[^\s"',]+)"""
_KEY = r"""(?i)(api_?key(_command)?|bearer_token)["']?\s*[:=]\s*["']?[^\s"',]"""
_NOTES = ".truefleet-notes.json"
_EXIT_SECONDS = 3  # for the agent to save its conversation and exit, after we close the connection


class _Notes(msgspec.Struct, frozen=True):
    """What we keep beside an agent's conversation."""

    folder: str = ""  # the name of its last home's parent folder. Some agents record their files by absolute path
    total_usd: float = 0.0


def _new_folder(parent: Path, name: str) -> Path:
    """Create the folder `name` in `parent`, or one with a random name if `name` is empty or taken."""
    parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (parent / name).mkdir(mode=0o700)
        return parent / name
    return Path(tempfile.mkdtemp(prefix=".truefleet-", dir=parent))


class AcpAgent(Worker):
    short_name = ""
    billing: Literal["free", "plan", "metered"] = "plan"
    tier: Tier = "high"
    slots = 4
    asks_permission = True
    reply_timeout = 600.0  # seconds to wait for the agent's first output or action

    def __init__(self, argument: str, options: EngineOptions) -> None:
        super().__init__(argument, options)
        if self.short_name and argument:
            raise UsageError(f"`{self.short_name}` takes its model from its own settings. Leave out `:{argument}`.")
        if not (self.short_name or argument.strip()):
            raise UsageError("The engine `acp` needs a command, as in --engine 'acp:my-agent --acp'.")
        self.profile = profile = KNOWN_AGENTS.get(self.short_name) or AgentProfile(argument)
        self.command = argument or options.command or profile.command
        program = self.command.split()[0]
        self.path = Path(found).absolute() if (found := shutil.which(program)) else None
        if self.short_name and not (self.path or options.command):
            raise UsageError(f"`{program}` is not on PATH. Install it, or name another engine.")
        login = options.login or profile.login
        self.login = Path.home() / Path(login).expanduser() if login else None
        if self.login and not self.login.is_relative_to(Path.home()):
            raise UsageError(f"An agent's `login` must be a file in your home folder, and {login} is not.")
        self.variables = exported(*profile.passed, *(profile.keys if options.billing == "key" else ()))
        self._read_settings()

    def _read_settings(self) -> None:
        """Read a known agent's settings and variables, to find where its requests go and whether it uses an API key."""
        files = [*self._matches(self.profile.copied), *filter(None, [self.login])]
        texts = [path.read_text(errors="replace") for path in files if path.is_file()]
        variables = [f"{name}={value}" for name, value in self.variables.items() if name != self.profile.plan_key]
        text = "\n".join([*texts, *variables])
        self.urls = re.findall(_BASE_URL, text)
        self.billing = "metered" if self.options.billing == "key" or re.search(_KEY, text) else "plan"
        is_first_party = all(map(self._is_first_party, self.urls)) and not self.profile.names_external_provider(text)
        self.tier = self.profile.tier if is_first_party else "medium"

    def _is_first_party(self, url: str) -> bool:
        with suppress(ValueError):
            host = urlsplit(url).hostname or ""
            return tier_of(url, "") == "high" or any(fnmatchcase(host, each) for each in self.profile.hosts)
        return False

    @staticmethod
    def _matches(globs: tuple[str, ...]) -> list[Path]:
        return [path for pattern in globs for path in Path.home().glob(pattern)]

    async def work(self, job: Job, room: Room, report: Listener) -> Outcome:
        if room.sandbox.name == "none":
            raise EngineError("rejected", f"`{self.command}` needs our sandbox, which is off. Leave out --no-sandbox.")
        return await in_session(job, room_for(job, room, self.options), report, self._work)

    async def _work(self, job: Job, room: Room, report: Listener, session: Session) -> Outcome:
        stream = AcpStream(job, room.seen_root, report)
        try:
            async with self._prepared_room(room, session, stream) as (prepared, home):
                outcome = await self._run_agent(prepared, home, stream, session.id)
            if not stream.steps and (notice := notice_in(outcome.answer)):
                raise notice
        except StepCap:
            return stream.outcome
        except EngineError as error:
            remedy = self.profile.log_in if error.fault == "auth" else "Check that it works by itself"
            message = f"{self.command}: {str(error)[:LONGEST_DETAIL].rstrip('. ')}. {remedy}."
            if stream.cost_usd:
                raise Charged(error.fault, message, stream.outcome, error.retry_after) from None
            raise EngineError(error.fault, message, retry_after=error.retry_after, unbilled=not stream.steps) from None
        return outcome

    @asynccontextmanager
    async def _prepared_room(self, room: Room, session: Session, stream: AcpStream) -> AsyncIterator[tuple[Room, Path]]:
        """Yield the agent's room, and a home that holds its conversation so far. Save the conversation afterwards."""
        notes = session.files / _NOTES
        kept = msgspec.json.decode(notes.read_bytes(), type=_Notes) if notes.exists() else _Notes()
        folder, stream.total_usd = _new_folder(room.spool, kept.folder), kept.total_usd
        home, user_home = folder / "home", Path.home()
        copied = [path for path in self._matches(self.profile.copied) if path.is_file()]
        named = [
            path for path in (Path(each).expanduser() for each in self.options.read) if path.is_relative_to(user_home)
        ]
        linked = [*self._matches(self.profile.linked), *(path for path in named if path.exists())]
        ours = [path.relative_to(user_home) for path in filter(None, [*copied, *linked, self.login])]
        try:
            create_home(home, is_layered=bool(room.mounted_at))
            ours += [*(path.relative_to(home) for path in home.iterdir()), Path(_NOTES)]
            await offload(lambda: copy_home(session.files, home, ours))
            for path in copied:
                replace_file(home / path.relative_to(user_home), path.read_bytes())
            login = self._shared_login(home)
            for path in linked:
                link(home / path.relative_to(user_home), path)
            env = {**room.env, **self.variables, **self.profile.fixed, "HOME": str(home)}
            program = (self.path, *installation(self.path)) if self.path else ()
            read = (*room.read, *linked, *program, *named_programs(self.command, never=[state_dir()]))
            given = [path.read_text(errors="replace") for path in named if path.is_file()]
            hosts = room.hosts.adding(
                self.profile.hosts, [self.command, *self.urls, *re.findall(_BASE_URL, "\n".join(given))]
            )
            async with login.shared() if login else nullcontext():
                yield replace(room, env=env, read=read, hosts=hosts, admit=login.admit if login else None), home
        finally:
            if stream.replied.is_set():
                copy_home(home, session.files, ours)
                replace_file(notes, msgspec.json.encode(_Notes(folder.name, stream.total_usd)))
                session.keep(stream.session)
            discard(folder)

    def _shared_login(self, home: Path) -> SharedLogin | None:
        if not self.login:
            return None
        (private := home / self.login.relative_to(Path.home())).parent.mkdir(parents=True, exist_ok=True)
        lock = RefreshLock([self.login.with_name(".truefleet-refresh.lock")])
        return SharedLogin(LoginFile(self.login), private, home.parent, lock)

    async def _run_agent(self, room: Room, home: Path, stream: AcpStream, earlier_session: str) -> Outcome:
        from truefleet.engines.acp.client import Dialogue, Pipes  # the library takes a second to import

        pipes, argv = Pipes(stream), ("/bin/sh", "-c", self.command)
        dialogue = Dialogue(pipes, str(room.as_seen(room.cwd)))
        running = asyncio.create_task(
            room.run(argv, timeout=stream.job.timeout, write=[home], on_line=pipes.on_line, on_input=pipes.on_input)
        )
        talking = asyncio.create_task(dialogue.converse(earlier_session))
        ends: list[asyncio.Future[Any]] = [running, talking, dialogue.failure]
        try:
            await asyncio.wait(ends, timeout=self.reply_timeout, return_when=asyncio.FIRST_COMPLETED)
            if not (stream.replied.is_set() or any(each.done() for each in ends)):
                raise stream.no_reply_error(self.reply_timeout)
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            if dialogue.failure.done():
                raise dialogue.failure.result()
            if running.done():  # its last answer may still be on its way through the library
                ended = running.result()
                await asyncio.wait([talking], timeout=0.5)
                if not talking.done():
                    stderr = process.excerpt(ended.stderr, LONGEST_DETAIL - 100)
                    return stream.conclude(ended.code, timed_out=ended.timed_out, stderr=stderr)
            talking.result()
            return stream.outcome
        finally:
            try:
                talking.cancel()
                await dialogue.close(is_alive=not running.done())
                await asyncio.wait([running], timeout=_EXIT_SECONDS)
            finally:
                running.cancel()
                await asyncio.gather(running, talking, return_exceptions=True)


class Copilot(AcpAgent):
    short_name = "copilot"


class Cursor(AcpAgent):
    short_name = "cursor"


class Goose(AcpAgent):
    short_name = "goose"


class Cline(AcpAgent):
    short_name = "cline"


class QwenCode(AcpAgent):
    short_name = "qwen-code"
