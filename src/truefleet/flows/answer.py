"""One agent reads the project and answers: the flow of `ask`, and of each part of a read-only `fuse`."""

import zlib
from collections.abc import Sequence

from truefleet.agent import roles
from truefleet.agent.conversation import ConversationLink
from truefleet.core.result import Attempt
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.flows.context import RunContext


async def ask(run: RunContext, task: str) -> Attempt:
    for attempt in await answer(run, "agent", run.handles, roles.reader(run.notes), task, ConversationLink()):
        run.record(attempt)
    return attempt


async def answer(
    run: RunContext,
    key: str,
    handles: Sequence[EngineHandle],
    agent: roles.Agent,
    task: str,
    link: ConversationLink | None = None,
) -> list[Attempt]:
    """Try each engine once, until one answers. The last attempt is the result."""
    attempts: list[Attempt] = []
    key = f"{key}/{zlib.crc32(task.encode()):08x}"  # on a resume, a question that has changed is asked anew
    while handles:
        turn_key = f"{key}/{len(attempts) + 1}"
        turn = await run.turn(turn_key, handles, agent, task, link=link)
        if turn.answer.strip() and not turn.unfinished:
            return [*attempts, Attempt(turn.engine, "answered", answer=turn.answer, turn=turn_key if link else "")]
        why = f"stopped early: {turn.unfinished}" if turn.unfinished else "gave no answer"
        attempts.append(Attempt(turn.engine, "failed", (f"{turn.engine} {why}",), answer=turn.answer))
        handles = [handle for handle in handles if handle.name != turn.engine]
    return attempts
