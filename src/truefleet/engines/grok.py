"""xAI's Grok Build."""

import json
import os
import uuid
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote

from msgspec.structs import replace

from truefleet.core.chat import Usage
from truefleet.core.errors import EngineError
from truefleet.engines.base import Job, Listener
from truefleet.engines.cli_errors import classify_error
from truefleet.engines.cli_home import PrivateHome
from truefleet.engines.cli_settings import read_settings, section, tier_of
from truefleet.engines.cli_stream import Event, Stream
from truefleet.engines.coding_cli import Account, CodingCli, Launch
from truefleet.engines.command import exported
from truefleet.engines.vendor_hosts import XAI
from truefleet.workspace.room import Room

_PRESETS = {"peer": "peer grok", "raw": "grok"}  # `build` uses our own command line
_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_PROMPT = "prompt.txt"


class GrokStream(Stream):
    def __init__(self, job: Job, root: Path, report: Listener) -> None:
        super().__init__(job, root, report)
        self.reply_text = ""  # of the current reply
        self.session = str(uuid.uuid4())  # we choose the id, since the CLI reports its own only at the end

    def read(self, event: Event) -> None:
        match event:
            case {"type": "thought"}:
                self.replied.set()
            case {"type": "text", "data": str(text)}:
                self.answer = self.reply_text = self.reply_text + text
            case {"type": "usage"}:  # ends each reply, and has no fields if the reply was cut short
                self.reply_text = ""
                self.count(str(self.steps), _usage(event.get("usage") or {}))
                self.step()
                if "usage" not in event and "stopReason" not in event:
                    self.pending_error = EngineError("outage", "its model's reply was cut short")
            case {"type": "tool_call", "toolName": name, "rawInput": dict(given)}:
                self.report_tool(name, given)
            case {"type": "max_turns_reached"}:
                self.unfinished = self.capped
            case {"type": "error", "message": str(message)}:
                raise classify_error(message)
            case {"type": "end", "stopReason": str(reason)}:
                self._end(event, reason)
            case {"type": "result", "is_error": False, "result": str(text), "stop_reason": str(reason)}:
                self.answer = text  # the final event, in the CLI's other format
                self._end(event, reason)

    def _end(self, event: Event, reason: str) -> None:
        if self.pending_error:
            raise self.pending_error
        self.ended, self.cost_usd = True, event.get("total_cost_usd") or None
        if reason != "end_turn":
            self.unfinished = self.unfinished or f"stopped early: {reason}"
        if counts := event.get("usage"):
            self.usage = _usage(counts)


def _usage(counts: Event) -> Usage:
    return Usage(*(counts.get(name, 0) for name in _COUNTS))


class Grok(CodingCli):
    program = "grok"
    install = "npm install -g @xai-official/grok"
    update = ("grok", "update")
    log_in = "grok login"
    stream = GrokStream
    reads_without_shell = True
    keys = ("XAI_API_KEY", "GROK_CODE_XAI_API_KEY")
    passed = ("GROK_DEFAULT_MODEL", "GROK_XAI_API_BASE_URL", "GROK_CLI_CHAT_PROXY_BASE_URL", "GROK_MAX_RETRIES")
    fixed: ClassVar = {
        "GROK_DISABLE_AUTOUPDATER": "1",
        "GROK_FOLDER_TRUST": "1",  # and no folder is trusted, so the repository's hooks and servers stay off
        **dict.fromkeys(("GROK_TELEMETRY_ENABLED", "GROK_TELEMETRY_TRACE_UPLOAD", "GROK_FEEDBACK_ENABLED"), "0"),
        **dict.fromkeys(("GROK_TURN_SUMMARY", "GROK_TITLE_REFRESH", "GROK_SESSION_RECAP"), "0"),  # uncounted calls
    }
    hosts = XAI
    folder = ".grok"
    folder_variable = "GROK_HOME"
    settings = ("*config.toml", "requirements.toml", "AGENTS.md", "rules", "hooks", "agents", "skills", "bin")
    sessions = "sessions"
    login = "auth.json"
    has_sandbox = False  # its own sandbox only warns where it cannot be enforced, or refuses a private home's links
    slots = 8

    def configure(self) -> None:
        self.command = self.command or _PRESETS.get(self.options.preset or "build")
        config = read_settings(self.own_folder() / "config.toml")
        name = self.argument or os.environ.get("GROK_DEFAULT_MODEL") or section(config, "models").get("default", "")
        custom = section(config, "model", str(name))
        self.model = str(custom.get("model", name))
        moved = [custom["base_url"]] if "base_url" in custom else exported("GROK_*_BASE_URL").values()
        if any(tier_of(url, self.model) != "high" for url in moved):
            self.tier = "medium"
        if self.model and "base_url" not in custom:
            self.provider = "x-ai"
        names = custom.get("env_key", [])
        self.wanted = tuple(map(str, names if isinstance(names, list) else [names]))
        if self.wanted or "api_key" in custom:
            self.billing = "metered"

    async def account(self) -> Account:
        _, reply_text = await self.ask("models")
        if "You are logged in" in reply_text:
            return "plan"
        return "metered" if "You are using" in reply_text or "authenticated via" in reply_text else None

    def arguments(self, job: Job, room: Room, launch: Launch) -> list[str]:
        return [
            f"--prompt-file={room.env['HOME']}/{_PROMPT}",
            *("--output-format=streaming-json", "--always-approve", "--no-plan"),
            *(f"--max-turns={job.max_steps}", "--no-subagents"),  # the cap would not count their calls
            "--sandbox=off",
            f"--resume={launch.session}" if launch.session else f"--session-id={launch.new_session}",
            *([] if job.writes else ["--tools=read_file,grep,list_dir", "--deny=MCPTool"]),
            *([f"--model={self.argument}"] if self.argument else []),
        ]

    def move_session(self, files: Path, old: str, new: str) -> None:
        folder = (files / quote(old, safe="")).rename(files / quote(new, safe=""))
        before, after = (json.dumps(each, ensure_ascii=False)[1:-1].encode(errors="replace") for each in (old, new))
        for file in filter(Path.is_file, folder.glob("*/*")):
            file.write_bytes(file.read_bytes().replace(before, after))

    def prepare(self, job: Job, private: PrivateHome, room: Room) -> Room:
        (private.home / _PROMPT).write_text(job.prompt, encoding="utf-8", errors="replace")
        return replace(room, env={"GROK_MAX_RETRIES": "4", **room.env})  # the CLI retries silently
