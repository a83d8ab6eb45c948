"""Google's Gemini CLI, which serves individuals only by API key."""

import json
import os
from pathlib import Path
from typing import ClassVar

from truefleet.core.chat import Usage
from truefleet.core.errors import UsageError
from truefleet.engines.base import Job, Listener
from truefleet.engines.cli_errors import classify_error
from truefleet.engines.cli_home import PrivateHome
from truefleet.engines.cli_settings import merged, read_settings, section, tier_of
from truefleet.engines.cli_stream import Event, Stream
from truefleet.engines.cloud_credentials import GOOGLE_CLOUD
from truefleet.engines.coding_cli import Account, CodingCli, Launch
from truefleet.engines.vendor_hosts import GOOGLE
from truefleet.workspace.room import Room

_READ_TOOLS = ["read_file", "read_many_files", "list_directory", "glob", "grep_search"]
_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False, "maxAttempts": 4},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "advanced": {"ignoreLocalEnv": True},
    "experimental": {"enableAgents": False},  # the cap would not count their calls
}


class GeminiStream(Stream):
    def __init__(self, job: Job, root: Path, report: Listener) -> None:
        super().__init__(job, root, report)
        self.is_replying = False  # a reply lasts until the first of its tools has run
        self.failure = ""

    def read(self, event: Event) -> None:
        match event:
            case {"type": "init", "session_id": str(session)}:
                self.session = session
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._reply()
                self.answer += text
            case {"type": "tool_use", "tool_name": name, "parameters": dict(given)}:
                self._reply()
                self.report_tool(name, given)
            case {"type": "tool_result"}:
                self.is_replying = False
            case {"type": "error", "message": str(message)}:
                self.report(message)
                self.failure = message
            case {"type": "result"}:
                self._result(event)

    def read_record(self, record: Event) -> None:
        if record["type"] == "gemini" and (counts := record["tokens"]):
            prompt, cached = counts["input"], counts["cached"]
            self.count(record["id"], Usage(prompt - cached, counts["total"] - prompt, cached), record.get("model", ""))

    def _reply(self) -> None:
        if not self.is_replying:
            self.step()
            self.is_replying, self.answer, self.failure = True, "", ""

    def _result(self, event: Event) -> None:
        if stats := event.get("stats"):
            prompt, cached = stats["input_tokens"], stats["cached"]
            output = max(stats["total_tokens"] - prompt, stats["output_tokens"])  # only the total has its thinking
            self.usage, self.is_billed = Usage(prompt - cached, output, cached), True
        error = event.get("error", {})
        message = error.get("message") or self.failure or "its model gave no reply"
        if error.get("type") == "FatalTurnLimitedError":
            self.unfinished = self.capped
        elif error.get("type") in ("FatalCancellationError", "FatalToolExecutionError") and self.steps:
            self.unfinished = message
        elif event["status"] != "success" or not self.steps:
            is_cut = not error or error.get("type") == "FatalCancellationError"
            # The CLI drops an error's status, but adds this advice to a 429.
            raise classify_error(
                message, 503 if is_cut else 429 if "Please wait and try again later" in message else None
            )
        else:
            self.unfinished = self.failure  # such as a loop that it detected
        self.ended = True


class Gemini(CodingCli):
    program = "gemini"
    install = "npm install -g @google/gemini-cli"
    update = ("npm", "install", "-g", "@google/gemini-cli@latest")
    log_in = "export GEMINI_API_KEY=..."
    stream = GeminiStream
    keys = ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    passed = (
        *("GOOGLE_GEMINI_BASE_URL", "GEMINI_MODEL"),
        *("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
    )
    # With no relaunch, the CLI reads its settings before `--skip-trust` takes effect, so it skips the repository's.
    fixed: ClassVar = {"GEMINI_CLI_NO_RELAUNCH": "1", "GEMINI_SANDBOX": "false", "NO_COLOR": "1"}
    hosts = GOOGLE
    folder = ".gemini"
    settings = (".env", "GEMINI.md", "policies", "hooks", "skills")
    sessions = "tmp"
    provider = "google"
    has_sandbox = False  # on Linux, its sandbox needs a container

    @classmethod
    def own_folder(cls) -> Path:
        return Path(os.environ.get("GEMINI_CLI_HOME") or Path.home(), cls.folder).absolute()

    def configure(self) -> None:
        if self.options.billing != "key":
            raise UsageError(
                "Gemini CLI has no subscription for individuals, so `gemini` bills by the token. To agree to that, put "
                "`engine_options: {gemini: {billing: key}}` in your settings.yaml, and export GEMINI_API_KEY."
            )
        self._settings = read_settings(self.own_folder() / "settings.json")
        name = str(self.argument or os.environ.get("GEMINI_MODEL") or section(self._settings, "model").get("name"))
        chosen = section(self._settings, "security", "auth").get("selectedType")
        self._is_on_vertex = chosen == "vertex-ai" or os.environ.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"
        if self._is_on_vertex and not self._given_keys():
            self.cloud = GOOGLE_CLOUD
        if url := os.environ.get("GOOGLE_VERTEX_BASE_URL" if self._is_on_vertex else "GOOGLE_GEMINI_BASE_URL"):
            self.tier = tier_of(url, name)
        if name.startswith("gemini-"):  # for an alias such as `auto`, it picks among several
            self.model = name

    async def account(self) -> Account:
        return "metered"

    def arguments(self, job: Job, room: Room, launch: Launch) -> list[str]:
        model = [f"--model={self.argument}"] if self.argument else []
        mode = "yolo" if job.writes else "default"
        resume = [f"--resume={launch.session}"] if launch.session else []
        return ["--output-format=stream-json", "--skip-trust", f"--approval-mode={mode}", *model, *resume]

    def move_session(self, files: Path, old: str, new: str) -> None:
        for marker in files.glob("*/.project_root"):
            marker.write_bytes(os.fsencode(new))

    def autoloaded(self, folder: Path) -> list[Path]:
        return list(folder.glob(".gemini/.env"))

    def redirecting_settings(self, folder: Path) -> list[Path]:
        file = folder / ".gemini/settings.json"
        chosen = section(read_settings(file), "security", "auth").get("selectedType") if file.is_file() else None
        return [file] if chosen == "vertex-ai" and not self._is_on_vertex else []

    def prepare(self, job: Job, private: PrivateHome, room: Room) -> Room:
        auth = {"selectedType": "vertex-ai" if self._is_on_vertex else "gemini-api-key"}
        ours = {
            "security": {"auth": auth, "folderTrust": {"enabled": True}, "toolSandboxing": False},
            "model": {"maxSessionTurns": job.max_steps},
            "tools": {} if job.writes else {"core": _READ_TOOLS},
        }
        (private.config / "settings.json").write_text(json.dumps(merged(self._settings, _SETTINGS, ours)))
        return room
