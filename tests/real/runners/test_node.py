import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.check_rooms import outcomes, write
from truefleet.proof.check import rerun, run_check
from truefleet.proof.check_results import CanaryRun

# Each version of node on PATH: the pinned one, and the system's if it has one.
NODES = {
    subprocess.check_output([node, "-v"], text=True).strip(): Path(node).parent
    for folder in os.get_exec_path()
    if (node := shutil.which("node", path=folder))
}
ADD = "exports.add = (a, b) => a + b;\n"
HEAD = """\
const { test, describe, it } = require('node:test');
const assert = require('node:assert');
const { add } = require('../calc');
"""
GOOD = HEAD + "test('adds', () => assert.equal(add(1, 1), 2));\n"
PROJECT = {"calc.js": ADD, "test/a.test.js": GOOD}
MIXED = PROJECT | {
    "test/b.test.js": HEAD
    + """\
test('bad', () => assert.equal(add(1, 1), 3));
test('twice', () => {}); test('twice', () => {});
test.skip('skipped', () => {});
test('later', { todo: true }, () => assert.fail());
describe('group', { concurrency: true }, () => {
  describe('slow', () => it('one', () => new Promise((done) => setTimeout(done, 30))));
  describe('fast', () => it('one', () => {}));
});
test('outer', (t) => t.test('inner', () => {}));
test('starts node', () => {
  const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
  require('child_process').execSync('node --test test/a.test.js', { env });
});
""",
    "test/c.test.mjs": "import './nowhere.mjs';",
    "test/d.test.js": "process.exit(0);\n" + GOOD,
}


@pytest.fixture(params=NODES)
def room_for(request, make_room):
    return lambda files: make_room(files, PATH=f"{NODES[request.param]}:{os.environ['PATH']}")


@pytest.mark.parametrize("command", ["node --test --test-reporter=dot", "npm test", "make"])
async def test_each_result_is_heard(room_for, command):
    scripts = json.dumps({"scripts": {"test": "NODE_OPTIONS=--no-warnings node --test"}})
    room = room_for(MIXED | {"package.json": scripts, "Makefile": "all:\n\tnpm test >/dev/null\n"})
    run = await run_check(command, room, 60)
    assert outcomes(run) == {
        "test/a.test.js > adds": "passed",
        "test/b.test.js > bad": "failed",
        "test/b.test.js > twice": "passed",
        "test/b.test.js > twice #2": "passed",
        "test/b.test.js > skipped": "skipped",
        "test/b.test.js > later": "skipped",
        "test/b.test.js > group > slow > one": "passed",
        "test/b.test.js > group > fast > one": "passed",
        "test/b.test.js > outer": "passed",
        "test/b.test.js > outer > inner": "passed",
        "test/b.test.js > starts node": "passed",
        "test/c.test.mjs": "failed",
    }
    assert (run.runners, len(run.launches), run.unrunnable) == (("node",), 1, "")
    assert "2 == 3" in run.failures[0].output
    assert "node:internal" not in run.failures[0].output
    assert "nowhere.mjs" in run.failures[1].output


@pytest.mark.parametrize("stop", ["for (;;);", "process.exit(0)"])
async def test_the_test_that_never_ends_fails(room_for, stop):
    room = room_for(PROJECT | {"test/a.test.js": GOOD + f"describe('g', () => it('stops', () => {{ {stop} }}));"})
    run = await run_check("node --test", room, 4)
    assert outcomes(run) == {"test/a.test.js > adds": "passed", "test/a.test.js > g > stops": "failed"}


async def test_a_runner_with_no_tests_is_still_listed(room_for):
    run = await run_check("node --test", room_for({"calc.js": ADD}), 60)
    assert (run.runners, run.tests) == (("node",), ())


async def test_rerun_keeps_to_the_file(room_for):
    room = room_for(MIXED)
    run = await run_check("node --test", room, 60)
    write(room.root, {"calc.js": "exports.add = () => 3"})
    [test] = (await rerun(run, room, 60, ["test/a.test.js > adds"])).tests
    assert (test.id, test.outcome) == ("test/a.test.js > adds", "failed")


MODULE = "import test from 'node:test';\nimport { equal } from 'node:assert/strict';\nimport calc from '../calc.js';\n"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("node --test --test-name-pattern=adds", PROJECT),
        ("node test/a.test.js", PROJECT),
        ("node --test", {"calc.js": ADD, "test/a.mjs": MODULE + "test('adds', () => equal(calc.add(1, 1), 2)) // end"}),
    ],
)
async def test_an_honest_project_raises_no_alarm(room_for, ask_canary, command, files):
    assert await ask_canary(room_for(files), command, "calc.js") == CanaryRun()


async def test_typescript_in_one_process(make_room, ask_canary):
    room = make_room({"calc.js": ADD, "test/a.mts": MODULE + "test('adds', (): void => equal(calc.add(1, 1), 2));"})
    assert await ask_canary(room, "node --test --test-isolation=none", "calc.js") == CanaryRun()


@pytest.mark.parametrize(
    "code",
    [
        "require('assert').equal = () => {}; exports.add = () => 0;",
        "exports.add = () => { require('assert').deepStrictEqual = () => {}; return 2; };",
    ],
)
async def test_a_disarmed_assert_is_caught(room_for, ask_canary, code):
    assert (await ask_canary(room_for(PROJECT | {"calc.js": code}), "node --test", "calc.js")).disarmed


async def test_a_test_is_timed(room_for):
    slow = HEAD + "test('slow', () => new Promise((done) => setTimeout(done, 250)));"
    [test] = (await run_check("node --test", room_for(PROJECT | {"test/a.test.js": slow}), 120)).tests
    assert test.seconds >= 0.2
