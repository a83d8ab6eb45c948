"""bubblewrap: the command gets a file tree, a process table and a network of its own."""

import contextlib
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.errors import UsageError
from truefleet.workspace.process import Command, Restraints, notification_support, supervisor_argv
from truefleet.workspace.sandbox import landlock, seccomp, toolchains
from truefleet.workspace.sandbox.base import Confining, through_shell
from truefleet.workspace.sandbox.environment import MOUNTED_SCRATCH
from truefleet.workspace.sandbox.overlays import overlays_work
from truefleet.workspace.sandbox.visible_files import Access, Level, View

_ISOLATE = (
    "--unshare-user",
    "--unshare-pid",
    "--unshare-ipc",
    "--cap-drop",
    "ALL",
    "--die-with-parent",
    "--new-session",
)
_PYTHON, _SUPERVISOR = Path(sys.executable).resolve(), Path(__file__).parents[1] / "supervisor"
_KERNEL = ("--dev", "/dev", "--proc", "/proc")
_PROBE_ARGUMENTS = ("--unshare-net", "--ro-bind", "/", "/", *_KERNEL, "/bin/sh", "-c", ":")


class Bubblewrap(Confining):
    name = "bubblewrap"

    def __init__(self, launcher: tuple[str, ...]) -> None:
        self.launcher = launcher
        self._has_overlays: bool | None = None

    def has_overlays(self, folder: Path) -> bool:
        # Mount overlays ourselves before bubblewrap starts, since few systems have a version of it that can.
        if self._has_overlays is None:
            self._has_overlays = overlays_work(folder, (*self.launcher, *_PROBE_ARGUMENTS))
        return self._has_overlays

    def confine(self, command: Command, access: Access) -> Command:
        if access.ports and not access.network:  # our own Python starts first in the sandbox, to listen on them
            ours = (_PYTHON, *toolchains.installation(_PYTHON), Path(sys.base_prefix, sys.platlibdir), _SUPERVISOR)
            access = replace(access, read=(*access.read, *ours))
        return super().confine(command, access)

    def write_protected(self, command: Command, protected: Sequence[Path]) -> Command:
        covers = [word for folder in protected for word in ("--ro-bind", str(folder), str(folder))]
        options = ("--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--dev-bind", "/", "/", *covers)
        argv = (self.launcher[0], *options, "--chdir", str(command.cwd), "--", *through_shell(command.argv))
        return replace(command, argv=argv, cwd=Path("/"))

    def enforce(self, command: Command, view: View, access: Access) -> Command:
        options = [*([] if access.network else ["--unshare-net"]), *_KERNEL, "--tmpfs", "/tmp", *_mounts(view, access)]
        cwd = command.cwd.resolve()
        if access.moved and cwd.is_relative_to(access.moved[0]):
            cwd = access.moved[1] / cwd.relative_to(access.moved[0])
        forwards = bool(access.ports) and not access.network
        inside = _listening_on(access.ports) if forwards else ()
        argv = (*self.launcher, *options, "--chdir", str(cwd), "--", *inside, *through_shell(command.argv))
        # Sharing the host's network also exposes its abstract sockets, and only Landlock can block those.
        scoped = landlock.scopes(landlock.version()) & landlock.ABSTRACT_SOCKETS if access.network else 0
        watches = not access.network and seccomp.is_supported() and "listen" in notification_support()
        restraints = Restraints(
            scoped=scoped,
            overlays=tuple(layer.prepare() for layer in access.layers),
            seccomp=seccomp.watching() if watches else b"",
            connections="watch" if watches else "",
            ports=access.ports,
            forwards=forwards,
        )
        # bwrap starts outside the sandbox, where a relative LD_LIBRARY_PATH must not find an agent's files.
        return replace(command, argv=argv, cwd=Path("/"), restraints=restraints)


def _listening_on(ports: Sequence[int]) -> tuple[str, ...]:
    """Return a command prefix that listens on `ports` for the supervisor, and then execs the rest of the command."""
    _, *arguments = supervisor_argv("from supervisor.forwarding import listen_inside; listen_inside()")
    return str(_PYTHON), *arguments, ",".join(map(str, ports))


def _mounts(view: View, access: Access) -> list[str]:
    """Return the options that build the command's file tree, parents first."""
    mounts, covers = {}, [] if view.level("/") else ["/"]
    for path, level in view.rules.items():
        if level:
            mounts[path] = [_bind(level), path, path]
        elif Path(path).is_dir():
            mounts[path] = ["--tmpfs", path]
            covers.append(path)
        else:
            mounts[path] = ["--ro-bind", "/dev/null", path]
    links = {link: target for link, target in view.links.items() if not view.level(link)}
    if access.moved:
        copy, origin = access.moved
        layered = [layer.target for layer in access.layers]
        mounts = {path: words for path, words in mounts.items() if not _is_covered(Path(path), copy, origin, layered)}
        mounts[str(origin)] = [_bind(view.level(str(copy))), str(copy), str(origin)]
        mounts[str(MOUNTED_SCRATCH)] = ["--bind", str(access.scratch), str(MOUNTED_SCRATCH)]
        covers = [path for path in covers if not Path(path).is_relative_to(origin)]
        links = {link: target for link, target in links.items() if not Path(link).is_relative_to(origin)}
    options = [word for path in sorted(mounts) for word in mounts[path]]
    options += [word for link, target in links.items() for word in ("--symlink", target, link)]
    return options + [word for path in covers for word in ("--remount-ro", path)]


def _bind(level: Level) -> str:
    return "--bind" if level == Level.WRITE else "--ro-bind"


def _is_covered(path: Path, copy: Path, origin: Path, layered: list[Path]) -> bool:
    """Return whether `path` is in the checkout, and the copy mounted over the checkout has something else there."""
    if not path.is_relative_to(origin):
        return False
    place = copy / path.relative_to(origin)
    if place.resolve() != place or any(place.is_relative_to(folder) for folder in layered):
        return True
    if not place.exists():  # make the mount point, which bubblewrap cannot do in a read-only copy
        with contextlib.suppress(OSError):
            place.parent.mkdir(parents=True, exist_ok=True)
            place.mkdir() if path.is_dir() else place.touch()
    is_mount_point = not any(place.iterdir()) if place.is_dir() else place.is_file() and not place.stat().st_size
    return not is_mount_point or place.is_dir() != path.is_dir()


def probe() -> Bubblewrap:
    if not (program := shutil.which("bwrap")):
        raise UsageError("bubblewrap is not installed: most systems have it as the package `bubblewrap`.")
    return _probe_program(str(Path(program).absolute()))


@cache
def _probe_program(program: str) -> Bubblewrap:
    for extra in (["--disable-userns"], []):  # this option was added in version 0.8
        launcher = (program, *_ISOLATE, *extra)
        argv = [*launcher, *_PROBE_ARGUMENTS]
        trial = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        if not trial.returncode:
            return Bubblewrap(launcher)
    raise UsageError(f"bubblewrap needs user namespaces, and here it says: {trial.stderr.strip()}.")
