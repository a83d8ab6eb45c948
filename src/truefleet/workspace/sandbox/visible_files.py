"""Decide which files a command sees. Paths here are strings, since pathlib would be slower than the sandbox itself."""

# ruff: noqa: PTH110, PTH114, PTH115
import os
from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from truefleet.workspace.sandbox import toolchains
from truefleet.workspace.sandbox.overlays import Layer


class Access(Struct, frozen=True, kw_only=True):
    scratch: Path  # writable; holds HOME, and may hold TMPDIR
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()  # hidden, except for paths inside them that the three fields above name
    network: bool = False
    ports: tuple[int, ...] = ()  # ports on the user's loopback, for a command without network access
    listed: tuple[Path, ...] = ()  # folders of `read` that must stay listable, although parts of them are hidden
    layers: tuple[Layer, ...] = ()  # only for a sandbox that has overlays
    moved: tuple[Path, Path] | None = None  # likewise: a folder, and another path at which commands see it


class Level(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class View:
    """The files that a command sees.

    `rules` maps real paths to levels, parents first, and the nearest rule above a file applies. `links` are the
    symbolic links on the way to those paths, for a sandbox that builds its own tree.
    """

    def __init__(self, access: Access, temporary: Path) -> None:
        self.rules: dict[str, Level] = {}
        self.links: dict[str, str] = {}
        hidden = [os.path.realpath(path) for path in access.hidden]
        writable = [os.path.realpath(path) for path in (*access.write, access.scratch)]
        outside = [layer.target for layer in access.layers if layer.target == layer.source]
        layered = [str(path) for path in outside]

        for path in (*toolchains.readable(), *(p for venv in access.read for p in toolchains.base_python(venv))):
            real, links = _trace_once(path)
            if _under(real, layered):
                self.links |= links
            elif not _under(real, hidden):
                self._grant(real, links, Level.READ)
        for path in (*toolchains.secret(), *hidden):
            if os.path.exists(path):
                self.rules[_trace_once(path)[0]] = Level.NONE
        # With a moved copy, `temporary` is a path inside the sandbox. Anyone may have made that path outside it.
        written = (*access.write, *outside, access.scratch, *(() if access.moved else (temporary,)))
        for level, paths in ((Level.READ, access.read), (Level.WRITE, written)):
            for real, links in (_trace(str(path.absolute())) for path in paths if os.path.exists(path)):
                # An earlier command could have planted a link in a writable folder, to expose its target to the next
                # command.
                if not any(_under(link, writable) for link in links):
                    self._grant(real, links, level)

        wanted, self.rules = self.rules, {}
        for path in sorted(wanted):
            if wanted[path] != self.level(path):
                self.rules[path] = wanted[path]

    def level(self, real: str) -> Level:
        while real and real not in self.rules:
            real = real.rpartition("/")[0]
        return self.rules.get(real or "/", Level.NONE)

    def _grant(self, real: str, links: dict[str, str], level: Level) -> None:
        self.rules[real] = level
        self.links |= links


def _under(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def _trace(path: str) -> tuple[str, dict[str, str]]:
    """Return the real location of an existing `path`, and the links that lead there."""
    real, links, remaining = "", {}, path.split("/")
    while remaining:
        part = remaining.pop(0)
        if part == "..":
            real = real.rpartition("/")[0]
        elif os.path.islink(step := f"{real}/{part}"):
            links[step] = os.path.realpath(step)
            target = os.readlink(step)
            real, remaining = "" if target.startswith("/") else real, target.split("/") + remaining
        elif part not in ("", "."):
            real = step
    return real or "/", links


_trace_once = lru_cache(maxsize=4096)(_trace)
