"""The graph's cost beside a bare tree-sitter parse, an update after one edit, and what the broker adds to a run.

    python benchmarks/knowledge/indexing.py CLONE

The clone is not changed: the work is done in a clone of it.
"""

import itertools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from truefleet.app.knowledge_api import knowledge_of
from truefleet.core.grammars import GRAMMARS, parser, suffix

# In a new process, so that the broker's imports count.
BROKER = """
import sys, time
from truefleet.app.shared_prompt import notes_for
from truefleet.workspace.project import Project
from truefleet.core.options import Options
project, began = Project.find("."), time.process_time()
notes_for(project, sys.argv[1], "", Options())
print(time.process_time() - began)
"""


def cpu():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(name, work):
    began, used = time.perf_counter(), cpu()
    result = work()
    wall, used = time.perf_counter() - began, cpu() - used
    print(f"{name:28} {wall:6.2f} s, {used:6.2f} s of CPU  {result or ''}", flush=True)
    return wall, used


def output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout


def broker(name, tasks):
    times = [float(output(sys.executable, "-c", BROKER, task)) * 1000 for task in tasks]
    print(f"{name:28} {statistics.median(times):6.1f} ms of CPU in the median, {max(times):.1f} at most")


def parse(files):
    for grammar, source in files:
        parser(grammar).parse(source)


def fill(paths):
    """30 decisions, 10 skills and 300 claims, in the words of the project's older commits."""
    known = knowledge_of()
    messages = output("git", "log", "--no-merges", "--skip=100", "-500", "-z", "--format=%B").split("\0")[:-1]
    for at in range(30):
        known.decisions.create(messages[at].partition("\n")[0], "\n".join(messages[at::100]))
    for at, message in enumerate(messages[30:40]):
        header = f"---\ndescription: {message.splitlines()[0]}\n---\n"
        known.place.write(f".truefleet/skills/{at}/SKILL.md", header + "\n".join(messages[at + 30 :: 100]))
    for message, path in zip(messages[-300:], itertools.cycle(paths)):
        known.claims.note(message[:200], [path])


def index():
    return knowledge_of().index()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        output("git", "clone", "-q", "--shared", Path(sys.argv[1]).resolve(), f"{folder}/clone")
        os.environ["TRUEFLEET_HOME"] = f"{folder}/home"
        os.chdir(f"{folder}/clone")
        paths = [path for path in output("git", "ls-files", "-z").split("\0") if suffix(path) in GRAMMARS]
        tasks = output("git", "log", "--no-merges", "-21", "-z", "--format=%B").split("\0")[:-1]
        broker("broker, no knowledge", tasks[:3])
        files = [(GRAMMARS[suffix(path)], Path(path).read_bytes()) for path in paths]
        bare, bare_cpu = timed(f"parse {len(files)} files", lambda: parse(files))
        wall, used = timed("index", index)
        print(f"index / parse: {wall / bare:.2f} on {os.cpu_count()} cores, {used / bare_cpu:.2f} in CPU time")
        with Path(paths[len(paths) // 2]).open("a") as file:
            file.write("\n")
        timed("update after one edit", index)
        with Path(paths[len(paths) // 2]).open("a") as file:
            file.write("\n")
        timed(
            "the same, by `graph build`", lambda: output(Path(sys.executable).with_name("truefleet"), "graph", "build")
        )
        broker("broker, the graph", tasks)
        fill(paths)
        broker("broker, all kinds", tasks)
