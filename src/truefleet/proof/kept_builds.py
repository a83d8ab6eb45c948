"""Keep what each build made, so that a tree is built once, and trees that a build cannot tell apart share it."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from truefleet.proof.generated_files import GeneratedFiles
from truefleet.workspace.copy import Copy
from truefleet.workspace.diff import Diff
from truefleet.workspace.provide_ignored_files import is_copied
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
        self.began = time.time()
        files = {path: root / path for path in paths}
        self._files = {path: file for path, file in files.items() if file.resolve() == file and file.is_file()}
        for file in self._files.values():
            os.utime(file, ns=(0, file.stat().st_mtime_ns))

    def unread(self) -> set[str]:
        """Return the files that were not read. If that is all of them, return none: the disk may keep no such times."""
        found = {path for path, file in self._files.items() if file.is_file() and not file.lstat().st_atime_ns}
        return found if found != self._files.keys() else set()


class BuildReuse:
    """Keeps the builds of one copy, and finds a kept build that serves a tree.

    `kept_folders` are those that stay in the copy from one checkout to the next, such as installed dependencies.
    """

    def __init__(self, builds: KeptBuilds, copy: Copy) -> None:
        self._builds = builds
        self._copy = copy
        self._base = copy.start.tree
        self._first_change = ""  # the first changed tree that was built here
        self._unread: set[str] = set()  # the files of that change which its build did not read

    def has(self, tree: str) -> bool:
        return bool(self._builds.get(self._copy, tree))

    def find(self, tree: str, kept_folders: Sequence[str]) -> KeptBuild | None:
        """Return the build of `tree`, or of a tree that differs only in files that a build does not read."""
        for other in dict.fromkeys([tree, self._first_change, self._base]):
            build = self._builds.get(self._copy, other)
            is_usable = build and not (build.written and kept_folders)
            if is_usable and (other == tree or self._unread.issuperset(self._differences(other, tree))):
                return build
        return None

    def watch(self, tree: str) -> ReadWatch:
        """Start to watch which changed files the build of `tree` reads."""
        return ReadWatch(self._copy.root, self._differences(self._base, tree) if self._is_first_change(tree) else [])

    def keep(self, tree: str, watch: ReadWatch, kept_folders: Sequence[str], *, fits_others: bool) -> None:
        """Keep the build that has just ended, unless it wrote to a tracked file, or to a folder with no overlay."""
        copy, unread = self._copy, watch.unread()
        large = (path for path in copy.provided if not is_copied(copy.provider.origin / path))
        written = [path for path in large if copy.provider.was_written(path, watch.began)]
        are_apart = not kept_folders and all(copy.provider.writes_to(path).exists() for path in written)
        if copy.git("ls-files", "--modified") or (written and not are_apart):
            return
        build = KeptBuild(self._builds.new_folder(), copy, kept_folders, written, watch.began)
        self._builds.add(build, tree, only_for=None if fits_others else copy)
        if self._is_first_change(tree):
            self._first_change = tree
            # A link or a clone is made without reading the file, so an output of the same name counts as a read.
            self._unread = {path for path in unread if Path(path).stem not in build.names}

    def _is_first_change(self, tree: str) -> bool:
        return tree != self._base and not self._first_change

    def _differences(self, tree: str, other: str) -> list[str]:
        return [change.path for change in Diff(self._copy.store, tree, other).changes]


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
