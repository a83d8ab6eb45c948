"""Coordinate a run on a cluster. The flow runs locally as usual; only turns and proofs run on other machines."""

import asyncio
import os
import sqlite3
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Self

from msgspec.structs import replace
from temporalio.service import RPCError

from truefleet.agent.conversation import ConversationLink
from truefleet.agent.roles import Agent
from truefleet.cluster import agent_notes, conversations, preflight
from truefleet.cluster.dependency_versions import MachineProfile, installed
from truefleet.cluster.discovery import WorkerDirectory
from truefleet.cluster.encryption import KEY_VARIABLE, Cipher
from truefleet.cluster.git_transport import GitTransport, located
from truefleet.cluster.job_requirements import Needs
from truefleet.cluster.job_tracker import JobTracker
from truefleet.cluster.knowledge import KnowledgeSnapshot
from truefleet.cluster.messages import JobOrder, JobProgress, Work
from truefleet.cluster.packer import Packer
from truefleet.cluster.scheduling import Scheduler, needs_on
from truefleet.cluster.temporal import TemporalClient
from truefleet.core.errors import EngineError, Paused, UsageError
from truefleet.core.options import Options
from truefleet.core.threads import offload
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.flows.context import ProofInputs, RunContext, Turn, TurnStart
from truefleet.proof.judgement import Judgement
from truefleet.records.request import RunRequest
from truefleet.tools.notes import NoteBoard
from truefleet.workspace.diff import Diff


class Coordinator:
    def __init__(self, scheduler: Scheduler, url: str, agents: Sequence[tuple[tuple[str, ...], Needs]]) -> None:
        self.scheduler = scheduler
        self.url = url
        self._agents = agents
        self._engines = scheduler.options.engines  # for the agents that are not pinned to an engine
        self._turns = asyncio.Semaphore(scheduler.options.concurrency)
        # proofs that came back with a turn, by their inputs' digest and tree
        self._proofs: dict[tuple[str, str], Judgement] = {}

    @classmethod
    async def connect(cls, options: Options, request: RunRequest, *, is_new: bool) -> Self:
        assert options.cluster and options.remote
        preflight.require_portable(options)
        agents = list(preflight.agents(request, options))
        cipher = Cipher(os.environ.get(KEY_VARIABLE, ""))
        if is_new and not options.send_uncommitted:
            await offload(lambda: preflight.require_committed(request, options))
        url = await offload(partial(located, options.remote, request.project.cwd))
        directory = WorkerDirectory(await TemporalClient.connect(options.cluster, cipher))
        try:
            await directory.refresh()
        except RPCError as error:
            raise UsageError(f"The Temporal server at {options.cluster} does not list its workers: {error}") from None
        if directory.mismatch_error and not directory.offers:
            raise UsageError(directory.mismatch_error)
        own = await offload(lambda: MachineProfile.of(cipher, url, installed(request.project)))
        return cls(Scheduler(directory, options, own), url, agents)

    def engines(self, db: sqlite3.Connection, agent: str, task: str) -> tuple[str, ...]:
        self._engines = self.scheduler.engines(db, agent, task, [needs for pins, needs in self._agents if not pins])
        return self._engines

    def require(self, handles: Sequence[EngineHandle]) -> None:
        for handle in handles:
            self.scheduler.require(handle, Needs())
            for pins, needs in self._agents:
                if handle.name in (pins or self._engines):
                    self.scheduler.require(handle, needs)

    def attach(self, run: RunContext, known: Mapping[str, str]) -> None:
        remote = GitTransport(
            self.url, self.scheduler.directory.temporal.cipher, run.workspace.store.git(), run.steps.journal.run
        )
        self.run, run.cluster = run, self
        self.packer, self.tracker = Packer(run, remote, known), JobTracker(run, self.scheduler, remote)

    async def turn(
        self,
        key: str,
        handles: Sequence[EngineHandle],
        agent: Agent,
        task: str,
        origin: TurnStart | None,
        proof: ProofInputs | None,
        link: ConversationLink | None,
    ) -> Turn:
        run, redactor, needs = (
            self.run,
            self.run.dispatcher.redactors.first_party,
            Needs.of(agent.config, self.run.options),
        )
        try:
            scrubbed_agent, scrubbed_task = _scrubbed(agent, redactor.text), redactor.text(task)
            link = link and replace(link, message=redactor.text(link.message))
        except EngineError as error:
            raise Paused(f"The task cannot be sent: {error}") from None
        scratchpad = NoteBoard.scratchpad(run.workspace.project.path, run.options.sensitivity, agent.name)
        notes = agent_notes.read(run.workspace.folder, scratchpad) if agent.config or run.options.tools else {}
        base, tree = (origin.start.tree, origin.tree) if origin else ((await run.snapshot()).tree, None)

        def pack(engine: str, progress: JobProgress | None) -> Awaitable[JobOrder]:
            used = needs_on(next(handle for handle in handles if handle.name == engine), needs)
            config = scrubbed_agent.config and replace(scrubbed_agent.config, helper_engine="".join(used.engines))
            work = Work(
                engine,
                replace(scrubbed_agent, config=config),
                scrubbed_task,
                (),
                notes,
                KnowledgeSnapshot.of(run) if used.reads_knowledge else None,
                progress,
                link=link,
                earlier=conversations.earlier_turn(run, engine, link.follows) if link else None,
            )
            return self.packer.pack(key, work, used, base, tree, proof)

        async with self._turns, self.tracker.done(key, handles, needs, pack) as done:
            turn = done.turn
            assert turn
            agent_notes.extend(run.workspace.folder, done.boards, scratchpad)
            if done.judgement and turn.tree:
                self._proofs[done.terms, turn.tree] = done.judgement
            if tree and turn.tree and (scrubbed_agent, scrubbed_task) != (agent, task):
                change = Diff(run.workspace.store, tree, turn.tree)
                turn = replace(turn, tree=await offload(lambda: change.rewritten("[[", redactor.restore)))
            return replace(turn, answer=redactor.restore(turn.answer), is_remote=True)

    async def judge(self, key: str, proof: ProofInputs, tree: str) -> Judgement:
        if found := self._proofs.pop((self.packer.digest(proof), tree), None):
            return found

        def pack(*_: object) -> Awaitable[JobOrder]:
            return self.packer.pack(key, None, Needs(), proof.base, tree, proof)

        async with self.tracker.done(key, None, Needs(), pack) as done:
            assert done.judgement
            return done.judgement

    async def close(self) -> None:
        await self.tracker.close()


def _scrubbed(agent: Agent, scrub: Callable[[str], str]) -> Agent:
    config = agent.config and replace(
        agent.config, history=tuple(map(scrub, agent.config.history)), changes=tuple(map(scrub, agent.config.changes))
    )
    return replace(agent, instructions=scrub(agent.instructions), config=config)
