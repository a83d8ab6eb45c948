"""Run one node: its agent takes turns until a hand-off passes its checks, its audit and the user's approval."""

from msgspec.structs import replace

from truefleet.agent.prompts import prompt
from truefleet.core.pipeline.routing import Guarded, Termination
from truefleet.core.text import clip
from truefleet.flows.pipeline.branch import Branch, BranchFindings, TurnRecord
from truefleet.flows.pipeline.evidence import NodeEntry
from truefleet.flows.pipeline.graph import END, GraphNode
from truefleet.flows.pipeline.handoff_checks import (
    HandoffChecks,
    PipelineStopped,
    Trouble,
    bulleted,
    examine,
    next_action,
)
from truefleet.flows.pipeline.keywords import NO_EDGE, Choice, choose, is_blocked, lines_of
from truefleet.flows.pipeline.team import Team
from truefleet.flows.pipeline.turn import take_turn
from truefleet.journal.events import Gated

RECOVERY_AFTER = 2  # refusals


def skips_terminal_node(team: Team, node: GraphNode, following: str, choice: Choice) -> bool:
    """Return whether to skip the next node.

    It is skipped if it is terminal, has no validators, and belongs to the agent that has just ended the run.
    """
    last = team.graph.nodes.get(following)
    is_own = last and last.is_terminal and last.agent == node.agent and not last.validators
    return bool(is_own and (choice.endings or team.graph.mode == "statemachine"))


async def visit(team: Team, branch: Branch, node: GraphNode, *, may_end: bool = True) -> Choice:
    """Run turns of the node's agent until a hand-off passes, and return the chosen route."""
    most, since = team.graph.most_turns * team.tries, NodeEntry(branch.tree, len(branch.log))
    has_history = not node.is_critic and team.members[node.agent].context is None
    given = [] if has_history else branch.notes.copy()  # without history, the agent would see these notes once
    while True:
        if branch.turns >= most:
            raise PipelineStopped(
                "failed", f"The pipeline reached its limit of {most} turns (MaxIterations) before its end"
            )
        branch.turns += 1
        branch.notes = [*dict.fromkeys([*given, *branch.notes])]
        before, entry = branch.tree, await take_turn(team, branch, node.agent, node)
        choice, found = await _hand_off(team, branch, node, since, may_end)
        found = await _audited(team, branch, found)
        found = found if found.problems else await _approved(team, entry, choice)
        if (names := gate_of(team, node, choice).names) or found.problems or choice.signal:
            await note(team, Gated(entry.key, node.id, choice.signal, names, found.problems))
        is_idle = entry.changes.tree == before and not entry.commands
        if not found.problems or await _refuse(team, branch, node, entry, choice, found, is_idle):
            branch.bad_turns[node.id], entry.signal = 0, choice.signal
            branch.done.append(entry)
            return choice
        if choice.is_fallback and choice.edges[0].target != node.id:
            return choice
        problems = bulleted(found.problems)
        branch.notes.append(prompt("team_refused", problems=problems, details=clip(found.details, 12_000)))


async def _hand_off(
    team: Team, branch: Branch, node: GraphNode, since: NodeEntry, may_end: bool
) -> tuple[Choice, BranchFindings]:
    """Return the route that the last turn asks for, and the findings of its checks."""
    entry, refused = branch.log[-1], []
    if is_blocked(team.graph, node, entry):
        team.run.steps.pause(f"{entry.key}/blocked", [f"{node.agent} is blocked: {clip(entry.turn.answer, 1500)}"])
        choices = [Choice(problem="It was blocked. The owner has looked, and says to go on.")]
    else:
        choices = choose(team.graph, node, entry, may_end=may_end)
    for choice in choices:
        if choice.problem or choice.is_fallback:
            return choice, BranchFindings((choice.problem or NO_EDGE,))
        if not (found := await examine(team, branch, since, gate_of(team, node, choice))).problems:
            return choice, found
        refused.append((choice, found))
    return refused[0]


def gate_of(team: Team, node: GraphNode | None, choice: Choice) -> HandoffChecks:
    """Return the checks for a route. One that ends the run must also pass the termination's validators."""
    graph, endings = team.graph, choice.endings
    is_end = endings or not node or node.is_terminal or any(edge.target == END for edge in choice.edges)
    if node and any(skips_terminal_node(team, node, edge.target, choice) for edge in choice.edges):
        is_end, endings = True, endings or graph.endings_for(node.agent)
    always = [each for each in team.spec.termination.flat() if is_end and each not in graph.endings]
    guards: list[Guarded | Termination] = [*(edge.guard for edge in choice.edges), *endings, *always]
    validators = [*(node.validators if node else ()), *(name for guard in guards for name in guard.validators)]
    contracts = [name for edge in choice.edges for name in edge.guard.contracts]
    pattern = next((guard.required_command_pattern for guard in guards if guard.required_command_pattern), "")
    return HandoffChecks(tuple(dict.fromkeys(validators)), tuple(dict.fromkeys(contracts)), pattern)


async def note(team: Team, event: Gated) -> None:
    async def add() -> None:
        team.run.steps.journal.add(event)

    await team.run.steps.once(f"{event.key}/gated/{event.node}/{len(event.problems)}", type(None), add)


async def _audited(team: Team, branch: Branch, found: BranchFindings) -> BranchFindings:
    verifier = team.spec.verifier
    if not verifier:
        return found
    is_due = verifier.every_n_turns and branch.turns % verifier.every_n_turns == 0
    if not (is_due or (verifier.trigger_on_suspicious_transition and found.is_contradiction)):
        return found
    audit = await _advice(team, branch, verifier.agent_name, prompt("team_audit", keyword=verifier.findings_keyword))
    lines = (each.lstrip('-*"`0123456789. ') for each in lines_of(audit))
    findings = [f"{audit.agent}: {each}" for each in lines if each.startswith(verifier.findings_keyword)]
    if audit.turn.unfinished:
        team.remarks.append(f"The audit in turn {audit.number} stopped early: {audit.turn.unfinished}")
    return replace(found, problems=(*found.problems, *findings), is_contradiction=True) if findings else found


async def _advice(team: Team, branch: Branch, agent: str, question: str) -> TurnRecord:
    waiting, branch.notes = branch.notes, [question]
    entry = await take_turn(team, branch, agent, None, may_edit=False)
    branch.notes = waiting
    return entry


async def _approved(team: Team, entry: TurnRecord, choice: Choice) -> BranchFindings:
    if any(edge.guard.require_human_approval for edge in choice.edges):
        question = f"hand off with {choice.signal or 'no keyword'}? {clip(entry.turn.answer, 1500)}"
        answer = await team.run.turn_runner.approvals.ask(f"{entry.key}/route", entry.agent, question)
        if not answer.is_allowed:
            return BranchFindings((f"The owner did not approve it. {answer.note}".strip(),))
    return BranchFindings()


async def _refuse(
    team: Team, branch: Branch, node: GraphNode, entry: TurnRecord, choice: Choice, found: BranchFindings, is_idle: bool
) -> bool:
    """Count a refused hand-off, and return whether it goes through anyway."""
    bad_turns = branch.bad_turns[node.id] = branch.bad_turns[node.id] + 1
    trouble: Trouble = "conflicting" if found.is_contradiction else "missing"
    if choice.problem or choice.is_fallback:
        trouble = "no signal"
    elif is_idle and bad_turns > 1:
        trouble = "no progress"
    stuck = f"{node.agent} had {bad_turns} bad turn{'s' * (bad_turns > 1)} in a row"
    match next_action(team, trouble, bad_turns):
        case "stop":
            raise PipelineStopped("failed" if trouble == "no signal" else "refuted", *found.problems, stuck)
        case "ask":
            team.run.steps.pause(f"{entry.key}/stuck", [*found.problems, f"{stuck}. Resume the run to let it go on"])
        case "skip" if not any(edge.guard.require_human_approval for edge in choice.edges):
            team.remarks.append(f"A gate after {node.agent} was skipped, as FailureHandling says: {found.problems[0]}")
            return True
    helper = next((edge.guard.recovery_agent for edge in choice.edges if edge.guard.recovery_agent), "")
    if helper and bad_turns == RECOVERY_AFTER:
        question = prompt("team_recovery", agent=node.agent, problems=bulleted(found.problems))
        advice = await _advice(team, branch, helper, question)
        branch.notes.append(f"{helper} advises: {clip(advice.turn.answer, 4000)}")
    return False
