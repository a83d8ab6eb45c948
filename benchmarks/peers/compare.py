#!/usr/bin/env python3
"""CPU cost of `truefleet` (from PATH, default settings) beside its peers, in one run.

  start   process start to one finished model call
  loop    one agent, 200 journaled turns, each reading 2 kB
  fanout  1,000 one-call tasks, 200 ms model delay, 100 at a time

Start-up is left out of `loop` and `fanout` on both sides. Needs `uv`; peers are installed once,
into --cache. Without --all, each workload runs only against its fastest peer.
"""

import argparse
import contextlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = ["maf", "langgraph:delta", "agno", "openai_agents", "pydantic_ai"]
# name: (peer workload, tool calls, delay in ms, model calls, fastest peer, wanted lead)
WORKLOADS = {
    "start": ("w1", 0, 0, 1, "maf", 6),
    "loop": ("w2", 200, 0, 201, "langgraph:delta", 16),
    "fanout": ("w3", 0, 200, 1000, "agno", 6),
}
ENV = {
    "OPENAI_API_KEY": "dummy",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "AGNO_TELEMETRY": "false",
    "PATH": "/usr/bin:/bin",
    "LANG": "C.UTF-8",
}


def python_for(cache, name, *requirements):
    venv = cache / name
    if not (venv / "ready").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "-p", sys.executable, venv], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", venv, *requirements], check=True)
        (venv / "ready").touch()
    return venv / "bin/python"


def stats(root, run):
    with urllib.request.urlopen(f"{root}/stats/{run}") as response:
        return json.load(response)


@contextlib.contextmanager
def mock(cache):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    process = subprocess.Popen([python_for(cache, "mock", "aiohttp"), HERE / "mock.py", str(port)], env=ENV)
    try:
        for _ in range(200):
            with contextlib.suppress(OSError):
                stats(f"http://127.0.0.1:{port}", "up")
                break
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()


def measure(root, workload, command, cwd, env):
    """Run once, check that all the work was done, and return (CPU seconds, peak MB, output)."""
    _, tools, delay, calls, *_ = WORKLOADS[workload]
    run = uuid.uuid4().hex
    url = f"{root}/{run}/{tools}/{delay}/v1"
    with tempfile.TemporaryFile("w+") as out:
        process = subprocess.Popen(
            command(url),
            cwd=cwd,
            env=ENV | env | {"OPENAI_BASE_URL": url},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
        )
        _, status, usage = os.wait4(process.pid, 0)
        out.seek(0)
        text, seen = out.read(), stats(root, run)
    if status or seen.get("calls") != calls or seen["last_bytes"] < tools * 2048:  # nobody wins by trimming history
        sys.exit(f"{workload}: work not done (status {status}, {seen}): {text[-300:]!r}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, text


def peer(root, cache, workload, spec):
    name, _, variant = spec.partition(":")
    python = python_for(cache, name, "-r", HERE / f"requirements/{name}.txt")
    script = [python, "-B", HERE / f"peer_{name}.py", WORKLOADS[workload][0]]
    with tempfile.TemporaryDirectory() as tmp:
        cpu, rss, text = measure(root, workload, lambda url: [*script, url], tmp, {"HOME": tmp, "VARIANT": variant})
    inner = json.loads(next(line for line in text.splitlines() if line.startswith('{"cpu"')))
    return (cpu if workload == "start" else inner["cpu"]), rss


def ours(root, workload):
    program = shutil.which("truefleet") or sys.exit("truefleet is not on PATH")
    common = ["--engine", "openai:gpt-4.1-mini", "--json"]
    ask = [program, "ask", "go", "--max-steps", "1000", *common]
    fan = [program, "fuse", "--mode", "fanout", "--subtasks", "@tasks.json", "--concurrency", "100", *common]
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        for n in range(1, 201):
            Path(project, f"page{n}.txt").write_text((f"page {n} " + "lorem ipsum dolor sit amet " * 80)[:2048])
        Path(project, "tasks.json").write_text(json.dumps([{"task": f"task {i}"} for i in range(1000)]))
        env = {"HOME": home, "TRUEFLEET_HOME": f"{home}/truefleet"}
        measure(root, "start", lambda _: ask, project, env)  # a first run may create its store and caches
        start, rss, _ = measure(root, "start", lambda _: ask, project, env)
        if workload == "start":
            return start, rss
        cpu, rss, _ = measure(root, workload, lambda _: fan if workload == "fanout" else ask, project, env)
        return cpu - start, rss


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "truefleet-peers"))
    args = parser.parse_args()
    leads = {}
    with mock(args.cache) as root:
        for workload in args.workloads:
            rows = {name: [] for name in ["truefleet", *(PEERS if args.all else [WORKLOADS[workload][4]])]}
            for _ in range(args.repeat):
                for name, runs in rows.items():
                    runs.append(ours(root, workload) if name == "truefleet" else peer(root, args.cache, workload, name))
            cpu = {name: statistics.median(run[0] for run in runs) for name, runs in rows.items()}
            for name, runs in rows.items():
                print(f"{workload:7} {name:16} {cpu[name]:7.3f} s CPU {max(run[1] for run in runs):5.0f} MB")
            mine = max(cpu.pop("truefleet"), 0.001)
            leads[workload] = min(cpu.values()) / mine
    print(", ".join(f"{name} {lead:.1f}x (wanted {WORKLOADS[name][5]}x)" for name, lead in leads.items()))
    return 0 if all(lead >= WORKLOADS[name][5] for name, lead in leads.items()) else 1


if __name__ == "__main__":
    sys.exit(main())
