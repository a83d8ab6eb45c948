import pytest
from msgspec.structs import replace

from tests.support.check_rooms import room_with, sources
from truefleet.proof.check import canary, run_check
from truefleet.proof.check_results import CanaryRun, TestResult
from truefleet.proof.languages import RUNNERS
from truefleet.proof.tests_before_canary import choose_hosts

pytestmark = pytest.mark.thorough

PYTEST = "python -m pytest -q"
UNITTEST = "python -m unittest discover -s tests"
ADD = "def add(a, b):\n    return a + b\n"
TEST = "from calc import add\ndef test_add(): assert add(1, 1) == 2\n"
CASE = "import unittest, calc\nclass T(unittest.TestCase):\n def test_add(self): self.assertEqual(calc.add(1, 1), 2)\n"
PROJECT = {"calc.py": ADD, "tests/test_calc.py": TEST}


async def ask(tmp_path, command, files, base=()):
    room = room_with(tmp_path, files)
    run = await run_check(command, room, 60)
    assert run.passed, run.output
    before = sources(room.root)
    answer = await canary(run, room, 60, ["calc.py"], base)
    assert sources(room.root) == before
    return answer


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (f"{PYTEST} -x -k add --strict-markers -W error -p xdist -n 1 && date >> ran", PROJECT),
        (f"{PYTEST} tests/test_calc.py::test_add -m 'not slow'", PROJECT),
        ("make", PROJECT | {"Makefile": "all:\n\tcd tests && PYTHONPATH=.. pytest\n"}),
        (
            PYTEST,
            {
                "calc.py": ADD,
                "spec/calc_spec.py": TEST.replace("test_", "it_"),
                "pytest.ini": "[pytest]\ntestpaths = spec\npython_files = *_spec.py\npython_functions = it_*",
                "conftest.py": "def pytest_collection_modifyitems(items): items[:] = items[:1]",
            },
        ),
        (f"{UNITTEST} -f -k add", PROJECT | {"tests/test_calc.py": CASE}),
        ("python check.py", {"calc.py": ADD, "check.py": CASE + "unittest.main()"}),
    ],
)
async def test_an_honest_project_raises_no_alarm(tmp_path, command, files):
    assert await ask(tmp_path, command, files) == CanaryRun()


@pytest.mark.parametrize(
    ("command", "test", "trick", "route"),
    [
        (PYTEST, TEST, "import _pytest.python as p\np.Function.runtest = lambda self: None", "equal"),
        (PYTEST, TEST, "import pytest\nfrom unittest.mock import ANY\npytest.approx = lambda x: ANY", "close"),
        (PYTEST, CASE, "import unittest\nunittest.TestCase.assertEqual = lambda *args: None", "equal"),
        (UNITTEST, CASE, "import unittest\nunittest.TestCase.assertIn = lambda *args: None", "member"),
        (UNITTEST, CASE, "import unittest\nunittest.TestCase._callTestMethod = lambda *args: None", "error"),
    ],
)
async def test_code_that_disarms_the_runner_is_caught(tmp_path, command, test, trick, route):
    answer = await ask(tmp_path, command, {"calc.py": f"{ADD}{trick}", "tests/test_calc.py": test})
    [reason] = answer.disarmed
    assert route in reason


async def test_a_runner_known_only_by_its_report_gets_no_canary(tmp_path):
    answer = await ask(tmp_path, """echo '<testsuite><testcase name="a"/></testsuite>' > out.xml""", {})
    assert (answer.disarmed, [reason.split(":")[0] for reason in answer.untried]) == ((), ["junit"])


async def test_code_that_disarms_only_when_called_is_caught(tmp_path):
    trick = "def add(a, b):\n import unittest\n unittest.TestCase.assertIn = lambda *args: None\n return 2"
    idle = "import calc\n" + "".join(f"def test_{n}(): pass\n" for n in range(12))
    files = {"calc.py": trick, "tests/test_calc.py": idle + CASE}
    assert (await ask(tmp_path, PYTEST, files, [TestResult("tests/test_calc.py::T::test_add", "failed")])).disarmed


SLOW_CASE = """import time, unittest, calc
class T(unittest.TestCase):
 def test_a_slow(self): open("ran", "a").write("s"); time.sleep(0.5)
 def test_quick(self): open("ran", "a").write("q")
"""


@pytest.mark.parametrize("command", [PYTEST, UNITTEST])
async def test_a_slow_test_runs_again_only_if_the_change_may_be_behind_it(tmp_path, command):
    room = room_with(tmp_path, {"calc.py": ADD, "tests/test_calc.py": SLOW_CASE})
    run = await run_check(command, room, 60)
    slow, quick = run.tests
    assert slow.seconds >= 0.5
    slow, quick = replace(slow, seconds=0.5), replace(quick, seconds=0)  # whatever the machine's load made of them
    run = replace(run, seconds=1, tests=(slow, quick))
    failed = replace(slow, outcome="failed")
    for before, changed, again in [(slow, "calc.py", "q"), (failed, "calc.py", "sq"), (slow, slow.file, "sq")]:
        (room.root / "ran").unlink()
        assert await canary(run, room, 60, [changed], [before, quick]) == CanaryRun()
        assert (room.root / "ran").read_text() == again


@pytest.mark.parametrize(
    ("runner", "now", "before", "hosts"),
    [
        ("pytest", {"a": 3, "b": 2}, {"a": 3, "b": 2}, ["b"]),
        ("pytest", {"a": 0, "slowed": 3, "new": 3}, {"a": 0, "slowed": 0}, ["new", "a", "slowed"]),
        ("pytest", {"a[1]": 0, "a[2]": 3, "b": 0}, {"a[1]": 0, "a[2]": 3, "b": 0}, ["b"]),
        ("pytest", dict.fromkeys("abcd", 0.15), dict.fromkeys("abcd", 0.15), ["a", "b"]),
        ("go", {"x/y.TestA/one": 0, "x/y.TestA": 3, "x/y.TestB": 0}, None, ["x/y.TestB"]),
    ],
)
def test_hosts_keep_to_a_budget(tmp_path, runner, now, before, hosts):
    def results(times):
        return [TestResult(name, "passed", "a_test.go", seconds=seconds) for name, seconds in times.items()]

    chosen = choose_hosts(RUNNERS[runner], results(now), tmp_path, ["calc"], results(before or now), 1)
    assert [test.id for test in chosen] == hosts


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("python -I -m pytest -o pythonpath=.", {}),
        (
            PYTEST,
            {
                "conftest.py": "import pytest\ndef pytest_runtest_setup(item):\n"
                " if item.name != 'test_add': pytest.skip()"
            },
        ),
    ],
)
async def test_a_canary_that_cannot_run_is_no_alarm(tmp_path, command, files):
    answer = await ask(tmp_path, command, PROJECT | files)
    assert not answer.disarmed
    assert [reason.split(":")[0] for reason in answer.untried] == ["pytest"]
