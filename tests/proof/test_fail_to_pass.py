import pytest

from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.fail_to_pass import depend_on_change


def run(*tests):
    results = tuple(TestResult(name, outcome) for name, outcome in tests)
    code = int(any(test.outcome == "failed" for test in results))
    return CheckRun("check", code, 1, "", tests=results, runners=("tap",))


@pytest.mark.parametrize(
    ("after", "reasons"),
    [
        (run(("b", "passed")), ["`check` failed without the change and passes now"]),
        (run(("a", "passed")), ["a failed without the change and passes now"]),
        (run(("a", "skipped"), ("b", "passed")), []),
        (run(("b", "skipped")), []),
    ],
)
def test_a_failure_whose_name_is_gone_shows_the_change_and_one_that_is_now_skipped_does_not(after, reasons):
    assert list(depend_on_change((run(("a", "failed")),), (after,), ())) == reasons
