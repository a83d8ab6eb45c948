"""Bill a worker's turn call by call, and stop the worker at a cap.

A worker calls its model without asking us. So we keep a reservation for its next call, and renew the reservation after
each reported call. When no more can be reserved, the worker is stopped. So concurrent turns share what is left under
the cap.
"""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec.structs import replace

from truefleet.core.chat import Usage
from truefleet.core.errors import EngineError
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.spending_caps import Amount, Ledger
from truefleet.engines.base import Charged, Job, ModelCall, Outcome, Worker
from truefleet.journal.events import Billed, Called

FIRST_CALL = Usage(input=20_000, output=2_000)  # an estimate: a coding CLI's own prompt is about 12,000 tokens
UNPRICED_FIRST_CALL = 1.0  # dollars, until that call tells us the model
MARGIN = 2  # times the costliest call so far. The next call is longer, and may start before we can stop it
WORKERS_SHARE = 10.0  # dollars of a monthly cap that a worker which stops itself may hold


class Meter:
    """The bill of one turn."""

    def __init__(self, ledger: Ledger, handle: EngineHandle, lane: str) -> None:
        assert isinstance(handle.engine, Worker)
        self.ledger, self.handle, self.worker, self.lane = ledger, handle, handle.engine, lane
        self.is_metered = handle.billing == "metered"
        self.reservation: Called | None = None
        self.reported: list[ModelCall] = []  # and not yet billed
        self.billed_usd, self.billed_usage = 0.0, Usage()
        self.costliest: float | None = None  # of the calls that were billed
        self._wake = asyncio.Event()

    async def run(self, job: Job, work: Callable[[Job], Coroutine[Any, Any, Outcome]]) -> Outcome:
        self.reservation = await self.ledger.reserve(self.handle, self.lane, self._quote)
        is_watched = self.is_metered or self.handle.has_caps
        job = replace(
            job, budget_usd=self._own_limit(self.reservation), on_call=self._record_call if is_watched else None
        )
        working = asyncio.create_task(work(job))
        working.add_done_callback(lambda _: self._wake.set())
        try:
            try:
                await self._watch(working)
            finally:
                working.cancel()
                await asyncio.gather(working, return_exceptions=True)
            outcome = working.result()
        except Charged as error:
            assert isinstance(error.bill, Outcome)
            self._close(error.bill, has_failed=True)
            raise
        except BaseException as error:
            self._close(None, has_failed=True, is_free=isinstance(error, EngineError) and error.unbilled)
            raise
        self._close(outcome)
        return outcome

    def _record_call(self, call: ModelCall) -> None:
        self.reported.append(call)
        self._wake.set()

    async def _watch(self, working: asyncio.Task[Outcome]) -> None:
        """Bill the worker's calls until it ends. Raise `EngineError` if it must be stopped."""
        while True:
            await self._wake.wait()
            self._wake.clear()
            if working.done():
                return
            try:
                await self._renew()
            except EngineError as error:
                error.unbilled = False
                raise

    async def _renew(self) -> None:
        if not self.reported:
            return
        usd = self._reported_cost()
        if usd is None:
            if self.handle.is_capped and not self.worker.stops_itself:
                raise EngineError("cap", self.handle.unknown_price())
            return  # the worker may report its cost at the end
        self.costliest = max([self.costliest or 0, *(self._cost(call) or 0 for call in self.reported)])
        self._settle(usd, self._reported_usage())
        self.reservation = await self.ledger.reserve(self.handle, self.lane, self._quote, may_wait=False)

    def _quote(self, usd: float, tokens: float) -> Amount | None:
        handle, worker, options = self.handle, self.worker, self.handle.options
        if tokens <= 0 or (handle.is_capped and usd <= 0):
            return None
        if not self.is_metered:
            return Amount(0.0, 0)
        if worker.reports_calls and self.costliest is not None:
            wanted = MARGIN * self.costliest
        elif worker.reports_calls and handle.price_tiers:
            wanted = handle.price_tiers.cost(FIRST_CALL)
        elif not handle.is_capped:
            return Amount(None, 0)
        elif worker.stops_itself:
            return Amount(min(usd, (WORKERS_SHARE if options.budget is None else options.budget) / self._lanes), 0)
        else:
            return Amount(min(usd, UNPRICED_FIRST_CALL), 0)
        return Amount(wanted, 0) if wanted <= usd else None

    @property
    def _lanes(self) -> int:
        return max(self.handle.options.race, self.handle.options.best_of)

    def _own_limit(self, reservation: Called) -> float | None:
        """Return the dollars at which the worker must stop itself, where we may be unable to price its calls."""
        if self.worker.reports_calls and self.handle.price_tiers:
            return None
        if self.handle.is_capped:
            return reservation.usd
        return max(self.ledger.left_without_budget(self.handle) / self._lanes, 0.01)

    def _cost(self, call: ModelCall, calls: int = 1) -> float | None:
        if not self.is_metered:
            return 0.0
        if call.cost_usd is not None:
            return call.cost_usd
        price_tiers = self.handle.reprice(call.model) if call.model else self.handle.price_tiers
        return price_tiers.cost(call.usage, calls) if price_tiers else None

    def _reported_cost(self) -> float | None:
        costs = [self._cost(call) for call in self.reported]
        return None if None in costs else sum(filter(None, costs))

    def _reported_usage(self) -> Usage:
        return sum((call.usage for call in self.reported), Usage())

    def _settle(self, usd: float | None, usage: Usage | None, **flags: bool) -> None:
        handle, call = self.handle, self.reservation
        if not call:  # the worker was stopped at a cap, but had already made another call
            self.ledger.journal.add(call := self.ledger.unreserved(handle, self.lane))
        self.reservation, self.reported = None, []
        self.billed_usd, self.billed_usage = self.billed_usd + (usd or 0), self.billed_usage + (usage or Usage())
        self.ledger.journal.commit(Billed(call, usd, usage, **flags))

    def _close(self, outcome: Outcome | None, *, has_failed: bool = False, is_free: bool = False) -> None:
        """Bill the last calls, and whatever the worker's own total holds beyond the calls that it reported."""
        has_reported = bool(self.reported) or self.costliest is not None
        usd, usage = self._reported_cost(), self._reported_usage()
        if outcome and outcome.usage:
            unreported = outcome.usage.beyond(self.billed_usage + usage)
            rest = self._cost(ModelCall(unreported), outcome.calls) if unreported != Usage() else 0.0
            usd, usage = None if usd is None or rest is None else usd + rest, usage + unreported
        is_priced_by_owner = outcome and outcome.usage and self.handle.has_owners_price
        if self.is_metered and outcome and outcome.cost_usd is not None and not is_priced_by_owner:
            usd = max(outcome.cost_usd - self.billed_usd, 0.0)
        elif self.is_metered and not (has_reported or is_free or (outcome and outcome.usage)):
            usd = None
        if usd is None and self.reservation:
            self._settle(self.reservation.usd, usage if usage != Usage() else None, is_lost=True, has_failed=has_failed)
        elif usd != 0 or usage != Usage():
            self._settle(usd, usage, has_failed=has_failed)
        elif self.reservation:
            self._settle(0.0, None, has_failed=has_failed, is_unused=has_reported)
