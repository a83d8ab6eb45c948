"""Run work in the background, independently of the request that started it."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any

from truefleet.core.errors import UsageError
from truefleet.core.home import run_dir, state_dir
from truefleet.core.result import Result
from truefleet.journal.events import Acted, Closed, Ended, Event, Finished, Opened, Resumed
from truefleet.journal.reader import Reader
from truefleet.journal.steering import STOP_FILE
from truefleet.journal.steps import HELD
from truefleet.journal.writer import Observer
from truefleet.records.questions import questions
from truefleet.records.record import Record

Work = Callable[[Observer], Awaitable[Result]]
MAX_JOBS = 16
HEARTBEAT_SECONDS = 5  # between two heartbeats
LONGEST_ACTOR = 40
TICKET_FILE = "caller"  # holds the journal's head at a pause that a caller may resume; empty if the server died first

log = logging.getLogger(__name__)


def line_of(event: Event) -> str:
    """Return a progress line for the event, or "" if it has none."""
    if isinstance(event, Acted):
        return f"{' '.join(event.actor.partition(':')[0].split())[:LONGEST_ACTOR]}: {event.action}"
    return f"{event.lane} is {event.verdict}" if isinstance(event, Ended) else ""


def is_caller_run(run: str) -> bool:
    """Return whether a server started the run. Any other run is the user's own, and hidden from callers."""
    return any(caller_runs_among([run]))


def caller_runs_among(runs: Iterable[str]) -> Iterator[str]:
    folder = str(state_dir() / "runs")  # a string, as there may be thousands of runs and `Path` is slow
    return (run for run in runs if os.access(f"{folder}/{run}/{TICKET_FILE}", os.F_OK))


def may_resume(record: Record) -> bool:
    """Return whether a caller may resume the run.

    A caller may not if the run is the user's own (whose limits may be looser), was killed by the user, or waits for
    the user's decision.
    """
    ticket = _ticket(record.run)
    return record.result.verdict != "paused" or (ticket.exists() and ticket.read_text() == record.result.journal)


def may_reply(record: Record) -> bool:
    """Return whether a caller may reply. A caller may answer a question, but not approve, waive or undo a kill."""
    result = record.result
    is_question = bool(result.attempts) and result.attempts[-1].reasons == result.reasons and not result.waiver
    with Reader(state_dir()) as reader:
        return not questions(reader, record.run) and (may_resume(record) or is_question)


def give_to_caller(run: str) -> None:
    _ticket(run).touch()


def _ticket(run: str) -> Path:
    return run_dir(run) / TICKET_FILE


class BackgroundRun:
    def __init__(self, work: Work) -> None:
        self.run = ""  # the run's id, once known
        self._line = "started"
        self._changed = asyncio.Event()
        self._is_held = False
        self.task = asyncio.ensure_future(work(self._observe))
        self.task.add_done_callback(lambda _: self._notify_waiters())

    async def opened(self) -> str:
        """Return the run's id once the run has started, or raise the error that prevented the start."""
        while not (self.run or self.task.done()):
            await self._changed.wait()
        self.run = self.run or str(self.task.result().run)  # a run that has ended is not opened again
        return self.run

    async def lines(self) -> AsyncIterator[str]:
        """Yield the latest progress line until the run ends, repeating it as a heartbeat."""
        while not self.task.done():
            news = self._changed
            yield self._line
            waiting = asyncio.ensure_future(news.wait())
            try:
                await asyncio.wait([waiting], timeout=HEARTBEAT_SECONDS)
            finally:
                waiting.cancel()

    async def stop(self) -> None:
        """Stop the run, leaving it paused."""
        if not self.task.cancelling():  # a second cancellation would cut the clean-up short
            self.task.cancel()
        await asyncio.wait([self.task])

    def _observe(self, event: Event) -> None:
        if isinstance(event, Opened | Resumed):
            self.run = event.run
            self._write_ticket("")
            self._notify_waiters()
        elif isinstance(event, Finished):
            self._is_held |= event.key.endswith(HELD)
        elif isinstance(event, Closed):
            needs_owner = self._is_held or (run_dir(self.run) / STOP_FILE).exists()
            self._write_ticket("void" if needs_owner else event.result.journal)
        elif line := line_of(event):
            self._line = line
            log.info("%s %s", self.run, line)
            self._notify_waiters()

    def _write_ticket(self, head: str) -> None:
        with contextlib.suppress(OSError):  # without a ticket, only the owner can resume the run
            _ticket(self.run).write_text(head)

    def _notify_waiters(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


class BackgroundRuns:
    def __init__(self) -> None:
        self._live: dict[Hashable, BackgroundRun] = {}
        self.others: dict[Hashable, asyncio.Future[Any]] = {}  # long work that is not a single run

    def start(self, key: Hashable, work: Work) -> BackgroundRun:
        """Start a run. A request that is repeated while its run is live, as after a timeout, joins that run."""
        if key not in self._live:
            if len(self._live) >= MAX_JOBS:
                raise UsageError(f"{MAX_JOBS} runs are going on already. Wait for one, or cancel one.")
            self._live[key] = BackgroundRun(work)
            self._live[key].task.add_done_callback(lambda _: self._live.pop(key))
        return self._live[key]

    def of(self, run: str) -> BackgroundRun | None:
        return next((job for job in self._live.values() if job.run == run), None)

    async def close(self) -> None:
        for task in self.others.values():
            task.cancel()
        stopping = (job.stop() for job in list(self._live.values()))
        await asyncio.gather(*stopping, *self.others.values(), return_exceptions=True)
