"""Copy an agent's home from one turn to the next, since we do not know which of its files hold the conversation."""

import os
import shutil
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

_CACHES = (".cache", ".npm", ".cargo", ".gradle", ".m2", "Caches", "node_modules", "go")
_LARGEST_FILE = 64 << 20


def copy_home(source: Path, target: Path, left_out: Collection[Path] = ()) -> None:
    """Copy the regular files under `source`, except caches. No link is followed, on either side."""
    for name in regular_files(source):
        copy = target / name
        if name not in left_out and copy.resolve() == target.resolve() / name:
            with suppress(OSError):  # the agent will then find no conversation, and we start a new one
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(source / name, copy)


def regular_files(folder: Path) -> Iterator[Path]:
    """Yield the relative paths of the regular files under `folder`, except caches and very large files."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _CACHES]
        for path in (Path(parent, name) for name in names):
            status = path.lstat()
            if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_FILE:
                yield path.relative_to(folder)
