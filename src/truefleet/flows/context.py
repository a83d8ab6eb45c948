"""Provide the context that a flow acts through. Every effect is a journaled step, so a flow can be replayed."""

from __future__ import annotations

import asyncio
import itertools
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from truefleet.agent.conversation import Conversation, ConversationLink, Transcript
from truefleet.agent.roles import Agent
from truefleet.agent.turn import TurnRunner, needs_copy
from truefleet.core.chat import Usage
from truefleet.core.errors import EngineError, HandOffRefused
from truefleet.core.options import Options
from truefleet.core.pipeline_agent import ToolRecord
from truefleet.core.result import Attempt
from truefleet.core.subtask_result import SubtaskResult
from truefleet.core.text import printable, some
from truefleet.core.threads import offload
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.workspace.diff import Diff
from truefleet.workspace.run_workspace import BaseSnapshot

if TYPE_CHECKING:
    from truefleet.proof.judgement import Judgement
    from truefleet.workspace.copy import Copy

READERS = "readers"  # the one copy that all read-only agents share
NOT_KEPT = "its edits to {} cannot be kept, as that is in another repository. To change it, start a run in there"


class Turn(Struct, frozen=True, omit_defaults=True):
    engine: str
    answer: str
    unfinished: str  # why it stopped early
    tree: str | None  # None for an agent that only reads
    seconds: float
    tool_records: tuple[ToolRecord, ...] | None = field(default=None, name="deeds")  # None where they are unknown
    usage: Usage | None = None
    timed_out: bool = False
    transcript: Transcript | None = None  # of a model, where its flow keeps the conversation
    steers: int | None = None  # how many of the run's steering messages it has read; None if unknown
    worker_key: str = ""  # of a worker's turn, by which its own conversation is found
    is_remote: bool = False  # it ran on a cluster


class TurnStart(Struct, frozen=True):
    """The starting point of a turn that writes."""

    start: BaseSnapshot
    tree: str  # that of `start`, or work on top of it
    follows: str = ""  # the key of the turn whose copy it takes over, with all that was built there
    is_as_left: bool = False  # the copy already holds `tree`, as that turn left it


class ProofInputs(Struct, frozen=True):
    """The inputs of a proof."""

    base: str  # a tree
    checks: tuple[str, ...]
    options: Options


class Cluster(Protocol):
    """Other machines, which run a run's turns and proofs remotely."""

    async def turn(
        self,
        key: str,
        handles: Sequence[EngineHandle],
        agent: Agent,
        task: str,
        origin: TurnStart | None,
        proof: ProofInputs | None,
        link: ConversationLink | None,
    ) -> Turn: ...

    async def judge(self, key: str, proof: ProofInputs, tree: str) -> Judgement: ...

    async def close(self) -> None: ...


async def _refill(copy: Copy, tree: str, label: str) -> None:
    await offload(lambda: copy.refill(tree, label))


class RunContext:
    """The engines, workspace and journal of a run, as a flow sees them.

    A lane is one line of work, with its own copy and its own line on the bill. It is the first part of a step's key.
    """

    def __init__(self, turn_runner: TurnRunner, handles: Sequence[EngineHandle], notes: str) -> None:
        self.turn_runner = turn_runner
        self.dispatcher = turn_runner.dispatcher
        self.steps = turn_runner.dispatcher.steps
        self.workspace = turn_runner.workspace
        self.options = turn_runner.options
        self.handles = handles
        self.engines_by_agent: Mapping[str, Sequence[EngineHandle]] = {}  # in a pipeline, each agent's own engines
        self.notes = notes
        self.task = ""  # as the owner gave it
        self.examiner: EngineHandle | None = None
        self.cluster: Cluster | None = None
        self.start: BaseSnapshot | None = None
        self.attempts: list[Attempt] = []  # so far, in the order that they ended
        self.unjudged: Attempt | None = None  # the attempt being judged; it is kept if the gate pauses the run
        self.subtask_results: list[SubtaskResult] = []
        self.seconds: defaultdict[str, float] = defaultdict(float)  # that each lane's turns took
        self.unsaved: set[str] = set()  # lanes whose copy holds work that is not in git yet
        self.kept: set[str] = set()  # lanes whose copy is still needed after this invocation
        self.product: Callable[[str], str] = str  # strips from a tree the files that are not part of the result
        self.steers_read: int | None = None  # the most steering messages that a turn has read; None if unknown
        self._turns: dict[str, Turn] = {}  # by key: the turns that a later one may follow
        self.refill: Callable[[Copy, str, str], Awaitable[None]] = _refill  # takes a tree and a label
        self._preparing = asyncio.Lock()

    async def snapshot(self, commit: Callable[[], str | None] = lambda: None) -> BaseSnapshot:
        """Return the base that the work is compared with: a commit, or else the user's files.

        The first call fixes it.
        """

        def take_and_keep() -> BaseSnapshot:
            start = self.workspace.start_from(chosen) if (chosen := commit()) else self.workspace.snapshot()
            self.workspace.store.keep_base(start.commit)
            return start

        self.start = self.start or await self.steps.once("start", BaseSnapshot, lambda: offload(take_and_keep))
        return self.start

    async def work_made_elsewhere(self, source: str) -> str:
        """Return the tree of a commit, of the user's files (`FILES`), or of their index (`STAGED`)."""
        return await self.steps.once("work", str, lambda: offload(lambda: self.workspace.tree_of(source)))

    async def turn(
        self,
        key: str,
        handles: Sequence[EngineHandle],
        agent: Agent,
        task: str,
        origin: TurnStart | None = None,
        proof: ProofInputs | None = None,
        link: ConversationLink | None = None,
    ) -> Turn:
        """Run one turn, on the first of `handles` that can answer. An agent that writes needs an `origin`.

        On a cluster, the worker also runs `proof` in the same job, so that it is ready when the flow asks for it.
        """
        lane = key.partition("/")[0]
        if self.cluster:
            take = partial(self.cluster.turn, key, handles, agent, task, origin, proof, link)
        else:
            take = partial(self._take_turn, key, lane, handles, agent, task, origin, link)
            if origin:
                self.unsaved.add(lane)
        turn = await self.steps.once(f"{key}/turn", Turn, take, "turn")
        self.unsaved.discard(lane)
        self.seconds[lane] += turn.seconds
        if turn.steers is not None:
            self.steers_read = max(self.steers_read or 0, turn.steers)
        if link:
            self.remember(key, turn)
        return turn

    def remember(self, key: str, turn: Turn) -> None:
        """Store a turn, so that a later turn can follow it."""
        self._turns[key] = turn

    def earlier_turn(self, key: str) -> Turn | None:
        return self._turns.get(key) or self.steps.recorded(f"{key}/turn", Turn)

    def conversation(self, engine: str, follows: str) -> Conversation:
        """Return the conversation as the turn `follows` left it, or a new one if another engine took that turn."""
        last = turn = self.earlier_turn(follows) if follows else None
        if last and last.worker_key and last.engine == engine:
            conversation = Conversation(steers=last.steers or 0)
            conversation.worker_key = last.worker_key
            return conversation
        if not (last and last.transcript and last.engine == engine):
            return Conversation()
        transcripts = []
        while turn and turn.transcript:
            transcripts.append(turn.transcript)
            turn = self.earlier_turn(turn.transcript.follows)
        return Conversation(transcripts[::-1], follows, last.steers or 0)

    async def _take_turn(
        self,
        key: str,
        lane: str,
        handles: Sequence[EngineHandle],
        agent: Agent,
        task: str,
        origin: TurnStart | None,
        link: ConversationLink | None,
    ) -> Turn:
        if origin:
            key = self._turn_key(key, self.workspace.copy(lane, origin.start))
        is_taken_over = self.steps.was_finished(key)
        # A model's interrupted conversation continues on that model, whichever engine would be first now.
        begun = [handle for handle in handles if self.steps.was_finished(f"{key}/{handle.name}/0")]
        # Once the owner has refused the last engine, a resumed run asks again, instead of replaying that refusal.
        rounds = itertools.chain([key], (f"{key}/asked{number}" for number in itertools.count(2)))
        approval_key = next(each for each in rounds if not self.steps.was_finished(f"{each}/refused"))
        while True:
            with await self.dispatcher.acquire([*begun, *handles], lane) as handle:
                try:
                    conversation = self.conversation(handle.name, link.follows if link else "")
                    asked = link.message if link and conversation.messages else task
                    asked = await self.turn_runner.admit(f"{approval_key}/{handle.name}", handle, agent, asked)
                    if link and conversation.worker_key:  # with any note from the approver
                        conversation.follow_up = link.message + asked.strip().removeprefix(task.strip())
                    await self.dispatcher.start(handle)
                    uses_copy = origin or needs_copy(handle, agent) or (self.start and not self.start.is_checkout)
                    copy = await self.copy(key, lane, origin) if uses_copy else None
                    turn = await self._work(
                        f"{key}/{handle.name}", handle, agent, asked, copy, origin, conversation, is_taken_over
                    )
                    return replace(turn, transcript=conversation.transcript()) if link else turn
                except EngineError as error:
                    self.dispatcher.disable_engine(handle, error)
                    if isinstance(error, HandOffRefused) and all(each.out for each in handles):
                        self.steps.mark(f"{approval_key}/refused")
                    is_taken_over = is_taken_over or not error.unbilled

    def _turn_key(self, key: str, copy: Copy) -> str:
        """Return the key prefix for this turn's steps.

        If the working copy was deleted, return a new prefix, so that the turn is run again and not replayed.
        """
        keys = (f"{key}/sitting{number}" for number in itertools.count(1))
        return next(each for each in keys if not self.steps.was_finished(each) or copy.label == each)

    async def copy(self, key: str, lane: str, origin: TurnStart | None) -> Copy:
        """Return the lane's copy, prepared for the step `key`."""
        async with self._preparing:
            start = origin.start if origin else await self.snapshot()
            copy, label = self.workspace.copy(lane if origin else READERS, start), key if origin else READERS
            if (held := copy.label) != label:
                self.steps.journal.commit()  # record the copy's contents before they are replaced
                if origin and origin.follows and f"{held}/".startswith(f"{origin.follows}/"):
                    await offload(lambda: copy.reuse(None if origin.is_as_left else origin.tree, label))
                else:
                    await self.refill(copy, origin.tree if origin else start.tree, label)
                if origin:
                    self.steps.mark(key)
            return copy

    async def _work(
        self,
        key: str,
        handle: EngineHandle,
        agent: Agent,
        task: str,
        copy: Copy | None,
        origin: TurnStart | None,
        conversation: Conversation,
        is_taken_over: bool,
    ) -> Turn:
        if not self.subtask_results:  # a `fuse` shows its own progress table
            self.steps.report(handle.name, "working", at_once=False)
        began, redactor, left = time.monotonic(), self.dispatcher.redactor(handle), None
        outcome, tool_records = await self.turn_runner.take_turn(
            key, handle, agent, task, copy, conversation, is_taken_over=is_taken_over
        )
        if (
            origin
            and tool_records is not None
            and not is_taken_over
            and not any(tool_record.is_change for tool_record in tool_records)
        ):
            left = origin.tree
        elif copy and origin:
            self.workspace.require_space()  # on a full disk its writes may have failed, so the turn must not count
            snapshot = partial(copy.snapshot, agent.config.kept_paths if agent.config else ())
            # An agent may have written a placeholder for a secret that the owner's task gave it to use.
            left = await offload(lambda: Diff(copy.store, origin.tree, snapshot()).rewritten("[[", redactor.restore))
            if copy.nested and (lost := await offload(copy.drop_nested_edits)):
                outcome = replace(outcome, unfinished=outcome.unfinished or NOT_KEPT.format(printable(some(lost))))
        answer, unfinished = (
            redactor.restore(outcome.answer),
            self.dispatcher.redactors.for_owner.text(outcome.unfinished),
        )
        seen = None if tool_records is None or handle.engine.acts_alone else tuple(tool_records)
        return Turn(
            handle.name,
            answer,
            unfinished,
            left,
            time.monotonic() - began,
            seen,
            outcome.usage,
            outcome.timed_out,
            steers=conversation.steers,
            worker_key=conversation.worker_key,
        )

    def record(self, attempt: Attempt) -> Attempt:
        self.attempts.append(attempt)
        if attempt.verdict != "answered":
            summary = f"attempt {len(self.attempts)} is {attempt.verdict}"
            self.steps.report(attempt.engine, ": ".join([summary, *attempt.reasons[:1]]), lasting=True, at_once=False)
        return attempt

    def unsaved_tree(self) -> str | None:
        """Return the tree of an interrupted agent's work so far, if there is one."""
        is_whole = self.unsaved and not self.subtask_results
        copy = self.workspace.copy(min(self.unsaved), self.start) if self.start and is_whole else None
        return self.product(copy.snapshot()) if copy and copy.exists else None

    async def close(self) -> None:
        if self.cluster:
            await self.cluster.close()
        handles = filter(None, [*self.handles, self.examiner])
        await asyncio.gather(*(handle.engine.close() for handle in handles), self.turn_runner.close())
        self.workspace.remove_copies(keep=self.unsaved | self.kept)
