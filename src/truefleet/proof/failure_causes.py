"""Distinguish failures caused by the machine or by our detection from those caused by the change."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.errors import Paused
from truefleet.core.text import line, some
from truefleet.proof.check_results import CheckRun
from truefleet.proof.compare import AllowedFailures, is_whole_file
from truefleet.proof.judgement import Refusal
from truefleet.proof.languages import LANGUAGES
from truefleet.proof.no_tests_yet import NOTHING_TO_RUN
from truefleet.proof.runners.base import walk
from truefleet.proof.tasks.calls import expand
from truefleet.proof.yardstick.path_patterns import is_testlike
from truefleet.workspace.room import Room

_NO_TESTS_COLLECTED = 5  # the exit code of pytest and unittest
# Connection errors of the PostgreSQL and MySQL clients, or a refused connection to their, Redis's or MongoDB's port.
_NO_SERVER = re.compile(
    r"Is the server running|Can't connect to (local )?MySQL server"
    r"|(?i:refused).*:(5432|3306|6379|27017)\b|:(5432|3306|6379|27017)\b.*(?i:refused)"
)
_PROJECT_FRAME = re.compile(r'File "\./(?!.*-packages/)([^"]+)"')
_CODE_ERROR = re.compile(r"(Import|ModuleNotFound|Syntax|Indentation|Attribute|Name|Type)Error")
_SCRIPT_CALL = re.compile(r"\b(npm|pnpm|yarn|bun) (run )?test\b|\brun_?tests\.py")
_SOURCE_LINE = re.compile(r"(?<![\w.-])([\w.-]*\w\.\w{1,4})(?::\d+|\", line \d+|\(\d+,\d+\))")
_INSTALLED = re.compile(r"site-packages|node_modules|/lib/python|/gems/")


def mark_unrunnable_if_detected(run: CheckRun, room: Room) -> CheckRun:
    """Mark a detected check as unrunnable if its runner failed before any test, and cited no line of the project."""
    if run.passed or run.tests or run.timed_out or run.unrunnable or run.exit_code == _NO_TESTS_COLLECTED:
        return run
    command = _SCRIPT_CALL.sub("", "\n".join(" ".join(call.words) for call in expand(run.command, room.cwd)))
    calls_runner = run.runners or any(re.search(language.test_call, command) for language in LANGUAGES)
    if not calls_runner or NOTHING_TO_RUN.search(run.output) or _cites_the_project(run.output, room.root):
        return run
    remedy = "Name the project's own command with --check, and its build with the setting `build`."
    return replace(
        run,
        unrunnable=f"The check was detected, and fails before any test runs: {line(run.output[-400:], 400)} {remedy}",
    )


def _cites_the_project(output: str, root: Path) -> bool:
    """Return whether `output` names a line of one of the project's files. A tool's own stack trace does not."""
    own_lines = "\n".join(each for each in output.splitlines() if not _INSTALLED.search(each))
    names = tuple(set(_SOURCE_LINE.findall(own_lines)))
    return bool(names) and any(entry.name in names for entry in walk(root, names))


def require_start(base: Sequence[CheckRun], *, are_detected: bool) -> None:
    """Raise `Paused` if a check cannot start on the old code.

    If the checks were detected, one that works is enough, since the change may not touch the rest of the project.
    """
    if are_detected and any(run.has_passes for run in base):
        return
    for run in base:
        if run.unrunnable and not run.has_passes and (are_detected or not _runs_unwritten_module(run)):
            raise Paused(f"`{run.command}` could not run on the old code, so no engine was called. {run.unrunnable}")


def _runs_unwritten_module(run: CheckRun) -> bool:
    """Return whether the check runs a missing Python module, not a test runner, that the task may be to write."""
    calls_runner = any(re.search(language.test_call, run.command) for language in LANGUAGES)
    return ": No module named " in run.output and not calls_runner


def compare_failures(base: Sequence[CheckRun], head: Sequence[CheckRun]) -> list[Refusal]:
    """Return a refusal if the change breaks a build. Raise `Paused` if a check or its build never worked."""
    for before, after in zip(base, head, strict=True):
        if before.unrunnable and not (before.tests or after.tests) and before.exit_code == after.exit_code:
            raise Paused(f"`{after.command}` could not run, before the change or after it. {before.unrunnable}")
        if error := _outside_error(before, after):
            raise Paused(
                f"`{after.command}` cannot set up its tests, before the change or after it: {error}."
                " If it works in your shell, `truefleet doctor --compare` shows what differs."
            )
        if after.build_failure and not before.build_failure:
            return [Refusal("The build fails, and did not before the change", after.build_failure)]
        if after.build_failure and not (before.passed or after.passed):
            raise Paused(
                f"`{after.command}` fails before the change and after it, and so does the build that was detected."
                f" Name the right one with the setting `build`. {line(after.build_failure, 600)}"
            )
    return []


def _outside_error(before: CheckRun, after: CheckRun) -> str:
    """Return the error with which pytest's set-up file fails on both trees, if the product has no part in it."""
    if len(after.tests) != 1 or [test.output for test in before.tests] != [after.tests[0].output]:
        return ""
    (test,) = after.tests
    in_product = any(not is_testlike(path) for path in _PROJECT_FRAME.findall(test.output))
    error = test.output.rpartition("\n")[2]
    return line(error, 300) if test.id.endswith("conftest.py") and not (in_product or _CODE_ERROR.match(error)) else ""


def require_loading(base: Sequence[CheckRun], head: Sequence[CheckRun]) -> None:
    """Raise `Paused` if a detected check loads no test file on either tree, and not for an error in the code."""
    for before, after in zip(base, head, strict=True):
        errors = _last_lines(after)
        if before.has_passes or after.has_passes or not errors or errors != _last_lines(before):
            continue
        if all(map(is_whole_file, after.failures)) and not any(map(_CODE_ERROR.search, errors)):
            raise Paused(
                f"`{after.command}` was detected, and loads no test file, before the change or after it:"
                f" {line(min(errors), 300)}. Name the project's own command with --check."
            )


def _last_lines(run: CheckRun) -> set[str]:
    return {test.output.rstrip().rpartition("\n")[2] for test in run.failures}


def require_built_files(base: Sequence[CheckRun], head: Sequence[CheckRun], absent: Sequence[str]) -> None:
    """Raise `Paused` if test files cannot load on either tree for lack of the user's `absent` build output."""
    for before, after in zip(base, head, strict=True):
        errors = {test.output for test in before.failures if is_whole_file(test)}
        for test in (test for test in after.failures if test.output in errors):
            if path := next((path for path in absent if _is_named(path, test.output)), ""):
                raise Paused(
                    f"{test.id} needs {path}, before the change or after it. What your checkout has built is not "
                    "copied, and no build was found for it. Name one with the setting `build`."
                )


def _is_named(path: str, output: str) -> bool:
    """Return whether an error names `path`, from the root or from the folder that holds it."""
    spellings = "|".join(map(re.escape, (path, Path(path).name)))
    return bool(re.search(rf"""(\./|['"])({spellings})[/'"]""", output))


def require_servers(base: Sequence[CheckRun], head: Sequence[CheckRun], allowed_failures: AllowedFailures) -> None:
    """Raise `Paused` if tests fail on both trees because a database is unreachable."""
    for before, after in zip(base, head, strict=True):
        without_server = {test.id for test in before.failures if _NO_SERVER.search(test.output)}
        if tests := [
            test.id
            for test in allowed_failures.unexcused(after)
            if test.id in without_server and _NO_SERVER.search(test.output)
        ]:
            raise Paused(
                f"No database answers {some(tests)}, before the change or after it."
                " Start it and pass --service PORT, or name the tests that need none with --check."
            )
