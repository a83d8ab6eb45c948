"""Keep what each build made, so that a tree is built once, and trees that a build cannot tell apart share it."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from truefleet.proof.generated_files import GeneratedFiles
from truefleet.workspace.copy import Copy
from truefleet.workspace.run_workspace import RunWorkspace


class KeptBuild:
    """The files that one build added to a copy, and what it wrote to the overlays of the user's folders."""

    def __init__(self, folder: Path, copy: Copy, without: Sequence[str], written: Sequence[str], since: float) -> None:
        self.written = written  # the user's folders, such as an environment that the project was installed into
        self._folder = folder
        self._files = GeneratedFiles(folder)
        self.names = {Path(path).stem for path in self._files.save("tree", copy, without, since)}
        for number, path in enumerate(written):
            self.names |= _copy_overlay(copy.provider.writes_to(path), folder / str(number))

    def restore(self, copy: Copy) -> None:
        """Add the output to a fresh checkout, and then the user's ignored files, which must not replace it."""
        self._files.restore("tree", copy)
        copy.add_ignored_files()
        for number, path in enumerate(self.written):
            _copy_overlay(self._folder / str(number), copy.provider.writes_to(path))


class KeptBuilds:
    """The builds of the trees that one gate judges. No command can reach them."""

    def __init__(self, workspace: RunWorkspace) -> None:
        self._workspace = workspace
        self._builds: dict[tuple[Copy | None, str], KeptBuild] = {}

    def get(self, copy: Copy, tree: str) -> KeptBuild | None:
        return self._builds.get((copy, tree)) or self._builds.get((None, tree))

    def add(self, build: KeptBuild, tree: str, *, only_for: Copy | None) -> None:
        self._builds[only_for, tree] = build

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._folder))

    @cached_property
    def _folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{self._workspace.check_copies}built-", dir=self._workspace.copies))


class ReadWatch:
    """Tells which of some files a command has read, by their access times."""

    def __init__(self, root: Path, paths: Iterable[str]) -> None:
        files = {path: root / path for path in paths}
        self._files = {path: file for path, file in files.items() if file.resolve() == file and file.is_file()}
        for file in self._files.values():
            os.utime(file, ns=(0, file.stat().st_mtime_ns))

    def unread(self) -> set[str]:
        """Return the files that were not read. If that is all of them, return none: the disk may keep no such times."""
        found = {path for path, file in self._files.items() if file.is_file() and not file.lstat().st_atime_ns}
        return found if found != self._files.keys() else set()


def not_copied(paths: Collection[str], build: KeptBuild) -> set[str]:
    """Return the `paths` that no output is named after. A link or a clone is made without reading the file."""
    return {path for path in paths if Path(path).stem not in build.names}


def _copy_overlay(source: Path, target: Path) -> set[str]:
    """Copy an overlay's writes, and return the files' names. Devices and extended attributes mark what was deleted."""
    names = set()

    def copy_file(old: str, new: str) -> None:
        names.add(Path(old).stem)
        if stat.S_ISREG(mode := os.lstat(old).st_mode):
            shutil.copy2(old, new)
        else:
            os.mknod(new, mode)

    shutil.copytree(source, target, symlinks=True, copy_function=copy_file, dirs_exist_ok=True)
    return names
