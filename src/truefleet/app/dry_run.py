"""A dry run: report the route, the reasons for it and its maximum cost, without calling an engine."""

from __future__ import annotations

from pathlib import Path
from sqlite3 import Connection
from typing import Any, Literal

from msgspec import Struct

from truefleet.app import build_request, fuse
from truefleet.app.briefing import briefing_for
from truefleet.app.preflight import Ready, obstacles, preflight
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.core.subtasks import FuseShape
from truefleet.core.task_types import task_type
from truefleet.dispatch import routing
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.health import Health
from truefleet.dispatch.trust import Trust
from truefleet.engines.base import Model
from truefleet.flows.attempts import attempts_allowed, schedule
from truefleet.flows.json_replies import MAX_PLANNED, TRIES
from truefleet.flows.verify_loop import MAX_EMPTY_PLANS, ROUNDS
from truefleet.journal.reader import Reader
from truefleet.knowledge.broker import Briefing
from truefleet.proof.detect.suites import detect
from truefleet.records.request import FuseRequest, RunRequest
from truefleet.workspace.project import Folder

COSTS = {"free": "costs nothing", "plan": "costs nothing more", "metered": "is metered"}


class PlannedEngine(Struct, frozen=True):
    engine: str
    billing: str
    tier: str
    trust: Trust
    attempts: int  # planned; an engine also takes over the attempts of an earlier one that is unavailable
    most_usd: float | None  # maximum for one attempt; None if there is no bound
    why: str


class PlannedRoute(Struct, frozen=True):
    task_type: str
    stops: tuple[PlannedEngine, ...]
    skipped: dict[str, str]  # the reason, by engine
    checks: tuple[str, ...]
    most_usd: float | None
    knowledge: Briefing  # what the run's agents would be given
    obstacles: tuple[str, ...] = ()  # what a real run would still need: an engine, a key or consent to pay


async def route(
    task: str,
    *,
    command: Literal["run", "ask", "fuse", "chat"] = "run",
    shape: FuseShape | None = None,
    spec: str = "",
    config: Path | str | None = None,
    cwd: Folder = None,
    work_dir: Folder = None,
    base: str | None = None,
    branch: str | None = None,
    **overrides: Any,
) -> PlannedRoute:
    """Return the route that a run would take. Raise `UsageError` for any problem not listed in `obstacles`."""
    request: RunRequest
    if command == "fuse":
        shape = shape or FuseShape("fuse", (), 0, False)
        request, options = fuse.request_for(task, shape, spec, cwd, overrides)
    elif command == "run":
        request, options = build_request.for_run(task, spec, config, cwd, work_dir, overrides)
        request = build_request.with_base_and_branch(request, base, branch)
    elif command == "chat":
        request, options = build_request.for_chat(task, "", cwd, overrides)
    else:
        request, options = build_request.for_ask(task, spec, cwd, overrides)
    with Reader(state_dir()) as reader:
        ready = await preflight(reader.db, request, options, is_dry=True)
        stops, most = _pipeline_route(reader.db, ready) if ready.engines_by_agent else _cascade_route(reader.db, ready)
    project = request.project
    checks = (options.checks or tuple(detect(project.cwd, project.root))) if request.writes else ()
    ceiling = min((each for each in (most, options.budget) if each is not None), default=None)
    topic = request.topic if isinstance(request, FuseRequest) else task
    briefing = briefing_for(project, f"{topic}\n{spec}", options)
    return PlannedRoute(task_type(task), tuple(stops), ready.skipped, checks, ceiling, briefing, obstacles(ready))


def _cascade_route(db: Connection, ready: Ready) -> tuple[list[PlannedEngine], float | None]:
    """Return the engines in order, and the most that they can cost together."""
    request, count = ready.request, len(ready.handles)
    if not count:
        return [], 0.0
    limit = attempts_allowed(ready.options, count) if request.writes else count
    planned = schedule(limit, count)
    stops = []
    for index, handle in enumerate(ready.handles):
        trust, hold = routing.trust_of(db, handle, request.role, request.task), Health(db).hold(handle.account)
        why = hold.describe(handle.account) if hold and hold.fault != "rate_limit" else _explain_choice(handle, trust)
        attempts = planned.count(index)
        stops.append(
            PlannedEngine(handle.name, handle.billing, handle.tier, trust, attempts, _max_turn_cost(handle), why)
        )
    bounds = [stop.most_usd for stop in stops if stop.most_usd is not None]
    if len(bounds) < count:
        return stops, None
    # At worst the most expensive engine makes every attempt, and each other one fails once, late in a turn.
    turns = _max_turns(request.shape, ready.options) if isinstance(request, FuseRequest) else 1
    examining = _max_turn_cost(ready.examiner) if ready.examiner else 0.0
    if examining is None:
        return stops, None
    lanes = max(ready.options.race, ready.options.best_of)  # the examiner writes tests once per lane
    return stops, (sum(bounds) + (limit - 1) * max(bounds) + lanes * examining) * turns


def _pipeline_route(db: Connection, ready: Ready) -> tuple[list[PlannedEngine], float | None]:
    """Return each agent's engines. The number of turns is unknown, so the cost of a metered engine has no bound."""
    stops = []
    for agent, handles in ready.engines_by_agent.items():
        for handle in handles:
            trust = routing.trust_of(db, handle, agent, ready.request.task)
            why = f"For {agent}. {_explain_choice(handle, trust)}"
            stops.append(PlannedEngine(handle.name, handle.billing, handle.tier, trust, 1, _max_turn_cost(handle), why))
    return stops, None if any(stop.billing == "metered" for stop in stops) else 0.0


def _max_turns(shape: FuseShape, options: Options) -> int:
    """Return the maximum number of times that a `fuse` can run its sequence of attempts."""
    count = shape.items or len(shape.parts) or MAX_PLANNED
    if shape.items:  # each item's plan, its rounds of work and judging, and its share of the synthesis
        return count * (MAX_EMPTY_PLANS * TRIES + (options.attempts or ROUNDS) * (1 + TRIES) + 1)
    return TRIES * (not shape.parts) + (count if shape.mode == "fanout" and not shape.writes else 2 * count + 1)


def _explain_choice(handle: EngineHandle, trust: Trust) -> str:
    record = (
        f"has a trust of {trust.score:.2f} from {trust.verdicts} verdicts" if trust.score is not None else "is untried"
    )
    return f"{'You named it. ' if handle.options.engines else ''}It {COSTS[handle.billing]}, and {record}."


def _max_turn_cost(handle: EngineHandle) -> float | None:
    """Return the most that a turn can cost: every call with a full window and the longest reply."""
    if handle.billing != "metered":
        return 0.0
    model, worst = handle.engine, handle.worst
    if isinstance(model, Model) and worst and (window := model.window or worst.window):
        return round(handle.options.turn_steps * worst.most(window, model.max_tokens), 4)
    return None
