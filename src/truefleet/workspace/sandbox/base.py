"""Define what every sandbox has in common."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from truefleet.workspace.process import Command
from truefleet.workspace.sandbox.environment import SAVED_PATH, environment
from truefleet.workspace.sandbox.visible_files import Access, View

__all__ = ["Access", "Confining", "Sandbox", "Unconfined"]


class Sandbox(ABC):
    name: str
    has_own_tmp = True  # a command can write to /tmp itself, and not only to TMPDIR

    @property
    def has_loopback(self) -> bool:
        """Return whether a command without network access can still listen on and connect to 127.0.0.1."""
        return True

    @property
    def can_open_ports(self) -> bool:
        """Return whether the sandbox can open single ports of the user's loopback, for our proxy and `--service`."""
        return True

    def write_protected(self, command: Command, protected: Sequence[Path]) -> Command:
        """Wrap `command` to run with all of the user's rights, except writing inside the `protected` folders."""
        return command

    def has_overlays(self, folder: Path) -> bool:
        """Return whether the sandbox can mount overlays that write to `folder`, and show a copy at another path."""
        return False

    @abstractmethod
    def confine(self, command: Command, access: Access) -> Command:
        """Wrap `command` to run with only `access`, and with its `env` on top of the allow-listed variables."""


class Unconfined(Sandbox):
    name = "none"

    def confine(self, command: Command, access: Access) -> Command:
        env = {**environment(access), **command.env}
        return replace(command, env=env | {SAVED_PATH: env["PATH"]})


class Confining(Sandbox):
    def confine(self, command: Command, access: Access) -> Command:
        env = environment(access)
        view = View(access, temporary=Path(env["TMPDIR"]))
        env.update(command.env)
        # Java takes its home folder from the account, and not from HOME.
        env["GRADLE_USER_HOME"] = f"{env['HOME']}/.gradle"
        if " " not in env["HOME"]:  # MAVEN_OPTS has no quoting
            env["MAVEN_OPTS"] = f"-Duser.home={env['HOME']} {env.get('MAVEN_OPTS', '')}".strip()
        if not self.has_own_tmp:  # Java ignores TMPDIR
            env["JAVA_TOOL_OPTIONS"] = f'-Djava.io.tmpdir="{env["TMPDIR"]}" {env.get("JAVA_TOOL_OPTIONS", "")}'.strip()
        # Landlock lets a shell search a hidden folder, and the shell would stop at a program that it then cannot run.
        folders = env["PATH"].split(os.pathsep)
        env["PATH"] = os.pathsep.join(folder for folder in folders if _is_open(folder, view, access))
        return self.enforce(replace(command, env=env | {SAVED_PATH: env["PATH"]}), view, access)

    @abstractmethod
    def enforce(self, command: Command, view: View, access: Access) -> Command: ...


def _is_open(folder: str, view: View, access: Access) -> bool:
    if not folder.startswith("/") or (access.moved and Path(folder).is_relative_to(access.moved[1])):
        return True
    return bool(view.level(os.path.realpath(folder)))


def through_shell(argv: tuple[str, ...]) -> tuple[str, ...]:
    """Run `argv` through a shell, so that a missing program gives 127 under a launcher with its own exit codes."""
    return ("/bin/sh", "-c", 'exec "$@"', "sh", *argv)
