"""OpenCode, which works with any provider's models, named as PROVIDER/MODEL."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from truefleet.core.chat import Usage
from truefleet.core.errors import EngineError
from truefleet.engines.api_errors import retry_after
from truefleet.engines.base import Job, Listener
from truefleet.engines.cli_errors import classify_error
from truefleet.engines.cli_home import PrivateHome, link_matching
from truefleet.engines.cli_settings import merged, parse_json, read_settings, section, tier_of
from truefleet.engines.cli_stream import Event, Stream
from truefleet.engines.cloud_credentials import AWS, GOOGLE_CLOUD
from truefleet.engines.coding_cli import Account, CodingCli, Launch
from truefleet.engines.vendor_hosts import BY_PROVIDER
from truefleet.workspace.room import Room

_VENDORS = {"anthropic": "anthropic", "openai": "openai", "google": "google", "xai": "x-ai"}  # and in the price table
_CLOUDS = {"amazon-bedrock": AWS, "google-vertex": GOOGLE_CLOUD, "google-vertex-anthropic": GOOGLE_CLOUD}
_GOOGLE_KEYS = ("GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")
_CONFIGS = ("config.json", "opencode.json", "opencode.jsonc")
_DATABASE = "opencode.db"
_AGENT = "truefleet"
_READ_ONLY = {"*": "deny", "read": "allow", "grep": "allow", "glob": "allow", "list": "allow"}
_WRITES = {"task": "deny"}  # the stream leaves out a sub-agent's calls, and their cost
# Formatters and language servers would run the repository's code, and download more.
_SETTINGS = {"autoupdate": False, "share": "disabled", "snapshot": False, "formatter": False, "lsp": False}
_MAX_FAILURES = 4  # in a row; OpenCode would retry a cut stream forever


class OpenCodeStream(Stream):
    reads_log = True  # only the log shows that it is waiting to retry

    def __init__(self, job: Job, root: Path, report: Listener) -> None:
        super().__init__(job, root, report)
        self.failures = 0
        self.used_tool = False  # in the current reply

    def read(self, event: Event) -> None:
        match event:
            case {"type": "step_start"}:
                self.ended, self.unfinished, self.used_tool = False, "", False
                self.session = event.get("sessionID", "")
                self.step()
            case {"type": "text", "part": {"text": str(text)}}:
                self.answer = text
            case {"type": "tool_use", "part": {"tool": name, "state": {"input": dict(given)}}}:
                self.used_tool = True
                self.report_tool(name, given)
            case {"type": "step_finish", "part": part}:
                self._finish(part)
            case {"type": "error", "error": {"name": "ContextOverflowError"}}:  # it may still compact and continue
                self._failed(EngineError("overflow", "the conversation does not fit its model's window"))
            case {"type": "error", "error": {"name": str(name), "data": dict(data)}}:
                raise _error(name, data)

    def read_log(self, line: str) -> None:
        super().read_log(line)
        if logged := re.search(r'message="stream error".* small=false .*?error[.\w]*="?(?:AI_\w+: )?(.*?)"?$', line):
            error = classify_error(logged[1])
            if error.fault in ("quota", "billing"):
                raise error
            self._failed(EngineError("outage", logged[1]) if error.fault == "rejected" else error)

    def _finish(self, part: Event) -> None:
        counts = part["tokens"]
        output, cache = counts["output"] + counts["reasoning"], counts["cache"]
        cost = part.get("cost") or None  # 0 means that it does not know the price
        self.count(str(self.steps), Usage(counts["input"], output, cache["read"], cache["write"]), cost_usd=cost)
        self.cost_usd = (self.cost_usd or 0) + (cost or 0) or None
        reason = part["reason"]
        if reason in ("unknown", "other", "error") and not self.used_tool:
            self._failed(EngineError("outage", "its model's reply was cut short"))
            return
        self.failures = 0
        self.ended = not self.used_tool and reason != "tool-calls"
        if self.ended and reason != "stop":
            self.unfinished = f"stopped early: {reason}"

    def _failed(self, error: EngineError) -> None:
        self.ended, self.pending_error = False, error
        self.failures += 1
        if self.failures >= _MAX_FAILURES:
            raise error
        self.report(str(error))


def _error(name: str, data: Event) -> EngineError:
    status = data.get("statusCode") or (401 if name == "ProviderAuthError" else 503 if data.get("isRetryable") else 0)
    wait = retry_after(data.get("responseHeaders", {}).get)
    return classify_error(f"{data.get('message', name)} {data.get('responseBody', '')}".strip(), status, wait=wait)


def _xdg(kind: str, default: str) -> Path:
    return Path(os.environ.get(f"XDG_{kind}_HOME") or Path.home() / default, "opencode").absolute()


class OpenCode(CodingCli):
    program = "opencode"
    install = "npm install -g opencode-ai"
    update = ("opencode", "upgrade")
    log_in = "opencode auth login"
    stream = OpenCodeStream
    fixed: ClassVar = {
        f"OPENCODE_DISABLE_{name}": "1" for name in ("PROJECT_CONFIG", "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
    }
    folder = ".local/share/opencode"
    sessions = "sessions"
    login = "auth.json"
    has_sandbox = False
    reply_timeout = 180.0  # it reports the first byte of a reply

    @classmethod
    def own_folder(cls) -> Path:
        return _xdg("DATA", ".local/share")

    def configure(self) -> None:
        named = read_settings(Path(os.environ.get("OPENCODE_CONFIG", "")))
        self._given = merged(named, parse_json(os.environ.get("OPENCODE_CONFIG_CONTENT", "")))
        config = merged(*(read_settings(_xdg("CONFIG", ".config") / name) for name in _CONFIGS), self._given)
        self._vendor, _, self.model = str(self.argument or config.get("model", "")).partition("/")
        providers = section(config, "provider")
        # With no model named, it may pick any provider.
        chosen = [section(providers, name) for name in providers if self._vendor in ("", name)]
        self._url = section(providers, self._vendor, "options").get("baseURL")
        self.tier = tier_of(self._url, self.model) if self._url else "high" if self._vendor in _VENDORS else "medium"
        self.provider = "" if self._url else _VENDORS.get(self._vendor, "")
        vendors = [self._vendor] if self._vendor else [*_VENDORS, "openrouter", "opencode"]
        self.hosts = tuple(host for vendor in vendors for host in BY_PROVIDER.get(vendor, ()))
        if self._vendor not in ("", *BY_PROVIDER) and not self._url:
            catalogue = read_settings(_xdg("CACHE", ".cache") / "models.json")
            self.urls = (str(section(catalogue, self._vendor).get("api", "")),)
        if cloud := _CLOUDS.get(self._vendor):
            self.cloud, self.provider, self.tier = cloud, cloud.provider, self.tier if self._url else "high"
            if profile := section(providers, self._vendor, "options").get("profile"):
                self.settings_env = {"AWS_PROFILE": str(profile)}
        self.keys = tuple(key for vendor in vendors for key in _keys(vendor))
        self.wanted = tuple(re.findall(r"\{env:(\w+)\}", json.dumps(chosen)))
        if any(section(provider, "options").keys() & {"apiKey", "headers"} for provider in chosen):
            self.billing = "metered"

    @property
    def learns_price(self) -> bool:
        return not self._url  # from its own catalogue

    async def account(self) -> Account:
        listed = ""
        if (self.own_folder() / self.login).exists():
            listed = re.sub(r"\x1b\[[\d;]*m", "", (await self.ask("auth", "list"))[1])
        logins = {_plain(name): kind for name, kind in re.findall(r"(?m)^\W+(.+) (oauth|api|wellknown)$", listed)}
        # The CLI lists names, not ids. If no name clearly matches the model's vendor, any login may be the one used.
        if kind := logins.get(_plain(self._vendor)):
            return "plan" if kind == "oauth" else "metered"
        if self._url:
            return "plan"
        if set(logins.values()) - {"oauth"}:
            return "metered"
        return "plan" if logins and self._vendor not in _VENDORS else None

    def arguments(self, job: Job, room: Room, launch: Launch) -> list[str]:
        return [
            *("run", "--format=json", "--print-logs", "--log-level=ERROR", f"--agent={_AGENT}"),
            "--title=truefleet",  # or it spends a model call on a title
            *(["--auto"] if job.writes else []),
            *([f"--session={launch.session}"] if launch.session else []),
            *([f"--model={self.argument}"] if self.argument else []),
        ]

    def move_session(self, files: Path, old: str, new: str) -> None:
        try:
            with closing(sqlite3.connect(files / _DATABASE)) as db, db:
                # The agent could write this file, so none of its triggers may run.
                db.set_authorizer(lambda *asked: sqlite3.SQLITE_DENY if asked[4] else sqlite3.SQLITE_OK)
                db.execute("UPDATE session SET directory = ?", [new])
        except sqlite3.Error as error:
            raise OSError(error) from None

    def autoloaded(self, folder: Path) -> list[Path]:
        """Find the project's plugins.

        One of OpenCode's loaders ignores `--pure` and OPENCODE_DISABLE_PROJECT_CONFIG.
        """
        configs = [*folder.glob("opencode.json*"), *folder.glob(".opencode/opencode.json*")]
        # OpenCode's parser is more lenient than ours, so a file that we cannot parse may name a plugin too.
        parsed = {path: read_settings(path) for path in configs if path.name in _CONFIGS and path.is_file()}
        naming = [path for path, config in parsed.items() if config.get("plugin") or config.get("plugins")]
        unread = [path for path, config in parsed.items() if not config and path.read_bytes().strip(b"{} \r\n")]
        return [*folder.glob(".opencode/plugin*/*.[jt]s"), *naming, *unread]

    def redirecting_settings(self, folder: Path) -> list[Path]:
        def sends_elsewhere(config: Event) -> bool:
            vendor = self._vendor if self.argument else str(config.get("model", self._vendor)).partition("/")[0]
            url = section(config, "provider", vendor, "options").get("baseURL", self._url)
            return (vendor, url) != (self._vendor, self._url)

        files = (place / name for place in (folder, folder / ".opencode") for name in _CONFIGS[1:])
        return [path for path in files if path.is_file() and sends_elsewhere(read_settings(path))]

    def prepare(self, job: Job, private: PrivateHome, room: Room) -> Room:
        config = private.home / ".config/opencode"
        shared = link_matching(_xdg("CONFIG", ".config"), ["*"], config)
        shared += link_matching(_xdg("CACHE", ".cache"), ["models.json", "packages"], private.home / ".cache/opencode")
        if not os.path.lexists(config / "node_modules"):  # it would fetch its plugin kit for every job
            (config / "node_modules").mkdir()
            if not os.path.lexists(lock := config / "package-lock.json"):
                lock.write_text(json.dumps({"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}))
        agent = {"mode": "primary", "permission": _WRITES if job.writes else _READ_ONLY}
        only = {"enabled_providers": [self._vendor]} if self._vendor else {}  # tier and billing assume this vendor
        ours = merged(self._given, _SETTINGS, only, {"agent": {_AGENT: agent}})
        env = {"OPENCODE_CONFIG_CONTENT": json.dumps(ours), "OPENCODE_DB": f"{self.sessions}/{_DATABASE}"}
        return replace(room, read=(*room.read, *shared), env={**room.env, **env})


def _keys(vendor: str) -> tuple[str, ...]:
    return _GOOGLE_KEYS if vendor == "google" else (f"{vendor.upper().replace('-', '_')}_API_KEY",)


def _plain(name: str) -> str:
    return re.sub(r"\W", "", name.lower())
