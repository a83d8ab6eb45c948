"""What the gate costs in wall time: `python -m benchmarks.overhead`. It needs pytest in this interpreter.

latency   from the agent's exit to the verdict, beside the check's own time and one start of its runner
strength  what measuring it adds to `prove`, for a Python and a JavaScript fix that each come with a test
tests     our own CPU in `prove`, for a fix with a new test in a suite of 50,000
checkout  a whole run in a repository of 50,000 files, less the agent and the checks, beside `git worktree add`
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.gate import cases
from tests.support.project import BUGGY, FIX, Project, wait_for

REPEATS = 5
FILES = TESTS = 50_000
CHECK = "python -m pytest -q"
SLOW = {"test_slow.py": "import time\n\n\ndef test_slow():\n    time.sleep(3)\n"}


def timed(action):
    began = time.monotonic()
    action()
    return time.monotonic() - began


def shell_seconds(project, script):
    return timed(lambda: subprocess.run(["sh", "-c", script], cwd=project.root, env=project.env, capture_output=True))


def latency(folder):
    project = Project(folder, BUGGY | SLOW)
    rows = []
    for _ in range(REPEATS):
        done = project.run(f"sleep 6; {FIX}python -c 'import time; print(time.time())'", check=CHECK)
        wait = time.time() - float(done["answer"])
        assert done["verdict"] == "proven", done
        rows.append((wait, shell_seconds(project, CHECK), shell_seconds(project, f"{CHECK} -k test_mean")))
    wait, check, start = map(statistics.median, zip(*rows, strict=True))
    allowed = 1.2 * check + start + 0.5
    print(f"latency   {wait:.2f} s; check {check:.2f} s, one start {start:.2f} s, so {allowed:.2f} s is allowed")
    return wait <= allowed


def strength(folder):
    """Time `prove` from the line that announces the measurement to its exit."""
    fixes = {
        "Python": (cases.GREEN, cases.TAX + cases.TEST_TAX, CHECK),
        "JavaScript": (cases.JS_GREEN, cases.JS_TAX + cases.js_tax_test("equal(tax(50), 10)"), "npm test"),
    }
    added = {}
    for language, (files, change, check) in fixes.items():
        (folder / language).mkdir()
        project = Project(folder / language, files)
        project.sh(change)
        rows = []
        for _ in range(REPEATS):
            process = project.start("prove", "--check", check, "--verbose")
            assert any(b"measuring how much" in line for line in process.stderr)
            before = sum(os.times()[2:4]) + sum(psutil.Process(process.pid).cpu_times()[:4])
            rows.append((timed(process.communicate), sum(os.times()[2:4]) - before))
            assert process.returncode == 0
        added[language], cpu = map(statistics.median, zip(*rows, strict=True))
        print(f"strength  {language}: {added[language]:.2f} s, with {cpu:.2f} s of CPU, and 2 s is allowed")
    return max(added.values()) <= 2


def tests(folder):
    many = f"import unittest\nclass Many(unittest.TestCase):\n    pass\nfor n in range({TESTS // 100}):\n"
    many += "    setattr(Many, f'test_{n}', lambda self: None)\n"
    project = Project(folder, BUGGY | {"test_stats.py": ""} | {f"test_many{n}.py": many for n in range(100)})
    new = "import unittest, stats\nclass Even(unittest.TestCase):\n    def test_even(self):\n"
    project.sh(FIX)
    project.write({"test_even.py": new + "        self.assertEqual(stats.median([1, 2, 3, 4]), 2.5)\n"})
    process = project.start("prove", "--check", "python -m unittest", "--require", "proven")
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # its times can be read until it is reaped
    own = sum(psutil.Process(process.pid).cpu_times()[:2])
    assert process.wait() == 0, process.communicate()
    print(f"tests     {own:.2f} s of our own CPU, and 5 s is allowed")
    return own <= 5


def checkout(folder):
    filler = {f"data/{n // 2500}/{n // 50 % 50}/{n}.txt": f"file {n}\n" * 100 for n in range(FILES)}
    project = Project(folder, BUGGY | filler)
    project.sh("git repack -adq; sleep 1; git status")
    rows = []
    for number in range(REPEATS):
        os.sync()
        worktree = shell_seconds(project, f"git worktree add -q --detach ../worktree{number}")
        os.sync()
        began = time.monotonic()
        done = project.run(FIX, check="grep -q 'len(s) - 1' stats.py")
        rows.append((time.monotonic() - began, worktree))
        assert done["verdict"] == "proven", done
        wait_for(lambda: not any(project.home.glob("trash/*")))  # or it would slow git down in the next round
    ours, worktree = map(statistics.median, zip(*rows, strict=True))
    print(f"checkout  {ours:.2f} s; git worktree add takes {worktree:.2f} s: {ours / worktree:.2f}x, and 2x is allowed")
    return ours <= 2 * worktree


def main():
    results = []
    for measure in (
        each for each in (latency, strength, tests, checkout) if each.__name__ in (sys.argv[1:] or [each.__name__])
    ):
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(Path(folder)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
