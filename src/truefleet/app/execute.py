"""Run a flow and record its result, however it ends."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from truefleet.core.errors import Paused, StorageError, TruefleetError
from truefleet.core.result import ACCEPTED, DONE, Attempt, Result, Waiver
from truefleet.core.text import line, printable, some
from truefleet.core.threads import offload
from truefleet.flows.context import RunContext
from truefleet.journal import steering
from truefleet.journal.events import Acted, Closed, Flagged, Refused
from truefleet.journal.reader import decode
from truefleet.journal.steering import STOP_FILE
from truefleet.workspace.diff import Diff

Flow = Callable[[RunContext], Awaitable[Attempt]]  # returns the attempt that decides the run
POLL_SECONDS = 0.25
# The code graph is updated while the agent works. A run too short for that spends INDEX_SECONDS on it at the end.
INDEX_AFTER_SECONDS, INDEX_SECONDS = 2, 1
INTERRUPTED = "Interrupted"


async def execute(run: RunContext, flow: Flow, task: str | None) -> Result:
    """Run the flow. If `task` is given, accepted work is committed for that task. Cancelling leaves the run paused."""
    if not run.options.otlp_endpoint:
        return await _execute(run, flow, task)
    from truefleet.records.tracing import traced

    async with traced(run):
        return await _execute(run, flow, task)


async def _execute(run: RunContext, flow: Flow, task: str | None) -> Result:
    journal = run.steps.journal
    stop = journal.folder / STOP_FILE
    stop.unlink(missing_ok=True)
    flow_task = asyncio.ensure_future(flow(run))
    learns, started_at, indexing = task is not None and run.options.knowledge, time.monotonic(), None
    try:
        while not flow_task.done() and not stop.exists():
            if learns and not indexing and time.monotonic() > started_at + INDEX_AFTER_SECONDS:
                indexing = asyncio.ensure_future(_index(run, flow_task.done))
            await asyncio.wait([flow_task], timeout=POLL_SECONDS)
    finally:
        flow_task.cancel()
        await asyncio.wait([flow_task])
        await run.close()
        pause = _pause_reasons(flow_task)
        result = _result(run, run.unjudged if pause else flow_task.result(), pause)
        if not flow_task.cancelled() and isinstance(stopped := flow_task.exception(), Paused):
            result = replace(result, resume_at=stopped.until)
        try:
            journal.commit()
            result = _publish_result(run, result, task)
            journal.commit(Closed(result), sync=True)
        except (StorageError, OSError) as error:
            result = replace(result, verdict="paused", reasons=(_describe_error(error),))
            journal.observe(Closed(result))
        if task is not None:
            _learn(run, result, task)
        if indexing:
            await indexing
    if learns and not indexing and result.verdict in ACCEPTED:
        await _index(run, flow_task.done)
    return result


async def _index(run: RunContext, has_ended: Callable[[], bool]) -> None:
    """Update the code graph until the run has ended, but for at least INDEX_SECONDS from the first file."""
    from truefleet.app.learning import index

    first_call = cache(time.monotonic)

    def is_over() -> bool:
        return first_call() + INDEX_SECONDS < time.monotonic() and has_ended()

    with _reporting_errors(run):
        await offload(lambda: index(run.workspace.project, is_over))


def _learn(run: RunContext, result: Result, task: str) -> None:
    if run.options.knowledge or any(change.path.startswith((".truefleet/", ".fuseraft/")) for change in result.changes):
        from truefleet.app.learning import learn

        with _reporting_errors(run):
            learn(run, result, task)


@contextlib.contextmanager
def _reporting_errors(run: RunContext) -> Iterator[None]:
    """Report an error in learning, without changing the run's result."""
    try:
        yield
    except (TruefleetError, OSError) as error:
        run.steps.journal.observe(Acted("knowledge", f"not updated: {_describe_error(error)}", lasting=True))


def _pause_reasons(flow_task: "asyncio.Future[Attempt]") -> tuple[str, ...]:
    """Return why the flow did not finish, or nothing if it did."""
    if flow_task.cancelled():
        return (INTERRUPTED,)
    try:
        flow_task.result()
    except Paused as pause:
        return pause.args
    except (TruefleetError, OSError) as error:
        return (_describe_error(error),)
    return ()


def _describe_error(error: Exception) -> str:
    remedy = " Free some space, then resume." if "No space left" in str(error) and "Free" not in str(error) else ""
    return printable(f"{str(error).rstrip('.')}.{remedy}")


def _result(run: RunContext, outcome: Attempt | None, pause: tuple[str, ...]) -> Result:
    journal, required = run.steps.journal, run.options.require
    scrub = run.dispatcher.redactors.for_owner.text
    attempts = _ending_with(run.attempts, outcome)
    last = attempts[-1] if attempts else Attempt("", "paused")
    verdict = "paused" if pause else last.verdict
    if verdict in DONE and any(card.verdict not in DONE for card in run.subtask_results):
        verdict = "failed"
    reasons, tree = pause or last.reasons, last.tree
    with contextlib.suppress(StorageError, OSError):  # the copy itself is kept
        tree = (run.unsaved_tree() if pause else None) or tree
    sufficient_verdicts = ACCEPTED[: ACCEPTED.index(required) + 1] if required else None
    is_below = (
        sufficient_verdicts is not None
        and verdict in (*ACCEPTED, "unchecked", "suspect")
        and verdict not in sufficient_verdicts
    )
    is_current = not pause or last.verdict == "paused"
    if is_below:
        reasons += (f"That is less than the required verdict, {required}",)
    flagged = map(decode, journal.reader.rows(journal.run, ["flagged"]))
    if sources := dict.fromkeys(event.source for event in flagged if isinstance(event, Flagged)):
        reasons += (f"Text that looked like orders for the agent was withheld from: {some(list(sources))}",)
    refusals = map(decode, journal.reader.rows(journal.run, ["refused"]))
    if hosts := tuple(dict.fromkeys(event.host for event in refusals if isinstance(event, Refused))):
        remedy = "The setting `hosts` allows a host, and --service a port on this machine"
        reasons += (f"Commands were kept from reaching {some(hosts)}. {remedy}",)
    if last.waiver and is_current:
        if "base" in last.waiver.known_failing:  # so many old failures may be the sandbox's doing
            reasons += ("If those tests pass in your shell, `truefleet doctor --compare` shows what differs",)
        reasons += (f"The owner can allow that with {last.waiver.flags}",)
    if not pause and run.steers_read is not None and (unread := steering.read(journal.folder)[run.steers_read :]):
        remedy = f"`truefleet reply {journal.run}` says it to the agent"
        reasons += (f"This steering came too late for any agent to hear: {line(unread[-1], 80)!r}. {remedy}",)
    if lost := journal.bill.lost:
        reasons += (f"The cost counts ${lost:.4f} for calls whose bill never came, at the most that they can cost",)
    return Result(
        run=journal.run,
        verdict=verdict,
        reasons=tuple(map(scrub, reasons)),
        details=last.details if is_current else "",
        answer=last.answer,
        cost_usd=journal.bill.total,
        attempts=attempts,
        results=tuple(run.subtask_results),
        base_tree=run.start.tree if run.start and tree else None,
        tree=tree,
        journal=journal.head,
        waiver=last.waiver if is_current else Waiver(),
        strength=last.strength if is_current else None,
        tests=last.tests if is_current else None,
        refused_hosts=tuple(map(scrub, hosts)),
        below_required=is_below,
        interrupted=pause == (INTERRUPTED,),
    )


def _ending_with(recorded: Sequence[Attempt], outcome: Attempt | None) -> tuple[Attempt, ...]:
    """Return a run's attempts with `outcome` last, replacing its recorded copy, which may list fewer reasons."""
    if not outcome:
        return tuple(recorded)
    others = (each for each in recorded if each is not outcome)
    return (*(each for each in others if not (each.judgement and each.judgement == outcome.judgement)), outcome)


def _publish_result(run: RunContext, result: Result, task: str | None) -> Result:
    if not (run.start and result.tree):
        return result
    change = Diff(run.workspace.store, run.start.tree, result.tree)
    result = replace(result, changes=tuple(change.stat()))
    change.keep()
    # A `fuse` that failed for one sub-task still has a branch for those that were merged and passed.
    if task is None or result.verdict == "paused" or result.attempts[-1].verdict not in DONE:
        return result
    from truefleet.records.apply import deliver
    from truefleet.records.publish import publish

    if run.start.is_committed:
        try:
            branch, remarks = publish(run, result)
            result = replace(result, branch=branch, reasons=(*result.reasons, *remarks))
        except StorageError as error:
            result = replace(result, reasons=(*result.reasons, f"No branch was made: {error}"))
    if run.options.apply and result.verdict in ACCEPTED and not result.below_required:
        try:
            deliver(run.steps.journal, change)
        except TruefleetError as error:
            return replace(result, applied=False, reasons=(*result.reasons, f"Not applied: {error}"))
        return replace(result, applied=True)
    return result
