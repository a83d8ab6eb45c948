"""Run sub-tasks that write. Each passes its own gate; they merge wave by wave, and the merge is proven again."""

from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent import roles
from truefleet.agent.prompts import prompt
from truefleet.core.errors import ConflictError
from truefleet.core.result import DONE, Attempt
from truefleet.core.subtasks import Subtask, waves
from truefleet.core.text import clip, some
from truefleet.core.threads import offload
from truefleet.flows.attempts import attempts_allowed, run_attempts
from truefleet.flows.judge import Judge, open_judge
from truefleet.flows.subtask_scheduler import run_concurrently
from truefleet.flows.subtask_tracker import MAX_INPUTS, Subtasks
from truefleet.workspace.diff import Diff
from truefleet.workspace.merge import merged_tree


class Merge(Struct, frozen=True):
    tree: str
    conflicts: tuple[str, ...] = ()


async def proven_merge(subtasks: Subtasks) -> Attempt:
    run = subtasks.run
    async with open_judge(run) as judge:
        tree = judge.start.tree
        for number, wave in enumerate(waves(subtasks.parts), 1):
            async with judge.branch(f"wave{number}", tree) as branch:
                await run_concurrently(wave, partial(_work, subtasks, branch), run.options.concurrency)
            for part in wave:
                if (card := run.subtask_results[part.index]).verdict in DONE and card.tree:
                    tree = await _merge(subtasks, judge, part, branch.change(card.tree), tree)
        merged = run.record(await judge.assess("merged", Attempt("fleet", "paused", tree=tree)))
        if merged.verdict == "refuted" and not subtasks.shortfall():
            merged = await _integrate(subtasks, judge, merged, tree)
    summary = f"{len(subtasks.done())} of {len(subtasks.parts)} sub-tasks are merged"
    return replace(merged, reasons=(*merged.reasons, summary, *subtasks.shortfall()))


async def _refine(judge: Judge, lane: str, agent: roles.Agent, task: str) -> Attempt:
    run = judge.run
    attempt = await run_attempts(judge, lane, run.handles, agent, task, attempts_allowed(run.options, len(run.handles)))
    await offload(lambda: run.workspace.remove_copy(lane.partition("/")[0]))
    return attempt


async def _work(subtasks: Subtasks, branch: Judge, part: Subtask, again: str = "") -> None:
    if task := subtasks.brief(part):
        agent = subtasks.specialist(part, roles.developer(subtasks.run.notes, branch.checks, branch.options))
        lane = f"{part.lane}/again" if again else part.lane
        subtasks.settle(part, await _refine(branch, lane, agent, f"{task}\n\n{again}".strip()), branch.start.tree)


async def _merge(subtasks: Subtasks, judge: Judge, part: Subtask, change: Diff, tree: str) -> str:
    """Merge a sub-task's work into `tree`. On a conflict, redo it on `tree`; if that fails, keep its work aside."""
    run = subtasks.run

    def merge() -> Merge:
        try:
            return Merge(merged_tree(change, tree))
        except ConflictError as conflict:
            return Merge(tree, conflict.paths)

    key = f"{part.lane}/merge/{change.head[:12]}/{tree[:12]}"
    merged = await run.steps.once(key, Merge, lambda: offload(merge))
    if not merged.conflicts:
        return merged.tree
    first, patch = run.subtask_results[part.index], clip(change.patch().decode(errors="replace"), MAX_INPUTS)
    run.steps.report(part.lane, f"conflicts in {some(merged.conflicts)}, and goes back to an agent", lasting=True)
    async with judge.branch(f"again{part.index + 1}", tree) as branch:
        await _work(subtasks, branch, part, prompt("conflict", paths=", ".join(merged.conflicts), patch=patch))
    if (card := run.subtask_results[part.index]).verdict in DONE and card.tree:
        return card.tree
    kept = (
        f"It conflicts in {some(merged.conflicts)}. `truefleet diff {run.steps.journal.run} --part {part.id}` shows it"
    )
    run.subtask_results[part.index] = replace(
        first, verdict="failed", reasons=(kept, *card.reasons), cost_usd=card.cost_usd
    )
    return tree


async def _integrate(subtasks: Subtasks, judge: Judge, merged: Attempt, tree: str) -> Attempt:
    """Have an agent fix a refuted merge.

    Its work is judged against the merged tree first, so that the sub-tasks' own tests are in its yardstick.
    """
    results = clip("\n\n".join(subtasks.digests(subtasks.done())), MAX_INPUTS)
    task = prompt("integrate", task=subtasks.task or "Make these changes work together.", results=results)
    agent = roles.developer(subtasks.run.notes, judge.checks, judge.options)
    async with judge.branch("merged", tree, is_partial=False) as branch:
        repaired = await _refine(branch, "integrator", agent, f"{task}\n\n{roles.feedback(merged, is_kept=True)}")
    if repaired.verdict in DONE:
        return judge.run.record(await judge.assess("mended", repaired))
    return replace(merged, reasons=(*merged.reasons, f"{repaired.engine} could not fix that: {repaired.reasons[0]}"))
