"""Run the graph flow: follow the edges from node to node, with branches in parallel."""

from collections.abc import Sequence
from functools import partial

from truefleet.agent.prompts import prompt
from truefleet.core.errors import ConflictError
from truefleet.core.subtasks import Subtask
from truefleet.core.text import clip, fence, some
from truefleet.core.threads import offload
from truefleet.flows.pipeline import agent_prompt
from truefleet.flows.pipeline.branch import Branch, TurnRecord
from truefleet.flows.pipeline.graph import END, GraphEdge, GraphNode
from truefleet.flows.pipeline.handoff_checks import DeadEnd, PipelineStopped
from truefleet.flows.pipeline.node import skips_terminal_node, visit
from truefleet.flows.pipeline.team import Team
from truefleet.flows.subtask_scheduler import run_concurrently
from truefleet.workspace.diff import Diff
from truefleet.workspace.merge import merged_tree

LONGEST_PATCH = 60_000


async def walk(team: Team, branch: Branch, name: str, until: Sequence[str] = (END,)) -> str:
    """Follow edges from `name` to the end or to a node in `until`, and return where that was.

    The first of `until` is the intended destination.
    """
    graph, may_end = team.graph, until[0] == END
    while name not in (END, *until):
        node = graph.nodes[name]
        choice = await visit(team, branch, node, may_end=may_end)
        edges = list(choice.edges)
        if choice.endings:  # only another agent's terminal node may still follow
            edges, may_end = (
                [edge for edge in edges if (last := graph.nodes.get(edge.target)) and last.is_terminal],
                False,
            )
        for edge in edges:
            await _take_edge(team, branch, edge)
        name = await _fan_out(team, branch, edges, until) if len(edges) > 1 else edges[0].target if edges else END
        if skips_terminal_node(team, node, name, choice):
            return END
    return name


async def _take_edge(team: Team, branch: Branch, edge: GraphEdge) -> None:
    """Count a use of the edge, enforce its limits, and add its hand-off notes for the next agent."""
    entry, guard, steps = branch.done[-1] if branch.done else branch.log[-1], edge.guard, team.run.steps
    branch.taken[taken := (edge.source, edge.target, edge.trigger)] += 1
    if edge.rounds and branch.taken[taken] >= edge.rounds * team.tries:
        answer = clip(entry.turn.answer, 600)
        raise PipelineStopped(
            "refuted", f"{entry.agent} did not pass the work in {branch.taken[taken]} rounds: {answer}"
        )
    if 0 < guard.max_revisits < branch.taken[taken]:
        review = guard.review_artifact_path and team.papers.text(branch.tree, guard.review_artifact_path)
        why = f"{edge.source} wants to go to {edge.target} again, past MaxRevisits ({guard.max_revisits})"
        steps.pause(f"{entry.key}/revisits", [why, clip(review or entry.turn.answer, 1500)])
    target = team.graph.nodes.get(edge.target)
    if target and (guard.handoff_context or target.is_critic):
        write = partial(_handoff_notes, team, branch, entry, edge, target)
        notes = await steps.once(f"{entry.key}/handed/{target.id}", list[str], lambda: offload(write))
        branch.notes = (
            notes if target.is_critic else [*branch.notes, *(each for each in notes if each not in branch.notes)]
        )


def _handoff_notes(team: Team, branch: Branch, entry: TurnRecord, edge: GraphEdge, target: GraphNode) -> list[str]:
    notes = list(agent_prompt.shown(team, branch, target.agent, edge.guard.handoff_context))
    if target.is_critic:
        patch = _patch(team, Diff(team.run.workspace.store, team.opening, branch.tree))
        notes.append(prompt("team_critic", work=f"{entry.turn.answer}\n\n{patch}"))
    return notes


def _patch(team: Team, change: Diff, *paths: str) -> str:
    may_read = partial(team.run.turn_runner.rule_set.decide, "read_file")
    paths = tuple(
        path for path in paths or [each.path for each in change.changes][:500] if may_read(path).action == "allow"
    )
    text = (
        team.run.dispatcher.redactors.first_party.text(change.patch(*paths).decode(errors="replace")) if paths else ""
    )
    return text and fence(clip(text, LONGEST_PATCH), "diff")


async def _fan_out(team: Team, branch: Branch, edges: Sequence[GraphEdge], outer: Sequence[str]) -> str:
    """Run branches in parallel, each in its own copy, and merge them. Return the next node.

    A branch that fails stops the run, and if one loops back, the whole run continues from there.
    """
    join, run = team.graph.join(edges), team.run
    forks = [branch.fork(f"{branch.lane}.{len(branch.log)}.{number}") for number in range(1, len(edges) + 1)]
    until = (join, edges[0].source, *filter(None, outer))
    stops: dict[int, PipelineStopped] = {}
    reached: dict[str, str] = {}

    async def work(part: Subtask) -> None:
        try:
            reached[part.id] = await walk(team, forks[part.index], part.id, until)
        except PipelineStopped as stop:  # let the others finish, so that a resumed run finds the same state
            stops[part.index] = stop

    await run_concurrently(
        [Subtask(at, edge.target, "", "", ()) for at, edge in enumerate(edges)], work, run.options.concurrency
    )
    base, following = branch.tree, next((name for name in reversed(until) if name in reached.values()), join)
    branch.gather(forks)
    for edge, fork in zip(edges, forks, strict=True):
        merge = partial(_merge, team, Diff(run.workspace.store, base, fork.tree), branch.tree, edge.target)
        key = f"{fork.lane}/merged/{branch.tree[:12]}-{fork.tree}"
        branch.tree, conflict = await run.steps.once(key, tuple[str, str], partial(offload, merge))
        branch.notes += filter(None, [conflict])
        if following != END and reached.get(edge.target) == END:
            stops[len(edges)] = DeadEnd("failed", f"The branch {edge.target} ended before it reached {following}")
        if conflict and following == END:
            why = f"The branch {edge.target} conflicts with another, and no node follows to join them"
            stops[len(edges)] = DeadEnd("failed", why)
        run.kept.discard(fork.lane)
        run.workspace.remove_copy(fork.lane)
    if stops:
        raise stops[min(stops)]
    return following


def _merge(team: Team, change: Diff, ours: str, branch: str) -> tuple[str, str]:
    """Merge a branch's change. Return the tree, and a note for the next agent about any conflict."""
    try:
        return merged_tree(change, ours), ""
    except ConflictError as error:
        rest = change.store.edit(change.head, {e.path: e.before for e in change.changes if e.path in error.paths})
        told = prompt("team_conflict", branch=branch, paths=some(error.paths), patch=_patch(team, change, *error.paths))
        return merged_tree(Diff(change.store, change.base, rest), ours), told
