"""List, show, diff and follow runs."""

import string
import time
from collections.abc import Iterator

from truefleet.config import variables
from truefleet.core import fleet_config
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.journal.events import Event
from truefleet.journal.reader import Reader, decode
from truefleet.records.record import Record, look_up, project_path
from truefleet.workspace.copy_removal import discard_copies
from truefleet.workspace.project import Folder, Project

POLL_SECONDS = 0.1


def runs(*, cwd: Folder = None, everywhere: bool = False, limit: int = 20) -> list[Record]:
    """Return the project's runs, newest first."""
    with Reader(state_dir()) as reader:
        project = None if everywhere else project_path(reader, cwd)
        return [Record.read(reader, run) for run in reader.ids(project, limit)]


def show(run: str | None = None, *, cwd: Folder = None) -> Record:
    with look_up(run, cwd) as (_, record):
        return record


def standing_fleet() -> fleet_config.Fleet:
    """Load the fleet's config, after the env files, which may hold its path and its tokens."""
    variables.load_env_files()
    return fleet_config.load()


def is_agent(name: str) -> bool:
    """Return whether `name` is a gateway's agent, which wins over a run id's prefix. Raise if it can be neither."""
    could_be_run = not name.strip(string.hexdigits)
    try:
        fleet = standing_fleet()
        return bool(fleet.gateways and fleet.agent(name))
    except UsageError:
        if could_be_run:  # a broken config must not keep a run from being stopped
            return False
        raise


def diff(run: str | None = None, *, part: str | None = None, cwd: Folder = None) -> bytes:
    """Return the change of a run, or of one sub-task, as a patch for `git apply`."""
    record = show(run, cwd=cwd)
    return (record.change if part is None else record.change_of(part)).patch()


def release(run: str) -> None:
    """Remove the copy that a chat keeps between turns. The chat's work is safe in git."""
    with look_up(run) as (reader, record):
        if not record.is_live and record.result.verdict != "paused":
            discard_copies(*reader.folder(record.run).glob("copies/*"))


def watch(run: str | None = None, *, cwd: Folder = None) -> Iterator[Event]:
    """Yield a run's events, from the first until the run ends."""
    with look_up(run, cwd) as (reader, record):
        seen = 0
        while True:
            is_live = reader.is_live(record.run)
            for row in reader.rows(record.run, start=seen):
                seen = row.seq + 1
                yield decode(row)
            if not is_live:
                return
            time.sleep(POLL_SECONDS)


def is_only_a_revision(name: str) -> bool:
    """Return whether `name` is a commit of the current project, and not also a run on this machine."""
    with Reader(state_dir()) as reader:
        prefix = name.strip().lower().removeprefix("truefleet/")
        if prefix and any(run.startswith(prefix) for run in reader.traces()):
            return False
    return bool(Project.find(None).commit(name))
