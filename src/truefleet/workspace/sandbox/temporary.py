"""Give commands a temporary folder with a short path, since a Unix socket's path has only about 104 bytes.

A link to the scratch folder would not do: pytest, for one, resolves it.
"""

import atexit
import os
import tempfile
import threading
from functools import cache
from pathlib import Path

from truefleet.workspace.removal import discard

_folders: dict[Path, Path] = {}  # by scratch folder
_lock = threading.Lock()


def folder_for(scratch: Path) -> Path:
    """Return the place of the temporary folder that goes with `scratch`. It may not exist yet."""
    if not os.access("/tmp", os.W_OK):
        return scratch / "tmp"
    with _lock:
        return _folders.setdefault(scratch, _parent() / f"{len(_folders):x}")


def prepare(scratch: Path, *, is_new: bool) -> Path:
    """Create that folder. With a new scratch folder it starts empty, and those of removed copies are deleted."""
    folder = folder_for(scratch)
    if is_new:
        discard(folder, *(each for owner, each in list(_folders.items()) if not owner.exists()))
    if folder.is_symlink():
        folder.unlink()
    if not os.path.lexists(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _parent() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="tf-", dir="/tmp"))
    atexit.register(discard, folder)
    return folder
