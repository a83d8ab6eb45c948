"""Enforce spending caps.

A call's worst-case cost is reserved before it is sent, in one transaction with the totals of every other process.
"""

import asyncio
import math
import time
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from truefleet.core.errors import EngineError
from truefleet.core.options import Price
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.prices import PriceTiers
from truefleet.journal import run_totals
from truefleet.journal.events import Allowed, Billed, Called
from truefleet.journal.writer import Journal

DAY = 86400
POLL_SECONDS = 0.05
BATCH_SECONDS = 0.025
ALLOWED_CALLS = 2  # worst-case calls in the allowance of a job that is far from every cap
FAR_CAP_CALLS = 20  # a cap is far if it has room for this many worst-case calls
# The price that the default budget assumes for a model of unknown price. The bill does not use it.
ASSUMED_PRICE = PriceTiers(((0, Price(input=5, output=25, cache_read=0.5)),))


class Amount(Struct, frozen=True):
    usd: float | None
    tokens: int


class Cap(Struct, frozen=True):
    name: str  # with its remedy
    usd: float = math.inf  # what is left
    tokens: float = math.inf
    is_in_flux: bool = False  # open reservations may still release some of it
    resets_in: float | None = None  # seconds


# Given the dollars and tokens that are left, the most that the call will use; None if it cannot be made.
Quote = Callable[[float, float], Amount | None]


class Ledger:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._batch_ready: asyncio.Event | None = None

    async def reserve(self, handle: EngineHandle, lane: str, quote: Quote, *, may_wait: bool = True) -> Called:
        """Reserve money for a call. Near a cap, wait for open reservations to settle, then reserve less, then raise."""
        if refusal := self._default_budget_refusal(handle):
            raise EngineError("cap", refusal)
        wanted = quote(math.inf, math.inf)
        if handle.options.daily_budget is not None and handle.billing == "metered" and not (wanted and wanted.usd):
            cap = self._daily_cap(handle.options.daily_budget)  # with no price, only past spending is checked
            if cap.usd <= 0:
                raise EngineError("cap", f"it has reached {cap.name}", retry_after=cap.resets_in)
        while True:
            day = _today()
            if wanted and not handle.has_caps:
                self.journal.add(call := Called(handle.name, handle.pool, day, wanted.usd, wanted.tokens, lane))
                if len(self.journal.bill.open) > 1:
                    await self._wait_for_batch(call)
                self.journal.commit()
                return call
            with self.journal.exclusive():
                caps = [cap for cap in self._caps(handle, day[:7]) if quote(cap.usd, cap.tokens) != wanted]
                if not (may_wait and any(cap.is_in_flux for cap in caps)):
                    usd, tokens = min([math.inf, *(c.usd for c in caps)]), min([math.inf, *(c.tokens for c in caps)])
                    if (amount := quote(usd, tokens) if caps else wanted) is None:
                        binding = next((cap for cap in caps if not quote(cap.usd, cap.tokens)), caps[0])
                        raise EngineError(
                            "cap", f"its next call could pass {binding.name}", retry_after=binding.resets_in
                        )
                    self.journal.add(call := Called(handle.name, handle.pool, day, amount.usd, amount.tokens, lane))
                    return call
            await asyncio.sleep(POLL_SECONDS)

    def unreserved(self, handle: EngineHandle, lane: str) -> Called:
        """Return the record of a call that a worker made with no reservation."""
        return Called(handle.name, handle.pool, _today(), lane=lane)

    async def allow(self, handle: EngineHandle, lane: str, job: str, wanted: Amount) -> tuple[Amount, str]:
        """Reserve an allowance for a remote job whose next call can use `wanted`.

        Return the amount, and the name of the cap if one reduced it.
        """
        if refusal := self._default_budget_refusal(handle):
            return Amount(0.0, 0), refusal
        usd, tokens = wanted.usd or 0.0, wanted.tokens
        while True:
            day = _today()
            with self.journal.exclusive():
                caps = self._caps(handle, day[:7])
                binding = [cap for cap in caps if max(cap.usd, 0) < usd or cap.tokens < tokens]
                if not any(cap.is_in_flux for cap in binding):
                    is_far = all(
                        cap.usd >= FAR_CAP_CALLS * usd and cap.tokens >= FAR_CAP_CALLS * tokens for cap in caps
                    )
                    calls = ALLOWED_CALLS if is_far else 1
                    usd = max(min([calls * usd, *(cap.usd for cap in caps)]), 0)
                    tokens = int(max(min([calls * tokens, *(cap.tokens for cap in caps)]), 0))
                    amount = Amount(None if wanted.usd is None else usd, tokens)
                    self.journal.add(Allowed(job, Called(handle.name, handle.pool, day, amount.usd, tokens, lane)))
                    return amount, binding[0].name if binding else ""
            await asyncio.sleep(POLL_SECONDS)

    def left_without_budget(self, handle: EngineHandle) -> float:
        """Return the dollars that a worker may still spend, in a run with no budget of its own."""
        options = handle.options
        left = options.default_budget - self.journal.bill.settled
        return left if options.daily_budget is None else min(left, self._daily_cap(options.daily_budget).usd)

    def _default_budget_refusal(self, handle: EngineHandle) -> str:
        """Return why a run with no budget may not call the engine again, or an empty string.

        Unlike a cap, this checks only past spending, so no engine is refused for a high or unknown price.
        """
        options, bill = handle.options, self.journal.bill
        if options.budget is not None or handle.billing != "metered":
            return ""
        spent = bill.settled + (ASSUMED_PRICE.cost(bill.unpriced) if bill.is_unknown else 0)
        if spent < options.default_budget:
            return ""
        if bill.is_unknown:
            return (
                f"a model's price is unknown, and at a large model's price the run has spent ${spent:.2f}. With no "
                f"budget it stops at ${options.default_budget:g}. Raise `default_budget` in your settings, or set "
                "`prices` there and resume with --budget USD."
            )
        return (
            f"the run has spent ${spent:.2f}, and with no budget it stops at ${options.default_budget:g}. "
            "Resume with --budget USD, or raise `default_budget` in your settings."
        )

    async def _wait_for_batch(self, call: Called) -> None:
        """Wait briefly, so that concurrent calls share one commit."""
        if not self._batch_ready or self._batch_ready.is_set():
            self._batch_ready = asyncio.Event()
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self._batch_ready.set)
        try:
            await self._batch_ready.wait()
        except asyncio.CancelledError:
            self.journal.add(Billed(call))  # the call was never sent
            raise

    def _caps(self, handle: EngineHandle, month: str) -> list[Cap]:
        bill, options, limits, caps = self.journal.bill, handle.options, handle.limits, []
        is_open = bool(bill.open or bill.allowances)
        if options.budget is not None:
            name = f"the budget of ${options.budget:g}. Resume with a higher --budget."
            caps.append(Cap(name, options.budget - bill.settled - bill.reserved - bill.allowed, is_in_flux=is_open))
        if options.max_tokens is not None:
            name = f"the limit of {options.max_tokens:,} tokens. Resume with a higher --max-tokens."
            left = options.max_tokens - bill.tokens - sum(call.tokens for call in bill.allowances.values())
            caps.append(Cap(name, tokens=left, is_in_flux=is_open))
        if limits.monthly_usd is not None or limits.monthly_tokens:
            reader = self.journal.reader
            usd, tokens, runs = run_totals.month_of(reader.db, handle.pool, month)
            is_in_flux = any(map(reader.is_live, set(runs)))
            name = f"this month's cap on {handle.pool}. Raise it in your settings, or wait for the next month."
            most_usd = math.inf if limits.monthly_usd is None else limits.monthly_usd
            caps.append(Cap(name, most_usd - usd, (limits.monthly_tokens or math.inf) - tokens, is_in_flux))
        if options.daily_budget is not None and handle.billing == "metered":
            caps.append(self._daily_cap(options.daily_budget))
        return caps

    def _daily_cap(self, budget: float) -> Cap:
        reader = self.journal.reader
        usd, runs = run_totals.queue_spend(reader.db, _today())
        name = f"the queue's budget of ${budget:g} a day. It goes on tomorrow (UTC), or with `queue work --budget USD`."
        return Cap(name, budget - usd, is_in_flux=any(map(reader.is_live, runs)), resets_in=DAY - time.time() % DAY)


def _today() -> str:
    return _date(int(time.time() // DAY))


@lru_cache(1)
def _date(days: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(days * DAY))
