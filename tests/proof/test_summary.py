"""The count of failures in the summary of an unknown runner."""

import pytest

from truefleet.proof.runners import summary


@pytest.mark.parametrize(
    ("output", "count"),
    [
        ("Tests failed: 2\nTests passed: 339\n", 2),
        ("12 tests, 30 assertions, 1 failures, 0 errors\n91% passed\n", 1),
        ("Passed: 4 Failed: 0", 0),
        ("the inner run said: 3 failed\n10 passed, 0 failed", 0),
        ("8 passed | 1 failed as expected", 0),
        ("OK (expected failures=2)", 0),
        ("3 failed logins are locked out\n" + "ok\n" * 5, 0),
    ],
)
def test_failures(output, count):
    assert summary.failures(output) == count
