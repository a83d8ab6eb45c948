"""Delete old runs. Their spending and their trust scores are kept."""

import contextlib
import sqlite3
import time

from msgspec import Struct

from truefleet.core.errors import UsageError
from truefleet.core.home import cache_dir, state_dir
from truefleet.journal import database, file_lock, listing
from truefleet.journal.hash_chain import Chain
from truefleet.journal.reader import Reader
from truefleet.workspace.copy import discard
from truefleet.workspace.project import Folder, Project

DAY = 86400
GROWING_CACHES = ("base", "builds", "clones", "go-build", "history", "hooks", "images")
STARTING_SECONDS = 10  # how long a new run's folder may be without a lease


class Pruned(Struct, frozen=True):
    runs: tuple[str, ...]
    unfinished: tuple[str, ...]  # old enough to delete, but kept because they can be resumed


def prune(
    *,
    days: float = 30,
    keep: int = 20,
    unfinished: bool = False,
    everywhere: bool = False,
    dry_run: bool = False,
    cwd: Folder = None,
) -> Pruned:
    """Delete the runs that ended more than `days` ago, except the latest `keep`. Their branches are kept."""
    gone, left = [], []
    with Reader(state_dir()) as reader, database.stored(reader.home):
        project = None if everywhere else Project.find(cwd).path
        for line in list(listing.lines(reader.db, project))[keep:]:
            if listing.ended(reader.db, line.run) > time.time() - days * DAY or reader.is_live(line.run):
                continue
            if line.verdict in ("", "paused", "queued") and not unfinished:
                left.append(line.run)
            elif dry_run or _delete(reader, line.run):
                gone.append(line.run)
        if not dry_run:
            _remove_orphan_folders(reader)
            _drop_caches(days)
        if gone and not dry_run:
            _vacuum(reader)
    return Pruned(tuple(gone), tuple(left))


def delete(*runs: str) -> list[str]:
    """Delete these runs, by id or unique prefix, even if they are paused. Their branches are kept."""
    with Reader(state_dir()) as reader, database.stored(reader.home):
        found = list(dict.fromkeys(map(reader.find, runs)))
        live = [run for run in found if reader.is_live(run)] or [run for run in found if not _delete(reader, run)]
        if live:
            raise UsageError(f"Run {live[0]} is still going. Stop it first, with `truefleet kill {live[0]}`.")
        _vacuum(reader)
    return found


def _vacuum(reader: Reader) -> None:
    with contextlib.suppress(sqlite3.OperationalError):  # on a full disk, later runs reuse the space instead
        reader.db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")


def _remove_orphan_folders(reader: Reader) -> None:
    """Remove the run folders that an interrupted start or prune left without a record."""
    listed = set(reader.ids())
    for folder in (each for each in reader.home.glob("runs/*/") if each.name not in listed):
        with contextlib.suppress(FileNotFoundError):  # another prune removed it first
            if folder.stat().st_mtime > time.time() - STARTING_SECONDS or reader.is_live(folder.name):
                continue
            if not reader.rows(folder.name):
                Chain(reader.home, folder.name).forget()
                discard(folder)


def _drop_caches(days: float) -> None:
    """Delete old entries of the caches that grow with each project, commit or session. They are rebuilt on demand."""
    for entry in (entry for name in GROWING_CACHES for entry in (cache_dir() / name).glob("*")):
        with contextlib.suppress(FileNotFoundError):
            if entry.stat().st_mtime < time.time() - max(days, 1) * DAY:
                discard(entry)


def _delete(reader: Reader, run: str) -> bool:
    """Delete a run, files first to make room on a full disk. If interrupted, the run stays listed for a later prune."""
    (folder := reader.folder(run)).mkdir(parents=True, exist_ok=True)
    if not (held := file_lock.take(folder / "lease")):
        return False
    with contextlib.closing(held):
        discard((folder / "copies").resolve(), *(each for each in folder.iterdir() if each.name != "lease"))
        Chain(reader.home, run).mark_pruned()
        reader.db.execute("BEGIN IMMEDIATE")
        with reader.db:
            reader.db.execute("INSERT OR IGNORE INTO pruned SELECT id, project FROM runs WHERE id = ?", [run])
            reader.db.execute("DELETE FROM runs WHERE id = ?", [run])
            reader.db.execute("DELETE FROM events WHERE run = ?", [run])
    (folder / "lease").unlink()
    folder.rmdir()
    return True
