"""Split a task across the gateways: plan the parts, give each to the most trusted agent, and run them in order."""

from __future__ import annotations

import asyncio
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent.extractive_summary import summarise
from truefleet.agent.personas import Library
from truefleet.agent.personas.files import Persona
from truefleet.agent.prompts import prompt
from truefleet.app.launch import Callbacks, start_flow
from truefleet.app.preflight import Ready
from truefleet.config import settings
from truefleet.core import fleet_config
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.result import Attempt, Result
from truefleet.core.subtasks import Subtask
from truefleet.core.task_types import task_type
from truefleet.dispatch import routing, trust
from truefleet.flows import json_replies
from truefleet.flows.context import RunContext
from truefleet.flows.keyword_planner import STAGES, by_keywords
from truefleet.flows.subtask_scheduler import run_concurrently
from truefleet.journal.approvals import Approver
from truefleet.journal.reader import Reader
from truefleet.ops import scores, tasks
from truefleet.ops.prober import Prober
from truefleet.records.request import GatewayRequest
from truefleet.workspace.project import Project

DEFAULT_TRUST = 0.5  # the trust assumed for an agent with no record
ROLES = {"code": ("cod", "implement", "dev"), "qa": ("qa", "test", "quality"), "research": ("research", "analy")}


class Assignment(Struct, frozen=True):
    id: str
    task: str
    task_type: str
    after: tuple[str, ...]
    agent: str
    trust: float | None  # for this task type, or else 0.8 of the agent's overall trust
    result: Result | None = None  # None until the part has ended


class ParallelPlan(Struct, frozen=True):
    planner: str  # an engine, or "keywords"
    assignments: tuple[Assignment, ...]
    notes: tuple[str, ...] = ()

    @property
    def is_done(self) -> bool:
        return all(each.result and each.result.verdict == "answered" for each in self.assignments)


async def split(task: str, *, keywords: bool = False, **overrides: Any) -> ParallelPlan:
    """Plan the split, without sending anything to a gateway. A model plans if one is available (see `engines`)."""
    task, fleet = tasks.require_text(task), fleet_config.require()
    if not (agents := fleet.agents or fleet.gateways):
        raise UsageError(
            f"{fleet_config.place('FLEET_CONFIG')} lists no agents. Add one, or run `truefleet init --fleet`."
        )
    parts, planner, notes = (None, "", []) if keywords else await _plan_with_model(task, overrides)
    unfit = await _unavailable_agents(agents, task, overrides)
    window, now = settings.resolve(None, overrides).trust_window_hours, time.time()
    reported, proven = scores.records()
    load: Counter[str] = Counter()

    def assign(part: Subtask, all_parts: Sequence[Subtask]) -> Assignment:
        kind = part.agent.lower() or task_type(part.task)
        by_name = {
            each.name: trust.for_task(reported[each.name] + proven[each.name], "", kind, now, window).score
            for each in agents
        }

        def rank(agent: fleet_config.Target) -> tuple[bool, float, bool, int]:
            score, about = by_name[agent.name], f"{agent.name} {agent.role}".lower()
            matches_role = any(word in about for word in ROLES.get(kind, (kind,)))
            return agent.name in unfit, -(DEFAULT_TRUST if score is None else score), not matches_role, load[agent.name]

        name = min(agents, key=rank).name
        load[name] += 1
        return Assignment(part.id, part.task, kind, tuple(all_parts[at].id for at in part.after), name, by_name[name])

    planned = parts or by_keywords(task)
    assignments = tuple(assign(part, planned) for part in planned)
    return ParallelPlan(planner if parts else "keywords", assignments, (*notes, *unfit.values()))


async def parallel(
    task: str | ParallelPlan,
    *,
    on_end: Callable[[Assignment], None] | None = None,
    approver: Approver | None = None,
    **overrides: Any,
) -> ParallelPlan:
    """Run a task, or a plan from `split`. Each part gets its prerequisites' answers, and is dropped if one failed."""
    plan = await split(task, **overrides) if isinstance(task, str) else task
    done, options = {each.id: each for each in plan.assignments}, settings.resolve(None, overrides)
    prepared = [
        await tasks.prepare("parallel", each.agent, each.task, each.task_type, overrides) for each in done.values()
    ]

    async def work(part: Subtask) -> None:
        ready, needs = prepared[part.index], {name: done[name].result for name in done[part.id].after}
        answers = {name: each.answer for name, each in needs.items() if each and each.verdict == "answered"}
        if unmet := [name for name in needs if name not in answers]:
            result = Result(run=None, verdict="failed", reasons=(f"Dropped, since it needs {', '.join(unmet)}",))
        else:
            results = "\n\n".join(
                f"## {name}\n{summarise(text, options.digest_chars)}" for name, text in answers.items()
            )
            text = f"{part.task}\n\n{prompt('inputs', results=results)}" if results else part.task
            result = await tasks.send(replace(ready, order=replace(ready.order, text=text)), Callbacks(None, approver))
        done[part.id] = replace(done[part.id], result=result)
        if on_end:
            on_end(done[part.id])

    ids = list(done)
    parts = [
        Subtask(at, each.id, each.task, "", tuple(map(ids.index, each.after))) for at, each in enumerate(done.values())
    ]
    await run_concurrently(parts, work, options.concurrency)
    return replace(plan, assignments=tuple(done.values()))


async def _plan_with_model(task: str, overrides: Mapping[str, Any]) -> tuple[Sequence[Subtask] | None, str, list[str]]:
    """Plan with the planner of `fuse`, in an empty folder, with task types as its personas."""
    options = settings.resolve(None, overrides)
    options = replace(options, constitution=options.constitution.scoped("parallel"))
    try:
        with Reader(state_dir()) as reader:
            handles = (await routing.plan(reader.db, options, "reader", task)).handles
    except UsageError:
        if overrides.get("engines"):
            raise
        return None, "", []
    library = Library([Persona(kind, label, "", "built-in") for kind, (_, label) in STAGES.items()], {})
    parts: list[Subtask] = []

    async def flow(run: RunContext) -> Attempt:
        found, attempt = await json_replies.plan(run, library, task, writes=True)
        parts.extend(found or ())
        return run.record(attempt)

    options = replace(options, engines=tuple(handle.name for handle in handles))
    with tempfile.TemporaryDirectory() as folder, Reader(state_dir()) as reader:
        request = GatewayRequest(command="parallel", project=Project(folder), task=task)
        result = await start_flow(reader, Ready(request, options, handles), flow, Callbacks())
    if parts:
        return parts, result.attempts[-1].engine, []
    return None, "", [f"The planner failed, so keywords were used: {' '.join(result.reasons)}"]


async def _unavailable_agents(
    agents: Sequence[fleet_config.Target], task: str, overrides: Mapping[str, Any]
) -> dict[str, str]:
    """Return the agents that rank last whatever their trust, each with the reason."""
    unfit = {}
    for agent in agents:
        try:
            await tasks.prepare("parallel", agent.name, task, None, overrides)
        except UsageError as error:
            unfit[agent.name] = f"{agent.name} cannot take work: {error}"
    async with Prober() as prober:
        readings = await asyncio.gather(*(prober.agent(each) for each in agents if each.name not in unfit))
    return unfit | {each.name: f"{each.name} is {each.status}. {each.message}" for each in readings if each.is_down}
