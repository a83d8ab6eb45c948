"""Judge trees against one base, by checks that were fixed before the work began."""

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from truefleet.core.result import ACCEPTED
from truefleet.core.text import some
from truefleet.core.threads import offload
from truefleet.proof import fingerprint
from truefleet.proof.baseline import Baseline
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.detect.monorepo import affected_checks, unrunnable_elsewhere
from truefleet.proof.independent_tests import Outcomes, run_outside_tests
from truefleet.proof.judgement import Judgement
from truefleet.proof.kept_builds import KeptBuilds
from truefleet.proof.merge_check import confirm
from truefleet.proof.trial import Trial, TrialInputs
from truefleet.workspace.diff import Diff
from truefleet.workspace.object_store import TreeEntry
from truefleet.workspace.run_workspace import BaseSnapshot, RunWorkspace

NO_CHANGE = "Nothing was changed"
NO_CHECK = "The project has no check, so nothing is known about this change. Name one with --check"


class Gate:
    def __init__(
        self,
        workspace: RunWorkspace,
        start: BaseSnapshot,
        checks: Sequence[str],
        report: Callable[[str], None],
        *,
        cached: bool = True,
        task: str = "",
    ) -> None:
        self.workspace = workspace
        self.start = start
        self.checks = tuple(checks)
        self.report = report
        self.task = task  # a table or a constant that the task asks for is not suspicious
        self.only_confirms = False  # the tree merges proven changes, so passing checks are enough
        self.only_refuses = False  # look only for the reasons to refuse that are quick to find
        self.is_partial = False  # the work is one part of a merge, and the full checks will run on that merge
        self._cached = cached
        self._machine, self._machine_lock = "", threading.Lock()
        self._earlier_base: Baseline | None = None
        self._failed_last: frozenset[str] = frozenset()
        self._baseline: Baseline | None = None
        self._later_baselines: list[Baseline] = []  # for checks that the first left out
        self._kept_builds = KeptBuilds(workspace)
        self._trials = itertools.count()
        self._outside_runs = itertools.count()
        self._run_lock = asyncio.Lock()
        # Two concurrent runs could collide on a port or in a database, unless neither has network access.
        is_connected = workspace.options.allow_network or workspace.options.service
        self.is_apart = workspace.sandbox.name != "none" and not is_connected

    def machine(self) -> str:
        """Return the fingerprint of the machine. The first call stats every file of the dependencies."""
        with self._machine_lock:
            self._machine = self._machine or fingerprint.of_machine(self.workspace, self.start)
        return self._machine

    def learn_base_from(self, other: "Gate") -> None:
        """Reuse the base run of `other`, a gate with the same base and checks, if that run has finished."""
        if other._baseline and other._baseline.has_ended:
            self._earlier_base = other._baseline

    def begin(self) -> None:
        """Start the base run in the background, so that its results are ready when the agent finishes."""
        if self.checks and not self._baseline:
            check_copy = self._new_copy("base")
            self._baseline = Baseline(check_copy, self.machine, cached=self._cached, earlier=self._earlier_base)

    async def require_start(self) -> None:
        """Start the base run, and raise `Paused` if it shows that a check cannot start."""
        self.begin()
        if self._baseline:
            await self._baseline.require_start()

    async def judge(self, tree: str) -> Judgement:
        """Return the verdict on `tree`. Raise `Paused` where a check could not run."""
        self.workspace.require_space()
        if tree == self.start.tree:
            return Judgement("refuted", tree, tree, (NO_CHANGE,))
        if self.only_confirms and self.checks:
            check_copy = self._new_copy("merged")
            self.report("running the checks on the merged changes")
            if confirmed := await confirm(check_copy, tree):
                return confirmed
        self.begin()
        if not self._baseline:
            return Judgement("unchecked", self.start.tree, tree, (NO_CHECK,))
        async with contextlib.nullcontext() if self.is_apart else self._run_lock:
            if self.workspace.options.checks or len(self.checks) < 2:  # checks that the user named always run
                return await self._run_trial(self._baseline, tree, self.checks, is_partial=self.is_partial)
            return await self._judge_affected(self._baseline, tree)

    async def _judge_affected(self, first: Baseline, tree: str) -> Judgement:
        """Judge `tree` by those of the detected checks that its change can affect."""
        diff, prefix = Diff(self.workspace.store, self.start.tree, tree), self.workspace.project.prefix
        affected = await offload(lambda: affected_checks(self.checks, diff, prefix))
        baseline = self._baseline_for(affected, first)
        broken = await unrunnable_elsewhere(affected, diff, prefix, baseline)
        checks = [check for check in affected if check not in broken]
        judgement = await self._run_trial(baseline, tree, checks, is_partial=self.is_partial)
        notes = [
            f"`{each}` was not run, as it tests another part, and cannot run on the old code either" for each in broken
        ]
        if others := [f"`{check}`" for check in self.checks if check not in affected]:
            verb = "was not run, as the change does not reach it"
            notes.append(f"{some(others)} {verb if len(others) == 1 else 'were not run, as the change reaches none'}")
        return replace(judgement, reasons=(*judgement.reasons, *notes))

    def _baseline_for(self, checks: Sequence[str], first: Baseline) -> Baseline:
        for baseline in (first, *self._later_baselines):
            if baseline.limit_to(checks):
                return baseline
        check_copy = self._new_copy(f"base{len(self._later_baselines)}")
        baseline = Baseline(check_copy, self.machine, cached=self._cached)
        baseline.limit_to(checks)
        self._later_baselines.append(baseline)
        return baseline

    async def _run_trial(self, baseline: Baseline, tree: str, checks: Sequence[str], *, is_partial: bool) -> Judgement:
        check_copy = await self._check_copy(baseline)
        check_copy.checks = checks
        machine = await offload(self.machine)
        inputs = TrialInputs(self.task, machine, self._failed_last, self.is_apart, is_partial, self._cached)
        trial = Trial(check_copy, baseline, tree, self.report, inputs)
        judgement = await trial.decide(only_refuses=self.only_refuses)
        self._failed_last = judgement.failing
        if judgement.verdict == "refuted":  # the run continues; otherwise all copies are removed together
            await check_copy.clear()
        # a selected test may depend on tests that did not run
        if check_copy.parts and judgement.verdict not in ACCEPTED:
            return await self._run_trial(baseline, tree, checks, is_partial=False)
        return judgement

    async def try_tests(self, tree: str, files: Mapping[str, TreeEntry | None]) -> Outcomes:
        """Run the tests in `files`, which the author of `tree` did not write, on a checkout of their own."""
        self.report("running the tests of a second opinion")
        check_copy = self._new_copy(f"outside{next(self._outside_runs)}")
        async with contextlib.nullcontext() if self.is_apart else self._run_lock:
            await check_copy.clear()
            outcomes = await run_outside_tests(check_copy, tree, files)
            await check_copy.clear()
        return outcomes

    def _new_copy(self, name: str) -> CheckCopy:
        return CheckCopy(self.workspace, self.start, name, self.checks, self._kept_builds)

    async def _check_copy(self, baseline: Baseline) -> CheckCopy:
        """Return a checkout for a trial.

        Only the first trial may reuse the base run's, since tests leave files behind.
        """
        baseline.is_wanted = True
        await baseline.checked_out.wait()
        await asyncio.wait(
            [baseline.task], timeout=baseline.checkout_seconds if self.is_apart and not self.is_partial else None
        )
        if not (number := next(self._trials)) and baseline.task.done():
            return baseline.check_copy
        check_copy = self._new_copy(f"trial{number}")
        await check_copy.clear()
        return check_copy

    async def close(self) -> None:
        tasks = [baseline.task for baseline in (self._baseline, *self._later_baselines) if baseline]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
