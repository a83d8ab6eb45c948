"""Start an MCP server so that it works in the agent's copy, and cannot write to the user's checkout.

The server otherwise has the user's own rights, so it must not run an agent's code. Its program and scripts come from
the checkout.
"""

import os
import tempfile
from pathlib import Path

from truefleet.core.mcp_config import McpServer
from truefleet.workspace.copy import Copy
from truefleet.workspace.process import Command
from truefleet.workspace.run_workspace import RunWorkspace


class Launcher:
    def __init__(self, workspace: RunWorkspace, copy: Copy | None) -> None:
        self.workspace = workspace
        self.copy = copy  # None for an agent that only reads: its servers see the checkout itself

    def command(self, server: McpServer, env: dict[str, str]) -> Command:
        project = self.workspace.project
        cwd = Path(os.path.normpath(project.cwd / Path(server.cwd).expanduser()))
        program = str(cwd / server.command) if "/" in server.command else server.command
        argv = (program, *(self._argument(word, cwd) for word in server.args))
        env = {name: self._argument(value, cwd) if name in server.env else value for name, value in env.items()}
        # Programs load code from their working folder, so start in the copy only while no agent has changed it.
        if self.copy and self._in_copy(cwd).is_dir() and self.copy.snapshot() == self.copy.start.tree:
            cwd = self._in_copy(cwd)
        # Under Landlock the server cannot create files in the folders above the checkout, which may include /tmp.
        if project.root.is_relative_to(tempfile.gettempdir()) and "TMPDIR" not in server.env:
            env["TMPDIR"] = tempfile.mkdtemp(prefix="mcp-", dir=self.workspace.folder)
        protected = [project.root, *([Path(project.common_dir)] if project.common_dir else [])]
        outermost = [path for path in protected if path == project.root or not path.is_relative_to(project.root)]
        return self.workspace.sandbox.write_protected(Command(argv, cwd, env), outermost)

    def _argument(self, word: str, cwd: Path) -> str:
        """Return `word` with a project folder mapped to the copy, and a script mapped to the checkout."""
        flag, equals, value = word.rpartition("=") if word.startswith("-") else ("", "", word)
        path = Path(os.path.normpath(cwd / value))
        if not (self.copy and value and "\0" not in value and path.is_relative_to(self.workspace.project.root)):
            return word
        # A bare word may be a subcommand or a module, although a folder has the same name.
        if os.path.isdir(path) and (value in (".", "..") or "/" in value):  # noqa: PTH112  (it may be too long a name)
            return f"{flag}{equals}{self._in_copy(path)}"
        is_script = path.suffix in (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar", ".php")
        return f"{flag}{equals}{path}" if is_script and os.path.isfile(path) else word  # noqa: PTH113

    def _in_copy(self, path: Path) -> Path:
        root = self.workspace.project.root
        return self.copy.root / path.relative_to(root) if self.copy and path.is_relative_to(root) else path
