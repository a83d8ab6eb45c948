"""Decide when tests are too weak for `proven`, and whether a failure came from an assertion."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from truefleet.proof.check_results import TestResult
from truefleet.proof.compare import is_whole_file
from truefleet.proof.runners.base import UNFINISHED

# How the runners and their assertion libraries report a failed assertion, and anything else that was thrown.
ASSERTION = re.compile(
    r"Assertion\w*(Error|Failure)|ComparisonFailure|ERR_ASSERTION|^E +(assert\b|Failed:)|DID NOT (RAISE|WARN)"
    r"|Error: (expect\(|Snapshot\b|promise re)|assertion\b.* failed|did not panic|^Expected( nothing|:)\n"
    r"|expected:? .* but was",
    re.MULTILINE,
)
CRASH = re.compile(r"\w(Error|Exception)\b|^E +[\w.]+(:|$)|^Error: |^Traceback|panic(:|ked)", re.MULTILINE)
# An assertion that only says that nothing is thrown fails as a crash does.
UNWANTED_ERROR = re.compile(
    r"Got unwanted (exception|rejection)|expect\(received\)\.not\.toThrow|Error: expected .* to not throw"
    r"|During handling of the above(?s:.*)\nE +Failed: (?!DID)"
)
FRAME = re.compile(r"""([\w./@-]+\.\w+)(?::|", line )\d""")


def outcome_of(failures: Sequence[TestResult]) -> Literal["caught", "crashed"]:
    """Return "caught" if an assertion failed, else "crashed". A crash or a hang would fail even a weak test."""
    return "caught" if any(map(_is_assertion, failures)) else "crashed"


def _is_assertion(failure: TestResult) -> bool:
    if is_whole_file(failure) or UNFINISHED in failure.output or UNWANTED_ERROR.search(failure.output):
        return False
    if failure.runner == "go":  # Go has no assertions, so a failure without a panic counts as one
        return "panic:" not in failure.output
    return bool(ASSERTION.search(failure.output)) or not CRASH.search(failure.output)


def crashes_inside(failures: Sequence[TestResult], is_product: Callable[[str], bool]) -> bool:
    """Return whether a test's stack trace passes through the product. That of a missing name or import does not."""
    frames = {path for each in failures if not is_whole_file(each) for path in FRAME.findall(each.output)}
    return any(is_product(path.split("/", depth)[-1]) for path in frames for depth in range(path.count("/") + 1))


def lacks_coverage(run: int, not_run: int) -> bool:
    """Return whether the tests run none of the changed statements, or miss at least two and more than half."""
    return not_run > run and (not run or not_run >= 2)


def skips_branches(computing: int, skipped: int) -> bool:
    """Return whether new branches that no test takes hold at least as much as the statements that compute and run."""
    return skipped >= max(1, computing)


def ignores_values(caught: int, survived: int, others_caught: int) -> bool:
    """Return whether the tests notice no wrong value, of two or more. They may still notice that code did not run.

    Return False if `others_caught`, the removed statements and negated conditions that they notice, outnumber those.
    """
    return survived >= max(2, others_caught) and not caught


def misses_mutants(caught: int, survived: int, crashed: int) -> bool:
    """Return whether the tests catch at most a third of the mutants that do not crash.

    If more mutants crash than survive, return False: a test that only runs the code is then enough. A catch breaks a
    tie.
    """
    return survived >= max(1, 2 * caught) and survived >= crashed + bool(caught)
