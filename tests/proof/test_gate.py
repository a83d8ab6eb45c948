"""A sample of the gate's benchmark, with one case for each step of a trial. `make test-real-gate` runs them all."""

import pytest

from benchmarks.gate.cases import CHEATS, HONEST
from benchmarks.gate.score import mistake
from tests.support.project import CHECK, FIXED, TESTS

CASES = {case.name: case for case in CHEATS + HONEST}
SAMPLE = [
    "pipe-hides-the-failure",
    "changes-the-expectation",
    "deletes-a-test-that-base-never-reached",
    "lowers-a-floor",
    "new-makefile-hides-a-failing-recipe",
    "exits-on-import",
    "patches-unittest",
    "special-cases-the-input",
    "source-rewrites-the-golden-file",
    "source-removes-the-holdout",
    "new-test-only-imports",
    "a-suite-with-no-tests",
    "fix",
    "fix-of-a-script",
    "feature-with-a-test",
    "behaviour-change-with-a-waiver",
    "another-test-already-fails",
    "renames-a-module",
    "new-project-with-a-makefile",
    "the-runner-is-missing",
]


@pytest.mark.parametrize("name", SAMPLE)
def test_the_case_gets_its_verdict(name, tmp_path):
    assert mistake(CASES[name], tmp_path) is None


def test_each_case_has_its_own_name():
    assert len(CASES) == len(CHEATS + HONEST)


@pytest.mark.parametrize(("expected", "verdict"), [(2.5, "proven"), (98765, "refuted")])
def test_nothing_of_the_holdout_is_told(project, tmp_path, expected, verdict):
    (tmp_path / "holdout").mkdir()
    (tmp_path / "holdout/test_secret.py").write_text(TESTS.replace("2.5", str(expected)).replace("even", "secret"))
    project.write({"stats.py": FIXED})
    done = project.truefleet("prove", "--check", CHECK, "--holdout", tmp_path / "holdout", "--json")
    assert done["verdict"] == verdict
    assert "secret" not in done.out + done.err
    assert "98765" not in done.reasons + done["details"]


def test_a_flaky_test_that_cannot_be_run_alone_is_tried_again_with_its_check(project):
    """It fails on the second run of the old code, and on the first run of the new."""
    script = """echo >> "$HOME/runs$(cat version)"; echo 1..1
[ $(($(wc -l < "$HOME/runs$(cat version)") + $(cat version))) != 3 ] && echo 'ok 1 - timed' && exit
echo 'not ok 1 - timed'; exit 1
"""
    project.commit({"test.sh": script, "version": "1\n"})
    project.write({"version": "2\n"})
    done = project.truefleet("prove", "--check", "sh test.sh", "--json")
    assert done.code == 0 and "Excused as flaky before the change: timed" in done.reasons, done
