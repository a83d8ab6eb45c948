"""Define the result of one run of one check."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace


class TestResult(Struct, frozen=True, omit_defaults=True):
    __test__ = False

    id: str  # the same in every copy of the project, and in the runner's own spelling where it has one
    outcome: Literal["passed", "failed", "skipped"]  # an expected failure or a to-do counts as skipped
    file: str = ""  # relative to the project root, if the runner reports it
    output: str = ""  # the failure's output, trimmed
    runner: str = ""
    seconds: float = 0.0  # if the runner reports it


class Launch(Struct, frozen=True, omit_defaults=True):
    """How a check really started a runner, so that a few of its tests can be run the same way."""

    runner: str
    cwd: str  # relative to the project root
    argv: tuple[str, ...]
    files: tuple[str, ...]  # the files of the tests that it ran
    env: dict[str, str]  # only variables known to hold no secret
    key: str  # names the file in the room's scratch folder that holds the whole environment
    root: str = ""  # the project's root as the runner saw it, which `argv` and `env` may name


class CanaryRun(Struct, frozen=True, omit_defaults=True):
    disarmed: tuple[str, ...] = ()  # a reason for each runner that reported a failing test as passed
    untried: tuple[str, ...] = ()  # a reason for each runner in which no canary could run; that refutes nothing


class CheckRun(Struct, frozen=True, omit_defaults=True):
    command: str
    exit_code: int
    seconds: float
    output: str  # trimmed
    timed_out: bool = False
    tests: tuple[TestResult, ...] = ()
    # the runners that started, even if they reported no test; empty for an unknown runner
    runners: tuple[str, ...] = ()
    unrunnable: str = ""  # why the machine could not run the check, such as a missing runner, and the remedy
    launches: tuple[Launch, ...] = ()
    refused_ports: tuple[int, ...] = ()  # ports of the user's own services that it tried to reach
    build_failure: str = ""  # the output of a detected build that failed before the check
    # Pairs of a source file and a file that it read or loaded. The first is empty where the runner itself took
    # fixtures, hooks or tests from the second.
    opened: tuple[tuple[str, str], ...] = ()
    counted_failures: int = 0  # by the summary of an unknown runner, which may exit 0 all the same

    def with_output(self, change: Callable[[str], str]) -> "CheckRun":
        """Apply `change` to all that the check printed."""
        tests = tuple(replace(test, output=change(test.output)) if test.output else test for test in self.tests)
        build_failure = self.build_failure and change(self.build_failure)
        return replace(self, output=change(self.output), tests=tests, build_failure=build_failure)

    @property
    def failures(self) -> list[TestResult]:
        return [test for test in self.tests if test.outcome == "failed"]

    @property
    def has_passes(self) -> bool:
        return any(test.outcome == "passed" for test in self.tests)

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not (self.timed_out or self.failures or self.counted_failures)
