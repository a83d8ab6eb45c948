"""Call engines: pick one, redact the request, reserve money, send, settle, and retry transient failures.

No other module calls an engine.
"""

from __future__ import annotations

import asyncio
import math
import random
import sqlite3
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.chat import Reply, Request
from truefleet.core.errors import EngineError, Paused
from truefleet.core.options import Options
from truefleet.core.task_types import task_type
from truefleet.core.threads import offload
from truefleet.dispatch import slots
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.health import Health, Hold
from truefleet.dispatch.redaction import Redactor, Redactors
from truefleet.dispatch.spending_caps import Amount, Ledger, Quote
from truefleet.engines.base import Charged, Job, Model, Outcome, Worker
from truefleet.journal.events import Billed, Called, Sent, Streamed
from truefleet.journal.steps import Steps

if TYPE_CHECKING:
    from truefleet.workspace.room import Room

Answer = TypeVar("Answer", Reply, Outcome)
MAX_FAILURES = 5  # failures in a row
LONGEST_WAIT = 120  # seconds; an engine that asks for a longer wait counts as out of quota
SHORTEST_REPLY = 256  # tokens; near a cap a reply is shortened, down to this
POLL_SECONDS = 0.1


class Lease(Struct):
    """An engine for one turn. Leaving the context frees its slot, and its place among the run's concurrent turns."""

    handle: EngineHandle
    slot: sqlite3.Connection | None
    turns: asyncio.Semaphore

    def __enter__(self) -> EngineHandle:
        return self.handle

    def __exit__(self, *_: object) -> None:
        self.turns.release()
        if self.slot:
            self.slot.close()


class Dispatcher:
    def __init__(self, steps: Steps, options: Options, redactors: Redactors, ledger: Ledger | None = None) -> None:
        self.steps = steps
        self.options = options
        self.redactors = redactors
        self.journal = steps.journal
        self.ledger = ledger or Ledger(self.journal)
        self.health = Health(
            self.journal.reader.db, lambda text: self.journal.masked(text.encode(errors="replace")).decode()
        )
        self._notices_given: set[str] = set()  # the keys of the notices that are given only once
        self._turns = asyncio.Semaphore(options.concurrency)

    async def acquire(self, handles: Sequence[EngineHandle], actor: str) -> Lease:
        """Lease the first of `handles` that can work and has a free slot. Raise `Paused` if none is left."""
        await self._turns.acquire()
        try:
            reported = ""
            while not (lease := self._lease(handles)):
                reported = await self._wait_for_engine(handles, actor, reported)
        except BaseException:
            self._turns.release()
            raise
        return lease

    def _lease(self, handles: Sequence[EngineHandle]) -> Lease | None:
        for handle in handles:
            if not handle.out and _allows_a_turn(self.health.hold(handle.account)):
                slot = slots.take(handle.pool, handle.slots) if handle.slots else None
                if slot or not handle.slots:
                    return Lease(handle, slot, self._turns)
        return None

    async def _wait_for_engine(self, handles: Sequence[EngineHandle], actor: str, reported: str) -> str:
        """Wait a little, and return the reason, which is reported if it is new. Raise `Paused` if waiting is no use."""
        holds = {handle: self.health.hold(handle.account) for handle in handles if not handle.out}
        is_busy = any(map(_allows_a_turn, holds.values()))
        reasons = [handle.out for handle in dict.fromkeys(handles) if handle.out]
        reasons += [hold.describe(handle.account) for handle, hold in holds.items() if hold]
        will_reset = any(hold and hold.until for hold in holds.values())
        if not is_busy and not (will_reset and self.options.wait_for_quota):
            resets = [*(hold.until for hold in holds.values() if hold), *(each.back_at for each in handles)]
            advice = ["With --wait-for-quota, a run sleeps until the reset"] if will_reset else []
            raise Paused(*reasons, *advice, until=min(filter(None, resets), default=None))
        reason = "waiting for a free slot" if is_busy else f"waiting: {' '.join(reasons)}"
        if reason != reported:
            self.steps.report(actor, reason, lasting=not is_busy)
        await asyncio.sleep(POLL_SECONDS if is_busy else 1)
        return reason

    def redactor(self, handle: EngineHandle) -> Redactor:
        return self.redactors.external if handle.is_external else self.redactors.first_party

    async def start(self, handle: EngineHandle) -> None:
        """Start the engine and check it again before anything is sent: it may turn out to be external or metered."""
        if not handle.is_started:
            await handle.engine.start(partial(self.steps.report, handle.name))
            if not handle.price_tiers:
                await handle.find_price(online=True)
            if refusal := handle.refusal():
                raise EngineError("rejected", refusal)
            handle.is_started = True

    def disable_engine(self, handle: EngineHandle, error: EngineError) -> None:
        """Take an engine out of use after retries failed. If it is on hold, it returns when the hold ends."""
        self.steps.report(handle.name, f"could not work: {error}", lasting=True)
        if error.fault not in ("quota", "billing") or not self.health.hold(handle.account):
            handle.out, handle.fault = f"{handle.name} could not work: {error}", error.fault
            if error.fault == "cap" and error.retry_after:
                handle.back_at = time.time() + error.retry_after

    async def complete(
        self, handle: EngineHandle, lane: str, request: Request, prompt_tokens: int, kind: str = ""
    ) -> Reply:
        """Call a model. `prompt_tokens` is an upper bound, and `kind` is the task's type if the user gave one."""
        model, worst = handle.engine, handle.worst
        assert isinstance(model, Model)
        if self.options.constitution.enabled:
            request, added = self._with_constitution(handle, request, kind or task_type(request.messages[0].text))
            prompt_tokens += added
        scrub = partial((redactor := self.redactor(handle)).request, request)
        request = await offload(scrub) if redactor.is_full else scrub()  # the full scrubber can take seconds to load

        def quote(usd: float, tokens: float) -> Amount | None:
            affordable = worst.longest(prompt_tokens, usd) if worst and usd < math.inf else tokens
            longest = min(request.max_tokens, tokens - prompt_tokens, affordable)
            if longest < min(SHORTEST_REPLY, request.max_tokens):
                return None
            most = worst.most(prompt_tokens, int(longest)) if worst else None if handle.billing == "metered" else 0.0
            return Amount(most, prompt_tokens + int(longest))

        def send(call: Called) -> Awaitable[Reply]:
            shortened = replace(request, max_tokens=call.tokens - prompt_tokens)
            observe = self.journal.observe
            if getattr(observe, "wants_requests", False):
                observe(Sent(shortened))
            wants_stream = getattr(observe, "wants_streams", False)
            return model.complete(
                shortened, (lambda text: observe(Streamed(handle.name, text))) if wants_stream else None
            )

        reply = await self._call_with_retries(handle, partial(self._call, handle, lane, quote, send))
        for what in model.left_out:
            if not self.steps.was_finished(key := f"left out/{handle.name}/{what}") and key not in self._notices_given:
                self._notices_given.add(key)
                self.steps.report(handle.name, f"it does not take {what}, so its calls go without", lasting=True)
                self.steps.mark(key)
        return reply

    async def work(self, handle: EngineHandle, lane: str, job: Job, room: Room) -> Outcome:
        """Run a worker, and bill its calls as it reports them."""
        from truefleet.dispatch.worker_billing import Meter

        worker = handle.engine
        assert isinstance(worker, Worker)
        prompt = self.options.constitution.around(job.prompt, handle.name, task_type(job.prompt))
        redact = self.redactor(handle).text
        job = replace(job, prompt=redact(prompt))
        if continuation := job.continuation:
            continuation = replace(
                continuation,
                after_interruption=redact(continuation.after_interruption),
                follow_up=redact(continuation.follow_up),
            )
            job = replace(job, continuation=continuation)

        async def work(metered: Job) -> Outcome:
            self.steps.begin(lane, sync=True)
            return await worker.work(metered, room, partial(self.steps.report, handle.name))

        return await self._call_with_retries(handle, lambda: Meter(self.ledger, handle, lane).run(job, work))

    def _with_constitution(self, handle: EngineHandle, request: Request, kind: str) -> tuple[Request, int]:
        """Add the constitution to a request, and return it with the most tokens that this adds.

        A gateway has its own system prompt, so there the constitution goes in the last message.
        """
        around = partial(self.options.constitution.around, engine=handle.name, task_type=kind)
        added = len(around("").encode())
        if not handle.engine.acts_alone:
            return replace(request, system=around(request.system, heading="").strip()), added
        *earlier, last = request.messages
        return replace(request, messages=[*earlier, replace(last, text=around(last.text))]), added

    async def _call_with_retries(self, handle: EngineHandle, call: Callable[[], Awaitable[Answer]]) -> Answer:
        while True:
            await self._wait_out_rate_limit(handle)
            failures = handle.failures
            try:
                answer = await call()
            except EngineError as error:
                handle.failures = max(handle.failures, failures + 1)  # concurrent failures count once
                await self._recover(handle, error)
            else:
                handle.failures = 0
                return answer

    async def _wait_out_rate_limit(self, handle: EngineHandle) -> None:
        while hold := self.health.hold(handle.account):
            if hold.fault != "rate_limit" or hold.until is None:
                raise EngineError("quota", hold.describe(handle.account))
            await asyncio.sleep(hold.until - time.time())

    async def _recover(self, handle: EngineHandle, error: EngineError) -> None:
        """Wait before a retry, or raise if the call is not worth retrying."""
        wait = 2**handle.failures * random.uniform(0.4, 0.6) if error.retry_after is None else error.retry_after
        if error.fault == "rate_limit" and wait > LONGEST_WAIT:
            error.fault = "quota"
        self.health.note(handle.account, error, wait)
        if error.fault not in ("rate_limit", "outage"):
            raise error
        if handle.failures >= MAX_FAILURES:
            raise EngineError(error.fault, f"{MAX_FAILURES} calls in a row failed. The last: {error}")
        self.steps.report(handle.name, f"trying again in {wait:.0f} s: {error}")
        await asyncio.sleep(min(wait, LONGEST_WAIT))

    async def _call(
        self, handle: EngineHandle, lane: str, quote: Quote, send: Callable[[Called], Awaitable[Reply]]
    ) -> Reply:
        call = await self.ledger.reserve(handle, lane, quote)
        try:
            answer = await send(call)
        except Charged as error:
            assert isinstance(error.bill, Reply)
            self.journal.commit(replace(_bill(handle, call, error.bill), has_failed=True))
            raise
        except BaseException as error:
            is_free = isinstance(error, EngineError) and error.unbilled
            self.journal.commit(Billed(call, has_failed=True) if is_free else Billed.lost(call))
            raise
        self.journal.add(_bill(handle, call, answer))  # committed with the step that made the call
        return answer


def _allows_a_turn(hold: Hold | None) -> bool:
    """Return whether a turn may begin. A rate limit is waited out before each call."""
    return not hold or hold.fault == "rate_limit"


def _bill(handle: EngineHandle, call: Called, answer: Reply) -> Billed:
    usage, price_tiers = answer.usage, handle.price_tiers
    if answer.model:
        price_tiers = handle.reprice(answer.model)
    if handle.billing != "metered":
        return Billed(call, 0.0, usage)
    if answer.cost_usd is not None:
        return Billed(call, answer.cost_usd, usage)
    if not (usage and price_tiers):
        return Billed(call, call.usd, usage, is_lost=True)
    return Billed(call, price_tiers.cost(usage) * answer.markup, usage)
