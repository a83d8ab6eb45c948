"""Monitor one remote job on behalf of its run: its events, allowance, questions and result."""

import asyncio
import contextlib
import hashlib

import msgspec
from msgspec.structs import replace
from temporalio.client import ActivityFailureError, PendingActivityState
from temporalio.service import RPCError, RPCStatusCode

from truefleet.cluster import conversations
from truefleet.cluster.discovery import ORPHANS, WorkerDirectory
from truefleet.cluster.git_transport import GitTransport, Gone
from truefleet.cluster.messages import (
    AllowanceRequest,
    JobOrder,
    JobReport,
    JobResult,
    JobStep,
    Question,
    ReportReply,
    Sending,
)
from truefleet.cluster.packer import steering_messages
from truefleet.cluster.temporal import HEARTBEAT_SECONDS, TRANSIENT_STATUSES
from truefleet.core.errors import Paused
from truefleet.core.threads import offload
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.remote_engine import EngineTraits
from truefleet.flows.context import RunContext
from truefleet.journal.approval_files import Answer
from truefleet.journal.events import Allowed, Billed, Finished, Started, Taken
from truefleet.journal.writer import on_behalf_of
from truefleet.records.timeline import REMOTE

HOLD_SECONDS = 4  # how long a report waits for an allowance or an answer before the job is told to ask again
CANCEL_SECONDS = 3
NOT_AWAITED = ("Its run does not wait for it any more",)


class JobRecord(msgspec.Struct, frozen=True):
    """What a resumed run must know about a job. The record is stored as the precondition of the job's step."""

    key: str
    engine: str
    queue: str
    recorded: int = msgspec.field(default=0, name="heard")  # how many of the job's events have been recorded
    serial: int = 0
    sent: tuple[str, ...] = ()  # the digests of the outward calls that the job has begun

    @property
    def lane(self) -> str:
        return self.key.partition("/")[0]


class RemoteJob:
    def __init__(
        self, run: RunContext, directory: WorkerDirectory, remote: GitTransport, step: str, record: JobRecord
    ) -> None:
        self.run = run
        self.temporal = directory.temporal
        self.directory = directory
        self.remote = remote
        self.step = step
        self.record = record
        self.name = f"truefleet-{run.steps.journal.run}-{self.temporal.cipher.name(step.encode())}"
        self.journal = run.steps.journal
        self.is_over = False
        self._handle = self.temporal.client.get_activity_handle(self.name, result_type=bytes)
        self._waiting_task: object = self  # the asyncio task that waits for this job
        self._state_lock = asyncio.Lock()
        self._questions: dict[str, asyncio.Task[Answer]] = {}

    async def send(self, job: JobOrder, *, is_orphan: bool) -> None:
        self._waiting_task = asyncio.current_task()
        self._save_record()

        async def start() -> None:
            try:
                self.journal.commit()
                payload = await self.temporal.wrap(job, self.name, job.run, lambda: self.remote)
                await self.temporal.start(self.record.queue + ORPHANS * is_orphan, self.name, payload)
            finally:
                self.follow()

        sending = asyncio.ensure_future(start())
        try:
            await asyncio.shield(sending)
        except asyncio.CancelledError:  # the job may have been sent, so it must be cancelled
            await asyncio.wait([sending], timeout=CANCEL_SECONDS)
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)
            await self.cancel()
            raise

    def follow(self) -> None:
        self.ending = asyncio.create_task(self._follow())

    async def result(self) -> JobResult | None:
        """Wait for the job's result, and fetch its trees into the run's store. Return None if its worker was lost."""
        if self._waiting_task is self:  # an earlier invocation sent the job
            self._waiting_task = asyncio.current_task()
            if self.record.recorded and self.record.engine and not self.is_over:
                self.journal.commit(Taken(self.record.lane, self.record.engine))
        try:
            return await asyncio.shield(self.ending)
        except asyncio.CancelledError:
            await self.cancel()
            raise

    async def cancel(self) -> None:
        with contextlib.suppress(RPCError, TimeoutError):  # the job has ended, or the server is unreachable
            await asyncio.wait_for(self.temporal.with_retries(self._handle.cancel), CANCEL_SECONDS)

    async def _follow(self) -> JobResult | None:
        done = None
        try:
            with contextlib.suppress(Gone):  # a job whose bundle is gone counts as lost
                if payload := await self._payload():
                    done = await self.temporal.unwrap(payload, f"{self.name} done", JobResult, lambda *_: self.remote)
            async with self._state_lock:
                if done and done.report:
                    self._record_report(done.report)
                self.is_over = True
                self._release(is_lost=not done)
                self.journal.commit()
            if done and (bundle := done.bundle):
                await offload(lambda: self.remote.receive_trees(bundle))
            if done and (done.turn or done.progress):
                return await offload(lambda: self._store_files(done))
            return done
        except Gone:
            return None
        finally:
            for question in self._questions.values():
                question.cancel()

    def _store_files(self, done: JobResult) -> JobResult:
        """Store the images and the conversation that came with a result, and return the result without them."""
        conversations.keep_images(done.images)
        conversations.save_session(self.run.workspace.folder, self.record.key, done.session)
        return replace(done, session=None, images={})

    async def _payload(self) -> bytes | None:
        """Wait for the job's payload. Cancel a job that waits in a queue which nobody serves any more."""
        result, has_begun = asyncio.ensure_future(self._poll()), False
        try:
            while not (await asyncio.wait([result], timeout=HEARTBEAT_SECONDS))[0]:
                await self.directory.refresh()  # raises if the server stays unreachable
                if not has_begun and self.record.queue not in self.directory.queues:
                    state = (await self.temporal.with_retries(self._handle.describe)).run_state
                    if not (has_begun := state != PendingActivityState.SCHEDULED):
                        await self.cancel()
            return result.result()
        except ActivityFailureError:
            return None
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:  # the job was never sent, or its record has expired
                return None
            raise
        finally:
            result.cancel()

    async def _poll(self) -> bytes:
        while True:
            try:
                return await self._handle.result()
            except RPCError as error:
                if error.status not in TRANSIENT_STATUSES:
                    raise
            except asyncio.CancelledError as error:
                if not isinstance(error.__cause__, RPCError):  # how the client reports a poll that the server cut off
                    raise
            await asyncio.sleep(1)

    async def receive(self, report: JobReport) -> ReportReply:
        async with self._state_lock:
            if self.is_over:
                return ReportReply(stop=NOT_AWAITED)
            if report.serial <= self.record.serial:
                return ReportReply()
            self._record_report(report)
            if report.want or report.is_spent:
                self._release()
            self.journal.commit()
            reply = ReportReply(steering_messages(self.run))
            try:
                async with asyncio.timeout(HOLD_SECONDS):
                    if report.want:
                        return await self._allow(reply, report.want)
                    if report.question:
                        answer = await asyncio.shield(self._ask(report.question))
                        note = self.run.dispatcher.redactors.first_party.text(answer.note)
                        return replace(reply, answer=replace(answer, note=note))
            except TimeoutError:
                pass
            except Paused as pause:
                return ReportReply(stop=pause.args)
            return reply

    def _record_report(self, report: JobReport) -> None:
        """Record a report's events. Spending moves from the job's allowance to the bill in a single commit."""
        on_behalf_of.set(self._waiting_task)
        held = left = self.journal.bill.allowances.get(self.step)
        for event in report.events[max(self.record.recorded - report.first, 0) :]:
            if isinstance(event, Sending):
                self.record = replace(self.record, sent=(*self.record.sent, event.digest))
                continue
            if isinstance(event, Billed):
                self.journal.add(event.call)
                if left:
                    usd = None if left.usd is None else max(left.usd - (event.usd or 0), 0)
                    left = replace(left, usd=usd, tokens=max(left.tokens - event.tokens, 0))
            self.journal.add(self._as_finished(event) if isinstance(event, JobStep) else event)
        if left and left != held:
            self._release()
            self.journal.add(Allowed(self.step, left))
        recorded = max(self.record.recorded, report.first + len(report.events))
        self.record = replace(self.record, recorded=recorded, serial=report.serial)
        self._save_record()

    def _as_finished(self, step: JobStep) -> Finished:
        """Record a remote step under a key that no flow asks for, so that it is shown but never replayed."""
        key = self.record.key
        value = msgspec.Raw(msgspec.json.encode(step.value))
        return Finished(key + REMOTE + step.key.removeprefix(key), value, step.kind)

    def _save_record(self) -> None:
        self.journal.add(Started(self.step, msgspec.json.encode(self.record).decode()))

    def _release(self, *, is_lost: bool = False) -> None:
        """Release the job's allowance. A lost job is billed for the whole allowance, since it may have spent that."""
        if held := self.journal.bill.allowances.get(self.step):
            self.journal.add(Allowed(self.step, held, is_over=True))
            if is_lost:
                self.journal.add(held)
                self.journal.add(Billed.lost(held))

    async def _allow(self, reply: ReportReply, want: AllowanceRequest) -> ReportReply:
        handle = EngineHandle(want.engine, self.run.options)
        handle.adopt(EngineTraits(want.pool))
        allowance, cap = await self.run.dispatcher.ledger.allow(handle, self.record.lane, self.step, want.amount)
        return replace(reply, allowance=allowance, cap=cap)

    def _ask(self, question: Question) -> "asyncio.Task[Answer]":
        """Ask the user. The key includes the text, as a restarted job may ask something else at the same step."""
        key = f"{question.key}/{hashlib.sha256(question.text.encode()).hexdigest()[:16]}"
        if key not in self._questions:
            self._questions[key] = asyncio.create_task(
                self.run.turn_runner.approvals.ask(key, question.actor, question.text)
            )
        return self._questions[key]
