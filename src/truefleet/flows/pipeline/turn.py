"""Run one turn of a pipeline's agent: build its prompt, and record what it did to the files."""

import zlib
from functools import partial

from msgspec.structs import replace

from truefleet.agent.roles import Agent
from truefleet.core.text import some
from truefleet.core.threads import offload
from truefleet.flows.pipeline import agent_prompt
from truefleet.flows.pipeline.branch import Branch, Changes, TurnRecord
from truefleet.flows.pipeline.compaction import compact
from truefleet.flows.pipeline.graph import GraphNode
from truefleet.flows.pipeline.team import Team
from truefleet.journal.events import Entered


async def take_turn(
    team: Team, branch: Branch, name: str, node: GraphNode | None, *, may_edit: bool = True
) -> TurnRecord:
    """Run one turn of the agent `name`, with the branch's notes. With no `node`, the turn is outside the routing."""
    await compact(team, branch)
    run, notes = team.run, branch.notes
    number, branch.notes = len(branch.log) + 1, []
    key = f"{branch.lane}/{number}-{zlib.crc32(f'{name} {branch.tree}'.encode()):08x}"
    agent, asked, tree = Agent(name, "", team.may_act(name)), "", branch.tree
    if not run.steps.was_finished(f"{key}/turn"):
        agent, asked = _briefed(team, agent, branch, node, notes)
        tree = team.papers.with_files(tree, agent_prompt.logs_to_provide(team, branch, team.members[name]))
        run.steps.journal.add(Entered(key, node.id if node else "", name))
    run.kept.add(branch.lane)
    turn = await run.turn(key, run.engines_by_agent[name], agent, asked, team.turn_start(branch, tree))
    assert turn.tree
    changes, is_editor = Changes(turn.tree), may_edit and team.editors[name] and not (node and node.is_critic)
    if turn.tree != branch.tree:
        survey = partial(team.classify_changes, branch.tree, turn.tree, is_editor)
        changes = await run.steps.once(f"{key}/changes", Changes, lambda: offload(survey))
    if changes.discarded:
        branch.notes.append(
            f"{name} may not change the project, so its edits to {some(changes.discarded)} were undone."
        )
    branch.last, branch.tree = TurnRecord(key, number, name, "\n\n".join(notes), turn, changes), changes.tree
    branch.add(branch.last)
    team.count_tokens(branch, branch.last)
    return branch.last


def _briefed(team: Team, agent: Agent, branch: Branch, node: GraphNode | None, notes: list[str]) -> tuple[Agent, str]:
    member, config, is_critic = team.members[agent.name], team.configs[agent.name], bool(node and node.is_critic)
    is_worker = any(handle.engine.acts_alone for handle in team.run.engines_by_agent[agent.name])
    config = replace(
        config,
        history=(f"The task:\n{team.task}", *(() if is_critic else agent_prompt.history(team, branch, member))),
        papers=team.papers.named,
        kept_paths=team.papers.kept_paths,
        changes=tuple(
            agent_prompt.change_log(branch.log[-agent_prompt.RECENT :] if "changes" in (config.plugins or ()) else ())
        ),
    )
    situation = () if is_critic else agent_prompt.situation(team, branch, member)
    asked = "\n\n".join([*situation, *notes, f"It is your turn, {agent.name}."])
    instructions = agent_prompt.instructions(team, member, node, is_worker=is_worker)
    return replace(agent, instructions=instructions, config=config), asked
