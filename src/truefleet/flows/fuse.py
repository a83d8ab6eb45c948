"""Split one task across the fleet, and bring back one result."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from truefleet.agent import roles
from truefleet.agent.extractive_summary import summarise
from truefleet.agent.personas import Library
from truefleet.agent.prompts import prompt
from truefleet.core.result import Attempt
from truefleet.core.subtasks import FuseShape, Subtask
from truefleet.flows.answer import answer
from truefleet.flows.context import RunContext
from truefleet.flows.json_replies import plan
from truefleet.flows.subtask_scheduler import run_concurrently
from truefleet.flows.subtask_tracker import MAX_INPUTS, Subtasks

SHOWN_FAILURES = 20


async def fuse(run: RunContext, library: Library, task: str, shape: FuseShape) -> Attempt:
    with contextlib.closing(Subtasks(run, library, task)) as subtasks:
        return await _fuse(subtasks, shape)


async def _fuse(subtasks: Subtasks, shape: FuseShape) -> Attempt:
    run = subtasks.run
    if shape.mode == "verify-loop":
        from truefleet.flows.verify_loop import verify_loop

        problems = await verify_loop(subtasks, shape)
        return await _join(subtasks, synthesize=True, problems=problems)
    parts: Sequence[Subtask] | None = shape.parts
    if not parts:
        parts, planner = await plan(run, subtasks.library, subtasks.task, writes=shape.writes)
        if parts is None:
            return run.record(planner)
    subtasks.add(parts)
    if shape.writes:
        from truefleet.flows.proven_merge import proven_merge

        return await proven_merge(subtasks)

    async def work(part: Subtask) -> None:
        if asked := subtasks.brief(part):
            subtasks.settle(part, await subtasks.answer(part, asked, part.lane))

    await run_concurrently(subtasks.parts, work, run.options.concurrency)
    return await _join(subtasks, synthesize=shape.mode == "fuse")


async def _join(subtasks: Subtasks, *, synthesize: bool, problems: Sequence[str] = ()) -> Attempt:
    """Combine the sub-tasks' results. We list what is missing ourselves, and do not leave that to the model."""
    done, missing = subtasks.done(), [*problems, *subtasks.shortfall()]
    if len(missing) > SHOWN_FAILURES:
        missing[SHOWN_FAILURES:] = [f"and {len(missing) - SHOWN_FAILURES} more"]
    joined = Attempt("fleet", "answered")
    if synthesize and done:
        joined = await _reduce(subtasks, subtasks.digests(done), "\n".join(missing) or "Nothing.", stage=1)
    note = "\n".join(["", "", "Not done:", *(f"- {line}" for line in missing)]) if missing and synthesize else ""
    reasons = (f"{len(done)} of {len(subtasks.parts)} sub-tasks are done", *missing, *joined.reasons)
    verdict = "failed" if missing else joined.verdict
    return replace(joined, verdict=verdict, reasons=reasons, answer=(joined.answer + note).strip())


async def _reduce(subtasks: Subtasks, results: list[str], missing: str, stage: int) -> Attempt:
    """Merge the results in stages, taking as many at a time as fit in one prompt."""
    run, groups, size = subtasks.run, [[results[0]]], len(results[0])
    for result in results[1:]:
        size += len(result)
        if size > MAX_INPUTS and len(groups[-1]) > 1:
            groups.append([])
            size = len(result)
        groups[-1].append(result)
    merged: dict[int, Attempt] = {}

    async def merge(group: Subtask) -> None:
        goal = subtasks.task or "Sum up these results."
        asked = prompt("synthesize", task=goal, results="\n\n".join(groups[group.index]), missing=missing)
        agent = roles.reader(run.notes, "synthesizer")
        merged[group.index] = (await answer(run, f"synthesis/{stage}/{group.index}", run.handles, agent, asked))[-1]

    await run_concurrently(
        [Subtask(index, "", "", "", ()) for index in range(len(groups))], merge, run.options.concurrency
    )
    if len(groups) == 1 or any(each.verdict != "answered" for each in merged.values()):
        return max(merged.values(), key=lambda each: each.verdict != "answered")
    digests = [summarise(merged[index].answer, MAX_INPUTS // 6) for index in range(len(groups))]
    return await _reduce(subtasks, digests, missing, stage + 1)
