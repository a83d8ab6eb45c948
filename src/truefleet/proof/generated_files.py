"""Keep the files that `setup` or a build generates outside the dependency folders, since each checkout removes them."""

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from truefleet.workspace.copy import Copy


class GeneratedFiles:
    """The output of one command for each tree, stored in `folder`, which no command can reach."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: dict[str, list[str]] = {}

    def has(self, tree: str) -> bool:
        return tree in self._paths and (self._folder / tree).is_dir()

    def save(self, tree: str, copy: Copy, without: Sequence[str], since: float = 0) -> list[str]:
        """Store the untracked files that `copy` got after `since`, outside the folders named in `without`.

        A copied folder of the user's is stored whole if any of its files is. Return the paths.
        """
        # Under an overlay's mount point there are only links to the user's files.
        mounted = (layer.target.relative_to(copy.root) for layer in copy.provider.layers(copy.provided))
        others = (*without, *(f"/{path}" for path in (*copy.start.ignored.dependencies, *mounted)), "__pycache__")
        paths = copy.git.fields("ls-files", "-z", "--others", *(f"--exclude={name}" for name in others))
        new = {path for path in paths if (copy.root / path).lstat().st_ctime >= since}
        folders = tuple(f"{each}/" for each in copy.provided if any(path.startswith(f"{each}/") for path in new))
        self._paths[tree] = [path for path in paths if path in new or path.startswith(folders)]
        (self._folder / tree).mkdir(parents=True, exist_ok=True)
        _copy(self._paths[tree], copy.root, self._folder / tree)
        return self._paths[tree]

    def restore(self, tree: str, copy: Copy) -> None:
        _copy(self._paths[tree], self._folder / tree, copy.root)


def _copy(paths: Iterable[str], origin: Path, root: Path) -> None:
    """Copy the paths that `root` lacks. We work outside the sandbox, so no link is followed."""
    for path in paths:
        source, target = origin / path, root / path
        is_blocked = target.parent.resolve() != target.parent or any(parent.is_file() for parent in target.parents)
        if is_blocked or os.path.lexists(target):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.endswith("/"):  # a nested repository
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
