"""Clone the user's ignored folders, for machines where no overlay can be mounted.

Cloning is slow, so a clone is cached when its copy of the project is removed, and the next copy updates the clone.
"""

# ruff: noqa: PTH102, PTH108, PTH115, PTH118, PTH211  (pathlib would be too slow for a hundred thousand files)
import contextlib
import hashlib
import marshal
import os
import re
import shutil
import stat
import sys
import time
from pathlib import Path

from truefleet.core.home import cache_dir
from truefleet.workspace.removal import discard

LARGEST_COPIED = 16 << 20  # bytes; a larger file is linked, and so read-only
SMALL_FILES = 200
CACHE_SECONDS = 7 * 86400
_FICLONE = 0x40049409

# By path: the inode and change time of the user's file, then those of its copy. No program can set a change time.
Stamps = dict[str, tuple[int, int, int, int]]


class Clone:
    """A clone of `source` at `target`. The file `record`, which commands cannot reach, lists what was copied."""

    def __init__(self, source: Path, target: Path, record: Path) -> None:
        self.source, self.target, self.record = source, target, record
        self._spares = cache_dir() / "clones" / hashlib.sha256(os.fsencode(source)).hexdigest()[:16]

    def make(self) -> None:
        """Fill `target` with exactly what `source` holds, starting from a spare clone if there is one."""
        known, fresh = self._take_spare(), Stamps()
        self.target.mkdir(exist_ok=True)
        _update(str(self.source), str(self.target), known, fresh)
        self.record.parent.mkdir(parents=True, exist_ok=True)
        self.record.write_bytes(marshal.dumps((str(self.source), str(self.target), fresh)))

    @classmethod
    def release(cls, record: Path) -> None:
        """Move the clone that `record` describes to the spares."""
        with contextlib.suppress(OSError, EOFError):  # a command removed it, or the cache is on another disk
            source, target, _ = marshal.loads(record.read_bytes())
            clone = cls(Path(source), Path(target), record)
            if clone.target.resolve() == clone.target and clone.target.is_dir():
                (spare := clone._spares / os.urandom(8).hex()).mkdir(parents=True)
                clone.target.rename(spare / "files")
                record.rename(spare / "record")
        record.unlink(missing_ok=True)

    def _take_spare(self) -> Stamps:
        cutoff = time.time() - CACHE_SECONDS
        with contextlib.suppress(FileNotFoundError):  # another run removed one first
            discard(*(spare for spare in self._spares.parent.glob("*/*") if spare.stat().st_mtime < cutoff))
        for record in self._spares.glob("*/record"):
            with contextlib.suppress(OSError):  # another run took it first
                stamps: Stamps = marshal.loads(record.read_bytes())[2]
                record.with_name("files").rename(self.target)
                discard(record.parent)
                return stamps
        return {}


def has_few_files(folder: Path, limit: int = 2000) -> bool:
    for _, _, files in os.walk(folder):
        limit -= len(files)
        if limit < 0:
            return False
    return True


def is_small(folder: Path) -> bool:
    """Return whether copying the folder for each checkout costs next to nothing."""
    if not has_few_files(folder, SMALL_FILES):
        return False
    paths = (os.path.join(place, name) for place, _, names in os.walk(folder) for name in names)
    try:
        return sum(os.lstat(path).st_size for path in paths) <= LARGEST_COPIED
    except OSError:  # a file is out of reach, or was just removed
        return False


def copy_folder(source: Path, target: Path) -> None:
    target.mkdir()
    _update(str(source), str(target), {}, {})


def _update(source: str, target: str, known: Stamps, fresh: Stamps) -> None:
    """Copy what is new or changed on either side, and remove what the user's folder does not have."""
    os.chmod(target, 0o755)  # noqa: PTH101  (a command may have made it unreadable)
    with os.scandir(target) as entries:
        leftovers = {entry.name: entry for entry in entries}
    with contextlib.suppress(PermissionError, FileNotFoundError), os.scandir(source) as entries:
        for entry in entries:
            old, path = leftovers.pop(entry.name, None), os.path.join(target, entry.name)
            if not entry.is_dir(follow_symlinks=False):
                if not old or known.get(entry.path) != _stamps(entry, path):
                    _remove(old)
                    if not _copy(entry, path):
                        continue
                fresh[entry.path] = _stamps(entry, path)
                continue
            if not (old and old.is_dir(follow_symlinks=False)):
                _remove(old)
                os.mkdir(path)
            _update(entry.path, path, known, fresh)
    for old in leftovers.values():
        _remove(old)


def _stamps(source: os.DirEntry[str], target: str) -> tuple[int, int, int, int]:
    theirs, ours = source.stat(follow_symlinks=False), os.lstat(target)
    return theirs.st_ino, theirs.st_ctime_ns, ours.st_ino, ours.st_ctime_ns


def _remove(entry: os.DirEntry[str] | None) -> None:
    if entry and entry.is_dir(follow_symlinks=False):
        discard(Path(entry.path))
    elif entry:
        os.unlink(entry.path)


def _copy(entry: os.DirEntry[str], target: str) -> bool:
    """Copy a file or a link, and return whether it was copied. Sockets and unreadable files are skipped."""
    status = entry.stat(follow_symlinks=False)
    if entry.is_symlink():
        os.symlink(os.readlink(entry.path), target)
    elif not stat.S_ISREG(status.st_mode) or not os.access(entry.path, os.R_OK):
        return False
    elif status.st_size <= LARGEST_COPIED:
        shutil.copy2(entry.path, target)
    elif not _reflink(entry.path, target):
        os.symlink(entry.path, target)
    return True


def _reflink(source: str, target: str) -> bool:
    """Make a copy-on-write copy of a file, if the Linux file system supports that. Return whether it did."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with Path(source).open("rb") as theirs, Path(target).open("xb") as ours:
            fcntl.ioctl(ours, _FICLONE, theirs.fileno())
    except OSError:
        os.unlink(target)
        return False
    shutil.copystat(source, target)
    return True


def relocate(clone: Path, origin: Path, copy: Path) -> None:
    """Rewrite the clone's scripts, path files and absolute links to point at the copy, not at the user's checkout."""
    sites = [site for site in clone.glob("lib*/*/site-packages") if site.resolve() == site]
    patterns = ("*.pth", "*.egg-link", "__editable__*.py", "*.dist-info/direct_url.json")
    named = [path for site in sites for pattern in patterns for path in site.glob(pattern)]
    programs = [path for name in ("bin", ".bin") for path in clone.glob(f"{name}/*")]
    packages = [*clone.glob("*"), *clone.glob("@*/*")]
    for path in packages + programs:
        is_link_to_folder = path.is_symlink() and path.parent.resolve() == path.parent and path.is_dir()
        if is_link_to_folder and (leads_to := path.readlink()).is_relative_to(origin):
            path.unlink()
            path.symlink_to(copy / leads_to.relative_to(origin))
    for path in named + programs:
        if path.resolve() == path and path.is_file() and path.stat().st_size < 1 << 20:
            text = path.read_bytes()
            if bytes(origin) in text and b"\0" not in text:
                mode = path.stat().st_mode
                path.unlink()  # it may be read-only
                path.write_bytes(os.fsencode(moved(os.fsdecode(text), origin, copy)))
                path.chmod(mode)


def moved(text: str, origin: Path, copy: Path) -> str:
    """Return `text` with each path into the folder `origin` turned into the same path in `copy`."""
    return re.sub(rf"(?<![\w.-]){re.escape(str(origin))}(?![\w.@+-])", lambda _: str(copy), text)
