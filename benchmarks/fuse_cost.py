"""Measures `fuse --write` beside one plain run of the suite: `python -m benchmarks.fuse_cost`.

The project is made up. Each sub-task fixes one module and adds a test, and each module has a test that uses the CPU.
"""

import argparse
import ctypes
import json
import os
import tempfile
from pathlib import Path

from benchmarks.proof_cost import PR_SET_CHILD_SUBREAPER, TRUEFLEET, git, measure

CHECK = "python -m pytest -q"
TEST = """import time

from part{n} import double{n}


def test_zero():
    until = time.process_time() + {seconds}
    while time.process_time() < until:
        assert double{n}(0) == 0
"""
AGENT = """n=$(grep -o 'Fix part[0-9]*' | head -1 | tr -dc 0-9)
sed -i 's/3 \\* x/2 * x/' part$n.py
printf 'from part%s import double%s\\n\\n\\ndef test_two():\\n    assert double%s(2) == 4\\n' $n $n $n > test_new$n.py
echo Fixed.
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subtasks", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=20, help="the CPU time of the whole suite")
    args = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)

    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as project:
        env = os.environ | {"TRUEFLEET_HOME": home, "PATH": f"{TRUEFLEET.parent}{os.pathsep}{os.environ['PATH']}"}
        Path(project, "agent.sh").write_text(AGENT)
        for n in range(args.subtasks):
            Path(project, f"part{n}.py").write_text(f"def double{n}(x):\n    return 3 * x\n")
            Path(project, f"test_part{n}.py").write_text(TEST.format(n=n, seconds=args.seconds / args.subtasks))
        for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            git(project, *command)
        plain, _, _ = measure(["bash", "-c", CHECK], project, env)
        subtasks = json.dumps([f"Fix part{n}" for n in range(args.subtasks)])
        flags = ["--mode", "fanout", "--subtasks", subtasks, "--engine", "cmd:sh agent.sh", "--check", CHECK, "--json"]
        cpu, _, output = measure([TRUEFLEET, "fuse", "--write", *flags], project, env)
    verdict = json.loads(output)["verdict"]
    print(f"The suite takes {plain:.1f} s of CPU, and the run {cpu:.1f} s: {cpu / plain:.1f}x ({verdict})")


if __name__ == "__main__":
    main()
