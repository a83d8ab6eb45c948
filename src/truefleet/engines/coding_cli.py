"""Run a coding CLI. Each CLI has a subclass of `CodingCli` that describes it, and a `Stream` that reads it."""

import asyncio
import os
import re
import shutil
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.errors import EngineError, Fault, UsageError
from truefleet.core.options import EngineOptions, Tier
from truefleet.core.threads import offload
from truefleet.engines.base import Charged, Job, Listener, Outcome, Worker
from truefleet.engines.cli_home import PrivateHome, private_home, removing_empty
from truefleet.engines.cli_login import LoginFile, LoginStore, RefreshLock, SharedLogin
from truefleet.engines.cli_sessions import Session, in_session
from truefleet.engines.cli_settings import urls_in
from truefleet.engines.cli_stream import StepCap, Stream
from truefleet.engines.cloud_credentials import Cloud
from truefleet.engines.command import LONGEST_DETAIL, brief, exported, room_for, run_text, with_prompt
from truefleet.engines.transcript_follower import following
from truefleet.engines.vendor_hosts import KNOWN_VENDORS
from truefleet.workspace import process
from truefleet.workspace.room import Room
from truefleet.workspace.sandbox import Access
from truefleet.workspace.sandbox.environment import environment
from truefleet.workspace.sandbox.toolchains import installation

Account = Literal["plan", "metered"] | None  # None means logged out
_NAMES_A_FILE = r"_(CERT|CERTIFICATE|CERTIFICATE_PATH|CLIENT_KEY|BUNDLE|CREDENTIALS|TOKEN_FILE)$"

_REMEDIES: dict[Fault, str] = {
    "billing": "Add credit with the vendor, or use another engine.",
    "quota": "Wait for the reset, or use another engine.",
    "rate_limit": "Wait, or run fewer agents at once.",
    "outage": "Try again later. If it lasts, check the network.",
    "cap": "Resume the run to go on, with a higher --budget if that is spent.",
    "overflow": "Split the task, or use a model with a larger window.",
}
_LOGIN_SECONDS = 20


class Launch(Struct, frozen=True):
    is_confined: bool  # by our sandbox
    session: str  # the id of the conversation to continue, if any
    new_session: str  # the id for a new one, if the CLI lets us choose it


class CodingCli(Worker):
    program: ClassVar[str]
    install: ClassVar[str]
    reads_without_shell: ClassVar[bool] = False  # a read-only job needs no shell or web tool
    update: ClassVar[tuple[str, ...]]  # the command that updates it
    log_in: ClassVar[str]
    stream: ClassVar[type[Stream]]
    passed: ClassVar[tuple[str, ...]] = ()  # globs for the variables that it always gets
    fixed: ClassVar[dict[str, str]] = {}  # the variables that we set
    folder: ClassVar[str]  # the CLI's own folder, relative to the home folder
    folder_variable: ClassVar[str] = ""  # the variable that overrides that folder's path
    settings: ClassVar[tuple[str, ...]] = ()  # globs in that folder, shared read-only
    sessions: ClassVar[str]  # the subfolder that holds its conversations
    login: ClassVar[str] = ""  # the file in that folder which it must be able to refresh
    refresh_lock: ClassVar[str] = ""  # the subfolder that it creates while it refreshes, if any
    litter: ClassVar[tuple[str, ...]] = ()  # globs for empty files and folders that it may leave in the project
    has_sandbox: ClassVar[bool] = True  # it has its own, and refuses to run where that cannot be enforced

    hosts: tuple[str, ...] = KNOWN_VENDORS  # the hosts it needs, besides those named in its settings and variables
    urls: tuple[str, ...] = ()  # of its provider, where no setting names them
    keys: tuple[str, ...]  # variables that would make it bill by the token
    tier: Tier = "high"
    slots = 4
    keeps_budget = reports_calls = True
    stops_itself = False
    provider = ""  # with `model`, its entry in the price table; empty where that cannot be known
    model = ""
    borrows_login = False  # `sign_in` gives it a token that it cannot refresh
    reply_timeout = 300.0  # seconds to wait for the model's first reply, or for one after a failure

    def __init__(self, argument: str, options: EngineOptions) -> None:
        super().__init__(argument, options)
        self.billing = "metered" if options.billing == "key" else "plan"
        self.command = options.command  # a shell command that replaces our own command line
        self.wanted: tuple[str, ...] = ()  # variables that its settings name
        self.cloud: Cloud | None = None  # the cloud that hosts its model, if not its vendor's own service
        self.settings_env: dict[str, str] = {}  # variables that its settings set
        self._first: Stream | None = None
        self.configure()
        if self.cloud:
            self.billing, self.hosts = "metered", self.cloud.hosts
        found = shutil.which(self.program)
        self.path = Path(found).absolute() if found else None
        if self.command:
            self.keeps_budget, self.reports_calls, self.provider = False, False, ""
            if argument:
                raise UsageError(
                    f"`{self.program}` is set to run as `{self.command}`, so we cannot choose its model. "
                    f"Use the engine `{self.program}`, and name {argument} in that command."
                )
        elif not found:
            raise UsageError(
                f"`{self.program}` is not on PATH. Install it with `{self.install}`, then `{self.log_in}`."
            )

    @abstractmethod
    def configure(self) -> None:
        """Read the CLI's settings to learn where its requests go, and whether they hold a key that is billed."""

    @abstractmethod
    async def account(self) -> Account:
        """Ask the CLI's status command how its stored login is billed."""

    @abstractmethod
    def arguments(self, job: Job, room: Room, launch: Launch) -> list[str]:
        """Return the CLI's arguments. Sandboxes do not nest, so the CLI's own must be on only if ours is off."""

    def prepare(self, job: Job, private: PrivateHome, room: Room) -> Room:
        """Add whatever else this CLI needs to its private home and to its room."""
        return room

    def move_session(self, files: Path, old: str, new: str) -> None:
        """Make a conversation that worked in the folder `old` continue in `new`. `files` holds only regular files.

        Raise `OSError` if that cannot be done.
        """

    def autoloaded(self, folder: Path) -> list[Path]:
        """Return the files in a project folder that the CLI would load automatically, whatever we tell it."""
        return []

    def redirecting_settings(self, folder: Path) -> list[Path]:
        """Return a project folder's settings files that redirect the user's own CLI. A job does not load them."""
        return []

    def login_store(self) -> LoginStore:
        return LoginFile(self.own_folder() / self.login)

    def refresh_locks(self) -> list[Path]:
        """Return the lock folders that must be created before the user's login is refreshed."""
        return [self.own_folder() / ".truefleet-refresh.lock"]

    async def sign_in(self, private: PrivateHome) -> None:
        """Put in the private home what the CLI needs to sign in, besides its login."""
        if cloud := self.cloud:
            await offload(lambda: cloud.sign_in({**os.environ, **self.settings_env}, private.home))

    @classmethod
    def own_folder(cls) -> Path:
        return Path(os.environ.get(cls.folder_variable) or Path.home() / cls.folder).absolute()

    @classmethod
    async def is_logged_in(cls) -> bool:
        try:
            engine = cls("", EngineOptions())
        except UsageError:
            return False
        # paying by the token needs the user's consent
        return engine.billing == "plan" and await engine.account() == "plan"

    async def start(self, report: Listener) -> None:
        if self.billing == "plan" and self.path and self.own_folder().exists() and await self.account() == "metered":
            self.billing = "metered"
        if self.billing == "metered" and self.options.billing != "key":
            through = self.cloud.name if self.cloud else "a key in its own login or settings"
            report(f"billed by the token, through {through}")

    async def version(self) -> str:
        """Return the CLI's version, or "" if it reports none."""
        code, output = await self.ask("--version")
        found = re.search(r"(?m)^[\w -]*?(\d+\.\d+[\w.-]*)", output)
        return found[1] if found and not code else ""

    async def ask(self, *arguments: str, more_variables: Mapping[str, str] = {}) -> tuple[int, str]:
        """Run the CLI with a job's variables but the real home, and return its exit code and output."""
        with self.own_command(*arguments) as command:
            ended = await process.run(replace(command, env={**command.env, **more_variables}), command.cwd)
            return ended.code, ended.excerpt(10_000)

    @contextmanager
    def own_command(self, *arguments: str) -> Iterator[process.Command]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            env = self._variables({**environment(Access(scratch=folder, network=True)), **exported(*self.options.env)})
            env |= exported("HOME", self.folder_variable, "XDG_*_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
            yield process.Command((self.program, *arguments), folder, env, timeout=_LOGIN_SECONDS)

    @property
    def can_forgo_shell(self) -> bool:
        return self.reads_without_shell and not self.command

    @property
    def learns_price(self) -> bool:
        return bool(self.provider and not self.model)

    async def work(self, job: Job, room: Room, report: Listener) -> Outcome:
        self._check(job, room)
        return await in_session(job, room, report, self._work)

    async def _work(self, job: Job, room: Room, report: Listener, session: Session) -> Outcome:
        stream = self.stream(job, room.seen_root, report)
        room = room_for(job, room, self.options)
        if room.network:
            await self._wait_for_first_job(stream)
        try:
            return await self._run(job, room, stream, session)
        except StepCap:
            return stream.outcome
        except EngineError as error:
            message = f"{self.program}: {str(error)[:LONGEST_DETAIL].rstrip('. ')}. {self._remedy(error.fault)}"
            if stream.is_billed and (stream.steps or stream.cost_usd):
                raise Charged(error.fault, message, stream.outcome, error.retry_after) from None
            unbilled = error.unbilled and not (stream.steps or stream.answer or stream.cost_usd)
            raise EngineError(error.fault, message, retry_after=error.retry_after, unbilled=unbilled) from None
        finally:
            stream.replied.set()

    def _check(self, job: Job, room: Room) -> None:
        if room.sandbox.name == "none" and (self.command or (job.writes and not self.has_sandbox)):
            raise EngineError(
                "rejected",
                f"`{self.command or self.program}` has no sandbox of its own that we can rely on, and ours is off. "
                "Leave out --no-sandbox, or run it unconfined on purpose, as a `cmd:` engine.",
            )
        folders = [folder for folder in (room.cwd, *room.cwd.parents) if folder.is_relative_to(room.root)]
        if unsafe := [path for folder in folders for path in self.autoloaded(folder)]:
            raise EngineError(
                "rejected",
                f"`{self.program}` cannot be kept from loading {brief(str(unsafe[0].relative_to(room.root)))}, which "
                "could take your login or key. Move what you trust of it to your own settings, or use another engine.",
            )
        checkout = room.checkout or room.root  # which also has the settings that git ignores
        if found := [
            path for folder in folders for path in self.redirecting_settings(checkout / folder.relative_to(room.root))
        ]:
            raise EngineError(
                "rejected",
                f"{brief(str(found[0].relative_to(checkout)))} sends your own `{self.program}` to another provider or "
                "account than a job would use. If you trust it, put the same in your own settings or variables.",
            )

    async def _wait_for_first_job(self, stream: Stream) -> None:
        """Let the first job renew an expired login alone: without our proxy, nothing else serialises refreshes."""
        self._first = self._first or stream
        if self._first is not stream and self.login and self.login_store().read():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._first.replied.wait(), _LOGIN_SECONDS)

    def _variables(self, given: dict[str, str]) -> dict[str, str]:
        env = {name: value for name, value in given.items() if name not in self.keys}
        cloud_variables = self.cloud.variables if self.cloud else ()
        return env | exported(*self.passed, *self.wanted, *cloud_variables) | self._given_keys() | self.fixed

    def _given_keys(self) -> dict[str, str]:
        return exported(*self.keys) if self.options.billing == "key" else {}

    async def _run(self, job: Job, room: Room, stream: Stream, session: Session) -> Outcome:
        is_layered = bool(room.mounted_at)
        with private_home(room.spool, self.folder, self.own_folder(), self.settings, is_layered=is_layered) as private:
            await self.sign_in(private)
            login = self._shared_login(private)
            room = replace(self._prepared_room(job, room, private), admit=login.admit if login else None)
            (private.config / self.sessions).symlink_to(session.files)
            write = (private.home, private.config, session.files)
            async with login.shared() if login else nullcontext():
                try:
                    with removing_empty(room.cwd, self.litter):
                        if not self.command:
                            return await self._launch(job, room, stream, session, write)
                        stream.report(f"$ {self.command}")
                        return await run_text(with_prompt(self.command), job, room, name=self.program, write=write)
                except EngineError as error:
                    # The CLI lost a race to refresh, or the credentials that we gave it have expired.
                    has_expired = stream.steps and (self.cloud or self.borrows_login)
                    if error.fault == "auth" and (has_expired or (login and await login.has_been_renewed())):
                        raise EngineError("outage", "its login was renewed while it worked", retry_after=0) from None
                    raise

    def _shared_login(self, private: PrivateHome) -> SharedLogin | None:
        """Return the login for one job, or None with a key or a cloud, since some CLIs would prefer the login."""
        if not self.login or self._given_keys() or self.cloud or self.borrows_login:
            return None
        own_lock = private.config / self.refresh_lock if self.refresh_lock else None
        lock = RefreshLock(self.refresh_locks())
        return SharedLogin(self.login_store(), private.config / self.login, private.config.parent, lock, own_lock)

    def _prepared_room(self, job: Job, room: Room, private: PrivateHome) -> Room:
        """Return the room with the CLI's variables, the files that it reads and the hosts that it needs."""
        own = self._variables({})
        env = self._variables(dict(room.env)) | {"HOME": str(private.home)}
        if self.folder_variable:
            env[self.folder_variable] = str(private.config)
        program = (self.path, *installation(self.path)) if self.path else ()
        named = [Path(value) for name, value in (own | self.settings_env).items() if re.search(_NAMES_A_FILE, name)]
        named = [path for path in named if path.is_absolute() and os.path.isfile(path)]  # noqa: PTH113
        room = self.prepare(
            job, private, replace(room, env=env, read=(*room.read, *program, *named, *private.settings))
        )
        return replace(room, hosts=room.hosts.adding(self.hosts, self._texts_with_urls(room, private)))

    def _texts_with_urls(self, room: Room, private: PrivateHome) -> list[str]:
        """Return the texts in which the user may have named a base URL or an MCP server: its variables and settings."""
        files = (*private.settings, *private.config.glob("settings.json"))
        files += tuple(path for path in room.read if path.parent.name == self.program)
        kinds = (".json", ".jsonc", ".toml", ".env")
        settings = [
            path for path in files if path.name.endswith(kinds) and path.name != "models.json" and path.is_file()
        ]
        urls = [url for path in settings for url in urls_in(path.read_text(errors="replace"))]
        return [*map("=".join, room.env.items()), *self.urls, *urls]

    async def _launch(self, job: Job, room: Room, stream: Stream, session: Session, write: Sequence[Path]) -> Outcome:
        """Run the CLI, and stop it if it keeps waiting for its model. Some would wait silently for hours."""
        limit = asyncio.timeout(self.reply_timeout)
        launch = Launch(room.sandbox.name != "none", session.id, stream.session)

        def on_line(line: bytes) -> None:
            stream.feed(line)
            if stream.replied.is_set() and not session.is_kept:
                session.keep(launch.session or stream.session)
            is_waiting = bool(stream.pending_error) or not stream.replied.is_set()
            if not limit.expired() and is_waiting == (limit.when() is None):
                limit.reschedule(asyncio.get_running_loop().time() + self.reply_timeout if is_waiting else None)

        try:
            async with limit, following(session.files, stream):
                ended = await room.run(
                    (str(self.path), *self.arguments(job, room, launch)),
                    stdin=job.prompt.encode(errors="replace"),
                    timeout=job.timeout,
                    write=write,
                    join_output=stream.reads_log,
                    on_line=on_line,
                )
        except TimeoutError:
            raise stream.no_reply_error(self.reply_timeout) from None
        stderr = process.excerpt(ended.stderr, LONGEST_DETAIL - 100)
        return stream.conclude(ended.code, timed_out=ended.timed_out, stderr=stderr)

    def _remedy(self, fault: Fault) -> str:
        if fault != "auth":
            return _REMEDIES.get(fault, f"Check that `{self.program}` works by itself and is up to date.")
        if self.cloud:
            return f"Check your login to {self.cloud.name}."
        if self.options.billing == "key":
            return f"Check {self.keys[0]}."
        if self.billing == "metered":
            return "Check the key in its own login or settings."
        if withheld := " and ".join(exported(*self.keys)):
            return (
                f"{withheld} is exported, but was withheld so that your subscription is used. Run `{self.log_in}`, or "
                f"to pay by the token put `engine_options: {{{self.program}: {{billing: key}}}}` in your settings.yaml."
            )
        return f"Run `{self.log_in}`."
