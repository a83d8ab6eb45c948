"""The same work through the command line, Python and MCP: `python -m benchmarks.interfaces`.

Python and MCP are timed in a process that is already warm. CPU time counts that process and its children, but not the
mock model.
"""

import argparse
import asyncio
import contextlib
import inspect
import json
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import psutil

import truefleet
from benchmarks.commands import used
from benchmarks.dashboard import fill, real_run
from tests.support.mcp_host import Host
from tests.support.model_server import ModelServer, call, say
from tests.support.project import BIN, CHECK, FIXED, Project
from truefleet.journal.reader import Reader, decode

TASKS = {count: [f"task {number}" for number in range(count)] for count in (100, 1000)}
CALLS, BATCH = 300, 100


def model(request):
    is_asked_to_fix = len(request["messages"]) < 3 and "Fix median" in json.dumps(request["messages"][-1])
    return call("write_file", path="stats.py", content=FIXED) if is_asked_to_fix else say("Done.")


def jobs(run):
    """Each as the command line, Python and MCP name it."""
    fan_outs = {
        f"Fan-out of {count:,}": (
            ("fuse", "--mode", "fanout", "--subtasks", json.dumps(tasks)),
            ("fuse", {"mode": "fanout", "subtasks": tasks}),
            ("fleet_fuse", {"mode": "fanout", "subtasks": tasks}),
        )
        for count, tasks in TASKS.items()
    }
    ask, fix, fixed = {"task": "Well?"}, {"task": "Fix median"}, {"base": "main", "head": "fixed"}
    return {
        "Latest runs": (("runs",), ("runs", {}), ("run_status", {})),  # first, while few of them are the host's
        "Ask": (("ask", "Well?"), ("ask", ask), ("dispatch_agent", ask)),
        "Run": (("run", "Fix median"), ("run", fix), ("run", fix)),
        "Prove": (("prove", "--base", "main", "--head", "fixed"), ("prove", fixed), ("prove", fixed)),
        **fan_outs,
        "One result": (("show", run), ("show", {"run": run}), ("run_result", {"run": run})),
        "Providers": (("providers",), ("providers", {}), ("provider_status", {})),
    }


def own_cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(work, cpu, times=1):
    """CPU and wall seconds for one."""
    before, began = cpu(), time.monotonic()
    for _ in range(times):
        work()
    return (cpu() - before) / times, (time.monotonic() - began) / times


def enter(root, env):
    os.chdir(root)
    os.environ.clear()
    os.environ.update(env)


def perform(name, arguments, *positional):
    result = getattr(truefleet, name)(*positional, **arguments)
    result = asyncio.run(result) if inspect.iscoroutine(result) else result
    assert getattr(result, "verdict", "proven") in ("proven", "answered"), result


def in_python(name, arguments, times):
    return timed(partial(perform, name, arguments), own_cpu, times)


def over_mcp(host, name, arguments, times):
    def work():
        assert host.call(name, **arguments).get("verdict", "proven") in ("proven", "answered")

    return timed(work, lambda: sum(psutil.Process(host.process.pid).cpu_times()[:4]), times)


def summary(measure, rounds):
    measure()  # to warm up
    cpu, wall = (statistics.median(each) for each in list(zip(*(measure() for _ in range(rounds)), strict=True))[:2])
    return f"{1000 * cpu:.0f} ({1000 * wall:.0f})"


def growth(name, pid, measure):
    process = psutil.Process(pid)
    for done in range(BATCH, CALLS + 1, BATCH):
        cpu, _ = measure(BATCH)
        held = f"{process.memory_info().rss >> 20} MB, {process.num_threads()} threads, {process.num_fds()} open files"
        print(f"{name}, after {done} asks: {1000 * cpu:.0f} ms of CPU each, {held}")


def on_record(folder, runs, rounds):
    project = Project(folder)
    first = real_run(project)
    with Reader(project.home) as reader:
        fill(reader, list(map(decode, reader.rows(first))), runs, 1).__exit__()
    project.git("branch", "fixed", f"truefleet/{first}")
    project.settings(json.dumps({"engines": ["openai:gpt-4.1-mini"], "checks": [CHECK]}))
    with contextlib.ExitStack() as stack:
        project.env |= stack.enter_context(ModelServer(default=model)).env
        host = stack.enter_context(Host(project))
        fresh = multiprocessing.get_context("spawn")
        python = stack.enter_context(ProcessPoolExecutor(1, fresh, enter, (project.root, project.env)))

        def by_python(job, times):
            return python.submit(in_python, *job, times).result()

        print(f"\n{runs:,} runs on record, load average {os.getloadavg()[0]:.1f}. Milliseconds of CPU (and wall time):")
        print("| | Command line | Python | MCP |\n|---|---|---|---|")
        table = jobs(host.call("run", task="Fix median")["run"])
        for name, (argv, function, tool) in table.items():
            times = 1 if name.startswith(("Run", "Prove", "Fan")) else 10  # a clock tick is 10 ms
            measures = (
                partial(used, project, BIN / "truefleet", *argv, "--json"),
                partial(by_python, function, times),
                partial(over_mcp, host, *tool, times),
            )
            print("|", " | ".join([name, *(summary(each, rounds) for each in measures)]), "|", flush=True)
        _, function, tool = table["Ask"]
        growth("Python", python.submit(os.getpid).result(), partial(by_python, function))
        growth("MCP", host.process.pid, partial(over_mcp, host, *tool))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[10, 10_000])
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    for size in given.runs:
        with tempfile.TemporaryDirectory() as scratch:
            on_record(Path(scratch), size, given.rounds)
