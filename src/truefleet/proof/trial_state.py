"""Hold what the steps of one trial share: the checkout, the change, and the evidence so far."""

from collections.abc import Callable, Collection

from truefleet.core.errors import Paused
from truefleet.core.text import some
from truefleet.proof import narrowing
from truefleet.proof.check import rerun
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun
from truefleet.proof.compare import AllowedFailures
from truefleet.proof.judgement import ProofEvidence, Stage
from truefleet.workspace.diff import Diff

Runs = tuple[CheckRun, ...]
STAGE_MESSAGES: dict[Stage, str] = {
    "head": "running the checks",
    "old": "running the old tests on the new code",
    "red": "running the new tests on the old code",
    "holdout": "running the held-out tests",
    "holdout on base": "running the held-out tests on the old code",
}
FLAKE_TESTS, FLAKE_TRIES_ON_HEAD, FLAKE_TRIES_ON_BASE, FLAKE_WHOLE_TRIES = 5, 4, 12, 3


class TrialState:
    allowed_failures: AllowedFailures  # known once the base run has ended

    def __init__(self, check_copy: CheckCopy, diff: Diff, report: Callable[[str], None]) -> None:
        self.check_copy = check_copy
        self.diff = diff
        self.report = report
        self.evidence: list[ProofEvidence] = []
        self.notes: list[str] = []
        self.passed_alone: set[str] = set()  # tests that passed on a fresh checkout of head, without the others

    async def run(self, stage: Stage, tree: str) -> Runs:
        await self.check_copy.check_out(tree)
        return await self.record(stage, tree)

    async def record(self, stage: Stage, tree: str) -> Runs:
        """Run the checks on the checkout as it is, and keep their results as evidence."""
        self.report(STAGE_MESSAGES[stage])
        runs = await self.check_copy.run()
        self.evidence.append(ProofEvidence(stage, tree, runs))
        return runs

    async def rerun(self, run: CheckRun, ids: Collection[str]) -> CheckRun:
        return await rerun(run, self.check_copy.room, self.check_copy.timeout, ids)

    async def without_flakes(self, runs: Runs) -> Runs:
        """Return the latest runs, with each flaky failure excused or replaced by a rerun that does not have it."""
        latest = self.evidence[-1]
        for run in runs:
            await self._find_flakes(run, latest.tree)
        settled = tuple([await self._rerun_past_flakes(run, latest.tree) for run in runs])
        self.evidence[-1] = ProofEvidence(latest.stage, latest.tree, settled)
        return settled

    async def _find_flakes(self, run: CheckRun, tree: str) -> None:
        """Mark as flaky the newly failing tests that pass when run again here, and sometimes fail on base too."""
        failures = self.allowed_failures.unexcused(run)
        if (
            run.timed_out
            or not 0 < len(failures) <= FLAKE_TESTS
            or not all(map(self.allowed_failures.passed_before, failures))
        ):
            return
        ids = {test.id for test in failures}
        self.report("looking for flaky tests")
        if await self._each_reaches_outcome("passed", run, ids, FLAKE_TRIES_ON_HEAD):
            await self.check_copy.check_out(self.diff.base)
            if await self._each_reaches_outcome("failed", run, ids, FLAKE_TRIES_ON_BASE):
                self.allowed_failures.flaky |= ids
        elif narrowing.can_run_in_parts(run):
            await self._require_passing_on_base(run, ids)
        else:
            return
        await self.check_copy.check_out(tree)

    async def _require_passing_on_base(self, run: CheckRun, ids: set[str]) -> None:
        """Raise `Paused` if the old code now fails these tests too, as a timed test does on a busy machine."""
        await self.check_copy.check_out(self.diff.base)
        if not await self._each_reaches_outcome("failed", run, ids, 1):
            return
        await self.check_copy.check_out(self.diff.base)  # they may have failed only for running alone
        (whole,) = await self.check_copy.run([run.command])
        if ids <= {test.id for test in whole.failures}:
            raise Paused(
                f"{some(sorted(ids))} passed on the old code earlier, and the same code now fails. So the cause is "
                "outside the change: a busy machine, the time, or a service. Resume once that has passed."
            )

    async def _each_reaches_outcome(self, outcome: str, run: CheckRun, ids: set[str], tries: int) -> bool:
        runs_whole = not run.launches and run.seconds < narrowing.MIN_SECONDS  # its tests cannot be run alone
        for _ in range(tries):
            again = (await self.check_copy.run([run.command]))[0] if runs_whole else await self.rerun(run, ids)
            if not (ids := ids - {test.id for test in again.tests if test.outcome == outcome}):
                return True
        return False

    async def _rerun_past_flakes(self, run: CheckRun, tree: str) -> CheckRun:
        """Run a check again until no flaky failure hides the rest of it, such as the linter in `pytest && mypy`."""
        for _ in range(FLAKE_WHOLE_TRIES):
            flaky = [test.id for test in run.failures if test.id in self.allowed_failures.flaky]
            if not flaky or not self.allowed_failures.passes(run):
                break
            self.notes += [f"Excused as flaky before the change: {test}" for test in flaky]
            await self.check_copy.check_out(tree)
            (run,) = await self.check_copy.run([run.command])
        return run
