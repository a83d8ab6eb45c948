"""Anthropic's Claude Code."""

import hashlib
import json
import os
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace

from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import EngineError
from truefleet.engines.base import Job, Listener
from truefleet.engines.claude_stream import ClaudeStream
from truefleet.engines.cli_home import PrivateHome, link
from truefleet.engines.cli_login import LoginStore
from truefleet.engines.cli_settings import (
    is_on_this_machine,
    is_vendors,
    merged,
    parse_json,
    read_settings,
    section,
    tier_of,
)
from truefleet.engines.cloud_credentials import AWS, AZURE, GOOGLE_CLOUD
from truefleet.engines.coding_cli import Account, CodingCli, Launch
from truefleet.engines.command import exported
from truefleet.engines.keychain import KeychainItem
from truefleet.engines.vendor_hosts import ANTHROPIC
from truefleet.workspace.room import Room

_OWN_SANDBOX = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
# Keyed by the NAME in `CLAUDE_CODE_USE_NAME`: the cloud, and the variable that overrides its URL.
_CLOUDS = {
    "BEDROCK": (AWS, "ANTHROPIC_BEDROCK_BASE_URL"),
    "MANTLE": (AWS, "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
    "ANTHROPIC_AWS": (AWS, "ANTHROPIC_AWS_BASE_URL"),
    "VERTEX": (GOOGLE_CLOUD, "ANTHROPIC_VERTEX_BASE_URL"),
    "ANTHROPIC_GOOGLE_CLOUD": (GOOGLE_CLOUD, "ANTHROPIC_GOOGLE_CLOUD_BASE_URL"),
    "FOUNDRY": (AZURE, "ANTHROPIC_FOUNDRY_BASE_URL"),
}
_ROUTING = (
    rf"CLAUDE_CODE_USE_({'|'.join(_CLOUDS)})|ANTHROPIC_(\w*BASE_URL|API_KEY|AUTH_TOKEN|\w+_PROJECT_ID|\w+_RESOURCE)"
)
_MANAGED = {"darwin": Path("/Library/Application Support/ClaudeCode"), "linux": Path("/etc/claude-code")}


class Claude(CodingCli):
    program = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    update = ("claude", "update")
    log_in = "claude auth login"
    stream = ClaudeStream
    reads_without_shell = True
    keys = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    passed = (
        *("ANTHROPIC_BASE_URL", "ANTHROPIC_*MODEL*", "ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_BETAS"),
        *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_SUBAGENT_MODEL"),
        *("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"),
        *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DO_NOT_TRACK"),
    )
    fixed: ClassVar = {"DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1"}
    hosts: tuple[str, ...] = ANTHROPIC
    folder = ".claude"
    folder_variable = "CLAUDE_CONFIG_DIR"
    settings = ("settings.json", "CLAUDE.md", "rules", "hooks", "agents", "commands", "skills/*", "output-styles")
    login = ".credentials.json"
    refresh_lock = ".oauth_refresh.lock"
    litter = (
        *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".mcp.json", ".profile", ".ripgreprc"),
        *(".vscode", ".zprofile", ".zshrc", ".claude", ".claude/*"),
    )
    sessions = "projects"
    stops_itself = True
    provider = "anthropic"
    reply_timeout = 600.0  # the CLI prints nothing while its model thinks

    def configure(self) -> None:
        managed = _MANAGED.get(sys.platform, _MANAGED["linux"])
        files = [self.own_folder() / "settings.json", managed / "managed-settings.json"]
        settings = merged(*map(read_settings, [*files, *sorted(managed.glob("managed-settings.d/*.json"))]))
        self.settings_env = {name: str(value) for name, value in section(settings, "env").items()}
        env = {**os.environ, **self.settings_env}
        self.model, url = self.argument, env.get("ANTHROPIC_BASE_URL")
        self._signs_itself_in = bool(settings.get("awsCredentialExport"))
        if name := next((name for name in _CLOUDS if _is_on(env.get(f"CLAUDE_CODE_USE_{name}"))), None):
            self.cloud, url = _CLOUDS[name][0], env.get(_CLOUDS[name][1])
            self.provider = self.cloud.provider
            self._signs_itself_in |= _is_on(env.get(f"CLAUDE_CODE_SKIP_{name}_AUTH"))  # a gateway signs for it
        if url and not is_vendors(url):
            self.tier = tier_of(url, str(self.argument or env.get("ANTHROPIC_MODEL") or settings.get("model")))
            # These are the gateway's keys. Without them, the CLI would send it the user's subscription instead.
            self.wanted = tuple(exported(*(("ANTHROPIC_AUTH_TOKEN",) if is_on_this_machine(url) else self.keys)))
        if self.wanted or settings.get("apiKeyHelper") or any(map(self.settings_env.get, self.keys)):
            self.billing = "metered"

    async def account(self) -> Account:
        code, output = await self.ask("auth", "status")
        return None if code else "metered" if '"apiKeySource"' in output or '"third_party"' in output else "plan"

    async def start(self, report: Listener) -> None:
        await super().start(report)
        given = self._variables({}).keys() | {*self.keys, self.folder_variable, *self.options.env}
        withheld = {name: value for name, value in exported("ANTHROPIC_*", "CLAUDE_*").items() if name not in given}
        if withheld and self.path:
            user_route, job_route = await self._route(withheld), await self._route({})
            if user_route and user_route != job_route:
                raise EngineError(
                    "rejected",
                    f"your own `claude` signs in by {user_route}, but a job lacks {', '.join(sorted(withheld))}. "
                    "List those that it needs under `engine_options: {claude: {env: [NAME]}}`.",
                )

    async def _route(self, more_variables: dict[str, str]) -> str:
        """Ask the CLI where it would send its requests, and as whom. Return "" if it is not logged in."""
        _, output = await self.ask("auth", "status", more_variables=more_variables)
        status = parse_json(output[output.find("{") : output.rfind("}") + 1])
        return f"{status.get('authMethod')} at {status.get('apiProvider')}" if status.get("loggedIn") else ""

    def redirecting_settings(self, folder: Path) -> list[Path]:
        env, own = {**os.environ, **self.settings_env}, self.own_folder() / "settings.json"

        def sends_elsewhere(settings: dict[str, Any]) -> bool:
            chosen = {
                name: str(value) for name, value in section(settings, "env").items() if re.fullmatch(_ROUTING, name)
            }
            has_own_helper = settings.get("apiKeyHelper") not in (None, "", read_settings(own).get("apiKeyHelper"))
            return has_own_helper or any(
                value != env.get(name, "0" if value == "0" else "") for name, value in chosen.items()
            )

        files = (folder / ".claude" / name for name in ("settings.json", "settings.local.json"))
        return [path for path in files if path.is_file() and sends_elsewhere(read_settings(path))]

    def login_store(self) -> LoginStore:
        item = self._keychain_item("-credentials")
        return item if item and item.read() else super().login_store()

    def refresh_locks(self) -> list[Path]:
        own = self.own_folder()
        return [own / self.refresh_lock, Path(f"{own.resolve()}.lock")]  # older releases take only the second

    def _keychain_item(self, suffix: str) -> KeychainItem | None:
        """Return Claude Code's Keychain item on macOS. In a job, the CLI finds no Keychain and uses its files."""
        custom_folder = unicodedata.normalize("NFC", os.environ.get(self.folder_variable, ""))
        folder_suffix = f"-{hashlib.sha256(os.fsencode(custom_folder)).hexdigest()[:8]}" if custom_folder else ""
        return KeychainItem(f"Claude Code{suffix}{folder_suffix}") if sys.platform == "darwin" else None

    async def sign_in(self, private: PrivateHome) -> None:
        if not self._signs_itself_in:
            await super().sign_in(private)
        # The CLI rewrites this file at every start, so give it a copy.
        state = read_settings(Path(os.environ.get(self.folder_variable) or Path.home(), ".claude.json"))
        if self.billing == "metered" and (item := self._keychain_item("")) and (key := item.read()):
            state["primaryApiKey"] = key.decode()
        replace_file(private.config / ".claude.json", json.dumps(state).encode())

    def arguments(self, job: Job, room: Room, launch: Launch) -> list[str]:
        if not job.writes:
            tools = ["--permission-mode=dontAsk", "--tools=Read,Grep,Glob"]
        else:
            tools = ["--permission-mode=acceptEdits", "--disallowedTools=EnterWorktree"]
            # The CLI's own sandbox covers only Bash, so without ours the other tools keep their default limits.
            tools.append(
                "--allowedTools=Bash,Read,Edit,WebFetch,WebSearch" if launch.is_confined else "--allowedTools=Bash"
            )
        sandbox = _OWN_SANDBOX if job.writes and not launch.is_confined else {"enabled": False}
        budget = job.budget_usd if self.billing == "metered" else None
        return [
            *("--print", "--output-format=stream-json", "--verbose"),
            *([f"--resume={launch.session}"] if launch.session else []),
            *("--setting-sources=user", "--strict-mcp-config"),  # the repository's hooks and servers would run unasked
            *(f"--add-dir={folder}" for folder in _project_folders(room)),  # but its instructions are loaded
            f"--settings={json.dumps({'sandbox': sandbox})}",
            f"--max-turns={job.max_steps}",
            *tools,
            *([f"--model={self.argument}"] if self.argument else []),
            *([] if budget is None else [f"--max-budget-usd={budget:.6f}"]),
        ]

    def prepare(self, job: Job, private: PrivateHome, room: Room) -> Room:
        for folder in reversed(_project_folders(room)):
            for skill in room.on_host(folder).glob(".claude/skills/*"):
                if _is_instructions_only(skill, room.root):
                    link(private.config / "skills" / skill.name, room.as_seen(skill))
        managed = _MANAGED.get(sys.platform, _MANAGED["linux"])
        return replace(room, env={**room.env, "CLAUDE_CODE_TMPDIR": str(private.home)}, read=(*room.read, managed))


def _is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true", "yes", "on")


def _project_folders(room: Room) -> list[Path]:
    """Return the folders from the project's root down to the one that the job works in, as the CLI sees them."""
    folders = [folder for folder in (room.cwd, *room.cwd.parents) if folder.is_relative_to(room.root)]
    return [room.as_seen(folder) for folder in reversed(folders)]


def _is_instructions_only(skill: Path, root: Path) -> bool:
    """Return whether a project's skill is inside the project, and brings no hook or server with it."""
    file = (skill / "SKILL.md").resolve()
    if not (file.is_relative_to(root.resolve()) and file.is_file()) or os.path.lexists(skill / ".claude-plugin"):
        return False
    front_matter = file.read_text(encoding="utf-8-sig", errors="replace").lstrip().partition("\n---")[0]
    return not re.search(r"""\b(hooks|mcpServers)["']?\s*:""", front_matter)
