"""Run the old tests on the new code: only the affected tests if that is enough, and otherwise all."""

import asyncio
from collections.abc import Collection

from msgspec.structs import replace

from truefleet.proof import narrowing
from truefleet.proof.affected_tests import affected_ids
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import compare, is_unexpected_pass, passing_ids
from truefleet.proof.judgement import ProofEvidence
from truefleet.proof.nearby_tests import NearbyTests
from truefleet.proof.no_tests_yet import had_no_tests
from truefleet.proof.runners.base import UNFINISHED
from truefleet.proof.syntax_tree import decode
from truefleet.proof.trial_state import STAGE_MESSAGES, Runs, TrialState
from truefleet.proof.yardstick import Split
from truefleet.proof.yardstick.path_patterns import TEST_FILE, is_code, is_test
from truefleet.proof.yardstick.tree_reader import Files

NEARBY_SHARE = 0.08  # of a check's time, to spend on the tests near a change
EARLY_RETRIES = 2  # retries before a few failing tests refute a change; a test that passes a retry may be flaky


class OldTests:
    """The old tests that a change may affect: those that were edited, those that failed, and some near the change.

    The other old tests are the same on head, so their results are taken from there.
    """

    def __init__(self, state: TrialState, split: Split, base: Runs, failed_last: Collection[str]) -> None:
        self.state, self.split, self.base = state, split, base
        self._results: dict[str, CheckRun] = {}
        self._parts: dict[str, CheckRun] = {}  # the selected tests of each check that need not run in full
        self._edited: set[str] = set()
        are_parts = state.check_copy.parts  # in these checks, only the tests near the change run anyway
        runs = [run for run in base if run.command in are_parts or narrowing.can_run_in_parts(run)]
        if not runs or split.waived:
            return
        files = Files(state.diff)
        edited = affected_ids(files, split, [test for run in base for test in run.tests])
        if edited is None:
            return
        self._edited, nearby = edited, NearbyTests(files, split.product, state.check_copy.room.root)
        for run in runs:
            tests = [test for test in run.tests if test.id in edited or test.outcome == "failed"]
            tests = tests if split.old != state.diff.head else []
            if run.command in are_parts:
                self._parts[run.command] = narrowing.only(run, tests)
                continue
            tests += [test for test in run.tests if test.id in failed_last]
            tests += nearby.of(run, NEARBY_SHARE)
            if narrowing.is_worth_running_alone(part := narrowing.only(run, tests), run):
                self._parts[run.command] = part

    async def try_first(self, spare: CheckCopy | None) -> Runs:
        """Return the runs of any old tests that the change clearly breaks, so that the whole check need not run.

        If there are none, leave the copy on a fresh checkout of head. The old code is run in `spare`, if that is given.
        """
        state, parts = self.state, [part for part in self._parts.values() if part.tests]
        # This may take one more build, or one more run of `setup`.
        if state.check_copy.workspace.options.setup or not (
            parts and state.check_copy.rebuilds_within(NEARBY_SHARE * sum(run.seconds for run in self.base))
        ):
            return ()
        state.report("running the tests near the change")
        for part in parts:
            if state.check_copy.held != self.split.old:  # a run on the old code may have left the copy on base
                await state.check_copy.check_out(self.split.old)
            self._results[part.command] = run = await state.check_copy.run_alone(part)
            broken = narrowing.only(part, filter(self._is_newly_broken, run.failures))
            if broken.tests and await self._is_confirmed(broken, spare):
                state.evidence.append(ProofEvidence("head", state.diff.head, (run,)))
                return (narrowing.only(run, broken.tests),)
        await state.check_copy.check_out(state.diff.head)
        return ()

    def _is_newly_broken(self, test: TestResult) -> bool:
        is_excused = self.state.allowed_failures.covers(test) or not self.state.allowed_failures.passed_before(test)
        return not (is_excused or test.id in self._edited or UNFINISHED in test.output)

    async def _is_confirmed(self, broken: CheckRun, spare: CheckCopy | None) -> bool:
        """Return whether the tests keep failing, and pass alone on the old code, which rules out order dependence."""
        if spare:
            return all(await asyncio.gather(self._keep_failing(broken), self._pass_on_base(broken, spare)))
        return await self._keep_failing(broken) and await self._pass_on_base(broken, self.state.check_copy)

    async def _keep_failing(self, broken: CheckRun) -> bool:
        for _ in range(EARLY_RETRIES):
            again = await self.state.check_copy.run_alone(broken)
            if not {test.id for test in broken.tests} <= {test.id for test in again.failures}:
                return False
        return True

    async def _pass_on_base(self, broken: CheckRun, check_copy: CheckCopy) -> bool:
        await check_copy.check_out(self.state.diff.base)
        return passing_ids([broken]) <= passing_ids([await check_copy.run_alone(broken)])

    async def on_new_code(self, head: Runs) -> Runs:
        """Return the result of each check with the new product and the old yardstick."""
        state, runs = self.state, []
        state.report(STAGE_MESSAGES["old"])
        is_fresh = False  # whether the copy holds the old yardstick, and no test has run alone in it
        for base, now in zip(self.base, head, strict=True):
            part = self._parts.get(base.command)
            if part and part.tests and base.command not in self._results:
                await state.check_copy.check_out(self.split.old)
                alone = replace(part, launches=now.launches)
                self._results[base.command], is_fresh = await state.check_copy.run_alone(alone), False
            if not (run := part and self._completed(part, base, now)):
                if not is_fresh:
                    await state.check_copy.check_out(self.split.old)
                (run,), is_fresh = await state.check_copy.run([base.command]), True
            runs.append(run)
        state.evidence.append(ProofEvidence("old", self.split.old, tuple(runs)))
        return tuple(runs)

    def accept(self, base: CheckRun, old: CheckRun, head: CheckRun) -> bool:
        """Return whether the old yardstick accepts the new product, or had no tests."""
        if self.state.allowed_failures.passes(old):
            return True
        if old.timed_out or not all(is_unexpected_pass(test, base, head) for test in old.failures):
            return False
        if not old.tests:
            return had_no_tests(base, old, self.split)
        # Its tests pass and something else fails, such as a coverage minimum that the new tests meet, or an
        # expected-failure mark on a test that the change fixes.
        return all(self._holds_tests(path, head) for path in (*self.split.moved, *self.split.added))

    def _holds_tests(self, path: str, run: CheckRun) -> bool:
        """Return whether some of the run's tests are in this file. TAP names no files, so look for their titles."""
        if any(test.file == path for test in run.tests):
            return True
        titles = [test.id for test in run.tests if not test.file]
        if not (titles and is_code(path) and is_test(path)):
            return False
        if TEST_FILE.search(path):
            return True
        files = Files(self.state.diff)
        source = decode(files.before(path) or files.after(path) or b"")
        return any(f"{quote}{title}{quote}" in source for title in titles for quote in "'\"`")

    def _completed(self, part: CheckRun, base: CheckRun, head: CheckRun) -> CheckRun | None:
        """Combine the results of `part` with head's for the other old tests.

        Return None if the whole check must run.
        """
        alone = self._results.get(base.command, part)
        changed = {*self.split.moved, *self.split.added}
        on_head, in_part = compare(base, head), compare(part, alone)
        chosen = {test.id for test in part.tests}
        is_lost = (
            in_part.skipped or in_part.missing or any(t.id not in chosen for t in on_head.skipped + on_head.missing)
        )
        has_grown = sum(t.file not in changed for t in head.tests) > sum(t.file not in changed for t in base.tests)
        if is_lost or has_grown or self.state.allowed_failures.unexcused(alone):
            return None
        results = {test.id: test for test in (*head.tests, *alone.tests)}
        tests = tuple(results.get(test.id, test) for test in base.tests)
        return replace(head, tests=tests, exit_code=int(any(test.outcome == "failed" for test in tests)))
