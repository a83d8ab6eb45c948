"""Remove copies of the project, and whatever earlier runs left for removal."""

import contextlib
import os
from pathlib import Path

from truefleet.core.home import state_dir
from truefleet.workspace import spare_checkouts
from truefleet.workspace.object_store import Store
from truefleet.workspace.removal import REMOVE, discard, start_script

BIG_INDEX_BYTES = 400_000  # about 5,000 files


def discard_copies(*folders: Path, store: Store | None = None) -> None:
    """Remove copies. A big copy is moved to the trash, which a background process empties, so that nobody waits.

    If `store` is given, one big copy of each kind is cached for the project's next run.
    """
    trash = state_dir() / "trash"
    for folder in (*folders, *spare_checkouts.expired()):
        for record in folder.glob("layers/*/clone"):
            from truefleet.workspace.clone_folders import Clone

            Clone.release(record)
        with contextlib.suppress(OSError):  # it is gone, or on another disk
            if (folder / "index").stat().st_size > BIG_INDEX_BYTES:
                if store and folder in folders:
                    spare_checkouts.keep(store, folder)
                trash.mkdir(mode=0o700, exist_ok=True)
                folder.rename(trash / os.urandom(8).hex())
    if left := list(trash.glob("*")):
        start_script(f"({REMOVE}) &", *left).wait()
    discard(*folders)
