"""Find a change's witnesses: the tests that fail without it and pass with it."""

from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct

from truefleet.proof import red_run
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import compare, is_whole_file, newly_passing, passing_ids, varying_ids
from truefleet.proof.edited_tests import edited_tests
from truefleet.proof.refusals import names
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.proof.yardstick import Split


class Witnesses(Struct, frozen=True):
    reasons: tuple[str, ...] = ()  # empty if no test demonstrates the change
    ids: frozenset[str] = frozenset()  # the test ids on head; empty for a check that names no tests
    failures: tuple[TestResult, ...] = ()  # how they failed without the change
    is_presumed: bool = False  # they cannot be run without the change, so a mutant must show that they can fail
    selection: Runs = ()  # the tests that were run without the change, if not all were


def among_old_tests(state: TrialState, split: Split, base: Runs, old: Runs, head: Runs) -> Witnesses:
    """Return the old tests that the change fixes.

    Return none after a waiver: then only the red run can show that the product, and not the test, was fixed.
    """
    if not split.product or split.waived:
        return Witnesses()
    flaky = state.allowed_failures.flaky
    reasons = tuple(_reasons(base, old, flaky, "before", split.follow))
    if not reasons:
        return Witnesses()
    failures = _fixed(base, old, flaky, split.follow)
    # New tests were not run on the old code, so count them as witnesses too.
    untried = _with_fixed_names(state, newly_passing(base, head, split.follow))
    return Witnesses(reasons, frozenset(untried | edited_tests(state.diff, split, head)), tuple(failures))


async def among_new_tests(state: TrialState, split: Split, base: Runs, head: Runs, *, whole: bool = False) -> Witnesses:
    """Run the new tests on the old code, and return those that fail there. With `whole`, run all tests."""
    if not split.product:
        return Witnesses()
    red, alone = base, None
    if split.red != state.diff.base:
        alone = None if whole else await red_run.run_new_tests_alone(state, split, base, head)
        red, head = alone or (await red_run.run_whole(state, split, base, head), head)
    reasons = tuple(depend_on_change(red, head, state.allowed_failures.flaky)) if red is not base else ()
    if not reasons:
        return _inside_new_code(split, red, head)
    failures = _fixed(red, head, state.allowed_failures.flaky)
    # If a file could not be imported or compiled, its unchanged tests failed too, which proves nothing.
    unreported = passing_ids(head) - {test.id for run in red for test in run.tests} - varying_ids(red, head)
    touched = unreported & (edited_tests(state.diff, split, head) | (passing_ids(head) - passing_ids(base)))
    ids = {test.id for test in failures if not is_whole_file(test)} | _with_fixed_names(state, touched)
    return Witnesses(reasons, frozenset(ids or unreported), tuple(failures), selection=head if alone else ())


def _with_fixed_names(state: TrialState, ids: set[str]) -> set[str]:
    return {each for each in ids if not each.startswith(state.allowed_failures.random_names)}


def depend_on_change(without: Runs, with_change: Runs, flaky: Collection[str]) -> Iterator[str]:
    """Yield a reason for each check that fails without the change and passes with it."""
    return _reasons(without, with_change, flaky, "without the change")


def _reasons(
    before: Runs, after: Runs, flaky: Collection[str], when: str, follow: Callable[[str], str] = str
) -> Iterator[str]:
    for was, now in zip(before, after, strict=True):
        if tests := _fixed([was], [now], flaky, follow):
            yield f"{names(tests)} failed {when} and {'passes' if len(tests) == 1 else 'pass'} now"
        elif _turned_green(was, now):
            yield f"`{was.command}` {'hung' if was.timed_out else 'failed'} {when} and passes now"


def _inside_new_code(split: Split, red: Runs, head: Runs) -> Witnesses:
    """Return the tests that cannot be run on the old code, such as a new function's doc test."""
    hosts = {*split.moved, *split.added} & {*split.product}
    pairs = zip(red, head, strict=True)
    tests = [test for pair in pairs for test in compare(*pair, split.follow).new if test.file in hosts]
    if not tests:
        return Witnesses()
    reason = f"{names(tests)} came with the new code, and failed when that was made wrong"
    return Witnesses((reason,), frozenset(test.id for test in tests), is_presumed=True)


def _fixed(
    before: Sequence[CheckRun], after: Sequence[CheckRun], flaky: Collection[str], follow: Callable[[str], str] = str
) -> list[TestResult]:
    pairs = zip(before, after, strict=True)
    return [test for pair in pairs for test in compare(*pair, follow).fixed if test.id not in flaky]


def _turned_green(before: CheckRun, after: CheckRun) -> bool:
    """Return whether a check that failed passes now, with no failed test to compare. A crash may garble names."""
    has_named_failure = not {test.id for test in before.failures}.isdisjoint(test.id for test in after.tests)
    return after.passed and not (before.passed or has_named_failure) and (after.has_passes or not after.runners)
