"""Find families of tests whose names are made at random, so that each run reports other ones."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import compare
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.proof.yardstick.tree_reader import Files


async def random_families(state: TrialState, base: Runs, head: Runs) -> tuple[str, ...]:
    """Return how the ids of each such family start, if head has as many of its tests as base.

    That takes a second run on the old code, which is made only if tests with computed names gave way to others.
    """
    files, families = Files(state.diff), []
    for before, after in zip(base, head, strict=True):
        found = compare(before, after)
        computed = [test for test in found.missing if test.file and not _is_written_out(test, files)]
        if not computed or len(found.new) < len(computed):
            continue
        state.report("looking for tests with random names")
        await state.check_copy.check_out(state.diff.base)
        (again,) = await state.check_copy.run([before.command])
        await state.check_copy.check_out(state.diff.head)
        starts = _common_starts(compare(before, again).missing, compare(again, before).missing)
        families += [start for start in starts if _count(after, start) >= _count(before, start)]
    return tuple(families)


def _is_written_out(test: TestResult, files: Files) -> bool:
    return re.split(r" > |::", test.id)[-1] in files.text(test.file)


def _common_starts(vanished: Sequence[TestResult], appeared: Sequence[TestResult]) -> Iterable[str]:
    by_file: defaultdict[str, list[str]] = defaultdict(list)
    for test in (*vanished, *appeared):
        by_file[test.file].append(test.id)
    replaced = {test.file for test in vanished} & {test.file for test in appeared}
    return filter(None, (os.path.commonprefix(by_file[file]) for file in sorted(replaced)))  # noqa: RUF071


def _count(run: CheckRun, start: str) -> int:
    return sum(test.id.startswith(start) and test.outcome != "skipped" for test in run.tests)
