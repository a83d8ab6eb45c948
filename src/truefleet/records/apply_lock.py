"""Allow one `apply` or `undo` at a time in a project, and recover from one that was killed."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from truefleet.core.errors import StorageError
from truefleet.core.home import run_dir, state_dir
from truefleet.workspace.project import Folder, Project

WAIT_SECONDS = 600


def transaction_folder(run: str, name: str) -> Path:
    return run_dir(run) / "applied" / name


@contextlib.contextmanager
def transaction(project: Project, run: str) -> Iterator[str]:
    """Hold the project's lock, and yield a new transaction's name. After a kill, the next command recovers."""
    from truefleet.core.atomic_write import replace_file

    with _locked(project):
        name = os.urandom(8).hex()
        replace_file(_pending_file(project), f"{run} {name}".encode())
        try:
            yield name
        finally:
            _finish_pending(project)


def recover(cwd: Folder) -> None:
    """Roll back an `apply` or `undo` that was killed in the project at `cwd`, unless it is recorded as done."""
    if any((state_dir() / "applying").glob("*.pending")) and _pending_file(project := Project.find(cwd)).exists():
        with _locked(project):
            pass


@contextlib.contextmanager
def _locked(project: Project) -> Iterator[None]:
    from truefleet.journal import file_lock

    file = _pending_file(project).with_suffix(".lock")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (held := file_lock.take(file, WAIT_SECONDS)):
        raise StorageError(f"Another `apply` or `undo` is at work in {project.path}. Let it end, and try again.")
    with contextlib.closing(held):
        _finish_pending(project)
        yield


def _pending_file(project: Project) -> Path:
    return state_dir() / "applying" / f"{hashlib.sha256(os.fsencode(project.path)).hexdigest()[:16]}.pending"


def _finish_pending(project: Project) -> None:
    import shutil

    from truefleet.journal.reader import Reader, decode
    from truefleet.workspace.file_transaction import STAGING, Transaction

    if not (pending := _pending_file(project)).exists():
        return
    run, name = pending.read_text().split()
    with Reader(state_dir()) as reader:
        recorded = {
            getattr(decode(row), "transaction", ""): row.kind for row in reader.rows(run, ("applied", "undone"))
        }
    folder = transaction_folder(run, name)
    if name not in recorded and (unfinished := Transaction.load(project.root, folder)):
        unfinished.roll_back()
    shutil.rmtree(project.root / STAGING, ignore_errors=True)
    pending.unlink()
    if recorded.get(name) != "applied":  # only `undo` needs the old files again
        shutil.rmtree(folder, ignore_errors=True)
