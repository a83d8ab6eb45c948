"""From the queue to a landed change, and second opinions, through each interface: `python -m benchmarks.features`.

Python, MCP and the dashboard are timed in a process that is already warm. CPU time counts that process and its
children, the checks among them, but not the mock model.
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import re
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psutil

import truefleet
from benchmarks.dashboard import fill, real_run
from benchmarks.interfaces import enter, own_cpu, perform, timed
from tests.support.dashboard import Dashboard
from tests.support.mcp_host import Host
from tests.support.model_server import ModelServer, call, say
from tests.support.project import CHECK, FIXED, Project, wait_for
from truefleet.journal.reader import Reader, decode

SIZES = {"small": (0, 10), "large": (5000, 10_000)}  # further files in the project, and runs on record
SETTINGS = {"engines": ["openai:gpt-4.1-mini"], "checks": [CHECK]}
OPINIONS = {"Run": {}, "Run, best of 2": {"best_of": 2}, "Run, with an examiner": {"examiner": "openai:gpt-4.1"}}
TEST = "import unittest\nimport {0}\n\n\nclass Twice(unittest.TestCase):\n    def test_it(self):\n"
TEST += "        self.assertEqual({0}.twice(4), 8)\n"
NUMBERS = itertools.count()


def model(request):
    text = json.dumps(request["messages"])
    name = re.findall(r"Add (part\d+)", text)[-1]
    if "You are an examiner" in text:
        return say(f"```python\n{TEST.format(name)}```")
    if request["messages"][-1]["role"] == "tool":
        return say("Done.")
    source = call("write_file", path=f"{name}.py", content="def twice(n):\n    return n * 2\n")
    return source + call("write_file", path=f"test_{name}.py", content=TEST.format(name))


def action(name, run):
    """An action as the command line, Python, MCP and the dashboard name it."""
    task = f"Add part{next(NUMBERS)}"
    start, reply = {"task": task}, {"run": run, "text": task}
    return {
        "Queue a task": (("queue", "add", task), ("enqueue", start), ("queue_add", start), ("", "queue", task)),
        "Work it off": (("queue", "work"), ("work_queue", {}), ("queue_work", {}), ("", "work", "")),
        "Reply": (("reply", run, task), ("reply", reply), ("reply", reply), (run, "reply", task)),
        "Land": (("land", run), ("land", {}, run), ("land", {"runs": [run]}), (run, "land", "")),
    }.get(name, (("run", task), ("run", start), ("run", start), ("", "start", task)))


def cpu_of(pid):
    return sum(psutil.Process(pid).cpu_times()[:4])


def measure(folder, files, runs, rounds):
    project = Project(folder)
    with Reader(project.home) as reader:
        fill(reader, list(map(decode, reader.rows(real_run(project)))), runs, 1).__exit__()
    project.commit({"stats.py": FIXED} | {f"notes/{n // 100}/{n}.py": f"A = {n}\n" * 50 for n in range(files)})
    project.settings(json.dumps(SETTINGS))
    os.environ["TRUEFLEET_HOME"] = str(project.home)

    def latest():
        return truefleet.runs(cwd=project.root, limit=1)[0]

    with contextlib.ExitStack() as stack:
        project.env |= stack.enter_context(ModelServer(default=model)).env
        host, ui = stack.enter_context(Host(project)), stack.enter_context(Dashboard(project))
        fresh = multiprocessing.get_context("spawn")
        python = stack.enter_context(ProcessPoolExecutor(1, fresh, enter, (project.root, project.env)))

        def by_command(*argv):
            assert project.truefleet(*argv).code == 0

        def by_dashboard(run, name, text):
            assert ui.act(run, name, text=text)[0] == 200
            wait_for(lambda: name == "queue" or not (latest().is_live or latest().result.verdict == "queued"))

        interfaces = (
            (by_command, own_cpu),
            (lambda *job: python.submit(perform, *job).result(), partial(cpu_of, python.submit(os.getpid).result())),
            (lambda tool, arguments: host.call(tool, **arguments), partial(cpu_of, host.process.pid)),
            (by_dashboard, partial(cpu_of, ui.process.pid)),
        )
        rows = {name: [[] for _ in interfaces] for name in ("Queue a task", "Work it off", "Reply", "Land", *OPINIONS)}
        for _, (column, (act, cpu)) in itertools.product(range(rounds + 1), enumerate(interfaces)):
            for name, cells in rows.items():
                project.settings(json.dumps(SETTINGS | OPINIONS.get(name, {})))
                cells[column].append(timed(partial(act, *action(name, latest().run)[column]), cpu)[0])
                assert latest().result.verdict in ("queued", "proven", "unbroken"), (name, latest().result)
    print("| | Command line | Python | MCP | Dashboard |\n|---|---|---|---|---|")
    for name, cells in rows.items():  # the first round warms each process up
        print("|", " | ".join([name, *(f"{1000 * statistics.median(each[1:]):.0f}" for each in cells)]), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    for size in given.sizes:
        print(f"\n{size}: milliseconds of CPU")
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), *SIZES[size], given.rounds)
