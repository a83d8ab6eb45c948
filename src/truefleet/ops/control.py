"""Follow, steer and stop work in progress: a gateway's agent by its name, or a run by its id."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct

from truefleet.agent.prompts import prompt
from truefleet.app.kill import kill
from truefleet.app.launch import Callbacks
from truefleet.config import variables
from truefleet.core import fleet_config
from truefleet.core.errors import EngineError, UsageError
from truefleet.core.home import run_dir, state_dir
from truefleet.core.options import EngineOptions
from truefleet.core.result import Result
from truefleet.engines.gateway import Gateway, GatewayReply
from truefleet.journal import run_totals, steering
from truefleet.journal.reader import Reader
from truefleet.journal.writer import Observer
from truefleet.ops import openclaw, tasks
from truefleet.records import history
from truefleet.records.record import Record

POLL_SECONDS = 0.1
HALT_SECONDS = 30
FIRST_SHOWN, FETCHED = 12, 200  # messages


class Steered(Struct, frozen=True):
    run: str | None  # the run that received the message
    result: Result | None  # None if the message was queued for a run that is still going


class StoppedAgent(Struct, frozen=True):
    agent: str
    runs: tuple[str, ...]  # the runs whose turns were interrupted
    acknowledged: bool | None  # whether the agent replied that it has stopped; None if it was not asked
    answer: str = ""  # the agent's reply, or why there was none


async def steer(
    target: str,
    message: str,
    *,
    wait: bool = True,
    observer: Observer | None = None,
    **overrides: Any,
) -> Steered:
    """Send a steering message. A run reads it at its next step; an agent's latest task is interrupted and awaited."""
    if not history.is_agent(target):
        record = history.show(target)
        if not record.is_live:
            raise UsageError(f"Run {record.run} is not running, so there is nothing to steer.")
        steering.write(run_dir(record.run), tasks.require_text(message))
        return Steered(record.run, None)
    prepared = await tasks.prepare("steer", target, message, "steer", overrides)
    with Reader(state_dir()) as reader:
        if run := next(reversed(_live_tasks(reader, target)), None):
            steering.write(reader.folder(run), prepared.order.text)
            if not wait:
                return Steered(run, None)
            count = len(steering.read(reader.folder(run)))
            while reader.is_live(run):
                await asyncio.sleep(POLL_SECONDS)
            if any(each.run == run and each.steers >= count for each in run_totals.tasks(reader.db)):
                return Steered(run, Record.read(reader, run).result)
    # the agent is idle, or its task ended before the message arrived
    result = await tasks.send(prepared, Callbacks(observer))
    return Steered(result.run, result)


async def kill_agent(agent: str, *, force: bool = False, **overrides: Any) -> StoppedAgent:
    """Stop all our turns on this agent, then tell it to tidy up and stop. With `force`, tell it only if none ran."""
    fleet_config.load().agent(agent)
    runs = _runs_using(agent)
    await asyncio.gather(*(asyncio.to_thread(_stop, run) for run in runs))
    if force and runs:
        return StoppedAgent(agent, runs, None)
    try:
        note = prompt("halt_now" if force else "halt")
        prepared = await tasks.prepare("kill", agent, note, "kill", {"timeout": HALT_SECONDS, **overrides})
    except UsageError as error:
        if not runs:
            raise
        return StoppedAgent(agent, runs, None, str(error))
    result = await tasks.send(prepared, Callbacks())
    has_stopped = result.answer.strip(" \n.!*`").upper() in ("STOPPED", "FORCE STOPPED")
    return StoppedAgent(agent, runs, has_stopped, result.answer or " ".join(result.reasons))


async def watch_agent(agent: str, *, interval: float = 3, main: bool = False) -> AsyncIterator[list[GatewayReply]]:
    """Yield the latest messages of the agent's session, then new ones for ever. `main` picks the gateway's session."""
    variables.load_env_files()
    gateway, target = Gateway(agent, EngineOptions()), fleet_config.load().agent(agent)
    seen: list[GatewayReply] | None = None
    try:
        while True:
            on_disk = openclaw.transcript(target, "main" if main else gateway.session)[-FETCHED:]
            try:
                now = await gateway.history(FETCHED, main=main) or on_disk
            except EngineError:
                if not (now := on_disk):
                    raise
            yield now[-FIRST_SHOWN:] if seen is None else [each for each in now if each not in seen]
            seen = now
            await asyncio.sleep(interval)
    finally:
        await gateway.close()


def _runs_using(agent: str) -> tuple[str, ...]:
    """Return the agent's live tasks, and any other run that waits for its reply."""
    with Reader(state_dir()) as reader:
        runs = [*_live_tasks(reader, agent), *filter(reader.is_live, run_totals.calling(reader.db, f"gateway:{agent}"))]
        return tuple(dict.fromkeys(runs))


def _live_tasks(reader: Reader, agent: str) -> list[str]:
    pending = run_totals.tasks(reader.db, only_pending=True)
    return [each.run for each in pending if each.agent == agent and reader.is_live(each.run)]


def _stop(run: str) -> None:
    with contextlib.suppress(UsageError):  # the run has ended meanwhile
        kill(run)
