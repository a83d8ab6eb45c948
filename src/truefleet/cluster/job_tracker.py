"""Track a run's jobs: send each, retry it elsewhere if necessary, and cancel any that remain at the end."""

import asyncio
import contextlib
import itertools
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace
from temporalio.service import RPCError

from truefleet.cluster.git_transport import GitTransport
from truefleet.cluster.job_monitor import NOT_AWAITED, JobRecord, RemoteJob
from truefleet.cluster.job_requirements import Needs
from truefleet.cluster.messages import JobOrder, JobProgress, JobReport, JobResult, ReportReply
from truefleet.cluster.scheduling import Scheduler
from truefleet.cluster.temporal import SILENCE_SECONDS
from truefleet.core.errors import Paused, StorageError
from truefleet.core.text import line
from truefleet.core.threads import offload
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.flows.context import RunContext
from truefleet.journal.events import Finished, Started

JOBS = "(jobs)/"  # the prefix of each job's step key
MAX_LOSSES = 3  # a limit, since the job itself may be what kills its workers
MAX_DECLINES = 8
REMOVE_BUNDLES_AT = 64  # used bundles are removed in batches, as every push lists all of the remote's refs
REPORTS_AT_ONCE = 1000
# Builds the job for an engine, continuing from where an earlier job for the same turn stopped.
Pack = Callable[[str, JobProgress | None], Awaitable[JobOrder]]


class JobTracker:
    """Tracks a run's jobs, starting with those that an earlier invocation left running."""

    def __init__(self, run: RunContext, scheduler: Scheduler, remote: GitTransport) -> None:
        self.run = run
        self.steps = run.steps
        self.scheduler = scheduler
        self.temporal = scheduler.directory.temporal
        self.remote = remote
        self._open_jobs: dict[str, RemoteJob] = {}  # by step, until the flow has taken their results
        self._jobs_by_name: dict[str, RemoteJob] = {}
        self._ended: dict[str, JobResult | None] = {}  # by step; holds only what the flow has not used
        self._load = Counter[str]()
        self._used_refs: list[str] = []
        self._sent: dict[str, tuple[str, ...]] = {}  # by the step of each job that has ended
        records_by_step: dict[str, str] = {}
        for event in self.steps.journal.history:
            if isinstance(event, Started) and event.key.startswith(JOBS):
                records_by_step[event.key] = event.witness
            elif isinstance(event, Finished) and event.key in records_by_step:
                self._sent[event.key] = msgspec.json.decode(records_by_step.pop(event.key), type=JobRecord).sent
                self._ended[event.key] = msgspec.json.decode(event.value, type=JobResult | None)
        for step, record in records_by_step.items():
            self._open(step, msgspec.json.decode(record, type=JobRecord)).follow()
        queue = self.temporal.report_queue_of(self.steps.journal.run)
        self._report_server = self.temporal.server(
            queue, self._handle_report, REPORTS_AT_ONCE, finishes_on_shutdown=False
        )
        self._serving = asyncio.create_task(self._report_server.run())

    @contextlib.asynccontextmanager
    async def done(
        self, key: str, handles: Sequence[EngineHandle] | None, needs: Needs, pack: Pack
    ) -> AsyncIterator[JobResult]:
        """Run a job, and yield its result. Only this method retries jobs. The job's step ends with the caller's."""
        report = partial(self.steps.report, key.partition("/")[0], lasting=True)
        endings, progress, is_orphan = Counter[str](), None, False
        sent: tuple[str, ...] = ()
        for step in (f"{JOBS}{key}/{number}" for number in itertools.count(1)):
            if step in self._ended:
                if (done := self._ended[step]) and done.ending == "done":
                    yield done
                    return
            else:
                with self._pausing_on_outage():
                    if step not in self._open_jobs:
                        engine, queue = await self.scheduler.choose(handles, needs, self._load, report)
                        job = await pack(engine, progress)
                        job = replace(job, work=job.work and replace(job.work, sent=sent))
                        await self._open(step, JobRecord(key, engine, queue)).send(job, is_orphan=is_orphan)
                    done = await (remote_job := self._open_jobs[step]).result()
                if done and done.ending == "done":
                    self.scheduler.declined.pop(remote_job.record.engine, None)
                    await self._remove_used_bundles()
                    yield done
                    self._forget(remote_job, done, is_used=True)
                    return
                self._forget(remote_job, done)
                is_orphan = not done or done.ending == "stopped"
                if why := self._reassign(remote_job.record, done, handles or (), endings):
                    report(f"goes to another worker: {why}")
            progress = (done and done.progress) or progress
            sent += () if done and done.progress else self._sent[step]

    @contextlib.contextmanager
    def _pausing_on_outage(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            address = self.temporal.address
            raise Paused(f"The Temporal server at {address} failed ({error}). Resume once it is back") from None

    def _reassign(
        self, record: JobRecord, done: JobResult | None, handles: Sequence[EngineHandle], endings: Counter[str]
    ) -> str:
        """Decide what to do with an unfinished job.

        Return why the job goes to another worker, or "" if it goes to another engine. Raise `Paused` if neither.
        """
        lane, why = record.lane, " ".join(done.reasons) if done else "its own was lost"
        endings[done.ending if done else "lost"] += 1
        if endings["lost"] == MAX_LOSSES:
            raise Paused(f"{MAX_LOSSES} workers were lost with the job of {lane}. See what they printed")
        if not done or done.ending == "stopped":
            return why
        if done.ending == "unfit":
            self.scheduler.declined[record.engine] = why
            self.scheduler.rule_out(record.queue, why)
            return why
        if done.ending == "declined":
            self.scheduler.declined[record.engine] = why
            if endings["declined"] == MAX_DECLINES:
                raise Paused(f"{MAX_DECLINES} workers could not do the job of {lane}. The last: {why}")
            return why
        if done.ending == "paused" or not handles:
            raise Paused(*done.reasons)
        for handle in handles:
            handle.out = why if handle.name == record.engine else handle.out
        return ""

    def _open(self, step: str, record: JobRecord) -> RemoteJob:
        remote_job = self._open_jobs[step] = RemoteJob(self.run, self.scheduler.directory, self.remote, step, record)
        self._jobs_by_name[remote_job.name] = remote_job
        self._load[record.queue] += 1
        return remote_job

    def _forget(self, remote_job: RemoteJob, done: JobResult | None, *, is_used: bool = False) -> None:
        """Stop tracking a job. Work that the flow has not used stays recorded, for the next job or invocation."""
        del self._open_jobs[remote_job.step], self._jobs_by_name[remote_job.name]
        self._load[remote_job.record.queue] -= 1
        self._sent[remote_job.step] = remote_job.record.sent
        if done and done.withdrawn:
            self.scheduler.directory.withdraw(done.withdrawn)
        self._used_refs += [done.bundle.ref] if done and done.bundle else []
        kept = self._ended[remote_job.step] = None if is_used or not done else replace(done, report=None)
        self.steps.journal.add(Finished(remote_job.step, msgspec.Raw(msgspec.json.encode(kept)), "other"))

    async def _remove_used_bundles(self) -> None:
        if len(self._used_refs) >= REMOVE_BUNDLES_AT:
            self.steps.journal.commit()
            spent, self._used_refs = self._used_refs, []
            with contextlib.suppress(StorageError):  # `close` tries again
                await offload(lambda: self.remote.remove(spent))

    async def _handle_report(self, name: str, payload: bytes) -> bytes:
        report = await self.temporal.unwrap(payload, name, JobReport, lambda *_: self.remote)
        reply = (
            await remote_job.receive(report)
            if (remote_job := self._jobs_by_name.get(report.job))
            else ReportReply(stop=NOT_AWAITED)
        )
        return await self.temporal.wrap(reply, f"{name} done", self.steps.journal.run, lambda: self.remote)

    async def close(self) -> None:
        """Cancel every job that is still running. A job that does not respond is left for a resumed run to find."""
        open_jobs, report = (
            list(self._open_jobs.values()),
            partial(self.steps.report, "cluster", lasting=True, at_once=False),
        )
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SILENCE_SECONDS + 2):
                await asyncio.gather(*(remote_job.cancel() for remote_job in open_jobs if not remote_job.is_over))
                await asyncio.gather(*(remote_job.ending for remote_job in open_jobs), return_exceptions=True)
        for remote_job in open_jobs:
            if not (remote_job.ending.cancel() or remote_job.ending.cancelled() or remote_job.ending.exception()):
                self._forget(remote_job, remote_job.ending.result())
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._report_server.shutdown(), 3)
        self._serving.cancel()
        if self._open_jobs:
            report(f"{len(self._open_jobs)} jobs could not be called back")
            return
        try:
            self.steps.journal.commit()  # record the bundles' contents before they are removed
            await offload(self.remote.clear)
        except StorageError as error:
            report(line(f"{self.remote.refs}/* is left: {error}", 300))
