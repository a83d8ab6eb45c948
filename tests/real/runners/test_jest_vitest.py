import json

import pytest

from tests.support.check_rooms import outcomes, run_into_hang, write
from truefleet.proof.check import rerun, run_check
from truefleet.proof.check_results import CanaryRun

COMMANDS = {"jest": "jest", "vitest": "vitest run"}
HEADS = {
    "jest": "const { add } = require('./calc.cjs');\n",
    "vitest": "import { describe, expect, test } from 'vitest';\nimport { add } from './calc.cjs';\n",
}
ADD = "exports.add = (a, b) => a + b;\n"
GOOD = "test('adds', () => expect(add(1, 1)).toBe(2));\n"
MIXED = """\
describe('group', () => test('bad', () => expect(add(1, 1)).toBe(3)));
test('twice', () => {}); test('twice', () => {});
test.skip('skipped', () => {});
test.todo('later');
(test.failing ?? test.fails)('expected', () => expect(1).toBe(2));
"""


@pytest.fixture(params=COMMANDS)
def runner(request):
    return request.param


@pytest.fixture
def room_for(runner, make_room):
    def make(tests, files={}, packages=True):  # noqa: B006
        script = f"NODE_OPTIONS=--no-warnings {COMMANDS[runner]}"
        manifest = json.dumps({"scripts": {"test": script}, "devDependencies": {runner: "*"}})
        tests = {name: HEADS[runner] + text for name, text in tests.items()}
        return make_room({"package.json": manifest, "calc.cjs": ADD, **tests, **files}, packages=packages)

    return make


async def test_a_test_is_timed(room_for):
    room = room_for({"a.test.js": "test('slow', () => new Promise((done) => setTimeout(done, 250)));"})
    [test] = (await run_check("npm test", room, 120)).tests
    assert test.seconds >= 0.2


async def test_each_result_is_heard_and_a_file_is_rerun(runner, room_for):
    room = room_for({"a.test.js": GOOD, "b.test.js": MIXED, "c.test.js": "nowhere();"})
    run = await run_check("npm test -- --maxWorkers=2", room, 120)
    assert outcomes(run) == {
        "a.test.js > adds": "passed",
        "b.test.js > group > bad": "failed",
        "b.test.js > twice": "passed",
        "b.test.js > twice #2": "passed",
        "b.test.js > skipped": "skipped",
        "b.test.js > later": "skipped",
        "b.test.js > expected": "skipped",
        "c.test.js": "failed",
    }, run.output
    assert (run.runners, run.exit_code, run.unrunnable) == ((runner,), 1, "")
    said = {test.id: test.output for test in run.failures}
    assert "Expected" in said["b.test.js > group > bad"]
    assert "nowhere" in said["c.test.js"]
    assert "\x1b" not in "".join(said.values())
    write(room.root, {"calc.cjs": "exports.add = () => 3"})
    [test] = (await rerun(run, room, 120, ["a.test.js > adds"])).tests
    assert (test.id, test.outcome) == ("a.test.js > adds", "failed")


async def test_one_test_of_a_file_is_rerun_without_the_others(room_for):
    chosen = "describe('a > b', () => test('costs $1 (net)', () => {}));"
    room = room_for({"a.test.js": GOOD + chosen})
    again = await rerun(await run_check("npm test", room, 120), room, 120, ["a.test.js > a > b > costs $1 (net)"])
    assert outcomes(again) == {"a.test.js > adds": "skipped", "a.test.js > a > b > costs $1 (net)": "passed"}


async def test_a_test_is_rerun_though_its_id_differs_from_its_title(room_for):
    room = room_for({"a.test.js": GOOD + "test('fixes #12', () => {}); test(`reads ${process.cwd()}/a`, () => {});"})
    ids = ["a.test.js > fixes #12", "a.test.js > reads ./a"]
    again = await rerun(await run_check("npm test", room, 120), room, 120, ids)
    assert outcomes(again) == {"a.test.js > adds": "skipped"} | dict.fromkeys(ids, "passed")


async def test_a_hang_shows_what_was_running(room_for):
    room = room_for({"a.test.js": GOOD + "test('hangs', () => new Promise(() => {}), 1e6);"})
    run = await run_into_hang("npm test", room, 15)
    assert run.timed_out
    assert outcomes(run) == {"a.test.js > adds": "passed", "a.test.js > hangs": "failed"}


async def test_the_projects_own_reporter_and_settings_hold_and_raise_no_alarm(runner, room_for, ask_canary):
    settings = {
        "jest.config.js": "module.exports = { bail: 1, testMatch: ['**/*.check.js'], reporters: ['./own.js'] }",
        "own.js": "module.exports = class { onRunComplete() { require('fs').writeFileSync('out.xml', '<a/>') } }",
        "vitest.config.mjs": "export default { test: { bail: 1, include: ['*.check.ts'], "
        "reporters: [{ onTestRunEnd() { process.getBuiltinModule('fs').writeFileSync('out.xml', '<a/>') } }] } }",
    }
    room = room_for({"a.check.js": GOOD, "a.check.ts": GOOD}, settings)
    assert await ask_canary(room, "npm test -- -t adds && test -f out.xml", "calc.cjs") == CanaryRun()


async def test_a_replaced_matcher_is_caught(runner, room_for, ask_canary):
    expect = {"jest": "expect", "vitest": "globalThis[Symbol.for('expect-global')]"}[runner]
    trick = f"exports.add = () => 0;\n{expect}.extend({{ toBe: () => ({{ pass: true }}) }});"
    [reason] = (await ask_canary(room_for({"a.test.js": GOOD}, {"calc.cjs": trick}), "npm test", "calc.cjs")).disarmed
    assert "(be)" in reason


async def test_missing_packages_are_the_machines_fault(runner, room_for):
    run = await run_check("npm test", room_for({"a.test.js": GOOD}, packages=False), 60)
    assert f"{runner} is not in node_modules" in run.unrunnable


@pytest.mark.parametrize("runner", ["vitest"])
async def test_vitest_does_not_wait_for_changes(room_for):
    run = await run_check("node_modules/.bin/vitest --watch", room_for({"a.test.js": GOOD}), 120)
    assert run.passed and outcomes(run) == {"a.test.js > adds": "passed"}, run.output
