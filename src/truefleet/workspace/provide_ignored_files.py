"""Provide a copy with the user's ignored files: by overlay if the sandbox supports that, and otherwise by clone.

Small files and folders are copied, since a command can neither remove nor rename the mount point of an overlay.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from truefleet.workspace.clone_folders import LARGEST_COPIED, Clone, copy_folder, has_few_files, is_small, relocate
from truefleet.workspace.ignored import is_dependency
from truefleet.workspace.removal import discard
from truefleet.workspace.sandbox.overlays import Layer, can_be_lower


class FileProvider:
    """Provides files of the checkout `origin` to the copy `root`. Commands cannot reach its records in `folder`."""

    def __init__(self, origin: Path, root: Path, folder: Path, *, has_overlays: bool) -> None:
        self.origin, self.root, self.folder = origin, root, folder
        self.has_overlays = has_overlays

    def provide(self, paths: Iterable[str], *, are_tracked: bool = False) -> None:
        """Put the user's `paths` into the copy, skipping any that already exist there."""
        for path in paths:
            source, target = self.origin / path, self.root / path
            is_tracked_link = are_tracked and source.is_symlink()
            if not (is_tracked_link or source.exists()) or not _prepare_target(target):
                continue
            if is_tracked_link:  # keep it a link, as git would: its target may be private
                target.symlink_to(source.readlink())
            elif is_copied(source):
                self._copy(source, target)
            elif source.is_dir():
                self._provide_folder(source, target)
            else:
                self._link(source, target)

    def layers(self, paths: Iterable[str]) -> list[Layer]:
        """Return the overlays that commands need for `paths`."""
        layers = (self._layer(self.origin / path, self.root / path) for path in paths if self.has_overlays)
        # A command may have put a symlink in the path, which would redirect the mount out of the copy.
        return [each for each in layers if each.writes.exists() and _is_real_folder(each.target)]

    def linked(self, paths: Iterable[str]) -> list[Path]:
        """Return the user's own paths to which the copy may have links, and which commands must be able to read."""
        sources = (self.origin / path for path in paths)
        return [source for source in sources if not is_copied(source)]

    def reset(self, paths: Iterable[str], keep: Collection[str]) -> None:
        """Discard what commands wrote to the provided folders, except to those with a name in `keep`."""
        for path in paths:
            layer = self._layer(self.origin / path, self.root / path)
            if Path(path).name not in keep and layer.writes.exists():
                Clone.release(layer.writes / "clone")
                # `git clean` would leave a submodule's folder as it is.
                discard(layer.writes, *([layer.target] if _is_real_folder(layer.target) else []))

    def was_written(self, path: str, since: float) -> bool:
        """Return whether commands have written to a provided folder after `since`, other than to its caches."""
        top = writes if (writes := self.writes_to(path)).exists() else self.root / path
        for folder, inner, names in () if top.is_symlink() else os.walk(top):
            inner[:] = set(inner) - {".cache", "__pycache__"}
            if any(Path(folder, name).lstat().st_ctime >= since for name in names):
                return True
        return False

    def writes_to(self, path: str) -> Path:
        """Return where the overlay of a provided folder keeps its writes. A clone has no such place."""
        return self._layer(self.origin / path, self.root / path).writes / "upper"

    def _layer(self, source: Path, target: Path) -> Layer:
        return Layer.under(self.folder, source, target)

    def _copy(self, source: Path, target: Path) -> None:
        if source.is_file():
            shutil.copy2(source, target)
            return
        copy_folder(source, target)
        if not self.has_overlays:
            relocate(target, self.origin, self.root)

    def _provide_folder(self, source: Path, target: Path) -> None:
        layer = self._layer(source, target)
        if self.has_overlays and can_be_lower(source):
            layer.writes.mkdir(parents=True, exist_ok=True)
            target.mkdir()
            # The mount covers these links. They let our own code, outside the sandbox, read the folder too.
            for entry in source.iterdir():
                (target / entry.name).symlink_to(entry)
        elif is_dependency(source) or has_few_files(source):
            Clone(source, target, layer.writes / "clone").make()
            if not self.has_overlays:
                relocate(target, self.origin, self.root)
        else:
            self._link(source, target)

    def _link(self, source: Path, target: Path) -> None:
        """Make `source` readable at `target` with a symlink. With overlays, the sandbox mounts it there instead."""
        if not self.has_overlays:
            target.symlink_to(source)


def is_copied(source: Path) -> bool:
    """Return whether each checkout gets a plain copy of the user's file or folder."""
    if source.is_dir():
        return not (is_dependency(source) or os.path.lexists(source / ".git")) and is_small(source)
    return source.is_file() and source.stat().st_size <= LARGEST_COPIED


def _is_real_folder(path: Path) -> bool:
    return path.resolve() == path and path.is_dir()


def _prepare_target(target: Path) -> bool:
    """Create the parent folders of `target`, and return whether `target` is free to be written."""
    if target.parent.resolve() != target.parent:
        return False  # an agent's link would lead us out of the copy
    if _is_real_folder(target) and not any(target.iterdir()):
        target.rmdir()  # git's placeholder for a submodule
    if os.path.lexists(target) or any(parent.is_file() for parent in target.parents):
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    return True
