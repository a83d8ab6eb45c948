"""Replace some of the user's files as one transaction.

Each file is replaced by a rename, so at any instant it is either all old or all new. The old files are backed up and a
plan is stored before any file is touched, so another process can roll back a transaction that was killed.
"""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import ConflictError

STAGING = ".truefleet-apply"  # in the project, since a rename cannot cross file systems


class Replacement(Struct, frozen=True):
    """Digests of a path's old and new file. An empty one means that there is no file."""

    old: str
    new: str


class Transaction(Struct, frozen=True):
    root: str
    folder: str  # in our own state: holds the plan, and a copy of each old file
    files: dict[str, Replacement]

    @classmethod
    def prepare(cls, root: Path, folder: Path, new_files: Mapping[str, Path | None]) -> Self:
        """Back up the old files in `folder`, and store the plan. `new_files` must be in the staging folder."""
        files = {}
        for path, new in new_files.items():
            old = ""
            if _is_file(root, path):
                old = digest(copy_file(root / path, folder / "old" / path))
            files[path] = Replacement(old, digest(new) if new else "")
        transaction = cls(str(root), str(folder), files)
        replace_file(folder / "plan", msgspec.msgpack.encode(_Plan.of(transaction)))
        return transaction

    @classmethod
    def load(cls, root: Path, folder: Path) -> Self | None:
        if not (folder / "plan").exists():
            return None
        plan = msgspec.msgpack.decode((folder / "plan").read_bytes(), type=_Plan)
        return cls(str(root), str(folder), {os.fsdecode(path): each for path, each in plan.files.items()})

    def old_file(self, path: str) -> Path | None:
        return Path(self.folder, "old", path) if self.files[path].old else None

    def replace_files(self, new_files: Mapping[str, Path | None]) -> None:
        """Replace the files. Raise `ConflictError` if one was edited since its backup; the caller then rolls back."""
        root = Path(self.root)
        for path in sorted(self.files, key=lambda path: new_files[path] is not None):  # removals make room
            if digest_at(root, path) != self.files[path].old:
                raise ConflictError(f"{path} was edited just now. Nothing was changed; try again.")
            _put(new_files[path], root, path)

    def roll_back(self) -> None:
        """Restore each file that still holds what we wrote. Skip any file that the user has edited since."""
        root = Path(self.root)
        with staging(root) as folder:
            for path in sorted(self.files, key=lambda path: bool(self.files[path].old)):
                if digest_at(root, path) == self.files[path].new != self.files[path].old:
                    old = self.old_file(path)
                    _put(old and copy_file(old, folder / "old"), root, path)


class _Plan(Struct, frozen=True):
    files: dict[bytes, Replacement]  # a file's name need not be UTF-8

    @classmethod
    def of(cls, transaction: Transaction) -> Self:
        return cls({os.fsencode(path): each for path, each in transaction.files.items()})


@contextlib.contextmanager
def staging(root: Path) -> Iterator[Path]:
    """Yield a folder in the project that git ignores, and remove it afterwards."""
    folder = root / STAGING
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def digest(file: Path) -> str:
    """Return a hash of a file's mode and bytes, or of a link's target."""
    if file.is_symlink():
        return hashlib.sha256(b"link " + os.fsencode(file.readlink())).hexdigest()
    with file.open("rb") as opened:
        return f"{stat.S_IMODE(file.stat().st_mode):o} {hashlib.file_digest(opened, 'sha256').hexdigest()}"


def digest_at(root: Path, path: str) -> str:
    return digest(root / path) if _is_file(root, path) else ""


def _is_file(root: Path, path: str) -> bool:
    """Return whether `path` is a file or a link. A path behind a symlinked folder does not count."""
    file = root / path
    return (file.is_symlink() or file.is_file()) and file.parent.resolve() == file.parent


def copy_file(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    shutil.copy(source, target, follow_symlinks=False)
    return target


def _put(source: Path | None, root: Path, path: str) -> None:
    """Rename `source` to `path`. If `source` is None, remove `path` and the folders that become empty."""
    target = root / path
    if source is None:
        target.unlink(missing_ok=True)
        for parent in Path(path).parents[:-1]:
            with contextlib.suppress(OSError):
                if root / parent != Path.cwd():
                    (root / parent).rmdir()
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir() and not target.is_symlink():
        for empty in [*sorted(target.rglob("*"), reverse=True), target]:
            empty.rmdir()
    source.replace(target)
