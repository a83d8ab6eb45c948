"""OpenAI's Codex CLI."""

import asyncio
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.atomic_write import replace_file
from truefleet.core.chat import Usage
from truefleet.engines import codex_keyring
from truefleet.engines.base import Job, Listener
from truefleet.engines.cli_errors import classify_error
from truefleet.engines.cli_home import PrivateHome, link
from truefleet.engines.cli_login import RefreshLock
from truefleet.engines.cli_settings import read_settings, section, tier_of
from truefleet.engines.cli_stream import Event, Stream
from truefleet.engines.cloud_credentials import AWS
from truefleet.engines.coding_cli import Account, CodingCli, Launch
from truefleet.engines.vendor_hosts import OPENAI
from truefleet.workspace import process
from truefleet.workspace.room import Room

_BUILT_IN = {
    "openai": "https://api.openai.com",
    "ollama": "http://localhost:11434",
    "lmstudio": "http://localhost:1234",
}
_KEY_FIELDS = {"env_key", "experimental_bearer_token", "auth"}
_HEADER_FIELDS = {"http_headers", "env_http_headers"}  # where a key goes if there is no login
_PACKAGE = "codex-package.json"
_TOOLS = ("command_execution", "file_change", "mcp_tool_call", "web_search", "collab_tool_call")


class CodexStream(Stream):
    """Codex's stream. It does not mark model calls, so each action counts as one."""

    def __init__(self, job: Job, root: Path, report: Listener) -> None:
        super().__init__(job, root, report)
        self.actions: set[str] = set()
        self.waits = 0

    def read(self, event: Event) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(session)}:
                self.session = session
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                self.answer, self.pending_error = text, None
            case {"item": {"type": "reasoning"}}:
                self.pending_error = None
                self.replied.set()
            case {"item": {"id": str(name), "type": kind} as item} if kind in _TOOLS and name not in self.actions:
                self.actions.add(name)
                self.waits = 0
                self.step()
                self.report(_describe(item))
            case {"type": "turn.completed"}:
                self.ended = True
                self.usage = _usage(event["usage"]).beyond(self.earlier)  # its total covers the whole conversation
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                raise classify_error(message)
            case {"type": "error", "message": str(message)}:
                error = classify_error(message)
                if error.fault != "rejected":  # otherwise it may be only a warning
                    self.pending_error = error
                self.report(message)
                self.waits += "waiting for network" in message  # Codex would wait forever
                if self.waits >= (5 if self.steps else 2):
                    raise error

    def read_record(self, record: Event) -> None:
        if record["type"] == "token_usage_record":
            call = record["payload"]
            self.count(call["response_id"], _usage(call["usage"]), call.get("model", ""))


def _describe(item: Event) -> str:
    match item:
        case {"command": str(command)}:
            with suppress(ValueError):
                command = shlex.split(command)[-1] if re.match(r"\S+ -l?c ", command) else command
            return f"$ {command}"
        case {"changes": list(changes)}:
            return ", ".join(f"{change['kind']} {change['path']}" for change in changes)
    return " ".join(str(item[key]) for key in ("type", "server", "tool", "query") if key in item)


def _usage(counts: Event) -> Usage:
    read, written = counts.get("cached_input_tokens", 0), counts.get("cache_write_input_tokens", 0)
    return Usage(max(counts["input_tokens"] - read - written, 0), counts["output_tokens"], read, written)


class Codex(CodingCli):
    program = "codex"
    install = "npm install -g @openai/codex"
    update = ("codex", "update")
    log_in = "codex login"
    stream = CodexStream
    keys = ("OPENAI_API_KEY", "CODEX_API_KEY")
    passed = ("OPENAI_BASE_URL", "CODEX_ACCESS_TOKEN", "CODEX_CA_CERTIFICATE", "DO_NOT_TRACK")
    hosts: tuple[str, ...] = OPENAI
    folder = ".codex"
    folder_variable = "CODEX_HOME"
    settings = ("*.toml", "AGENTS*.md", "hooks.json", "hooks", "rules", "prompts", "agents", "skills/[!.]*")
    sessions = "sessions"
    login = "auth.json"
    litter = (".agents", ".aws", ".codex", ".git")
    reply_timeout = 600.0  # the CLI prints nothing while its model thinks

    def configure(self) -> None:
        config = read_settings(self.own_folder() / "config.toml")
        config |= section(config, "profiles", str(config.get("profile")))
        name = str(config.get("model_provider", "openai"))
        custom = section(config, "model_providers", name)
        custom_url = config.get("openai_base_url") if name == "openai" else None
        url = custom_url or custom.get("base_url", _BUILT_IN.get(name))
        self.model = self.argument or str(config.get("model", ""))
        self.provider = "openai" if f"{url}/".startswith(f"{_BUILT_IN['openai']}/") else ""
        self.tier = tier_of(url, self.model)
        self.urls = (str(url),)
        if name == "amazon-bedrock":
            self.cloud, self.provider, self.tier = AWS, AWS.provider, tier_of(url, self.model) if url else "high"
            if profile := section(custom, "aws").get("profile"):
                self.settings_env = {"AWS_PROFILE": str(profile)}
        self._files = list(_named_files(config))
        self.wanted = tuple(map(str, (custom.get("env_key", ""), *section(custom, "env_http_headers").values())))
        self._uses_login = name == "openai" or bool(custom.get("requires_openai_auth"))
        is_in_keyring = config.get("cli_auth_credentials_store") in ("keyring", "auto")
        self.borrows_login = self._uses_login and is_in_keyring and not self._given_keys()
        if custom.keys() & (_KEY_FIELDS if self._uses_login else _KEY_FIELDS | _HEADER_FIELDS):
            self.billing = "metered"

    async def account(self) -> Account:
        if not self._uses_login:
            return "plan"
        code, output = await self.ask("login", "status")
        return None if code else "metered" if "API key" in output else "plan"

    async def sign_in(self, private: PrivateHome) -> None:
        await super().sign_in(private)
        if self.borrows_login and (content := codex_keyring.login_file(await self._ask_for_token())):
            replace_file(private.config / self.login, content)

    async def _ask_for_token(self) -> Event:
        answer: Event = {}
        inputs: list[asyncio.WriteTransport] = []

        def on_line(line: bytes) -> None:
            if (found := codex_keyring.answer_in(line)) is not None:
                answer.update(found)
                inputs[0].write_eof()

        await (lock := RefreshLock(self.refresh_locks())).acquire()
        try:
            with self.own_command("app-server") as command:
                asking = replace(command, stdin=codex_keyring.QUESTIONS.encode())
                await process.run(asking, command.cwd, on_line, inputs.append)
        finally:
            lock.release()
        return answer

    def arguments(self, job: Job, room: Room, launch: Launch) -> list[str]:
        # Inside our sandbox, Codex's own is off, and ours enforces read-only access.
        mode = "danger-full-access" if launch.is_confined else "workspace-write" if job.writes else "read-only"
        model = [f"--model={self.argument}"] if self.argument else []
        resume = [f"--cd={room.as_seen(room.cwd)}", "resume", launch.session] if launch.session else []
        store = ['--config=cli_auth_credentials_store="file"'] if self.borrows_login else []
        return ["exec", "--json", "--skip-git-repo-check", "--sandbox", mode, *store, *model, *resume, "-"]

    def prepare(self, job: Job, private: PrivateHome, room: Room) -> Room:
        env = dict(room.env)
        if self.options.billing == "key" and "OPENAI_API_KEY" in env:
            env.setdefault("CODEX_API_KEY", env["OPENAI_API_KEY"])  # the only one that `exec` reads
        files = [self.own_folder() / re.sub(r"^~(?=/)", lambda _: str(Path.home()), name) for name in self._files]
        for file in filter(os.path.isfile, files):  # Codex looks for them under its private folder and home
            for user_folder, own in ((self.own_folder(), private.config), (Path.home(), private.home)):
                if file.is_relative_to(user_folder) and ".." not in file.parts:
                    link(own / file.relative_to(user_folder), file)
                    break
        # Codex's standalone package keeps `rg` and other programs next to the folder of its binary.
        packages = [
            folder for folder in (self.path.resolve().parents[:2] if self.path else ()) if (folder / _PACKAGE).is_file()
        ]
        return replace(room, env=env, read=(*room.read, *files, *packages))


def _named_files(settings: Event) -> Iterator[str]:
    """Yield the files that Codex's settings name, such as `model_instructions_file`. Codex needs them to start."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _named_files(value)
        elif isinstance(value, str) and name.endswith(("_file", "_json")):
            yield value
