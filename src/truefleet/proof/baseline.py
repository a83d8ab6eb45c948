"""Run the checks on the old code while the agent works, to learn which tests exist, fail and flake there."""

import asyncio
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from truefleet.core.threads import offload
from truefleet.proof import failure_causes
from truefleet.proof.check import has_reported_a_pass, rerun
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun
from truefleet.proof.compare import is_whole_file
from truefleet.proof.missing_access import missing_access, require_services
from truefleet.proof.result_cache import KeptRuns

RERUNS = 3  # reruns of failing tests; after the first, only while nothing waits for the result
RERUN_TESTS = 20
START_SECONDS = 10  # a check that has run this long has started, even if it has reported no test
_POLL_SECONDS = 0.05


class BaseRuns:
    """Runs checks on the old code. A passing run is cached for a day."""

    def __init__(self, check_copy: CheckCopy, machine: str, *, cached: bool) -> None:
        self.check_copy = check_copy
        self._cache = KeptRuns(check_copy, machine)
        self._cached = cached
        self._is_checked_out = False

    def kept(self, command: str) -> CheckRun | None:
        return self._cache.get(self.check_copy.start.tree, command) if self._cached else None

    async def check_out(self) -> None:
        if not self._is_checked_out:
            await self.check_copy.check_out(self.check_copy.start.tree, install=True)
            self._is_checked_out = True

    async def of(self, command: str) -> CheckRun:
        """Run a candidate command, or use its cached result.

        After a failure, the next command gets a fresh checkout.
        """
        run = self.kept(command) or await self.run(command)
        self._is_checked_out &= run.passed
        return run

    async def run(self, command: str) -> CheckRun:
        await self.check_out()
        (run,) = await self.check_copy.run([command])
        # Retry a timeout. One that does not repeat was caused by the machine, so no change may claim to fix it.
        if run.timed_out:
            await self.check_copy.check_out(self.check_copy.start.tree)
            (run,) = await self.check_copy.run([command])
        if not self.check_copy.workspace.options.checks:
            run = failure_causes.mark_unrunnable_if_detected(run, self.check_copy.room)
        self._cache.put_passing(self.check_copy.start.tree, [run])
        return run


class Baseline:
    """The base run, which starts at once.

    If `earlier`, a finished run of the same tree, is given, its results are reused.
    """

    def __init__(
        self, check_copy: CheckCopy, machine: Callable[[], str], *, cached: bool, earlier: "Baseline | None" = None
    ) -> None:
        self.check_copy = check_copy
        self.flaky: set[str] = set(earlier.flaky if earlier else ())
        self._cached = cached
        self._earlier = earlier
        self.is_wanted = False
        self.checkout_seconds = 0.0
        self.checked_out = asyncio.Event()
        self._checks = tuple(check_copy.checks)
        self._are_detected = not check_copy.workspace.options.checks
        self._needed: set[str] = set()  # if any check is named here, the others are left out
        self._left_out: set[str] = set(earlier._left_out if earlier else ())
        self._finished_runs: list[CheckRun] = []
        self._check_started = time.monotonic()  # when the running check started
        self._is_checking = True  # false while a failed check is repeated to find its cause
        self.task = asyncio.create_task(self._measure(machine))
        self.task.add_done_callback(lambda _: self.checked_out.set())

    def limit_to(self, checks: Sequence[str]) -> bool:
        """Start no check but these, and those of other calls. Return False if one of them was already left out."""
        self._needed.update(checks)
        return self._left_out.isdisjoint(checks)

    async def runs(self, checks: Sequence[str]) -> tuple[CheckRun, ...]:
        """Wait for the base run, and return its results for these checks."""
        return tuple(run for run in await asyncio.shield(self.task) if run.command in checks)

    @property
    def has_ended(self) -> bool:
        return self.task.done() and not self.task.cancelled() and not self.task.exception()

    async def require_start(self) -> None:
        """Wait until the checks have shown that they can start, and raise `Paused` if one cannot."""
        await self.checked_out.wait()
        while not self.task.done() and len(self._finished_runs) < len(self._checks):
            is_enough = self._are_detected or len(self._finished_runs) == len(self._checks) - 1
            if (
                is_enough
                and self._is_checking
                and (
                    time.monotonic() - self._check_started > START_SECONDS or has_reported_a_pass(self.check_copy.room)
                )
            ):
                break
            await asyncio.wait([self.task], timeout=_POLL_SECONDS)
        if self.task.done():
            self.task.result()  # an install may have paused the run
        if self._finished_runs and not any(run.passed or run.has_passes for run in self._finished_runs):
            await require_services(self.check_copy)
        if not self._are_detected or len(self._finished_runs) == len(self._checks):
            failure_causes.require_start(self._finished_runs, are_detected=self._are_detected)

    async def _measure(self, machine: Callable[[], str]) -> tuple[CheckRun, ...]:
        await self.check_copy.clear()
        if self._earlier:
            return await self._earlier.runs(self._checks)
        base = BaseRuns(self.check_copy, await offload(machine), cached=self._cached)
        kept = [base.kept(check) for check in self._checks]
        if all(kept):
            return tuple(filter(None, kept))
        began = time.monotonic()
        await base.check_out()
        self.checkout_seconds = time.monotonic() - began
        self.checked_out.set()
        for check, run in zip(self._checks, kept, strict=True):
            if self._needed and check not in self._needed:
                self._left_out.add(check)
                continue
            self._check_started = time.monotonic()
            self._finished_runs.append(run if run and self._are_detected else await self._run(base, check))
        if self._cached and not self.check_copy.workspace.check_copies:  # the base is the user's own code
            await offload(self.check_copy.copy.build_cache.keep)
            await offload(lambda: self.check_copy.bytecode.keep(self.check_copy.room))
        for _ in range(RERUNS):
            for run in self._finished_runs:
                await self._find_flakes(run)
            if self.is_wanted:
                break
        return tuple(self._finished_runs)

    async def _run(self, base: BaseRuns, check: str) -> CheckRun:
        """Run a check. If it cannot start for lack of a secret or a service, give that as the cause."""
        run = await base.run(check)
        if run.unrunnable and not run.has_passes:
            self._is_checking = False
            remedy = await missing_access(self.check_copy, self.check_copy.start.tree, run, [], is_failing=True)
            self._is_checking = True
            return replace(run, unrunnable=remedy or run.unrunnable)
        return run

    async def _find_flakes(self, run: CheckRun) -> None:
        failures = [test.id for test in run.failures if not is_whole_file(test)]
        if run.timed_out or not 0 < len(failures) <= RERUN_TESTS:
            return
        # A test that fails only after another test may pass alone. That is not a flake, so a full run must confirm it.
        again = await rerun(run, self.check_copy.room, self.check_copy.timeout, failures)
        passed = {test.id for test in again.tests if test.outcome == "passed"} & set(failures) - self.flaky
        for _ in range(RERUNS if passed else 0):
            await self.check_copy.check_out(self.check_copy.start.tree)
            (whole,) = await self.check_copy.run([run.command])
            self.flaky |= passed & {test.id for test in whole.tests if test.outcome == "passed"}
            if passed <= self.flaky:
                return
