"""Decide whether running a few tests of a check, without the others, saves time."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import is_whole_file
from truefleet.proof.languages import RUNNERS

MIN_SECONDS = 2  # a check that is quicker than this always runs whole


def only(run: CheckRun, tests: Iterable[TestResult]) -> CheckRun:
    """Return the part of `run` that consists of `tests`, in the run's order."""
    ids = {test.id for test in tests}
    return replace(run, tests=tuple(test for test in run.tests if test.id in ids))


def can_run_in_parts(run: CheckRun) -> bool:
    """Return whether a check is slow enough to run in parts, reached all of its tests, and had no other failure."""
    is_complete = bool(run.passed or run.failures) and not any(map(is_whole_file, run.failures))
    return is_complete and bool(run.launches) and run.seconds >= MIN_SECONDS and not run.timed_out


def can_start(part: CheckRun) -> bool:
    """Return whether the tests of `part` can be started without the rest of their check."""
    started = {(launch.runner, file) for launch in part.launches for file in launch.files}
    return all((test.runner, test.file) in started for test in part.tests)


def is_worth_running_alone(part: CheckRun, run: CheckRun) -> bool:
    """Return whether the tests of `part` can be started without the rest of `run`, in half of its time."""
    costs = Costs(run)
    return can_start(part) and sum(costs.take(test) for test in part.tests) <= 0.5


class Costs:
    """Estimates the share of a check's time that each further test adds to a selection.

    The time that no test accounts for, such as loading, is spread evenly over the files.
    """

    def __init__(self, run: CheckRun) -> None:
        self.units_left: defaultdict[str, float] = defaultdict(float)
        for test in run.tests:
            self.units_left[_unit(test)] += test.seconds
        self.files_left = {test.file for test in run.tests}
        tested = sum(self.units_left.values())
        self._total = max(run.seconds, tested) or 1
        self.per_file = (1 - tested / self._total) / max(len(self.files_left), 1)

    def share(self, test: TestResult) -> float:
        return self.units_left.get(_unit(test), 0) / self._total + self.per_file * (test.file in self.files_left)

    def take(self, test: TestResult) -> float:
        """Add `test` to the selection, and return its share."""
        share = self.share(test)
        self.units_left.pop(_unit(test), None)
        self.files_left.discard(test.file)
        return share


def _unit(test: TestResult) -> str:
    return RUNNERS[test.runner].unit(test) if test.runner in RUNNERS else test.id
