"""Choose the tests that judge one part of a larger change. The full checks run on the merge."""

from pathlib import Path

from msgspec.structs import replace

from truefleet.proof import narrowing
from truefleet.proof.affected_tests import affected_ids
from truefleet.proof.check_results import CheckRun, Launch, TestResult
from truefleet.proof.compare import is_whole_file
from truefleet.proof.languages import RUNNERS
from truefleet.proof.nearby_tests import NearbyTests
from truefleet.proof.trial_state import Runs
from truefleet.proof.yardstick import Split
from truefleet.proof.yardstick.tree_reader import Files

NEARBY_SHARE = 0.04  # of a check's time, for each part to spend on the tests near it


def parts_of_checks(files: Files, split: Split, base: Runs, root: Path) -> dict[str, CheckRun]:
    """Return, for each slow check, the tests that the change can affect: changed, failing and nearby ones."""
    slow = [run for run in base if narrowing.can_run_in_parts(run)]
    edited = affected_ids(files, split, [test for run in base for test in run.tests]) if slow else None
    if edited is None or not all(RUNNERS[launch.runner].selects_files for run in slow for launch in run.launches):
        return {}
    changed, nearby = {*split.moved, *split.added, *split.waived}, NearbyTests(files, split.product, root)
    parts = {}
    for run in slow:
        tests = [test for test in run.tests if test.id in edited or test.file in changed or test.outcome == "failed"]
        part = narrowing.only(run, [*tests, *nearby.of(run, NEARBY_SHARE)])
        if narrowing.is_worth_running_alone(part, run) and (whole := _with_files(part, changed)) and whole.tests:
            parts[run.command] = whole
    return parts


def without_files(part: CheckRun) -> CheckRun:
    """Return the results that `part` had on base."""
    return replace(part, tests=tuple(test for test in part.tests if not is_whole_file(test)))


def _with_files(part: CheckRun, paths: set[str]) -> CheckRun | None:
    """Return `part` with all tests of `paths`, new ones too, or None if no launch fits one of those files."""
    launches, tests = list(part.launches), list(part.tests)
    for path in sorted(paths):
        if not (launch := _launch_for(path, launches)):
            return None
        launches[launches.index(launch)] = replace(launch, files=(*launch.files, path))
        tests.append(TestResult(path, "passed", path, runner=launch.runner))
    return replace(part, tests=tuple(tests), launches=tuple(launches))


def _launch_for(path: str, launches: list[Launch]) -> Launch | None:
    """Return the launch that ran the file, or else one that ran a file with the same folder and suffix."""

    def place(file: str) -> tuple[Path, str]:
        return Path(file).parent, Path(file).suffix

    ran_it = (launch for launch in launches if path in launch.files)
    return next(ran_it, None) or next((each for each in launches if place(path) in map(place, each.files)), None)
