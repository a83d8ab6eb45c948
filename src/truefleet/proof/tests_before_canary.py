"""Choose the real tests that run before a canary, so that the changed code is loaded and called."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from truefleet.proof.check_results import TestResult
from truefleet.proof.runners.base import Runner, read

MAX_FILES, TESTS_PER_FILE = 3, 10
MIN_SECONDS, SHARE_OF_CHECK = 0.2, 0.03  # time budget for tests that already passed before the change


def choose_hosts(
    runner: Runner,
    tests: Sequence[TestResult],
    root: Path,
    changed: Sequence[str],
    base: Sequence[TestResult],
    check_seconds: float,
) -> list[TestResult]:
    """Return a few passing tests of a few files, those nearest to the change first.

    A fixed, edited or new test could earn the verdict, so it runs however slow it is. The others share a time budget.
    Each is charged at most its time on `base`, so a change cannot exclude a test by slowing it down.
    """
    known = {test.id for test in base}
    new_first = sorted(tests, key=lambda test: test.id in known)
    near, nearest = _near(runner, new_first, root, changed, {test.id for test in base if test.outcome == "failed"})
    edited = set(changed)
    before = {test.id: test.seconds for test in base if test.outcome == "passed" and test.file not in edited}
    costs: defaultdict[str, float] = defaultdict(float)
    for test in tests:
        costs[runner.unit(test)] += min(test.seconds, before.get(test.id, 0))
    chosen = {runner.unit(test) for test in near if test.id not in before}
    if nearest and chosen.isdisjoint(map(runner.unit, nearest)):
        chosen.add(min(map(runner.unit, nearest), key=costs.__getitem__))
    budget = max(MIN_SECONDS, SHARE_OF_CHECK * check_seconds)
    for unit in map(runner.unit, near):
        if unit not in chosen and costs[unit] <= budget:
            chosen.add(unit)
            budget -= costs[unit]
    return [test for test in near if runner.unit(test) in chosen]


def _near(
    runner: Runner, tests: Sequence[TestResult], root: Path, changed: Sequence[str], fixed: set[str]
) -> tuple[list[TestResult], list[TestResult]]:
    """Return the candidates in their order, and those of them whose files rank highest."""
    paths = [Path(path) for path in changed]
    words = {path.parent.name if path.stem in ("__init__", "index", "mod") else path.stem for path in paths}
    folders = {path.parent for path in paths}
    by_file: dict[str, list[TestResult]] = {}
    for test in sorted(tests, key=lambda test: test.id not in fixed):
        if test.outcome == "passed" and test.file:
            by_file.setdefault(test.file, []).append(test)
    ranks = {}
    for file, own in by_file.items():
        source = read(root / file)
        if any(runner.can_host(test, source) for test in own):
            mentions = not words.isdisjoint(re.findall(r"[\w-]+", source))
            ranks[file] = own[0].id in fixed or file in fixed, file in changed, mentions, Path(file).parent in folders
    best = sorted(ranks, key=ranks.__getitem__, reverse=True)[:MAX_FILES]
    near = [test for file in best if file == best[0] or any(ranks[file]) for test in by_file[file][:TESTS_PER_FILE]]
    return near, [test for test in near if ranks[test.file] == ranks[best[0]]]
