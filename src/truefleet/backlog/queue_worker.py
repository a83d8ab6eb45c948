"""Run a project's queued tasks. All state is in the journal, so a killed worker can simply be started again."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from truefleet.app import launch
from truefleet.app.launch import Callbacks
from truefleet.backlog.locks import project_lock
from truefleet.config import settings
from truefleet.core.errors import TruefleetError
from truefleet.core.home import state_dir
from truefleet.core.result import ACCEPTED, Result
from truefleet.dispatch.health import Health
from truefleet.engines.resolve import make
from truefleet.journal import listing
from truefleet.journal.reader import Reader
from truefleet.journal.steering import STOP_FILE
from truefleet.records.record import Record, project_path
from truefleet.records.request import Queued
from truefleet.workspace.project import Folder, Project

if TYPE_CHECKING:
    from truefleet.backlog.label_watch import LabelWatch

POLL_SECONDS = 1.0
FORGE_POLL_SECONDS = 60.0
SOON_SECONDS = 60  # without `watch`, wait only for tasks that are due this soon
DEFAULT_SLOTS = 4  # for an engine that sets no limit
BUSY = "This project's queue is being worked on already."
Report = Callable[[str, Result | str], None]  # takes a run's id or a label, and its result or a remark


async def work_queue(
    *,
    watch: bool = False,
    label: str = "",
    budget: float | None = None,
    only: Collection[str] | None = None,
    cwd: Folder = None,
    report: Report = lambda *_: None,
    **overrides: Any,
) -> list[Result]:
    """Run the queued tasks that are due, as many at once as their engines have slots. Return their results.

    `budget` is for all of them, in dollars a day. With `watch`, never end. With `label`, also queue the forge's issues
    that carry it, and open and repair their pull requests. `only` limits the work to those runs.
    """
    project = Project.bounded(cwd)
    options = settings.resolve(project, overrides)
    overrides = {**overrides, "daily_budget": options.queue_budget if budget is None else budget}
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(project_lock(project, "queue", BUSY))
        worker = _Worker(project, stack.enter_context(Reader(state_dir())), overrides, report, only)
        if label:
            from truefleet.backlog.label_watch import open_label_watch

            worker.labels = await stack.enter_async_context(open_label_watch(project, label, overrides, report))
        stack.push_async_callback(worker.stop)
        await worker.work(watch=watch)
    return list(worker.results.values())


async def require_startable(label: str, overrides: Mapping[str, Any]) -> None:
    """Raise any error that would end a worker at once, before the worker is started in the background."""
    project = Project.bounded(None)
    settings.resolve(project, overrides)
    with project_lock(project, "queue", BUSY):
        if label:
            from truefleet.backlog.forges.origin import open_origin

            async with open_origin(project) as origin:
                await origin.forge.issues(label)


class _Worker:
    def __init__(
        self,
        project: Project,
        reader: Reader,
        overrides: Mapping[str, Any],
        report: Report,
        only: Collection[str] | None,
    ) -> None:
        self.project = project
        self.reader = reader
        self.overrides = overrides
        self.report = report
        self.only = only
        self.labels: LabelWatch | None = None
        self.results: dict[str, Result] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._pools: dict[str, tuple[str, ...]] = {}  # the engines of each running task
        self._refused: set[str] = set()  # runs that could not start, and which this worker does not retry
        self._tried: set[str] = set()
        self._is_stale = False  # a task has ended since the forge was last polled

    async def work(self, *, watch: bool) -> None:
        next_poll, polling = 0.0, None
        try:
            while True:
                is_idle = not self._start_due(watch) and not self._running
                if self.labels and not polling and (self._is_stale or time.time() > next_poll):
                    polling, self._is_stale = asyncio.create_task(self.labels.check_issues()), False
                if is_idle and not (watch or polling):
                    return
                waited = [*self._running.values(), *filter(None, [polling])]
                if waited:
                    await asyncio.wait(waited, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                else:
                    await asyncio.sleep(POLL_SECONDS)
                if polling and polling.done():
                    self.results |= {str(each.run): each for each in polling.result()}
                    next_poll, polling = time.time() + FORGE_POLL_SECONDS, None
        finally:
            if polling:
                polling.cancel()
                await asyncio.wait([polling])

    async def stop(self) -> None:
        """Pause each running task. The next worker resumes them."""
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    def _start_due(self, watch: bool) -> bool:
        """Start the tasks that are due. Return whether any other task is worth waiting for."""
        rows = listing.waiting(self.reader.db, project_path(self.reader, self.project.cwd))
        unfinished, will_be_due = {row.run for row in rows}, False
        for row in rows:
            if (
                row.run in self._running
                or row.run in self._refused
                or (self.only is not None and row.run not in self.only)
            ):
                continue
            queued = msgspec.json.decode(row.queued, type=Queued)
            if not unfinished.isdisjoint(queued.after) or queued.at > time.time() + SOON_SECONDS:
                continue
            record = Record.read(self.reader, row.run)
            if (due := self._due(record, queued, watch)) > time.time():
                will_be_due |= due < math.inf
            elif not self._has_free_slot(record):
                return True
            else:
                self._pools[row.run] = record.options.engines
                self._running[row.run] = asyncio.create_task(self._run(row.run))
        return will_be_due

    def _due(self, record: Record, queued: Queued, watch: bool) -> float:
        """Return when the task can start or resume: infinity if it waits for a person or for another run."""
        result = record.result
        if record.is_live or not all(map(self._is_done, queued.after)):
            return math.inf
        if result.verdict == "queued":
            return queued.at
        if record.is_lost or (result.interrupted and not (self.reader.folder(record.run) / STOP_FILE).exists()):
            return 0
        if not result.resume_at:
            return math.inf
        if record.run not in self._tried:  # the budget or the quota may have been raised since
            return 0
        is_quota = result.resume_at in Health(self.reader.db).reset_times()  # and not the next day's budget
        return result.resume_at if watch or is_quota or result.resume_at < time.time() else math.inf

    def _is_done(self, run: str) -> bool:
        return not self.reader.is_listed(run) or Record.read(self.reader, run).result.verdict in (
            *ACCEPTED,
            "unchecked",
        )

    def _has_free_slot(self, record: Record) -> bool:
        options = settings.override(record.options, self.overrides)
        engines = {*options.engines, *(name for names in self._pools.values() for name in names)}
        slots: dict[str, int] = {}
        for name in () if options.cluster else engines:
            with contextlib.suppress(TruefleetError):  # the run itself reports a broken engine
                pool, engine = make(name, options.engine_options)
                slots[pool] = engine.options.slots or engine.slots or DEFAULT_SLOTS
        width = options.concurrency if options.cluster else sum(slots.values()) or 2 * DEFAULT_SLOTS
        return len(self._running) < min(width, options.concurrency)

    async def _run(self, run: str) -> None:
        self._tried.add(run)
        try:
            self.report(run, "started")
            self.results[run] = await launch.resume(run, self.project.cwd, Callbacks(), self.overrides)
        except TruefleetError as error:
            self._refused.add(run)
            self.results[run] = Result(run=run, verdict="paused", reasons=(f"It could not start: {error}",))
        finally:
            del self._running[run], self._pools[run]
        self._is_stale = True
        self.report(run, self.results[run])
