"""Choose the few tests that are relevant to a change, and decide whether running only those saves time."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from msgspec.structs import replace

from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import is_whole_file
from truefleet.proof.languages import RUNNERS
from truefleet.proof.runners.base import read

MIN_SECONDS = 2  # a check that is quicker than this always runs whole
NEARBY_SHARE = 0.04  # the share of a check's time to spend on the tests near a change
_WORD = re.compile(r"[A-Z]?[a-z]{3,}")  # of a name in any case style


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
    costs = _Costs(run)
    return can_start(part) and sum(costs.take(test) for test in part.tests) <= 0.5


def nearby(run: CheckRun, root: Path, paths: Collection[str], functions: Collection[str]) -> list[TestResult]:
    """Return the passing tests that most likely run the changed `functions` of `paths`, up to a time budget."""
    modules = {
        path.parent.name if path.stem in ("__init__", "index", "mod") else path.stem for path in map(Path, paths)
    }
    function, module = _any_word(functions), _any_word(modules)
    passing = [test for test in run.tests if test.outcome == "passed" and test.file and _runner_is_known(test)]
    by_file = {}
    for file in {test.file for test in passing}:
        source = read(root / file).lower()
        by_file[file] = function.search(source), module.search(Path(file).stem.lower()), module.search(source)
    likeness = _likeness(passing, [*functions, *modules])
    ranks = {}
    for test in passing:
        calls, is_named_after, imports = map(bool, by_file[test.file])
        ranks[test.id] = bool(function.search(test.id.lower())), calls, is_named_after, likeness[test.id], imports
    candidates = sorted((test for test in passing if any(ranks[test.id])), key=lambda t: ranks[t.id], reverse=True)
    costs, chosen = _Costs(run), []
    budget = NEARBY_SHARE + costs.per_file
    for test in candidates:
        if costs.share(test) <= budget:
            budget -= costs.take(test)
            chosen.append(test)
    return chosen


def _likeness(tests: Collection[TestResult], names: Collection[str]) -> dict[str, float]:
    """Score each test's id by the words that it shares with `names`. A word that fewer ids have counts for more."""
    wanted = {word.lower() for name in names for word in _WORD.findall(name)}
    shared = {test.id: wanted.intersection(map(str.lower, _WORD.findall(test.id))) for test in tests}
    counts = Counter(word for words in shared.values() for word in words)
    return {name: sum(math.log(len(shared) / counts[word]) for word in words) for name, words in shared.items()}


def _any_word(words: Collection[str]) -> re.Pattern[str]:
    """Match any of `words` in lower-case text, also at the end of a name such as `test_WORD` or `TestWord`."""
    alternatives = "|".join(re.escape(word.strip("_").lower()) for word in words if word.strip("_"))
    return re.compile(rf"(?:{alternatives})(?![a-z])" if alternatives else "(?!)")


def _runner_is_known(test: TestResult) -> bool:
    return test.runner in RUNNERS


class _Costs:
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
    return RUNNERS[test.runner].unit(test) if _runner_is_known(test) else test.id
