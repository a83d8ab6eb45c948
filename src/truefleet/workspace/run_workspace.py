"""One run's files on disk: the snapshot that it starts from, its copies and their rooms."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from truefleet.core.errors import StorageError
from truefleet.core.home import cache_dir, state_dir
from truefleet.core.options import Options
from truefleet.workspace.base_snapshot import BaseSnapshot as BaseSnapshot
from truefleet.workspace.copy_removal import discard_copies
from truefleet.workspace.ignored import Ignored
from truefleet.workspace.object_store import Store
from truefleet.workspace.project import Project

if TYPE_CHECKING:
    from truefleet.workspace.copy import Copy
    from truefleet.workspace.history import History
    from truefleet.workspace.room import Room
    from truefleet.workspace.sandbox import Sandbox

MIN_FREE_BYTES = 2 << 20
FILES, STAGED = ":files", ":staged"  # no revision has such a name


class RunWorkspace:
    def __init__(self, project: Project, folder: Path, options: Options, check_copies: str = "") -> None:
        self.check_copies = check_copies  # name prefix of the copies for checks
        self.project = project
        self.folder = folder
        self.options = options
        self.store = Store(project, folder / "git")
        self.on_refusal: Callable[[str], None] = lambda host: None  # called with each refused host
        self.is_public = False  # if true, checks see only the files that agents see
        self.hidden_holdout = options.holdout  # hidden from commands, even if these checks do not use it
        self._imported: list[str] | None = None
        self._visible: list[str] | None = None
        self._visible_lock = threading.Lock()

    @cached_property
    def history(self) -> History:
        from truefleet.workspace.history import History

        return History(self.store, self.store.folder / "history")

    @cached_property
    def sandbox(self) -> Sandbox:
        from truefleet.workspace.sandbox import choose

        return choose(self.options.sandbox)

    @cached_property
    def copies(self) -> Path:
        """Return the folder for copies.

        Build scripts often fail on a path with a space, so it may be a symlink's target.
        """
        folder = self.folder / "copies"
        writable = (place for place in (cache_dir(), Path("/var/tmp")) if os.access(place, os.W_OK))
        places = (place for place in writable if " " not in str(place))
        if " " in str(folder) and not folder.exists() and (place := next(places, None)):
            folder.parent.mkdir(parents=True, exist_ok=True)
            folder.unlink(missing_ok=True)
            with contextlib.suppress(FileExistsError):  # another thread was first
                folder.symlink_to(tempfile.mkdtemp(prefix="truefleet-copies-", dir=place))
        return folder.resolve()

    @cached_property
    def has_overlays(self) -> bool:
        """Return whether commands see their copy at the project's own path, with copy-on-write folders."""
        # A copy at that path would cover our own state or code, if the project holds either outside a dependency.
        ours = [path for path in (state_dir(), Path(__file__).resolve()) if path.is_relative_to(self.project.root)]
        return all("site-packages" in path.parts for path in ours) and self.sandbox.has_overlays(self.copies.parent)

    def imported_files(self, start: BaseSnapshot) -> list[str]:
        """Return the ignored source files that the project's code imports."""
        from truefleet.workspace.generated import imported_files

        if self._imported is None:
            self._imported = imported_files(self.store, start.tree, start.ignored.private)
        return self._imported

    def snapshot(self) -> BaseSnapshot:
        """Snapshot the user's files as they are now, uncommitted edits included."""
        head = self.project.commit()
        with self.store.checkout() as git:
            untracked = self.store.untracked(git)
            tree = self.store.snapshot(git, untracked)
            ignored = Ignored.survey(self.store, git, tree, untracked, self.options.share)
        if head and self.project.tree(head) == tree:
            return BaseSnapshot(tree, head, True, ignored)
        return BaseSnapshot(tree, self.store.commit(tree, head, "Uncommitted work"), False, ignored)

    def start_from(self, commit: str) -> BaseSnapshot:
        now, tree = self.snapshot(), self.project.tree(commit)
        return BaseSnapshot(tree, commit, True, now.ignored, is_checkout=tree == now.tree)

    def tree_of(self, source: str) -> str:
        if source == FILES:
            return self.snapshot().tree
        if source != STAGED:
            return self.project.tree(source)
        index = os.environ.get("GIT_INDEX_FILE")  # `git commit -a` shows its hooks an index of its own
        with self.store.checkout(self.project.root / index if index else None) as git:
            return git.text("write-tree")

    def visible_files(self) -> list[str]:
        """Return the user's files that are not ignored, as they were at the first call."""
        with self._visible_lock:
            if self._visible is None:
                with self.store.checkout() as git:
                    self._visible = self.store.visible(git)
            return self._visible

    def copy(self, name: str, start: BaseSnapshot, *, for_checks: bool = False) -> Copy:
        from truefleet.workspace.copy import Copy

        folder = self.copies / (self.check_copies * for_checks + name)
        return Copy(self, folder, start, for_checks=for_checks and not self.is_public)

    def room(self, copy: Copy, *, writable: bool = True) -> Room:
        from truefleet.workspace.command_access import room_of

        return room_of(copy, writable=writable)

    def require_space(self) -> None:
        """Raise `StorageError` if the disk is full, so that the resulting failures are not blamed on an agent."""
        if shutil.disk_usage(self.folder).free < MIN_FREE_BYTES:
            raise StorageError(f"No space left on the disk of {self.folder}.")

    def remove_copy(self, name: str) -> None:
        discard_copies((self.folder / "copies").resolve() / name)

    def remove_copies(self, keep: Collection[str] = ()) -> None:
        copies = (self.folder / "copies").resolve()
        folders = (folder for folder in copies.glob(f"{self.check_copies}*") if folder.name not in keep)
        discard_copies(*folders, store=self.store)
        if (self.folder / "copies").is_symlink() and not self.check_copies:
            with contextlib.suppress(OSError):  # some are kept
                copies.rmdir()
