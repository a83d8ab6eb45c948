"""Choose which engines a run may use, and in which order. A dry run uses the same planner."""

import asyncio
import math
import os
import shutil
import sqlite3
import time
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core import registry
from truefleet.core.chat import Usage
from truefleet.core.errors import ConsentError, EngineError, MissingKey, UsageError
from truefleet.core.options import Options
from truefleet.core.task_types import task_type
from truefleet.dispatch import trust
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.engines.resolve import pool_of
from truefleet.journal import run_totals

SUBSCRIPTIONS = ("grok", "codex", "claude", "gemini", "opencode")  # among equals, in this order
TYPICAL_ATTEMPT = Usage(input=50_000, output=5_000)
KEPT_VERDICTS = 1000
NO_ENGINE = (
    "No engine is ready. `truefleet setup` finds one and tries it. Or log in to Codex (`codex login`) or Claude Code "
    "(`claude auth login`), or name one, such as `--engine openai:gpt-6-sol` or `--engine ollama:MODEL`. A key alone "
    "is never used unasked: OpenRouter's needs `--enable-external --sensitivity medium`. `truefleet demo` needs no "
    "account."
)

NO_WORKER = (
    "No worker serves an engine that this run may use unasked. Name one with --engine, allow metered ones with "
    "--yes-metered, or start a worker with `truefleet worker`."
)


class Candidate(Struct, frozen=True):
    """All that ranking needs to know of an engine."""

    cost_class: int  # 0: costs nothing more; 1: metered; 2: metered, and not the owner's preferred external pool
    usd: float | None  # for a typical attempt
    trust: trust.Trust


class Plan(Struct, frozen=True):
    handles: list[EngineHandle]
    skipped: dict[str, str]  # why, by name


def ranking(candidates: Sequence[Candidate]) -> list[int]:
    """Return the candidates' indexes, by cost class and then by the optimistic cost of a proven result."""
    verdicts = sum(each.trust.verdicts for each in candidates)

    def key(index: int) -> tuple[int, float, float]:
        each = candidates[index]
        optimistic_rate = trust.optimistic_rate(each.trust, verdicts)
        return each.cost_class, math.inf if each.usd is None else each.usd / optimistic_rate, -optimistic_rate

    return sorted(range(len(candidates)), key=key)


def trust_of(db: sqlite3.Connection, handle: EngineHandle, agent: str, task: str) -> trust.Trust:
    scores = run_totals.scores(db, handle.name, KEPT_VERDICTS)
    return trust.for_task(scores, agent, task_type(task), time.time(), handle.options.trust_window_hours)


async def plan(db: sqlite3.Connection, options: Options, agent: str, task: str, *, online: bool = True) -> Plan:
    """Choose the run's engines. Those that the user names keep their order, and a forbidden one is an error."""
    if options.cluster and not online:
        raise UsageError("Only the workers know what their engines cost. Leave out --dry-run, or --cluster.")
    if options.cluster and not options.engines:
        raise UsageError(NO_WORKER)
    if options.engines:
        return Plan([await _handle(name, options, online) for name in options.engines], {})
    handles, skipped, consent = [], {}, None
    for name in dict.fromkeys([*options.fleet, *await logged_in(options), *external_pools(options)]):
        try:
            handles.append(await _handle(name, options, online))
        except UsageError as error:
            skipped[name] = str(error)
            consent = consent or (error if isinstance(error, ConsentError) else None)
    if consent and online:
        raise consent
    if not handles and (online or skipped):
        reasons = "".join(f"\n  {name}: {why}" for name, why in skipped.items())
        raise UsageError(f"No engine may take this work. Fix one, or name another:{reasons}" if reasons else NO_ENGINE)
    return Plan(ranked(db, handles, agent, task), skipped)


def ranked(db: sqlite3.Connection, handles: Sequence[EngineHandle], agent: str, task: str) -> list[EngineHandle]:
    return [
        handles[index]
        for index in ranking([_candidate(handle, trust_of(db, handle, agent, task)) for handle in handles])
    ]


async def logged_in(options: Options) -> list[str]:
    """Return the coding CLIs that are ready at no extra cost. Paying by the token requires naming the engine."""

    async def is_ready(name: str) -> bool:
        own = options.engine_options.get(name)
        if own and (own.command or own.preset in ("peer", "raw")):
            return True
        return bool(shutil.which(name)) and bool(await registry.load("engines", name).is_logged_in())

    names = [name for name in SUBSCRIPTIONS if name not in map(pool_of, options.disabled)]
    return [name for name, ready in zip(names, await asyncio.gather(*map(is_ready, names)), strict=True) if ready]


def external_pools(options: Options) -> list[str]:
    """Return the external engines that are configured, if the user has enabled external engines."""
    names = []
    for pool in ("openrouter", "viapi", "litellm") if options.enable_external else ():
        own = options.engine_options.get(pool)
        models = [f"{pool}:{model}" for model in own.models] if own else []
        if pool == "litellm" or os.environ.get(f"{pool.upper()}_API_KEY"):
            names += models or ([] if pool == "litellm" else [pool])
    return names


async def _handle(name: str, options: Options, online: bool) -> EngineHandle:
    handle = EngineHandle(name, options) if online else _dry_run_handle(name, options)
    try:
        await handle.find_price(online=online)
    except EngineError as error:
        raise UsageError(f"The price of {name} cannot be found: {error}") from None
    finally:
        await handle.engine.close()
    if refusal := handle.refusal():
        is_only_money = handle.missing_flags() == ["--yes-metered"] and "--yes-metered" in refusal
        if online or not is_only_money:
            raise ConsentError(refusal, "yes_metered") if is_only_money else UsageError(refusal)
        consenting = await _handle(name, replace(options, yes_metered=True), online)
        consenting.obstacles.append(refusal)
        return consenting
    return handle


def _dry_run_handle(name: str, options: Options) -> EngineHandle:
    """Make an engine for a dry run, which never calls it."""
    try:
        return EngineHandle(name, options)
    except MissingKey as error:
        os.environ[error.variable] = "none"
        try:
            handle = EngineHandle(name, options)
        finally:
            del os.environ[error.variable]
        handle.obstacles.append(str(error))
        return handle


def _candidate(handle: EngineHandle, record: trust.Trust) -> Candidate:
    if handle.billing != "metered":
        return Candidate(0, 0.0, record)
    is_fallback = handle.is_external and handle.pool != handle.options.external_preference
    return Candidate(
        2 if is_fallback else 1, handle.price_tiers.cost(TYPICAL_ATTEMPT) if handle.price_tiers else None, record
    )
