"""Choose among the commands that detection found, by running them on the old code."""

import re
from collections.abc import Callable

from truefleet.core.errors import Paused
from truefleet.core.text import printable, some
from truefleet.core.threads import offload
from truefleet.proof import fingerprint
from truefleet.proof.baseline import BaseRuns
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun
from truefleet.proof.compare import is_whole_file
from truefleet.proof.detect.suites import files_with_tests, find_suites
from truefleet.proof.languages.base import Suite, within
from truefleet.workspace.run_workspace import BaseSnapshot, RunWorkspace


async def detect_checks(workspace: RunWorkspace, start: BaseSnapshot, report: Callable[[str], None]) -> tuple[str, ...]:
    """Return the project's checks.

    Raise `Paused` if the project clearly has tests, but no command for them is found.
    """
    suites = await offload(lambda: _suites_of_base(workspace, start))
    if all(len(each.commands) == 1 and each.keep == "always" for each in suites):
        return tuple(dict.fromkeys(each.commands[0] for each in suites))
    report("trying the project's checks on the old code")
    check_copy = CheckCopy(workspace, start, "choice", [command for each in suites for command in each.commands])
    await check_copy.clear()
    runs = BaseRuns(check_copy, await offload(lambda: fingerprint.of_machine(workspace, start)), cached=True)
    covered: set[tuple[str, str]] = set()
    chosen = [await _choose(suite, runs, covered, report) for suite in suites]
    await check_copy.clear()
    tests = [command for suite, command in zip(suites, chosen, strict=True) if suite.keep != "if it passes"]
    if not any(tests):  # no check can start; keep them so that the pause can say why
        chosen = [next(suite.commands[0] for suite in suites if suite.keep != "if it passes")]
    return tuple(dict.fromkeys(filter(None, chosen)))


def _suites_of_base(workspace: RunWorkspace, start: BaseSnapshot) -> list[Suite]:
    """Return the suites, with commands that start from the folder that the user works in."""
    root = workspace.project.root
    if not start.is_checkout:
        copy = workspace.copy("base", start)
        copy.refill(start.tree)
        root = copy.root
    folder = root / workspace.project.prefix
    suites = find_suites(folder, root, workspace.project.root)
    if not suites and (tests := files_with_tests(folder)):
        names = printable(some([path.as_posix() for path in tests]))
        raise Paused(f"The project has tests ({names}), but no command that runs them was found. Name it with --check.")
    return [
        Suite(
            folder, [within(each.folder, folder, command) for command in each.commands], each.keep, each.has_more_steps
        )
        for each in suites
    ]


async def _choose(suite: Suite, runs: BaseRuns, covered: set[tuple[str, str]], report: Callable[[str], None]) -> str:
    """Return the command to use as the suite's check, or "" if the suite is skipped.

    `covered` collects the file and name of each test of the checks. A guess that only repeats those is skipped.
    """
    if len(suite.commands) == 1 and suite.keep == "always":
        return suite.commands[0]
    first, *others = suite.commands
    best = await runs.of(first)
    for command in others:
        if _is_settled(best, suite):
            break
        if _is_better(other := await runs.of(command), best):
            best = other
    if best.command != first:
        report(f"`{first}` fails on the old code, so `{best.command}` is used")
    tests = {(test.file, re.split(r"::|\.", test.id)[-1]) for test in best.tests if test.outcome != "skipped"}
    is_repeat = bool(tests) and tests <= covered
    is_kept = {"always": True, "if it starts": not (best.unrunnable or is_repeat), "if it passes": best.passed}
    if not is_kept[suite.keep]:
        return ""
    covered |= tests
    return best.command


def _is_settled(run: CheckRun, suite: Suite) -> bool:
    """Return whether to stop trying other commands. A timeout counts, since the task may be to fix that hang."""
    return run.passed or run.timed_out or (suite.has_more_steps and _works(run))


def _is_better(other: CheckRun, run: CheckRun) -> bool:
    """Return whether `other` should replace a failing `run`. Passing by omitting the failing tests does not count."""
    if not _works(run):
        # A command that loads no test file is a wrong guess more often than not, and would refute right work.
        loads_nothing = other.failures and all(map(is_whole_file, other.failures))
        return _works(other) or bool(run.unrunnable and not loads_nothing)
    return other.passed and _ids(run) <= _ids(other)


def _works(run: CheckRun) -> bool:
    return run.passed or (run.has_passes and not run.unrunnable)


def _ids(run: CheckRun) -> set[str]:
    return {test.id for test in run.tests if test.outcome != "skipped" and test.id != test.file}
