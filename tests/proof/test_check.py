import sys

import msgspec
import pytest

from tests.support.check_rooms import outcomes, room_with, run_into_hang, write
from truefleet.proof.check import rerun, run_check
from truefleet.proof.check_results import CheckRun

PYTEST = "python -m pytest -q"
CALC = {"calc.py": "def add(a, b):\n    return a + b\n"}
MIXED = CALC | {
    "tests/test_calc.py": """\
import pytest
from calc import add

def test_good(): assert add(1, 1) == 2
def test_bad(): assert add(1, 1) == 3
@pytest.mark.skip
def test_skipped(): pass
@pytest.mark.xfail
def test_expected(): assert False
@pytest.fixture
def leak():
    yield
    raise OSError("in teardown")
class TestGroup:
    @pytest.mark.parametrize("n", ["a.b", 2])
    def test_each(self, n): pass
    def test_teardown(self, leak): pass
"""
}
MIXED_OUTCOMES = {
    "tests/test_calc.py::test_good": "passed",
    "tests/test_calc.py::test_bad": "failed",
    "tests/test_calc.py::test_skipped": "skipped",
    "tests/test_calc.py::test_expected": "skipped",
    "tests/test_calc.py::TestGroup::test_each[a.b]": "passed",
    "tests/test_calc.py::TestGroup::test_each[2]": "passed",
    "tests/test_calc.py::TestGroup::test_teardown": "failed",
}
UNITTEST = CALC | {
    "tests/test_calc.py": '''\
import unittest
from calc import add

class Calc(unittest.TestCase):
    def test_good(self):
        """Has a description."""
        print("noise")
    def test_bad(self): self.assertEqual(add(1, 1), 3)
    @unittest.skip("no")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
    def test_parts(self):
        for n in (1, 2):
            with self.subTest(n=n): self.assertEqual(n, 2)
'''
}
UNITTEST_OUTCOMES = {
    "test_calc.Calc.test_good": "passed",
    "test_calc.Calc.test_bad": "failed",
    "test_calc.Calc.test_skipped": "skipped",
    "test_calc.Calc.test_expected": "skipped",
    "test_calc.Calc.test_parts": "failed",
}
REPORT = """<testsuites><testsuite name="s"><testcase classname="Calc" name="adds"/>
<testcase name="halves"><failure message="not 2"/></testcase><testcase name="later"><skipped/></testcase>
</testsuite></testsuites>"""


@pytest.mark.parametrize(
    "command",
    [
        f"{PYTEST} --color=yes",
        f"{PYTEST} -p xdist -n 2",
        f"{PYTEST} --junitxml=out.xml >/dev/null | cat",
        "make test",
        f"{sys.executable} -E -m pytest",
    ],
)
async def test_pytest_is_heard_however_it_is_started(tmp_path, command):
    room = room_with(tmp_path, MIXED | {"Makefile": "test:\n\tPYTHONPATH=. pytest\n"})
    run = await run_check(command, room, 60)
    assert outcomes(run) == MIXED_OUTCOMES
    assert (run.runners, run.unrunnable, bool(run.exit_code)) == (("pytest",), "", True)
    [bad] = [test for test in run.failures if test.id.endswith("test_bad")]
    assert (bad.file, bad.runner) == ("tests/test_calc.py", "pytest")
    assert "assert 2 == 3" in bad.output
    assert "\x1b" not in bad.output + run.output
    assert msgspec.json.decode(msgspec.json.encode(run), type=CheckRun) == run


async def test_a_test_can_be_rerun_behind_make_in_an_activated_environment(tmp_path):
    room = room_with(tmp_path, {"test_a.py": "def test_a(): pass", "Makefile": "test:\n\tPYTHONPATH=. pytest\n"})
    run = await run_check('PATH="$(dirname "$(python -c "import sys; print(sys.executable)")"):$PATH" make', room, 60)
    assert outcomes(await rerun(run, room, 60, ["test_a.py::test_a"])) == {"test_a.py::test_a": "passed"}


@pytest.mark.parametrize("python", ["python", "python -I"])
async def test_two_starts_of_one_test_stay_apart(tmp_path, python):
    room = room_with(tmp_path, {"test_a.py": "def test_a(): pass"})
    run = await run_check(f"{python} -m pytest && {python} -m pytest", room, 60)
    assert outcomes(run) == {"test_a.py::test_a": "passed", "test_a.py::test_a #2": "passed"}
    assert run.passed


async def test_a_project_that_turns_junit_off_still_runs(tmp_path):
    room = room_with(tmp_path, {"test_a.py": "def test_a(): pass", "pytest.ini": "[pytest]\naddopts = -p no:junitxml"})
    assert (await run_check("python -I -m pytest", room, 60)).passed


async def test_ids_hold_no_path_or_address_and_start_at_the_root(tmp_path):
    test = "import pytest\n@pytest.mark.parametrize('x', [__file__, repr(object())], ids=str)\ndef test_a(x): pass"
    room = room_with(tmp_path, {"api/test_a.py": test}, cwd="api")
    run = await run_check(PYTEST, room, 60)
    assert list(outcomes(run)) == [
        "api/test_a.py::test_a[./api/test_a.py]",
        "api/test_a.py::test_a[<object object at 0x>]",
    ]
    again = (await rerun(run, room, 60, [run.tests[1].id])).tests
    assert [(test.id, test.outcome) for test in again] == list(outcomes(run).items())


@pytest.mark.parametrize(
    ("files", "failed"),
    [
        ({"calc.py": "import nowhere"}, "tests/test_calc.py"),
        ({"calc.py": "import os; os._exit(0)"}, "tests/test_calc.py"),
        ({"conftest.py": "import nowhere"}, "conftest.py"),
        ({"calc.py": "import os\ndef add(a, b): os._exit(0)"}, "tests/test_calc.py::test_good"),
    ],
)
async def test_what_ends_pytest_early_is_a_failure(tmp_path, files, failed):
    run = await run_check(PYTEST, room_with(tmp_path, MIXED | files), 60)
    assert outcomes(run) == {failed: "failed"}
    assert not run.passed
    assert not run.unrunnable


async def test_a_hang_shows_what_finished_and_what_was_running(tmp_path):
    test = "import time, unittest\nclass T(unittest.TestCase):\n def test_a(s): pass\n def test_b(s): time.sleep(99)"
    run = await run_into_hang("python -m unittest", room_with(tmp_path, {"test_t.py": test}), 3)
    assert run.timed_out
    assert outcomes(run) == {"test_t.T.test_a": "passed", "test_t.T.test_b": "failed"}


async def test_a_runner_that_a_test_starts_adds_nothing(tmp_path):
    files = {
        "data/inner.py": "import unittest\nclass T(unittest.TestCase):\n def test_inner(self): self.fail()",
        "test_outer.py": """\
import subprocess, sys, unittest, pytest
def test_outer():
    assert subprocess.run([sys.executable, "-m", "pytest", "data/inner.py"]).returncode == 1
    assert subprocess.run(["python", "-m", "unittest", "data/inner.py"]).returncode == 1
    assert pytest.main(["data/inner.py"]) == 1
    assert not unittest.main("data.inner", argv=["x"], exit=False).result.wasSuccessful()
""",
    }
    run = await run_check(f"{PYTEST} -s", room_with(tmp_path, files), 60)
    assert (outcomes(run), run.runners) == ({"test_outer.py::test_outer": "passed"}, ("pytest",))


async def test_a_runner_with_no_tests_is_still_listed(tmp_path):
    run = await run_check("python -m unittest", room_with(tmp_path, CALC), 60)
    assert (run.runners, run.tests) == (("unittest",), ())


@pytest.mark.parametrize(
    "command",
    [
        "python -m unittest discover -s tests",
        "PYTHONPATH=. python3 -m unittest discover -s tests",
        f"{sys.executable} -E -m unittest discover -vs tests",
    ],
)
async def test_unittest_is_heard_however_it_is_started(tmp_path, command):
    run = await run_check(command, room_with(tmp_path, UNITTEST), 60)
    assert (outcomes(run), run.runners) == (UNITTEST_OUTCOMES, ("unittest",))
    assert "2 != 3" in run.failures[0].output


async def test_unittest_that_names_only_its_failures_counts_as_unknown(tmp_path):
    run = await run_check("python -E -m unittest discover -s tests", room_with(tmp_path, UNITTEST), 60)
    assert (run.exit_code, run.runners, run.tests) == (1, (), ())


async def test_unittest_failures_outside_any_test(tmp_path):
    fixture = "import unittest\nclass T(unittest.TestCase):\n setUpClass = classmethod(len)\n def test_a(self): pass"
    room = room_with(tmp_path, {"tests/test_a.py": "import nowhere", "tests/test_b.py": fixture})
    run = await run_check("python -m unittest discover -s tests", room, 60)
    assert {test.id: test.file for test in run.failures} == {
        "tests/test_a.py": "tests/test_a.py",
        "setUpClass (test_b.T)": "tests/test_b.py",
    }
    assert [test.id for test in (await rerun(run, room, 60, list(outcomes(run)))).tests] == list(outcomes(run))


async def test_only_junit_written_by_this_run_counts(tmp_path):
    room = room_with(tmp_path, {"kept.xml": REPORT, "pom.xml": "<project/>", "new.txt": REPORT + "\n"})
    stale = await run_check("cp kept.xml copy.xml; echo '<x' > bad.xml", room, 60)
    assert (stale.runners, stale.tests) == ((), ())
    fresh = await run_check("mkdir out; cp new.txt out/report.xml", room, 60)
    assert outcomes(fresh) == {"Calc.adds": "passed", "s.halves": "failed", "s.later": "skipped"}
    assert (fresh.runners, fresh.passed, fresh.failures[0].output) == (("junit",), False, "not 2")
    assert (await rerun(fresh, room, 60, ["s.halves"])).tests == ()


async def test_the_command_is_the_owners_own(tmp_path):
    room = room_with(tmp_path, {})
    assert (await run_check("(exit 7) | cat", room, 60)).exit_code == 7
    run = await run_check("cat; echo \"it's\" '$HOME' \\\n é >&2", room, 60)
    assert (run.passed, run.output, run.runners) == (True, "it's $HOME é", ())


@pytest.mark.parametrize(
    ("command", "files", "remedy"),
    [
        ("no-such-runner -q", {}, "no-such-runner was not found"),
        ("make", {"Makefile": "all:\n\tno-such-runner\n"}, "no-such-runner was not found"),
        ("sh run.sh", {"run.sh": ".venv/bin/python -m pytest"}, ".venv/bin/python was not found"),
        ("python -IS -m pytest", {}, "has no pytest"),
        ("no-jest", {"package.json": '{"devDependencies": {"no-jest": "1"}}'}, "npm ci"),
        ("python -c 'import no_such'", {"requirements.txt": "No-Such>=1"}, "no_such is not installed"),
        ("python -c 'import nosuch'", {"pyproject.toml": "[project]\ndependencies=['PyNosuch']"}, "not installed"),
        ("echo 'gaierror: Temporary failure in name resolution'; false", {}, "--allow-network"),
    ],
)
async def test_a_fault_of_the_machine_comes_with_its_remedy(tmp_path, command, files, remedy):
    assert remedy in (await run_check(command, room_with(tmp_path, files), 60)).unrunnable


@pytest.mark.parametrize("command", ["./to-be-written.sh", "python -m calc", "python -c 'import calc'", "cat missing"])
async def test_what_the_project_itself_lacks_is_the_codes_fault(tmp_path, command):
    run = await run_check(command, room_with(tmp_path, {"pyproject.toml": "[project]\nname = 'calc'"}), 60)
    assert (run.passed, run.unrunnable) == (False, "")


@pytest.mark.parametrize(
    ("command", "files", "test"),
    [
        (f"{PYTEST} -p xdist -n 1 && touch later", MIXED, "tests/test_calc.py::test_bad"),
        ("python -m unittest discover -s tests && touch later", UNITTEST, "test_calc.Calc.test_bad"),
    ],
)
async def test_rerun_runs_only_the_named_tests_in_the_tree_as_it_now_is(tmp_path, command, files, test):
    room = room_with(tmp_path, files)
    run = await run_check(command, room, 60)
    write(room.root, {"calc.py": "def add(a, b): return 3"})
    assert [(each.id, each.outcome) for each in (await rerun(run, room, 60, [test])).tests] == [(test, "passed")]
    assert not (room.root / "later").exists()


async def test_tape_keeps_the_names_of_its_tests_when_one_throws(tmp_path):
    output = "TAP version 13\n# adds\nok 1 equal\n# divides\nok 2 equal\nTypeError: x is undefined\n"
    run = await run_check("cat output; exit 1", room_with(tmp_path, {"output": output}), 60)
    assert outcomes(run) == {"adds": "passed", "divides": "failed"}


@pytest.mark.parametrize(("summary", "passes"), [("2 tests, 0 failures", True), ("2 tests, 1 failures", False)])
async def test_a_runner_that_our_hook_crashes_is_run_without_it(tmp_path, summary, passes):
    runner = f'test -z "$TRUEFLEET_HOOKS" || {{ echo "at $TRUEFLEET_HOOKS/node.cjs:1"; exit 7; }}; echo {summary}'
    run = await run_check(runner, room_with(tmp_path, {}), 60)
    assert (run.passed, run.output, run.runners) == (passes, summary, ())


async def test_a_secret_reaches_a_rerun_but_is_not_stored(tmp_path):
    files = {"test_a.py": "import os\ndef test_a(): assert os.environ['TOKEN']", ".env": "export TOKEN=hunter2"}
    room = room_with(tmp_path, files)
    run = await run_check(f". ./.env; {PYTEST}", room, 60)
    assert b"hunter2" not in msgspec.json.encode(run)
    assert run.passed
    assert {test.id: test.outcome for test in (await rerun(run, room, 60, ["test_a.py::test_a"])).tests} == outcomes(
        run
    )


async def test_a_check_tells_which_source_file_read_or_loaded_which(tmp_path):
    kit = "import pathlib, shutil\npathlib.Path('rows.txt').read_text()\nshutil.copy('copied.txt', 'new.txt')\n"
    files = {"rows.txt": "1\n", "copied.txt": "1\n", "kit.py": kit, "main.py": "import kit\n"}
    run = await run_check("python main.py", room_with(tmp_path, files), 60)
    assert run.opened == (("kit.py", "rows.txt"), ("main.py", "kit.py")), run.output


@pytest.mark.parametrize("command", [PYTEST, "python -m unittest"])
async def test_a_runner_tells_where_the_classes_of_its_tests_come_from(tmp_path, command):
    test = "import kit, unittest\nclass A(kit.Shared, unittest.TestCase): pass\n"
    files = {"kit.py": "class Shared:\n    def test_a(self): pass\n", "test_a.py": test}
    run = await run_check(command, room_with(tmp_path, files), 60)
    assert [path for user, path in run.opened if not user] == ["kit.py"], run.output
