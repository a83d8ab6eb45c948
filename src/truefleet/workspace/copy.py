"""A private checkout of one tree, with a git directory of its own."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from truefleet.core.errors import StorageError
from truefleet.workspace import spare_checkouts
from truefleet.workspace.build_cache import BuildCache
from truefleet.workspace.copy_removal import discard_copies
from truefleet.workspace.git import Git, terminated
from truefleet.workspace.object_store import UnreadableError
from truefleet.workspace.removal import discard, start_script
from truefleet.workspace.skip_worktree import marked_files, with_edits, without_edits
from truefleet.workspace.submodules import edits_in, tracked_in

if TYPE_CHECKING:
    from truefleet.core.options import Options
    from truefleet.workspace.base_snapshot import BaseSnapshot
    from truefleet.workspace.history import History
    from truefleet.workspace.object_store import Store
    from truefleet.workspace.project import Project
    from truefleet.workspace.provide_ignored_files import FileProvider
    from truefleet.workspace.sandbox import Sandbox

__all__ = ["Copy", "discard", "discard_copies"]

MAKE_READABLE = 'find "$@" ! -type l ! -perm -u+r -exec chmod u+rX {} \\;'


class Workspace(Protocol):
    """What the copies of one run share."""

    project: Project
    options: Options
    store: Store
    on_refusal: Callable[[str], None]
    hidden_holdout: str | None

    @property
    def history(self) -> History: ...

    @property
    def sandbox(self) -> Sandbox: ...

    @property
    def has_overlays(self) -> bool: ...

    def imported_files(self, start: BaseSnapshot) -> list[str]: ...


class Copy:
    """A private checkout. Commands may write `root` and `scratch`, but cannot reach the index used for snapshots."""

    def __init__(self, workspace: Workspace, folder: Path, start: BaseSnapshot, *, for_checks: bool) -> None:
        self.workspace = workspace
        self.store = workspace.store
        self.folder = folder
        self.start = start
        self.for_checks = for_checks
        ignored, origin = start.ignored, workspace.project.root
        # The ignored paths that the copy gets from the user's checkout.
        self.provided = (*ignored.dependencies, *ignored.shared, *((*ignored.private, *ignored.nested) * for_checks))
        # Repositories nested in that checkout. The copy gets only the files that they track.
        self.nested = () if for_checks else ignored.nested
        # Siblings are reached by paths such as ../../lib, so nest the copy deep enough for the longest of those paths.
        self._siblings = [Path(os.path.relpath(path, origin)) for path in ignored.siblings]
        depth = max([1, *(path.parts.count("..") for path in self._siblings)])
        self.root = folder.joinpath("tree", *origin.parts[-depth:])
        self.scratch = folder / "scratch"
        self.spool = folder / "output"
        self.index = folder / "index"
        self.build_cache = BuildCache(origin, self.scratch, for_checks=for_checks)

    @cached_property
    def provider(self) -> FileProvider:
        from truefleet.workspace.provide_ignored_files import FileProvider

        origin, has_overlays = self.store.project.root, self.workspace.has_overlays
        return FileProvider(origin, self.root, self.folder / "layers", has_overlays=has_overlays)

    @property
    def exists(self) -> bool:
        return (self.folder / "ready").exists()

    @property
    def label(self) -> str | None:
        """The label that the copy was last filled for."""
        return (self.folder / "ready").read_text(encoding="utf-8") if self.exists else None

    @property
    def git(self) -> Git:
        return self.store.git(self.root, self.index)

    def check_out(self, tree: str, keep: Sequence[str] = ()) -> None:
        """Reset the copy to exactly `tree`, apart from the folders named in `keep`."""
        if self.exists:
            self.provider.reset(self.provided, keep)
        kept = [f"--exclude={name}/" for name in keep]
        reusable = self.exists and self.git.attempt("clean", "-ffdxq", *kept).returncode == 0
        (self.folder / "ready").unlink(missing_ok=True)
        discard(self.root / ".git" if reusable else self.folder)
        shown = None if reusable else self._from_spare(tree)
        for folder in (self.root, self.scratch, self.spool):
            folder.mkdir(parents=True, exist_ok=True)
        shown = shown or self._write_files(tree)
        if (cwd := self.root / self.store.project.prefix).resolve() == cwd and not cwd.exists():
            cwd.mkdir(parents=True)
        self._init_git(shown)
        self._link_siblings()
        (self.folder / "ready").touch()

    def _from_spare(self, tree: str) -> str | None:
        """Update a spare checkout from an earlier run. Return the tree in its index, or None if there is no spare."""
        ignored = self.start.ignored
        is_plain = not (ignored.is_sparse or ignored.nested)
        if is_plain and spare_checkouts.take(self.store, self.folder, self.root, for_checks=self.for_checks):
            with contextlib.suppress(StorageError):  # a command may have left a folder inaccessible
                return self._write_files(tree)
            discard(self.folder)
        return None

    def _write_files(self, tree: str) -> str:
        """Check out `tree` as the user would see it, and return the tree that the index then holds."""
        git, shown = self.git, with_edits(self.store, tree, self.start.ignored.local_edits)
        if not self.start.ignored.is_sparse:
            git("-c", "checkout.workers=0", "read-tree", "--reset", "-u", shown)
            return shown
        with self.store.checkout() as user_git:
            absent = set(marked_files(user_git)[1])
        # Files that the change touches are always checked out, so that no check passes without seeing them.
        absent -= set(git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", self.start.tree, shown))
        before = git.fields("ls-files", "-z")
        git("read-tree", "--reset", shown)
        paths = git.fields("ls-files", "-z")
        wanted = [path for path in paths if path not in absent]
        for file in (self.root / path for path in set(before) - set(wanted)):
            if file.parent.resolve() == file.parent and (file.is_file() or file.is_symlink()):
                file.unlink()
        git("update-index", "-z", "--skip-worktree", "--stdin", stdin=terminated(absent.intersection(paths)))
        git("update-index", "-z", "--no-skip-worktree", "--stdin", stdin=terminated(wanted))
        git("checkout-index", "-fuz", "--stdin", stdin=terminated(wanted))
        return shown

    def _link_siblings(self) -> None:
        """Add symlinks so that relative paths to the project's sibling folders also work from the copy."""
        for path in sorted(self._siblings):
            link = Path(os.path.normpath(self.root / path))
            if link.parent.resolve() == link.parent and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(os.path.normpath(self.store.project.root / path))

    def add_dependencies(self) -> None:
        """Add the user's installed dependencies, and none of their other ignored files."""
        self.provider.provide(self.start.ignored.dependencies)

    def add_ignored_files(self) -> None:
        """Add all that this copy gets from the user's checkout besides the tree."""
        self.provider.provide(self.provided)
        self.provider.provide(tracked_in(self.store.project.root, self.nested), are_tracked=True)
        self.build_cache.seed()

    def share_generated(self, is_harmless: Callable[[str], bool] | None) -> None:
        """Give an agent the ignored source files that the project imports, if `is_harmless` accepts their text.

        If `is_harmless` is None, remove any that an earlier agent was given.
        """
        origin = self.store.project.root
        for path in self.workspace.imported_files(self.start):
            source, target = origin / path, self.root / path
            if is_harmless and source.is_file() and is_harmless(source.read_text(errors="replace")):
                self.provider.provide([path])
            elif target.resolve() == target and target.is_file():
                target.unlink()

    def refill(self, tree: str, label: str = "") -> None:
        self.check_out(tree)
        self.add_ignored_files()
        (self.folder / "ready").write_text(label, encoding="utf-8")

    def reuse(self, tree: str | None, label: str) -> None:
        """Reuse the copy, with its build output, for the next turn. Give `tree` if it must hold different files."""
        if tree:
            self._write_files(tree)
        (self.folder / "label").write_text(label, encoding="utf-8")
        (self.folder / "label").replace(self.folder / "ready")

    def drop_nested_edits(self) -> list[str]:
        """Restore the nested repositories, and return the paths of the dropped edits.

        No tree can hold such edits, so later work must not depend on them.
        """
        origin, since, dropped = self.store.project.root, (self.folder / "ready").stat().st_mtime, []
        for repository in self.nested:
            if edits := edits_in(origin, self.root, repository, self.store.excludes(), since):
                dropped += edits
                discard(*(self.root / repository).iterdir())
                self.provider.provide(tracked_in(origin, [repository]), are_tracked=True)
        return dropped

    def visible_files(self) -> list[str]:
        return self.store.visible(self.git)

    def _init_git(self, tree: str) -> None:
        self.workspace.history.init_repository(self.root, self.start.commit, tree)
        excluded = "".join(f"/{path}\n" for path in (*self.provided, *self.start.ignored.private, *self.nested))
        (self.root / ".git/info").mkdir()
        (self.root / ".git/info/exclude").write_bytes(os.fsencode(excluded))
        shutil.copy2(self.index, self.root / ".git/index")

    def snapshot(self, kept: Sequence[str] = ()) -> str:
        """Return the tree of the copy's files, including the `kept` paths even if they are ignored.

        A nested repository is stored as plain files.
        """
        if self.start.ignored.is_sparse:  # git must not overlook a file that an agent wrote outside the checkout
            self.git("update-index", "-z", "--no-skip-worktree", "--stdin", stdin=terminated(marked_files(self.git)[0]))
        try:
            tree = self._snapshot(kept)
        except UnreadableError:  # git does not store read permissions, so changing them loses nothing
            start_script(MAKE_READABLE, self.root).wait()
            tree = self._snapshot(kept)
        return without_edits(self.store, tree, self.start.ignored.local_edits)

    def _snapshot(self, kept: Sequence[str]) -> str:
        while True:
            untracked = self.store.untracked(self.git)
            if existing := [path for path in kept if os.path.lexists(self.root / path)]:
                listing = ("--literal-pathspecs", "ls-files", "-z", "--others", "--exclude=__pycache__", "--")
                untracked += self.git.fields(*listing, *existing)
            nested = [self.root / path / ".git" for path in untracked if path.endswith("/")]
            if not nested:
                return self.store.snapshot(self.git, untracked, skip=(*self.provided, *self.nested))
            discard(*nested)
            if any(map(os.path.lexists, nested)):
                raise StorageError(f"Cannot take the repository {nested[0]} out of the copy. Remove it by hand.")
