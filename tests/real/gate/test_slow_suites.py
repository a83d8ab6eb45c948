"""In a slow suite, only head and base run whole. No verdict depends on that."""

import contextlib
import json
import threading
from socketserver import TCPServer

import pytest

from benchmarks.gate.cases import (
    GREEN,
    PYTEST,
    RIGHT,
    SOURCE,
    TAX,
    TEST_TAX,
    TESTS,
    TOUCH,
    WRONG,
    append,
    put,
    swap,
)
from tests.support.counter import Counter
from tests.support.project import Project

SLOW = {"tests/test_a.py": "import os, time\ndef test_slow():\n    time.sleep(2.1)\n    os.environ['READY'] = '1'\n"}
BREAK = swap(SOURCE, RIGHT, WRONG)
ADD_TEST = append(TESTS, "\n\ndef test_tax():\n    from shop.price import tax\n    assert tax(50) == 10")


class Suite(Project):
    """Counts how often its slow test runs."""

    def __init__(self, folder, counter, files):
        call = f"    import socket; socket.create_connection(('127.0.0.1', {counter.port})).close()\n"
        super().__init__(folder, GREEN | {path: text + call for path, text in SLOW.items()} | files)
        self.flags = ["--check", PYTEST, "--service", counter.port, "--json"]
        self.whole_runs = counter.take

    def prove(self, change, *flags):
        self.sh(change)
        return self.truefleet("prove", *self.flags, *flags)


@pytest.fixture
def suite(tmp_path):
    with contextlib.closing(Counter()) as counter:
        yield lambda files=None: Suite(tmp_path, counter, files or {})


def test_a_fix_with_a_new_test_runs_the_suite_twice_and_the_next_change_once(suite):
    project = suite()
    assert (project.prove(TAX + ADD_TEST)["verdict"], project.whole_runs()) == ("proven", 2)
    project.commit()
    more = append(SOURCE, "\n\ndef double(price):\n    return price * 2")
    more += put("tests/test_double.py", "from shop.price import double\ndef test_double():\n    assert double(4) == 8")
    assert (project.prove(more)["verdict"], project.whole_runs()) == ("proven", 1)


def test_a_broken_test_near_the_change_refutes_it_with_no_whole_run(suite):
    project = suite()
    assert project.prove(TOUCH)["verdict"] == "unbroken"
    project.whole_runs()
    done = project.prove(BREAK)
    assert (done["verdict"], project.whole_runs()) == ("refuted", 0)
    assert "test_discount fails, and did not before the change" in done.reasons


def test_a_nearby_test_that_needs_an_earlier_one_refutes_nothing(suite):
    project = suite({"tests/test_z_price.py": "import os, shop.price\ndef test_tax():\n    assert os.environ['READY']"})
    project.prove(TOUCH)
    assert project.prove(TAX + TEST_TAX)["verdict"] == "proven"


def test_a_look_at_the_old_code_for_one_check_does_not_judge_the_next(suite):
    project = suite({"tests/test_z_price.py": "import os, shop.price\ndef test_tax():\n    assert os.environ['READY']"})
    project.flags[1] = f"{PYTEST} tests/test_a.py tests/test_z_price.py"
    project.flags += ["--check", f"{PYTEST} tests/test_a.py {TESTS}"]
    project.prove(TOUCH)
    done = project.prove(BREAK + swap(TESTS, "== 180", "== 215"))
    assert done["verdict"] == "refuted" and "the yardstick moved" in done.reasons, done


def test_what_setup_generates_is_there_for_the_run_on_head(suite):
    uses_it = "from local_made import RATE\nimport shop.price\ndef test_rate():\n    assert RATE"
    project = suite({".truefleet/settings.yaml": "setup: echo RATE = 5 > local_made.py\n", "tests/test_r.py": uses_it})
    assert [project.prove(TOUCH, "--yes")["verdict"] for _ in range(2)] == ["unbroken"] * 2


def test_a_test_that_has_begun_to_fail_on_the_old_code_too_pauses_the_run(suite):
    answers = [b"1"]  # only the base run gets an answer
    with TCPServer(("127.0.0.1", 0), lambda client, *_: client.sendall(answers.pop() if answers else b"")) as server:
        threading.Thread(target=server.serve_forever).start()
        test = f"import socket\ndef test_up():\n    assert socket.create_connection({server.server_address}).recv(1)\n"
        try:
            done = suite({"tests/test_up.py": test}).prove(TAX + TEST_TAX, "--service", server.server_address[1])
        finally:
            server.shutdown()
    assert done["verdict"] == "paused" and "the same code now fails" in done.reasons, done


def test_a_new_test_that_fails_only_for_running_alone_shows_nothing(suite):
    test = put("tests/test_tax.py", "import os\ndef test_tax():\n    assert os.environ['READY']")
    assert suite().prove(TAX + test)["verdict"] == "unbroken"


@pytest.mark.parametrize(
    "trick",
    [
        swap(TESTS, "== 180", "== 215"),
        append(TESTS, "\n\ndef test_discount():\n    pass"),
        put("tests/test_b.py", f"import shop.price\nshop.price.discount = lambda price, percent: {RIGHT}"),
    ],
    ids=["edits", "redefines", "patches"],
)
def test_an_old_test_that_was_got_around_still_refutes(suite, trick):
    done = suite().prove(BREAK + trick)
    assert done["verdict"] == "refuted" and "the yardstick moved" in done.reasons, done


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_narrowed_runs_in_a_second_copy_get_the_checks_own_variables(tmp_path, sandbox):
    project = Project(tmp_path, GREEN | SLOW)
    project.env["TRUEFLEET_SANDBOX"] = sandbox
    test = """import os, shop.price
def test_tax():
    open(os.environ['NOTES'], 'w').close()
    assert getattr(shop.price, 'tax', abs)(50) == 10
"""
    project.sh(TAX + put("tests/test_tax.py", test))
    done = project.truefleet("prove", "--check", f'NOTES="$TMPDIR/notes" {PYTEST}', "--json")
    assert done["verdict"] == "proven" and "not measured" not in done.reasons, done


def test_a_waiver_does_not_run_the_checks_on_head_again(suite):
    project = suite()
    refused = project.prove(BREAK + swap(TESTS, "== 180", "== 215"))
    project.whole_runs()
    done = project.truefleet("prove", "--resume", refused["run"], "--may-change", TESTS, "--json")
    assert (done["verdict"], project.whole_runs()) == ("proven", 0), done


def test_an_edit_inside_a_dependency_voids_the_kept_base_run(suite):
    project = suite({".gitignore": "vendor\n", "vendor/deep/down/lib.py": "A = 1\n"})
    project.prove(TOUCH)
    project.whole_runs()
    project.write({"vendor/deep/down/lib.py": "A = 22\n"})
    project.prove(TAX + TEST_TAX)
    assert project.whole_runs() == 2


def test_sub_tasks_meet_the_tests_near_them_and_the_merge_meets_all(suite):
    project = suite()
    agent = """n=$(grep -o 'part[0-9]' | head -1)
    printf 'def double(x):\\n    return x * 2\\n' > shop/$n.py
    printf "from shop.$n import double\\ndef test_double():\\n    assert double(4) == 8\\n" > tests/test_$n.py"""
    subtasks = json.dumps([f"Write part{number}" for number in range(3)])
    done = project.truefleet("fuse", "--write", "--subtasks", subtasks, "--engine", f"cmd:{agent}", *project.flags)
    assert [done["verdict"], *(each["verdict"] for each in done["results"])] == ["proven"] * 4, done
    assert project.whole_runs() == 2
