"""Choose the flow of a run. Each is imported only when chosen: the gate alone would double the start-up of `ask`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from truefleet.app.execute import Flow
from truefleet.core.errors import UsageError
from truefleet.core.result import Attempt
from truefleet.flows.context import RunContext
from truefleet.journal.reader import Reader
from truefleet.records.request import (
    ChangeRequest,
    ChatRequest,
    FuseRequest,
    PipelineRequest,
    ProveRequest,
    RunRequest,
)

if TYPE_CHECKING:
    from truefleet.records.record import Record


def flow_of(request: RunRequest, said: str = "") -> Flow:
    """Return the flow for a request. `said` is the next message of a chat."""
    flow = _plain_flow(request, said)
    if not (isinstance(request, ChangeRequest) and (request.base or request.queued)):
        return flow

    async def from_base(run: RunContext) -> Attempt:
        from truefleet.app.start_commit import start_point

        await run.snapshot(partial(start_point, request, run.workspace.store))
        return await flow(run)

    return from_base


def _plain_flow(request: RunRequest, said: str) -> Flow:
    match request:
        case ProveRequest() if request.confirms:
            from truefleet.flows.prove import confirm

            return partial(
                confirm, base=request.base, source=request.source, must_pass=_tests_added_by(request.confirms)
            )
        case ProveRequest():
            from truefleet.flows.prove import prove

            return partial(prove, base=request.base, source=request.source)
        case FuseRequest():
            from truefleet.agent.personas import Library
            from truefleet.flows.fuse import fuse

            return partial(fuse, library=Library.load(request.project.root), task=request.task, shape=request.shape)
        case PipelineRequest():
            from truefleet.flows.pipeline.flow import pipeline

            return partial(pipeline, plan=request.pipeline(), task=request.task)
        case ChatRequest():
            from truefleet.flows.chat import chat

            return partial(chat, said=said)
        case ChangeRequest():
            from truefleet.flows.race import race

            return partial(race, task=request.task)
        case _:
            from truefleet.flows.answer import ask

            return partial(ask, task=request.task)


def reply_flow(reader: Reader, record: Record) -> Flow:
    """Return the flow that does what the run's latest reply asks for."""
    from truefleet.flows.reply import FollowUp, answer_further, change_further

    *before, last = record.replies
    task = "\n\n".join([record.task, *(f"Later, the owner said: {each.event.text}" for each in before)])
    must_pass: frozenset[str] = frozenset()
    if last.event.keeps_tests and (committed := [each.earlier for each in record.replies if each.earlier.branch]):
        from truefleet.records.receipt import judgement_of

        must_pass = judgement_of(reader, committed[-1]).passing
    follow_up = FollowUp(len(record.replies), task, last.event.text, last.earlier, last.event.tree, must_pass)
    request = record.request
    if isinstance(request, PipelineRequest):
        from truefleet.flows.pipeline.flow import pipeline

        return partial(pipeline, plan=request.pipeline(), task=task, follow_up=follow_up)
    return partial(
        change_further if request.writes or isinstance(request, ProveRequest) else answer_further, follow_up=follow_up
    )


def judging_flow(record: Record) -> Flow:
    """Return the flow that judges the run's saved work again."""
    from truefleet.flows.prove import prove_again

    if not (record.result.tree and record.result.attempts):
        raise UsageError(f"Run {record.run} kept no work to judge. `truefleet run --resume {record.run}` goes on.")
    return partial(prove_again, earlier=record.result)


def _tests_added_by(runs: tuple[str, ...]) -> frozenset[str]:
    """Return the tests that these runs added. Each must still pass once the runs' work is merged."""
    from truefleet.records.receipt import judgement_of
    from truefleet.records.record import look_up

    added: set[str] = set()
    for run in runs:
        with look_up(run) as (reader, record):
            judgement = judgement_of(reader, record.result)
        on_base = (check for each in judgement.evidence if each.stage == "base" for check in each.runs)
        added |= judgement.passing - {test.id for check in on_base for test in check.tests}
    return frozenset(added)
