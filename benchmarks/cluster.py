"""Throughput of one worker and of four, and what a job costs each process. Needs `make .real/tools/ready`.

    python -m benchmarks.cluster [--jobs N] [--slots N] [--wait SECONDS] [--calls N]

A real Temporal server, a bare git remote and the workers all run on this machine, each worker with its own home. A job
of the writing `fuse` is one attempt and its proof. Its scripted, metered model takes `--wait` seconds in all, writes
one file, and a shell check follows. Wall time is that of the whole command, from its start to its branch.
"""

import argparse
import json
import re
import resource
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.cluster import Cluster, Server
from tests.support.model_server import ModelServer, call, say
from tests.support.project import Project

SETTINGS = {"settings.yaml": "prices: {'openai:m': {input: 1, output: 10}}"}


def cpu(*processes) -> float:
    """With that of the children which have ended, such as git."""
    return sum(sum(psutil.Process(each.pid).cpu_times()[:4]) for each in processes)


def own_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(workers: int, jobs: int, slots: int, wait: float, calls: int) -> dict[str, float]:
    def reply(body):
        time.sleep(wait / calls)
        if sum(message["role"] == "assistant" for message in body["messages"]) == calls - 1:
            return say("Done.")
        number = re.search(r"Write part (\d+)", json.dumps(body))[1]
        return call("write_file", path=f"part{number}.txt", content=f"{number}\n")

    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch)) as server, ModelServer(default=reply) as model:
        project = Project(Path(scratch), {"README": "Parts.\n"})
        with Cluster(server, project) as cluster:
            project.git("push", "-q", str(cluster.remote), "main")
            names = [f"worker{number}" for number in range(workers)]
            cluster.start_workers(names, "--engine", "openai:m", "--slots", slots, env=model.env, files=SETTINGS)
            hired = cluster.workers.values()

            def fuse(count: int) -> None:
                parts = json.dumps([f"Write part {number}." for number in range(count)])
                flags = ["--engine", "openai:m", "--check", "grep -q Parts README", "--budget", 1000, "--json"]
                running = project.start(
                    "fuse", "--write", "--mode", "fanout", "--subtasks", parts, *flags, *cluster.flags
                )
                done = project.finish(running, seconds=3600)
                assert done.code == 0 and len(done["changes"]) == count, done.reasons + done.err

            time.sleep(3)
            before = cpu(server.process), cpu(*hired)
            time.sleep(10)
            idle = cpu(server.process), cpu(*hired), own_children()
            began = time.monotonic()
            fuse(jobs)
            seconds = time.monotonic() - began
            return {
                "seconds": seconds,
                "jobs a minute": 60 * jobs / seconds,
                "run's CPU, ms a job": 1000 * (own_children() - idle[2]) / jobs,
                "workers' CPU, ms a job": 1000 * (cpu(*hired) - idle[1]) / jobs,
                "server's CPU, ms a job": 1000 * (cpu(server.process) - idle[0]) / jobs,
                "idle server, ms a second": 100 * (idle[0] - before[0]),
                "idle worker, ms a second": 100 * (idle[1] - before[1]) / workers,
                "a worker's memory, MB": max(psutil.Process(each.pid).memory_info().rss for each in hired) / 1e6,
                "reports a job": (int(re.search(rb"\d+", server.ask("activity", "count").stdout)[0]) - jobs - 1) / jobs,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=32)
    parser.add_argument("--slots", type=int, default=2)
    parser.add_argument("--wait", type=float, default=20)
    parser.add_argument("--calls", type=int, default=2)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4])
    given = parser.parse_args()
    columns = [measure(count, given.jobs, given.slots, given.wait, given.calls) for count in given.workers]
    print(f"{'workers':28}", *(f"{count:9}" for count in given.workers))
    for name in columns[0]:
        print(f"{name:28}", *(f"{column[name]:9.1f}" for column in columns))
    print(
        f"{'throughput, of the first':28}", *(f"{columns[0]['seconds'] / column['seconds']:9.2f}" for column in columns)
    )


if __name__ == "__main__":
    main()
