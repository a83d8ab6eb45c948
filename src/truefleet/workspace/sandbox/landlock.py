"""Confine commands with Landlock and a seccomp filter, which need only the kernel.

This module computes the rules, and the supervisor applies them. Landlock is weaker than bubblewrap: nothing inside a
writable folder can be made read-only, and elsewhere it guards only the contents of files, not their names, modes or
times.
"""

# ruff: noqa: PTH112  (hundreds of paths for each command, where pathlib would be too slow)
import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.errors import UsageError
from truefleet.workspace.process import Command, Restraints, notification_support
from truefleet.workspace.sandbox import seccomp
from truefleet.workspace.sandbox.base import Confining
from truefleet.workspace.sandbox.visible_files import Access, Level, View

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
MAKE_CHAR, MAKE_BLOCK, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 6, 1 << 11, 1 << 14, 1 << 15, 1 << 16
ABSTRACT_SOCKETS, SIGNALS = 1, 2
BIND_TCP, CONNECT_TCP = 1, 2

_RIGHTS_SINCE = {2: (1 << 14) - 1, 3: TRUNCATE, 5: IOCTL_DEV, 9: RESOLVE_UNIX}  # by version of the interface
_FILE_RIGHTS = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
_RIGHTS = {Level.READ: EXECUTE | READ_FILE | READ_DIR, Level.WRITE: ~(MAKE_CHAR | MAKE_BLOCK | IOCTL_DEV)}
# Not /dev/pts, which holds the user's terminals too.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")


class Landlock(Confining):
    name = "landlock"
    has_own_tmp = False

    def __init__(self, abi: int) -> None:
        self.handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if abi >= since)
        self.scoped = scopes(abi)
        self.tcp = BIND_TCP | CONNECT_TCP if abi >= 4 else 0

    @property
    def has_loopback(self) -> bool:
        return "borrow" in notification_support()

    @property
    def can_open_ports(self) -> bool:
        return self.has_loopback or (bool(self.tcp) and "listen" in notification_support())

    def write_protected(self, command: Command, protected: Sequence[Path]) -> Command:
        handled = self.handled & ~(_RIGHTS[Level.READ] | IOCTL_DEV | RESOLVE_UNIX)
        parts = _paths_excluding("/", [str(folder.resolve()) for folder in protected])
        rules = tuple((os.fsencode(part), handled & (~0 if os.path.isdir(part) else _FILE_RIGHTS)) for part in parts)
        return replace(command, restraints=Restraints(handled, rules=rules))

    def _sockets(self, access: Access) -> seccomp.Sockets:
        if access.network:
            return "all"
        return "loopback" if self.has_loopback else "ports" if access.ports and self.can_open_ports else "none"

    def enforce(self, command: Command, view: View, access: Access) -> Command:
        closed = [path for path, level in view.rules.items() if not level]
        # Landlock itself keeps the memory, environment and open files of other processes out of /proc.
        grants = {
            "/proc": READ_FILE | READ_DIR,
            **dict.fromkeys(_DEVICES, READ_FILE | WRITE_FILE | TRUNCATE | IOCTL_DEV),
        }
        # POSIX semaphores need /dev/shm. The folder is shared with the host, so commands may not list it.
        grants["/dev/shm"] = _RIGHTS[Level.WRITE] & ~(READ_DIR | EXECUTE | RESOLVE_UNIX)
        grants |= {path: _RIGHTS[level] for path, level in view.rules.items() if level}
        rules = tuple(
            (os.fsencode(part), rights & self.handled & (~0 if os.path.isdir(part) else _FILE_RIGHTS))
            for path, rights in grants.items()
            for part in _paths_excluding(path, closed)
        )
        # Python imports only from a folder that it can list. So the names of hidden files inside these folders are
        # visible.
        rules += tuple((bytes(path.resolve()), READ_DIR) for path in access.listed if path.is_dir())
        sockets, has_unix = self._sockets(access), bool(self.handled & RESOLVE_UNIX)
        restraints = Restraints(
            self.handled,
            self.scoped,
            rules,
            tcp=0 if access.network else self.tcp,
            seccomp=seccomp.program(sockets=sockets, unix_sockets=has_unix, truncate=bool(self.handled & TRUNCATE)),
            drops_capabilities=True,
            ports=access.ports,
            connections=sockets if sockets in ("ports", "loopback") else "",
            has_unix_sockets=has_unix,
        )
        return replace(command, restraints=restraints)


def _paths_excluding(path: str, closed: list[str]) -> Iterator[str]:
    """Yield paths that cover `path` but none of `closed`. Landlock has no deny rules, so each part needs a grant."""
    inside = [other for other in closed if other.startswith(path.rstrip("/") + "/")]
    if not inside:
        yield path
    elif os.access(path, os.R_OK):
        with os.scandir(path) as entries:
            for entry in entries:
                if entry.path not in inside and not entry.is_symlink():
                    yield from _paths_excluding(entry.path, inside)


def scopes(abi: int) -> int:
    return ABSTRACT_SOCKETS | SIGNALS if abi >= 6 else 0


@cache
def version() -> int:
    """Return the version of the kernel's Landlock interface, which is below 1 if it has none."""
    import ctypes

    create_ruleset, ask_version = ctypes.c_long(444), ctypes.c_long(1)
    return int(ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_long(0), ask_version))


def probe() -> Landlock:
    if not seccomp.is_supported():
        raise UsageError("Our Landlock sandbox needs a 64-bit Python on x86-64 or Arm.")
    if version() < 2:  # the first version lets no file move between folders, which breaks compilers
        raise UsageError("Landlock needs Linux 5.19 or newer, with `landlock` among its security modules.")
    return Landlock(version())
