"""Search runs, and detect when one has new events."""

import itertools
import re
from collections.abc import Collection, Generator
from typing import get_args

from msgspec import Struct

from truefleet.core.home import state_dir
from truefleet.core.result import ACCEPTED, Verdict
from truefleet.journal import listing
from truefleet.journal.reader import Reader
from truefleet.records.run_view import RunView, read_views

FILTERS = {
    "running": ("running", "waiting"),
    "queued": ("queued",),
    "paused": ("paused",),
    "suspect": ("suspect",),
    "accepted": ACCEPTED,
    "not done": ("refuted", "failed"),
}
STATES = {*get_args(Verdict), "running", "waiting"}


class Found(Struct, frozen=True):
    runs: list[RunView | str]  # only the id, for a run whose record cannot be read
    has_more: bool


def search(
    words: str = "",
    *,
    show: str = "",
    project: str | None = None,
    among: Collection[str] | None = None,
    skip: int = 0,
    limit: int = 50,
) -> Found:
    """Find runs, newest first, by words in their id, task, sub-tasks, command, engines and project.

    `show` is one of `FILTERS`. A word that names a state, such as failed, keeps only that state, unless it is quoted.
    """
    terms = re.findall(r'"[^"]*"|\S+', words.casefold())
    states = STATES.intersection(FILTERS.get(show, STATES), *([term] for term in terms if term in STATES))
    wanted = [term.strip('"') for term in terms if term not in STATES]
    with Reader(state_dir()) as reader:
        texts = listing.searchable(reader.db, project) if wanted else {}

        def may_match(line: listing.RunLine) -> bool:
            possible = [line.verdict] if line.verdict else ["paused", "running", "waiting"]
            if states.isdisjoint(possible) or (among is not None and line.run not in among):
                return False
            text = f"{line.run} {line.project.rpartition('/')[2]} {texts.get(line.run, '')}".casefold()
            return all(word in text for word in wanted)

        lines = list(itertools.islice(filter(may_match, listing.lines(reader.db, project)), skip, skip + limit + 1))
        views = read_views(reader, [line.run for line in lines[:limit]])
    if states != STATES:  # only the view knows whether a run is live, and whether its verdict still holds
        views = [view for view in views if isinstance(view, RunView) and view.state in states]
    return Found(views, len(lines) > limit)


def with_refusals() -> set[str]:
    """Return the runs in which a call, a hand-off or a host was refused, or text was withheld."""
    with Reader(state_dir()) as reader:
        return listing.with_refusals(reader.db)


def event_counters(run: str | None = None) -> Generator[int, None, None]:
    """Yield, on demand, a number that changes with every event of `run`, or of any run."""
    with Reader(state_dir()) as reader:
        run = run and reader.find(run)
        while True:
            yield listing.event_counter(reader.db, run)
