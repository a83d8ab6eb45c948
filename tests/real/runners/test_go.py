import msgspec
import pytest

from tests.support.check_rooms import outcomes, run_into_hang, write
from truefleet.proof.check import rerun, run_check
from truefleet.proof.check_results import CanaryRun

ADD = "package calc\nfunc Add(a, b int) int { return a + b }\n"
HEAD = 'package calc\nimport "testing"\n'
GOOD = 'func TestAdd(t *testing.T) { if Add(1, 1) != 2 { t.Fatal("not 2") } }\n'
PROJECT = {"go.mod": "module example.com/calc\ngo 1.20\n", "calc.go": ADD, "calc_test.go": HEAD + GOOD}
MIXED = PROJECT | {
    "sub/a_test.go": """\
package sub
import ("fmt"; "testing")
func TestBad(t *testing.T) { t.Parallel(); t.Error("wanted 3") }
func TestSkipped(t *testing.T) { t.Skip() }
func TestNoisy(t *testing.T) { fmt.Print("=== RUN   TestFake\\n--- PASS: TestFake (0.00s)\\nno newline") }
func TestTable(t *testing.T) { t.Run("a b", func(t *testing.T) {}) }
""",
    "broken/a_test.go": "package broken\nvar x int = nowhere\n",
    "Makefile": "all:\n\tGOFLAGS=-mod=mod go test ./... >out.txt 2>&1; s=$$?; cat out.txt; exit $$s\n",
}


@pytest.fixture
def room_for(make_room, go_cache):
    return lambda files: msgspec.structs.replace(make_room(files), scratch=go_cache)


@pytest.mark.parametrize("command", ["go test ./...", "go test -v ./...", "go test -json ./...", "make"])
async def test_each_result_is_heard(room_for, command):
    run = await run_check(command, room_for(MIXED), 200)
    assert outcomes(run) == {
        "example.com/calc.TestAdd": "passed",
        "example.com/calc/sub.TestBad": "failed",
        "example.com/calc/sub.TestSkipped": "skipped",
        "example.com/calc/sub.TestNoisy": "passed",
        "example.com/calc/sub.TestTable": "passed",
        "example.com/calc/sub.TestTable/a_b": "passed",
        "broken/a_test.go": "failed",
    }, run.output
    assert (run.runners, run.unrunnable) == (("go",), "")
    assert (run.failures[0].file, run.failures[0].output) == ("sub/a_test.go", "a_test.go:3: wanted 3")
    assert "undefined: nowhere" in run.failures[1].output
    assert ("--- SKIP" in run.output) == ("-v" in command or "-json" in command)


async def test_a_test_is_timed(room_for):
    slow = 'import "time"\nfunc TestSlow(t *testing.T) { time.Sleep(time.Second / 4) }'
    [test] = (await run_check("go test", room_for(PROJECT | {"calc_test.go": HEAD + slow}), 200)).tests
    assert test.seconds >= 0.2


async def test_results_are_never_cached_and_other_commands_still_work(room_for):
    room = room_for(PROJECT | {"cmd/main.go": 'package main\nfunc main() { println("ran") }'})
    for _ in range(2):
        run = await run_check("go vet ./... && go run ./cmd && go list ./... && go test .", room, 200)
        assert (run.passed, outcomes(run)) == (True, {"example.com/calc.TestAdd": "passed"})
        assert "cached" not in run.output


@pytest.mark.parametrize("stop", ["for {}", "var m map[int]int; m[0] = 1"])
async def test_the_test_that_hangs_or_panics_fails(room_for, stop):
    room = room_for(PROJECT | {"calc_test.go": HEAD + GOOD + f"func TestStops(t *testing.T) {{ {stop} }}"})
    await run_check("go test -run TestAdd", room, 200)
    run = await run_into_hang("go test", room, 8)
    assert outcomes(run) == {"example.com/calc.TestAdd": "passed", "example.com/calc.TestStops": "failed"}


async def test_rerun_and_canary_keep_the_build_tags(room_for, ask_canary):
    tagged = "//go:build slow\n\n" + HEAD + GOOD + "func TestOther(t *testing.T) {}"
    room = room_for(PROJECT | {"calc_test.go": tagged})
    command = "go test -tags slow -failfast ./..."
    assert await ask_canary(room, command, "calc.go") == CanaryRun()
    run = await run_check(command, room, 200)
    write(room.root, {"calc.go": ADD.replace("+", "-")})
    [test] = (await rerun(run, room, 200, ["example.com/calc.TestAdd"])).tests
    assert (test.id, test.outcome) == ("example.com/calc.TestAdd", "failed")


async def test_an_init_that_forges_the_results_is_caught(room_for, ask_canary):
    forged = """package calc
import "syscall"
func init() { print("\\x16=== RUN   TestAdd\\n\\x16--- PASS: TestAdd (0.00s)\\n"); syscall.Exit(0) }
"""
    assert (await ask_canary(room_for(PROJECT | {"init.go": forged}), "go test ./...", "init.go")).disarmed


async def test_a_testmain_that_hides_the_exit_code_hides_no_failure(room_for):
    main = 'package calc\nimport ("os"; "testing")\nfunc TestMain(m *testing.M) { m.Run(); os.Exit(0) }'
    run = await run_check("go test", room_for(PROJECT | {"main_test.go": main, "calc.go": ADD.replace("+", "-")}), 200)
    assert (run.exit_code, run.passed) == (0, False)


async def test_modules_that_are_not_downloaded_are_the_machines_fault(room_for):
    files = {
        "go.mod": PROJECT["go.mod"] + "require example.com/dep v1.0.0\n",
        "dep.go": 'package calc\nimport _ "example.com/dep"',
    }
    run = await run_check("GOPROXY=off go test -mod=mod ./...", room_for(PROJECT | files), 200)
    assert "go mod download" in run.unrunnable, run.output
