"""Run one job on a worker, as a small local run that uses the usual code for turns and proofs."""

import asyncio
import logging
from collections.abc import Collection, Coroutine
from functools import partial
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent import claims
from truefleet.agent.roles import Agent
from truefleet.agent.turn import TurnRunner
from truefleet.app.secrets_to_scrub import known_secrets
from truefleet.cluster import agent_notes, conversations, dependency_versions, job_options, secret_masking
from truefleet.cluster.conversations import CliSessions
from truefleet.cluster.git_transport import GitTransport, Gone
from truefleet.cluster.messages import JobOrder, JobProgress, JobResult, Work
from truefleet.cluster.project_mirror import ProjectMirror, discard_files
from truefleet.cluster.proxies import RemoteApprovals, RemoteLedger, RemoteSteps
from truefleet.cluster.reporting import JobStopped, Reporter
from truefleet.cluster.temporal import TemporalClient
from truefleet.core.errors import EngineError, Paused, StorageError, TruefleetError, UsageError
from truefleet.core.options import Options
from truefleet.core.result import Result, Verdict
from truefleet.core.text import some
from truefleet.core.threads import offload
from truefleet.dispatch.dispatcher import Dispatcher
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.redaction import Redactors
from truefleet.engines.coding_cli import CodingCli
from truefleet.flows.context import READERS, RunContext, Turn, TurnStart
from truefleet.flows.judge import Judge
from truefleet.journal import steering
from truefleet.journal.events import Closed, Taken
from truefleet.journal.reader import Reader
from truefleet.journal.writer import Journal
from truefleet.proof import dependencies
from truefleet.proof.check_copy import LEAST_SETUP_SECONDS
from truefleet.proof.judgement import Judgement
from truefleet.records.request import JobRequest
from truefleet.workspace.copy import Copy
from truefleet.workspace.run_workspace import BaseSnapshot, RunWorkspace

T = TypeVar("T")
WITHOUT_IGNORED = "which has its own tools and none of your ignored files. See its --project"
log = logging.getLogger(__name__)


class WorkerState(Struct, frozen=True):
    """What all jobs of one worker share."""

    name: str
    options: Options
    engines: Collection[str]
    temporal: TemporalClient
    reader: Reader
    mirror: ProjectMirror
    checks: asyncio.Semaphore


class Unfit(Paused):
    """The checks cannot run on this worker."""


def for_another_remote(host: WorkerState) -> JobResult:
    remedy = "The run and its workers need the same --remote"
    return JobResult("unfit", (f"The worker {host.name} does not find the run's files on its remote. {remedy}",))


class JobRunner:
    def __init__(self, host: WorkerState, name: str, job: JobOrder) -> None:
        self.host = host
        self.job = job
        self.lane = job.key.partition("/")[0]
        self.reporter = Reporter(host.temporal, name, job, lambda: host.mirror.remote(job.run, job.site.tree))
        self.stopping = asyncio.Event()  # ends the turn or the proof; the work so far is still sent back
        self.is_awaited = True  # False once Temporal gives up on the job; nobody would then remove its bundle
        self._sessions: CliSessions | None = None  # set if the engine is a coding CLI

    async def do(self) -> JobResult:
        """Run the job. However the job ends, the result reports its cost."""
        try:
            done = await self._do()
        except Exception as error:
            done = self._result_of_error(error)
        return secret_masking.masked(replace(done, report=self.reporter.report()), self.reporter.secrets)

    def _result_of_error(self, error: Exception) -> JobResult:
        on_worker = (f"On {self.host.name}: {error}",)
        match error:
            case JobStopped():
                return JobResult("stopped", (f"{self.host.name} was stopped",))
            case Gone():
                return for_another_remote(self.host)
            case Unfit():
                return JobResult("unfit", (*error.args, f"That was on the worker {self.host.name}, {WITHOUT_IGNORED}"))
            case StorageError() | OSError():
                return JobResult("declined", on_worker)
            case UsageError() | EngineError():
                return JobResult("refused", on_worker)
            case Paused():
                return JobResult("paused", error.args)
        log.error("A job failed", exc_info=error)
        return JobResult("paused", (f"The worker {self.host.name} failed with {error!r}",))

    async def _unless_stopped(self, work: Coroutine[Any, Any, T]) -> T:
        tasks = (working := asyncio.create_task(work)), asyncio.create_task(self.stopping.wait())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if working.cancelled():
            raise JobStopped
        return working.result()

    async def _do(self) -> JobResult:
        host, job, reporter = self.host, self.job, self.reporter
        options = job_options.on_this_worker(job.options, host.options)
        project = await offload(lambda: host.mirror.project(job.run, job.site))
        own = known_secrets(project, options)
        reporter.secrets, known = {value: own[value] for value in own.keys() - job.secrets.keys()}, own | job.secrets
        request = JobRequest(project=project, task=f"{job.key} of run {job.run}")
        with Journal.create(host.reader, request.opening_event(options), None, known) as journal:
            self.steps = RemoteSteps(journal, reporter, job.work.progress if job.work else None)
            # Every worker must make the same placeholders for a run, since one may continue another's conversation.
            salt = host.temporal.cipher.name(f"placeholders of {job.run}".encode()).encode()
            scrubbing = Redactors(known, salt, job.work.task if job.work else "", no_redact=options.no_redact)
            dispatcher = Dispatcher(self.steps, options, scrubbing, RemoteLedger(journal, reporter))
            workspace = RunWorkspace(project, journal.folder, options)
            run = RunContext(TurnRunner(dispatcher, RemoteApprovals(self.steps, reporter), workspace), [], "")
            reporting, done = asyncio.create_task(reporter.report_periodically()), None
            try:
                return (done := await self._run_in(run))
            finally:
                reporting.cancel()
                await run.close()
                await offload(lambda: discard_files(journal.folder))
                result = Result(run=journal.run, verdict=_verdict(done), cost_usd=journal.bill.total)
                journal.commit(Closed(result), sync=True)

    async def _run_in(self, run: RunContext) -> JobResult:
        host, job, store = self.host, self.job, run.workspace.store
        remote = GitTransport(host.mirror.url, host.temporal.cipher, store.git(), job.run)

        def unpack() -> BaseSnapshot:
            remote.unpack(remote.read(job.site.bundle))
            if job.bundle:
                remote.receive_trees(job.bundle)
            commit = store.commit(job.base, job.site.bundle.parent, "Work so far")
            return BaseSnapshot(job.base, commit, False, host.mirror.ignored, is_checkout=False)

        run.start = await offload(unpack)
        run.steps.report(self.lane, f"on {host.name}")
        judge = None if job.checks is None else Judge(run, run.workspace, run.start, job.checks, host.checks)
        try:
            done = await self._turn(run, job.work, judge) if job.work else JobResult("done")
            self.reporter.is_spent = True
            if judge and done.ending == "done":
                done = replace(done, judgement=await self._proof(judge, done.turn), terms=job.terms)
        finally:
            if judge:
                await judge.gate.close()
        if not self.is_awaited:
            raise JobStopped
        if trees := done.trees - {job.base, job.tree}:
            return replace(done, bundle=await offload(lambda: remote.send_trees(trees, job.tree or job.base)))
        return done

    async def _handle(self, run: RunContext, work: Work) -> tuple[EngineHandle, Agent]:
        host, options = self.host, run.options
        if work.engine not in host.engines:
            raise UsageError(f"This worker does not serve {work.engine}.")
        agent = job_options.agent_on_this_worker(work.agent, host.options, host.engines)
        clearance = agent.config.clearance if agent.config else None
        handle = EngineHandle(work.engine, options if clearance is None else replace(options, clearance=clearance))
        run.handles = [handle]
        if agent.writes and handle.options.rule_set.ring == 3:
            raise UsageError("The worker's clearance is ring 3, which may only read.")
        await handle.find_price(online=True)
        if refusal := handle.refusal():
            raise UsageError(refusal)
        return handle, agent

    def _prepare_workspace(self, run: RunContext, work: Work) -> None:
        """Provide the steering, notes and knowledge that the turn would find on the user's machine."""
        assert run.start
        folder, progress = run.workspace.folder, work.progress

        def steer(said: tuple[str, ...]) -> None:
            for text in said[len(steering.read(folder)) :]:
                steering.write(folder, text)

        steer(work.steering)
        self.reporter.steer = steer
        agent_notes.extend(folder, work.boards)
        if work.knowledge:
            work.knowledge.install(run, self.job.site.tree)
        if progress:
            agent_notes.extend(folder, progress.boards)

    def _restore_conversation(self, run: RunContext, work: Work, handle: EngineHandle) -> None:
        """Provide the conversation and the images that came with the job."""
        assert run.start
        workspace, link = run.workspace, work.link
        conversations.keep_images(work.images)
        if link and work.earlier:
            run.remember(link.follows, work.earlier)
        if isinstance(handle.engine, CodingCli):
            room = workspace.room(workspace.copy(self.lane if self.job.tree else READERS, run.start))
            cwd = room.as_seen(room.cwd)
            self._sessions = CliSessions(handle.engine, workspace.folder, cwd, is_external=handle.is_external)
            for session in work.sessions:
                self._sessions.unpack(session)

    async def _turn(self, run: RunContext, work: Work, judge: Judge | None) -> JobResult:
        assert run.start
        job, (handle, agent) = self.job, await self._handle(run, work)
        await offload(lambda: self._prepare_workspace(run, work))
        await offload(lambda: self._restore_conversation(run, work, handle))
        if judge and judge.gate.is_apart:
            try:
                await self._unless_stopped(judge.gate.require_start())
            except Paused as pause:
                raise Unfit(*pause.args) from None
        if run.options.setup and job.tree:
            run.refill = partial(_refill_with_setup, workspace=run.workspace)
        if work.progress and work.progress.tree:
            await run.refill(run.workspace.copy(self.lane, run.start), work.progress.tree, work.progress.label)
        run.steps.journal.add(Taken(self.lane, handle.name))
        origin = TurnStart(run.start, job.tree) if job.tree else None
        try:
            turn = await self._unless_stopped(run.turn(job.key, [handle], agent, work.task, origin, link=work.link))
        except TruefleetError as error:
            done = self._result_of_error(error)
            if isinstance(error, Paused) and (handle.out or run.dispatcher.health.hold(handle.account)):
                ending = "declined" if _is_worker_specific(run, handle) else "refused"
                done = replace(done, ending=ending, reasons=(f"On {self.host.name}: {error.args[0]}",))
            return await offload(lambda: self._with_progress(done, run, work))
        if leaked := await offload(
            lambda: secret_masking.written(run.workspace.store, job.tree, turn.tree, self.reporter.secrets)
        ):
            why = f"it wrote the worker's {some(leaked)} into a file"
            turn = replace(turn, tree=job.tree, tool_records=None, unfinished=why)
        done = JobResult("done", turn=turn, boards=agent_notes.added(run.workspace.folder, work.boards))
        if not work.link:
            return done
        session = await offload(lambda: self._sessions and self._sessions.pack(turn.worker_key))
        return replace(done, session=session, images=await offload(lambda: conversations.images_in(turn, work.images)))

    def _with_progress(self, done: JobResult, run: RunContext, work: Work) -> JobResult:
        """Add what another job needs to continue the unfinished turn."""
        label = run.workspace.copy(self.lane, run.start).label if run.start and self.job.tree else self.job.key
        session = self._sessions and self._sessions.pack(f"{label}/{work.engine}")
        if not (progress := self._progress(run, work, has_session=bool(session))):
            return done
        return replace(done, progress=progress, session=session, images=conversations.images_in(progress, work.images))

    def _progress(self, run: RunContext, work: Work, *, has_session: bool) -> JobProgress | None:
        """Return the turn's progress, or None if there is none or the progress holds one of the worker's secrets."""
        assert run.start
        before, steps, copy, config = (
            self.job.tree,
            self.steps,
            run.workspace.copy(self.lane, run.start),
            work.agent.config,
        )
        if before and not copy.label:
            return None
        tree = before and copy.snapshot(config.kept_paths if config else ())
        if tree == before and not (has_session or any(steps.results.values())):
            return None
        if secret_masking.written(run.workspace.store, before, tree, self.reporter.secrets):
            return None
        return JobProgress(
            tree, copy.label or "", steps.begun, steps.results, agent_notes.added(run.workspace.folder, work.boards)
        )

    async def _proof(self, judge: Judge, turn: Turn | None) -> Judgement | None:
        """Prove the tree. A finished turn is still returned if its proof is stopped or fails to run."""
        job, tree = self.job, turn.tree if turn else self.job.tree
        assert tree
        if (
            turn
            and job.work
            and (stop_reason := claims.stop_reason(turn.answer, job.work.task))
            and stop_reason.kind == "stop"
        ):
            return None
        try:
            found = await self._unless_stopped(judge.try_here(tree))
        except (TruefleetError, OSError) as error:
            if turn:
                return None
            if isinstance(error, Paused):
                raise Unfit(*error.args) from None
            raise
        others = dependency_versions.differences(
            job.site.packages, await offload(lambda: dependency_versions.installed(self.host.mirror.checkout))
        )
        remark = [f"The checks ran on {self.host.name}, which has {others}"] if others else []
        return replace(found, machine=self.host.name, reasons=(*found.reasons, *remark))


async def _refill_with_setup(copy: Copy, tree: str, label: str, workspace: RunWorkspace) -> None:
    """Refill a copy, with what the project's `setup` installs. Setup has the network, so it runs on the old code."""
    await offload(lambda: copy.refill(copy.start.tree))
    room = replace(workspace.room(copy), cwd=copy.root)
    for step in await offload(lambda: dependencies.planned(workspace, copy.start, copy.start.tree, room)):
        await dependencies.install(step, room, max(workspace.options.check_seconds, LEAST_SETUP_SECONDS))
    await offload(lambda: copy.reuse(tree, label))


def _verdict(done: JobResult | None) -> Verdict:
    if not done or done.ending != "done":
        return "failed"
    return done.judgement.verdict if done.judgement else "answered"


def _is_worker_specific(run: RunContext, handle: EngineHandle) -> bool:
    """Return whether the failure was this worker's login, quota or monthly cap, so that another could succeed."""
    ledger, engine_limits = run.dispatcher.ledger, handle.limits
    if handle.fault == "cap":
        has_cap = engine_limits.monthly_tokens or engine_limits.monthly_usd not in (None, job_options.NO_CAP)
        return bool(has_cap) and isinstance(ledger, RemoteLedger) and not ledger.is_refused
    return handle.fault in (None, "auth", "billing", "quota")
