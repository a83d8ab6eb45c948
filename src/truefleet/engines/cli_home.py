"""Build a coding CLI's home for one job. The user's settings are read-only, and everything else is discarded."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from truefleet.workspace.copy import discard
from truefleet.workspace.sandbox.environment import create_home


class PrivateHome(Struct, frozen=True):
    home: Path
    config: Path  # stands in for the CLI's own folder
    settings: tuple[Path, ...]  # the user's, to which `config` has links


@contextmanager
def private_home(
    parent: Path, name: str, own: Path, settings: Sequence[str], *, is_layered: bool = False
) -> Iterator[PrivateHome]:
    """Mirror `own`, which the CLI knows as `~/NAME`, in a new folder under `parent`.

    Landlock cannot make part of a writable folder read-only, so the CLI never gets the user's folder itself.
    """
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=".truefleet-", dir=parent))
    try:
        home, config = folder / "home", folder / "config"  # granted separately, so neither can be swapped for a link
        create_home(home, is_layered=is_layered)
        link(home / name, config)
        yield PrivateHome(home, config, link_matching(own, settings, config))
    finally:
        discard(folder)


def link_matching(own: Path, patterns: Sequence[str], private: Path) -> tuple[Path, ...]:
    """Link from `private` to the paths in `own` that match `patterns`. Return them, to be granted read-only."""
    private.mkdir(parents=True, exist_ok=True)
    shared = tuple(path for pattern in patterns for path in own.glob(pattern))
    for path in shared:
        link(private / path.relative_to(own), path)
    return shared


def link(path: Path, target: Path) -> None:
    """Make `path` a link to `target`, unless something is there already."""
    if not os.path.lexists(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)


@contextmanager
def removing_empty(folder: Path, litter: Sequence[str]) -> Iterator[None]:
    """On exit, remove new empty paths that match `litter`. They are the mount points of a CLI's own sandbox."""

    def matches() -> set[Path]:
        return {path for pattern in litter for path in folder.glob(pattern)}

    real, before = folder.resolve(), matches()
    try:
        yield
    finally:
        for path in sorted(matches() - before, reverse=True):
            with suppress(OSError):
                if not path.parent.resolve().is_relative_to(real):
                    continue  # behind a link that the agent made
                if path.is_dir():
                    path.rmdir()
                elif not path.lstat().st_size:
                    path.unlink()
