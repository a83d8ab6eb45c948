"""Compare two runs of one check, test by test."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Literal

from msgspec import Struct

from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.yardstick.path_patterns import TEST_FILE

Outcome = Literal["passed", "failed", "skipped"]
VARYING = re.compile(r"\[.*\]|0x[0-9a-f]+|\d+")
UNEXPECTED_PASS = (
    "[XPASS(strict)]",
    "Unexpected success",
    "Failed: Unexpected success",
    "This test is expected to fail",
)


class Comparison(Struct, frozen=True):
    fixed: list[TestResult]  # failed before, pass now
    skipped: list[TestResult]  # ran before, skipped now
    missing: list[TestResult]  # ran before, not reported now
    new: list[TestResult]  # pass now, unknown before


def compare(before: CheckRun, after: CheckRun, follow: Callable[[str], str] = str) -> Comparison:
    """Match the tests of two runs by id, ignoring the parts that vary. `follow` maps an old id to its renamed id."""
    outcomes = {test.id: test.outcome for test in after.tests}
    known = {follow(test.id) for test in before.tests}
    new = [test for test in after.tests if test.outcome == "passed" and test.id not in known]
    stand_ins = Counter(VARYING.sub("", test.id) for test in new)
    found = Comparison([], [], [], new)
    for test in (test for test in before.tests if test.outcome != "skipped"):
        outcome = outcomes.get(follow(test.id))
        if outcome is None and is_whole_file(test):
            outcome = _outcome_of_file(test.file, after, bool(new))
        elif outcome is None and stand_ins[family := VARYING.sub("", follow(test.id))]:
            stand_ins[family] -= 1
            outcome = "passed"
        if outcome is None:
            found.missing.append(test)
        elif outcome == "skipped":
            found.skipped.append(test)
        elif outcome == "passed" and test.outcome == "failed":
            found.fixed.append(test)
    return found


def passing_ids(runs: Sequence[CheckRun]) -> set[str]:
    return {test.id for run in runs for test in run.tests if test.outcome == "passed"}


def newly_passing(
    before: Sequence[CheckRun], after: Sequence[CheckRun], follow: Callable[[str], str] = str
) -> set[str]:
    return passing_ids(after) - set(map(follow, passing_ids(before))) - varying_ids(before, after, follow)


def varying_ids(before: Sequence[CheckRun], after: Sequence[CheckRun], follow: Callable[[str], str] = str) -> set[str]:
    """Return the ids in `after` that only look new, as they differ from run to run: one may hold the time, say."""
    old, now = set(map(follow, passing_ids(before))), passing_ids(after)
    vanished, appeared = (Counter(VARYING.sub("", name) for name in names) for names in (old - now, now - old))
    return {name for name in now - old if appeared[family := VARYING.sub("", name)] <= vanished[family]}


def is_whole_file(test: TestResult) -> bool:
    """Return whether a result stands for a whole file, which could not be imported or compiled."""
    return test.id == test.file


def is_unexpected_pass(test: TestResult, base: CheckRun, head: CheckRun) -> bool:
    """Return whether a test fails only because of an expected-failure mark, and passes on head without that mark."""
    outcomes = [next((each.outcome for each in run.tests if each.id == test.id), "") for run in (base, head)]
    return outcomes == ["skipped", "passed"] and test.output.startswith(UNEXPECTED_PASS)


def _outcome_of_file(file: str, run: CheckRun, has_new: bool) -> Outcome | None:
    outcomes = {test.outcome for test in run.tests if test.file == file}
    worst: tuple[Outcome, ...] = ("failed", "passed", "skipped")
    # A source file that did not compile has no tests of its own.
    is_source = not TEST_FILE.search(file) or file.endswith((".go", ".rs"))
    return next((outcome for outcome in worst if outcome in outcomes), "passed" if has_new and is_source else None)


class AllowedFailures:
    """Failures that do not count: those that the user names, and tests that were flaky before the change."""

    def __init__(self, globs: Sequence[str], base: Sequence[CheckRun], flaky: Collection[str]) -> None:
        self.flaky = set(flaky)
        self.random_names: tuple[str, ...] = ()  # how the ids start of tests that need not run again by name
        self._base = {test.id: test.outcome for run in base for test in run.tests}
        self._all_of_base = "base" in globs
        # Only * and ? are special: brackets are part of many ids.
        patterns = (re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".") for glob in globs)
        self._named = re.compile(rf"(?:{'|'.join(patterns)})(?:(?:::|\[).*)?" if globs else "(?!)", re.DOTALL)

    def failed_before(self, test: TestResult) -> bool:
        return self._base.get(test.id) == "failed"

    def passed_before(self, test: TestResult) -> bool:
        return self._base.get(test.id) == "passed"

    def covers(self, test: TestResult) -> bool:
        named = self._named.fullmatch(test.id) and not self.passed_before(test)
        return bool(test.id in self.flaky or named or (self._all_of_base and self.failed_before(test)))

    def unexcused(self, run: CheckRun) -> list[TestResult]:
        return [test for test in run.failures if not self.covers(test)]

    def passes(self, run: CheckRun) -> bool:
        return run.passed or (bool(run.failures) and not run.timed_out and not self.unexcused(run))
