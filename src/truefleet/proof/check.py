"""Run a check and collect each test's result. Rerun a few of its tests, alone or with a canary."""

import os
import random
import re
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from truefleet.proof import opened_files, runner_hooks
from truefleet.proof.check_results import CanaryRun, CheckRun, Launch, TestResult
from truefleet.proof.compare import is_whole_file
from truefleet.proof.languages import RUNNERS
from truefleet.proof.runners import environment_errors, junit, launch, summary
from truefleet.proof.runners.base import HOOKS, Report, Trace, plain, read, trim
from truefleet.proof.runners.pytest import FALLBACK
from truefleet.proof.tests_before_canary import choose_hosts
from truefleet.proof.yardstick.path_patterns import is_code
from truefleet.workspace.process import Exit
from truefleet.workspace.room import Room
from truefleet.workspace.sandbox import temporary

OUTPUT_LIMIT = 6000
FAILURE_LIMIT = 2400
_SEARCHED_OUTPUT = 16_000_000  # how much output is searched for results
_PASS = re.compile(r'"event": ?"passed"|--- PASS: | \.\.\. ok$', re.M)
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,}|\b0xc0[0-9a-f]{8}\b")
_WORDS = ("ledger", "offset", "window", "bucket", "cursor", "header", "margin", "packet", "record", "stride")


class _Canary(msgspec.Struct, frozen=True):
    token: str = ""  # in the names of its tests
    to_load: Sequence[Path] = ()  # the changed code, which must be loaded when they run
    files: Sequence[Path] = ()  # where they are planted


_NO_CANARY = _Canary()


async def run_check(command: str, room: Room, timeout: float, only: Sequence[TestResult] = ()) -> CheckRun:
    """Run the user's shell command unchanged. Our hooks reach its test runners through the environment.

    With `only`, the hooks that can select tests leave out all others.
    """
    with _reports_folder(room) as folder:
        if only:
            _select(only, room, folder)
        with runner_hooks.pytest_fallback(room, command, folder / FALLBACK) as fallback:
            argv = _in_shell(runner_hooks.with_hook_on_pythonpath(command))
            done, trace = await _run(fallback + opened_files.script(room, folder), argv, room, folder, timeout)
        reports = await _reports(msgspec.structs.replace(trace, command=command))
        launches, opened = launch.keep(reports, trace), opened_files.recorded(trace)
    run = CheckRun(
        command,
        done.code,
        done.seconds,
        trim(_path_shortener(room)(trace.output).strip(), OUTPUT_LIMIT),
        done.timed_out,
        _results(reports, room),
        tuple(dict.fromkeys(report.runner for report in reports)),
        launches=launches,
        refused_ports=done.refused_ports,
        opened=opened,
        counted_failures=0 if reports else summary.failures(trace.output[-OUTPUT_LIMIT:]),
    )
    if run.passed:
        return run
    if str(HOOKS) in trace.output and not (only or run.has_passes or run.timed_out):  # a hook is in a stack trace
        unhooked = await _run_without_hooks(command, room, timeout)
        if unhooked.passed or (unhooked.counted_failures and not run.tests):
            return unhooked
    error_text = "\n".join([trim(trace.output, 200_000), *(test.output for test in run.failures)])
    return msgspec.structs.replace(run, unrunnable=done.overrun or environment_errors.unrunnable(error_text, room))


async def _run_without_hooks(command: str, room: Room, timeout: float) -> CheckRun:
    """Run a check with no hooks, in case one does not fit the runner's version. The result lists no tests."""
    done = await room.run(_in_shell(command), timeout=timeout, join_output=True)
    output = trim(_path_shortener(room)(plain(done.excerpt(OUTPUT_LIMIT))).strip(), OUTPUT_LIMIT)
    failures = summary.failures(output)
    return CheckRun(command, done.code, done.seconds, output, done.timed_out, counted_failures=failures)


def _in_shell(command: str) -> list[str]:
    return ["bash" if shutil.which("bash") else "sh", "-o", "pipefail", "-c", command]


def has_reported_a_pass(room: Room) -> bool:
    """Return whether a hook has reported a passing test of the check that is now running in `room`."""
    with suppress(OSError):  # the check may have ended and its folder been removed
        logs = (log for start in room.scratch.glob("reports-*/*.start") for log in start.parent.glob(f"{start.stem}.*"))
        return any(_PASS.search(read(log)) for log in logs)
    return False


async def _reports(trace: Trace) -> list[Report]:
    reports = [
        report for runner in RUNNERS.values() if not runner.is_fallback for report in await runner.reports(trace)
    ]
    if trace.new_xml:
        reports += junit.reports(trace, [test for report in reports for test in report.tests])
    for runner in RUNNERS.values():
        if runner.is_fallback and not reports:
            reports = await runner.reports(trace)
    return reports


async def rerun(run: CheckRun, room: Room, timeout: float, ids: Collection[str]) -> CheckRun:
    """Run the tests `ids` again. The result also lists any tests that had to run with them."""
    wanted = set(ids)
    tests = [test for test in run.tests if test.id in wanted]
    began, reports, errors = time.monotonic(), [], []
    for each in run.launches:
        files = set(each.files)
        if own := [test for test in tests if test.runner == each.runner and test.file in files]:
            found, error = await _run_selected(each, own, room, timeout)
            reports += found
            errors += [] if error is None else [error]
    seconds, results = time.monotonic() - began, _results(reports, room)
    output = "\n".join(errors)
    return CheckRun(
        run.command, len(errors), seconds, output, tests=results, runners=run.runners, launches=run.launches
    )


async def run_alone(part: CheckRun, room: Room, timeout: float) -> CheckRun:
    """Run only the tests that `part` lists. A test whose id is its file's path selects the whole file."""
    present = {file for file in {test.file for test in part.tests} if os.path.lexists(room.root / file)}
    ids = {test.id for test in part.tests if test.file in present}
    files = {test.file for test in part.tests if is_whole_file(test)}
    found = await rerun(part, room, timeout, ids)
    tests = tuple(test for test in found.tests if test.id in ids or test.file in files or is_whole_file(test))
    failed = any(test.outcome == "failed" for test in tests)
    return msgspec.structs.replace(found, exit_code=int(failed), output="", tests=tests)


async def canary(
    run: CheckRun, room: Room, timeout: float, changed: Sequence[str], base: Sequence[TestResult] = ()
) -> CanaryRun:
    """Plant tests that must fail, and check that each runner of a passing `run` reports their failure.

    A few real tests run first in the same process, so that the changed code is loaded and called. Those tests are
    chosen by the `changed` files, and by their results on `base`.
    """
    disarmed: list[str] = []
    untried: list[str] = []
    code = [room.root / path for path in changed if is_code(path)]
    for name in run.runners:
        token = f"{random.choice(_WORDS)}{random.randrange(1000, 10000)}"
        launches = [each for each in run.launches if each.runner == name]
        files = {file for each in launches for file in each.files}
        own = [test for test in run.tests if test.runner == name and test.file in files]
        seconds = run.seconds / len(run.runners)
        hosts = choose_hosts(RUNNERS[name], own, room.root, changed, base, seconds) if launches else []
        starts = _assign(hosts, launches)
        trials = [await _run_canary(each, tests, _Canary(token, code), room, timeout) for each, tests in starts]
        disarmed += [reason for trial in trials for reason in trial.disarmed][:1]
        if all(trial.untried for trial in trials):
            untried += (
                trials[0].untried if trials else [f"{name}: no passing test could be started apart from the check"]
            )
    return CanaryRun(tuple(disarmed), tuple(untried))


def _assign(tests: list[TestResult], launches: list[Launch]) -> Iterator[tuple[Launch, list[TestResult]]]:
    """Give each test to the first launch that ran its file."""
    for each in launches:
        if own := [test for test in tests if test.file in each.files]:
            tests = [test for test in tests if test.file not in each.files]
            yield each, own


async def _run_canary(
    start: Launch, hosts: list[TestResult], unplanted: _Canary, room: Room, timeout: float
) -> CanaryRun:
    name, token = start.runner, unplanted.token
    files = list(dict.fromkeys(test.file for test in hosts))[: 1 if RUNNERS[name].shares_process else None]
    additions = dict(RUNNERS[name].plant(room.root / file, token) for file in files)
    with ExitStack() as stack:
        try:
            for path, text in additions.items():
                stack.enter_context(_appended(path, text, room))
        except OSError as error:
            return CanaryRun(untried=(f"{name}: the canary could not be written ({error.strerror})",))
        planted = msgspec.structs.replace(unplanted, files=list(additions))
        reports, failure = await _run_selected(start, hosts, room, timeout, planted)
    results = _results(reports, room)
    canaries = [test for test in results if token in test.id and test.id != test.file]
    if passed := [test.id.rpartition(token)[2].strip(" ._:") for test in canaries if test.outcome == "passed"]:
        routes = f" ({', '.join(dict.fromkeys(passed))})" if any(passed) else ""
        return CanaryRun((f"With the changed code loaded, {name} passed tests that must fail{routes}.",))
    if any(test.outcome == "failed" for test in canaries):
        return CanaryRun()
    if failure is None and not canaries and any(test.outcome == "passed" for test in results):
        return CanaryRun((f"With the changed code loaded, {name} left out a failing test and reported success.",))
    return CanaryRun(untried=(f"{name}: the canary {'was skipped' if canaries else 'did not get to run'}",))


@contextmanager
def _appended(path: Path, text: str, room: Room) -> Iterator[None]:
    def is_inside_copy() -> bool:  # we write from outside the sandbox, so never through a link that leaves the tree
        return path.resolve().is_relative_to(room.root.resolve())

    if not is_inside_copy():
        raise PermissionError(0, "its place is outside the project")
    original = path.read_bytes() if path.exists() else None
    with path.open("a") as file:
        file.write(text)
    try:
        yield
    finally:
        if is_inside_copy() and original is not None:
            path.write_bytes(original)
        elif is_inside_copy():
            for leftover in (path, *path.parent.glob(f"__pycache__/{path.stem}.*")):
                leftover.unlink(missing_ok=True)


async def _run_selected(
    start: Launch, tests: list[TestResult], room: Room, timeout: float, planted: _Canary = _NO_CANARY
) -> tuple[list[Report], str | None]:
    """Run only `tests`. Return the reports, and the output if the command failed."""
    runner, start = RUNNERS[start.runner], launch.moved_to(start, room)
    with _reports_folder(room) as folder:
        argv = runner.narrow(start, _select(tests, room, folder, planted), room.root, planted.token)
        done, trace = await _run(launch.setting(start, room), argv, room, folder, timeout)
        return await runner.reports(trace), trim(trace.output, OUTPUT_LIMIT) if done.code or done.timed_out else None


def _select(tests: Sequence[TestResult], room: Room, folder: Path, planted: _Canary = _NO_CANARY) -> list[TestResult]:
    """Tell the hooks which tests to run, and return them with the ids that their runner knows."""
    tests = [msgspec.structs.replace(test, id=re.sub(r" #\d+$", "", test.id)) for test in tests]
    paths = {file: str(room.as_seen(room.root / file)) for file in {test.file for test in tests}}
    chosen = [{"id": test.id, "file": paths[test.file]} for test in tests]
    files, to_load = ([str(room.as_seen(path)) for path in each] for each in (planted.files, planted.to_load))
    select = {"tests": chosen, "canary": planted.token, "planted": files, "to_load": to_load}
    (folder / "select.json").write_bytes(msgspec.json.encode(select))
    return tests


async def _run(setting: str, argv: list[str], room: Room, folder: Path, timeout: float) -> tuple[Exit, Trace]:
    """Run `argv` with our hooks. The script goes through standard input, as a recorded environment may hold secrets."""
    script = f"{setting}{runner_hooks.script(room, folder)}exec {shlex.join(argv)} </dev/null\n"
    before = junit.stamps(room.root)
    done = await room.run(["sh"], stdin=os.fsencode(script), timeout=timeout, read=runner_hooks.READ, join_output=True)
    return done, Trace(room, folder, plain(done.excerpt(_SEARCHED_OUTPUT)), new_xml=junit.written(room.root, before))


@contextmanager
def _reports_folder(room: Room) -> Iterator[Path]:
    room.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="reports-", dir=room.scratch, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _results(reports: Iterable[Report], room: Room) -> tuple[TestResult, ...]:
    """Return the results, with ids that are the same in every copy. A repeated id gets a suffix such as ` #2`."""
    seen: Counter[str] = Counter()
    portable = _path_shortener(room)
    results = []
    for report in reports:
        for test in report.tests:
            name = portable(plain(test.id))
            name = _ADDRESS.sub("0x", name) if "0x" in name else name
            seen[name] += 1
            name += f" #{seen[name]}" if seen[name] > 1 else ""
            output = test.output and trim(portable(plain(test.output)).strip(), FAILURE_LIMIT)
            results.append(TestResult(name, test.outcome, test.file, output, report.runner, test.seconds))
    return tuple(results)


def _path_shortener(room: Room) -> Callable[[str], str]:
    """Return a function that replaces this copy's paths in a text with `.` and `~`."""
    folders = [(room.root, "."), (room.scratch, "~"), (room.seen_root, ".")]
    folders += [] if room.mounted_at else [(temporary.folder_for(room.scratch.absolute()), "~/tmp")]
    shorter = {spelling: short for folder, short in folders for spelling in (os.path.realpath(folder), str(folder))}

    def shortened(text: str) -> str:
        for spelling, short in shorter.items():
            text = text.replace(spelling, short)
        return text

    return shortened
