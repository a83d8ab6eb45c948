"""Seatbelt, the sandbox of macOS."""

import os
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.errors import UsageError
from truefleet.workspace.process import Command
from truefleet.workspace.sandbox import macos_programs
from truefleet.workspace.sandbox.base import Confining, through_shell
from truefleet.workspace.sandbox.environment import SAVED_PATH
from truefleet.workspace.sandbox.self_test import faults_of
from truefleet.workspace.sandbox.visible_files import Access, Level, View

_PROGRAM = "/usr/bin/sandbox-exec"  # never from PATH

# A rule for a named operation overrides a wildcard rule whatever their order, so all three name the same operations.
_READ, _WRITE = "file-read-data file-read-xattr file-map-executable", "file-write*"
_RULES = {
    Level.NONE: ["(deny {read} {write} {where})"],
    Level.READ: ["(allow {read} {where})", "(deny {write} {where})"],
    Level.WRITE: [
        "(allow {read} {write} {where})",
        "(allow network-bind network-inbound (local unix-socket {where}))",
        "(allow network-outbound (remote unix-socket {where}))",
    ],
}


class Seatbelt(Confining):
    name = "seatbelt"
    has_own_tmp = False

    @property
    def has_loopback(self) -> bool:
        return False  # the only loopback is the host's, with the user's own servers on it

    def write_protected(self, command: Command, protected: Sequence[Path]) -> Command:
        rules = [f'(deny file-write* (subpath (param "PATH_{index}")))' for index in range(len(protected))]
        parameters = [word for index, path in enumerate(protected) for word in ("-D", f"PATH_{index}={path}")]
        profile = "\n".join(["(version 1) (allow default)", *rules])
        return replace(command, argv=(_PROGRAM, "-p", profile, *parameters, "--", *through_shell(command.argv)))

    def confine(self, command: Command, access: Access) -> Command:
        return super().confine(command, replace(access, read=(*macos_programs.needed(), *access.read)))

    def enforce(self, command: Command, view: View, access: Access) -> Command:
        lines, parameters = [_profile("base"), _profile("network") if access.network else ""], []
        lines += [_profile("tls")] if access.network or access.ports else []
        lines += [f'(allow network-outbound (remote tcp "localhost:{port:d}"))' for port in access.ports]
        # When two rules match, the later one wins. Paths are passed as parameters, so that none is parsed as policy.
        for index, (path, level) in enumerate(view.rules.items()):
            parameters += ["-D", f"PATH_{index}={path}"]
            where = f'(subpath (param "PATH_{index}"))'
            lines += [rule.format(read=_READ, write=_WRITE, where=where) for rule in _RULES[level]]
        argv = (_PROGRAM, "-p", "\n".join(lines), *parameters, "--", *through_shell(command.argv))
        folders = command.env["PATH"].split(os.pathsep)
        folders.insert(
            folders.index("/usr/bin") if "/usr/bin" in folders else len(folders), str(macos_programs.stand_ins())
        )
        return replace(
            command, argv=argv, env={**command.env, **dict.fromkeys(("PATH", SAVED_PATH), os.pathsep.join(folders))}
        )


def _profile(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sb").read_text()


@cache
def probe() -> Seatbelt:
    if not Path(_PROGRAM).exists():
        raise UsageError(f"Seatbelt needs {_PROGRAM}, which is missing.")
    argv = [_PROGRAM, "-p", "(version 1) (allow default)", "/usr/bin/true"]
    trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if trial.returncode:
        raise UsageError(f"Seatbelt cannot start inside another sandbox, and here it says: {trial.stderr.strip()}.")
    return tested(Seatbelt())


def tested(sandbox: Seatbelt) -> Seatbelt:
    """Return `sandbox` if it passes the self-test. The profile language is undocumented, and changes with macOS."""
    if faults := faults_of(sandbox):
        raise UsageError(f"Seatbelt does not hold on this Mac: a command {', and '.join(faults)}. Please report that.")
    return sandbox
