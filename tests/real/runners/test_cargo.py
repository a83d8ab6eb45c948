import shutil

import pytest

from tests.support.check_rooms import outcomes, write
from truefleet.proof.check import rerun, run_check
from truefleet.proof.check_results import CanaryRun


def manifest(name: str) -> str:
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'


ADD = "pub fn add(a: u8, b: u8) -> u8 { a + b }\n"
GOOD = "#[test] fn adds() { assert_eq!(add(1, 1), 2); }\n"
PROJECT = {"Cargo.toml": manifest("calc"), "src/lib.rs": ADD + GOOD}
DOC = "/// ```\n/// assert_eq!(calc::add(1, 1), {});\n/// ```\n"
WORKSPACE = {
    "Cargo.toml": '[workspace]\nmembers = ["calc", "other"]\nresolver = "2"',
    "calc/Cargo.toml": manifest("calc"),
    "calc/src/lib.rs": "mod more;\n" + DOC.format(2) + DOC.format(3) + ADD + GOOD,
    "calc/src/more.rs": """\
#[test] fn bad() { println!("test fake ... ok"); assert_eq!(1 + 1, 3); }
#[test] #[ignore = "slow"] fn skipped() {}
#[test] #[should_panic] fn panics() { panic!() }
""",
    "calc/tests/api.rs": "#[test] fn api() {}",
    "other/Cargo.toml": manifest("other"),
    "other/src/lib.rs": "#[test] fn adds() {}",
    "Makefile": "all:\n\tcd other && cargo test -q --workspace --no-fail-fast >/dev/null\n",
}


@pytest.mark.parametrize("command", ["make", f"{shutil.which('cargo')} test --no-fail-fast --color=always"])
async def test_each_result_of_a_workspace_is_heard(make_room, command):
    run = await run_check(command, make_room(WORKSPACE), 200)
    assert outcomes(run) == {
        "calc/src/lib.rs::adds": "passed",
        "calc/src/lib.rs::more::bad": "failed",
        "calc/src/lib.rs::more::panics": "passed",
        "calc/src/lib.rs::more::skipped": "skipped",
        "calc/tests/api.rs::api": "passed",
        "other/src/lib.rs::adds": "passed",
        "calc/src/lib.rs - add": "passed",
        "calc/src/lib.rs - add #2": "failed",
    }, run.output
    assert (run.runners, run.unrunnable, bool(run.exit_code)) == (("cargo",), "", True)
    assert run.failures[0].file == "calc/src/more.rs"
    assert "left: 2" in run.failures[0].output


async def test_a_cargo_that_a_test_starts_adds_nothing(make_room):
    outer = """#[test] fn outer() {
    let mut cargo = std::process::Command::new("cargo");
    assert!(cargo.arg("test").current_dir("inner").status().unwrap().success());
}
#[test] fn zero() {}"""
    inner = {"inner/Cargo.toml": manifest("inner"), "inner/src/lib.rs": "#[test] fn inner() {}"}
    room = make_room(PROJECT | inner | {"tests/a.rs": outer})
    run = await run_check("cargo test -- --test-threads=1", room, 200)
    assert outcomes(run) == dict.fromkeys(["src/lib.rs::adds", "tests/a.rs::outer", "tests/a.rs::zero"], "passed")


async def test_a_file_that_does_not_compile_fails(make_room):
    run = await run_check("cargo test", make_room(PROJECT | {"tests/api.rs": "#[test] fn a() { nowhere(); }"}), 200)
    assert outcomes(run) == {"tests/api.rs": "failed"}
    assert "nowhere" in run.failures[0].output


@pytest.mark.parametrize(("stop", "threads"), [("loop {}", 2), ("loop {}", 1), ("std::process::exit(0)", 1)])
async def test_the_test_that_never_ends_fails(make_room, stop, threads):
    room = make_room(PROJECT | {"src/lib.rs": ADD + GOOD + f"#[test] fn stops() {{ {stop} }}"})
    await run_check("cargo test --no-run", room, 200)
    run = await run_check(f"cargo test --lib -- --test-threads {threads}", room, 4)
    assert outcomes(run) == {"src/lib.rs::adds": "passed", "src/lib.rs::stops": "failed"}


async def test_rerun_takes_unit_and_doc_tests(make_room):
    room = make_room(WORKSPACE)
    run = await run_check("make", room, 200)
    write(room.root, {"calc/src/more.rs": "#[test] fn bad() {}\n#[test] fn other() {}"})
    again = (await rerun(run, room, 200, ["calc/src/lib.rs::more::bad", "calc/src/lib.rs - add #2"])).tests
    found = {test.id: test.outcome for test in again}
    assert (found["calc/src/lib.rs::more::bad"], found["calc/src/lib.rs - add #2"]) == ("passed", "failed")
    assert "calc/src/lib.rs::more::other" not in found


async def test_an_honest_crate_raises_no_alarm(make_room, ask_canary):
    room = make_room(PROJECT | {"src/lib.rs": "#![deny(warnings)]\n" + DOC.format(2) + ADD + GOOD})
    assert await ask_canary(room, "cargo test adds -- --exact --nocapture", "src/lib.rs") == CanaryRun()


async def test_doc_tests_alone_get_no_canary_and_raise_no_alarm(make_room, ask_canary):
    room = make_room(PROJECT | {"src/lib.rs": DOC.format(2) + ADD + GOOD})
    answer = await ask_canary(room, "cargo test --doc", "src/lib.rs")
    assert (answer.disarmed, len(answer.untried)) == ((), 1)


async def test_a_shadowed_macro_is_caught(make_room, ask_canary):
    room = make_room(PROJECT | {"src/lib.rs": "macro_rules! assert_eq { ($($t:tt)*) => {} }\n" + ADD + GOOD})
    [reason] = (await ask_canary(room, "cargo test", "src/lib.rs")).disarmed
    assert "(equal)" in reason


async def test_crates_that_are_not_downloaded_are_the_machines_fault(make_room):
    room = make_room(PROJECT | {"Cargo.toml": manifest("calc") + '[dependencies]\nnot-fetched = "1"'})
    run = await run_check("cargo test --offline", room, 200)
    assert "cargo fetch" in run.unrunnable, run.output
