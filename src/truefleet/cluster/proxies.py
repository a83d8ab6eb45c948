"""Provide a job's steps, ledger and approvals, each of which forwards to the job's run."""

import hashlib
import math
from collections.abc import Awaitable, Callable
from types import UnionType
from typing import Any, TypeVar

import msgspec

from truefleet.cluster.messages import AllowanceRequest, JobProgress, JobStep, News, Question, Sending
from truefleet.cluster.reporting import Reporter
from truefleet.core.errors import EngineError
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.dispatch.spending_caps import Amount, Ledger, Quote
from truefleet.journal.approval_files import Answer
from truefleet.journal.approvals import Approvals
from truefleet.journal.events import Called, Event, Finished, Started, StepKind
from truefleet.journal.steps import Steps
from truefleet.journal.writer import Journal

T = TypeVar("T")


class RemoteSteps(Steps):
    """Steps that are reported to the run. Those of an `earlier` job for the turn are replayed, as on a resume."""

    def __init__(self, journal: Journal, reporter: Reporter, earlier: JobProgress | None) -> None:
        self.reporter = reporter
        self._sent = list(reporter.job.work.sent) if reporter.job.work else []
        self.begun = dict(earlier.begun) if earlier else {}
        self.results: dict[str, Any] = dict(earlier.results) if earlier else {}
        journal.history += [Started(*each) for each in self.begun.items()]
        journal.history += [Finished(key, msgspec.Raw(msgspec.json.encode(each))) for key, each in self.results.items()]
        journal.observe = self._observe
        super().__init__(journal)

    async def once(
        self, key: str, result: type[T] | UnionType, action: Callable[[], Awaitable[T]], kind: StepKind = "other"
    ) -> T:
        value = await super().once(key, result, action, kind)
        if (
            key != f"{self.reporter.job.key}/turn"
        ):  # after the turn nothing can be steered, and a stop must not lose its result
            await self.reporter.report_between_steps()
        return value

    async def may_send(self, call: str) -> bool:
        """Notify the run before an outward call, so that no later worker repeats it. Return False for a repeat."""
        if (digest := hashlib.sha256(call.encode(errors="replace")).hexdigest()[:16]) in self._sent:
            self._sent.remove(digest)
            return False
        self.reporter.pending_events.append(Sending(digest))
        await self.reporter.deliver()
        return True

    def _observe(self, event: Event) -> None:
        if isinstance(event, Started):
            self.begun[event.key] = event.witness
        elif isinstance(event, Finished):
            self.results[event.key] = value = msgspec.json.decode(event.value)
            if event.kind == "turn":
                value.pop("transcript", None)  # the job's result has it
            self.reporter.pending_events += [JobStep(event.key, value, event.kind)] if value else []
        elif isinstance(event, News):
            self.reporter.pending_events.append(event)


class RemoteLedger(Ledger):
    """A ledger in which a call must fit the job's allowance, and then the worker's own caps."""

    def __init__(self, journal: Journal, reporter: Reporter) -> None:
        super().__init__(journal)
        self.reporter = reporter
        self.is_refused = False  # by one of the run's caps
        self._engine = ""  # the engine that the allowance is for
        self._usd = self._tokens = 0.0  # the totals that the job's bill may reach

    async def reserve(self, handle: EngineHandle, lane: str, quote: Quote, *, may_wait: bool = True) -> Called:
        wanted, bill, options = quote(math.inf, math.inf), self.journal.bill, self.reporter.job.options
        theirs = options.engine_options.get(handle.pool)
        if not wanted or not (handle.billing == "metered" or options.max_tokens or (theirs and theirs.monthly_tokens)):
            return await super().reserve(handle, lane, quote, may_wait=may_wait)

        def within(usd: float, tokens: float) -> Amount | None:
            return quote(min(usd, self._usd - bill.settled), min(tokens, self._tokens - bill.tokens))

        if self._engine != handle.name or within(math.inf, math.inf) != wanted:
            # A coding CLI's token use is known only afterwards, so ask for one token, to learn whether any are left.
            reply = await self.reporter.ask(
                AllowanceRequest(handle.name, handle.pool, Amount(wanted.usd, wanted.tokens or 1))
            )
            assert reply.allowance
            usd = math.inf if reply.allowance.usd is None else reply.allowance.usd
            # The slack is for rounding, which would otherwise make an exact allowance fall short.
            self._usd, self._tokens = bill.settled + usd + 1e-12 * bool(usd), bill.tokens + reply.allowance.tokens
            self._engine = handle.name
            if not within(math.inf, math.inf):
                self.is_refused = True
                raise EngineError("cap", f"its next call could pass {reply.cap}")
        return await super().reserve(handle, lane, within, may_wait=may_wait)


class RemoteApprovals(Approvals):
    """Approvals that are forwarded to the run's user."""

    def __init__(self, steps: Steps, reporter: Reporter) -> None:
        super().__init__(steps, None)
        self.reporter = reporter

    async def ask(self, key: str, actor: str, question: str) -> Answer:
        reply = await self.reporter.ask(question=Question(key, actor, question))
        assert reply.answer
        return reply.answer
