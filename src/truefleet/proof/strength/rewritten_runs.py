"""Run chosen tests on the change, with some of its source files rewritten in place."""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from truefleet.proof.check import run_check
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import is_whole_file
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.workspace.copy import discard

MIN_TIMEOUT, TIMEOUT_FACTOR = 10, 10  # a mutant may loop for ever


class RewrittenRuns:
    def __init__(self, state: TrialState, head: Runs, ids: Collection[str]) -> None:
        self.state = state
        self.ids = set(ids)
        self.runs = [run for run in head if any(test.id in self.ids for test in run.tests)]
        self._selected: frozenset[str] | None = None  # the tests to run, or None if each check runs in full
        self._needs_check = False  # whether the selected tests run within their check, which prepares for them
        self.seconds = 0.0  # duration of the latest run
        self.folder = state.check_copy.room.scratch / "marks"  # where probes leave their files
        self._rebuilds = False
        self._error, self._fails_without_mutant = "", False
        self._sizes: dict[str, int] = {}

    async def find_passing(self, sources: Mapping[str, bytes]) -> bool:
        """Run the tests on a fresh checkout, and keep those that pass. Return whether most of them do.

        A test may need earlier tests, or a step of its check such as a build. So its whole file is tried next, then
        the check with only these tests, and then the whole check. Later runs go the same way.
        """
        tests = [test for run in self.runs for test in run.tests]
        files = {test.file for test in tests if test.id in self.ids}
        parts = [frozenset(self.ids), frozenset(test.id for test in tests if test.file in files)]
        can_select = all(run.launches for run in self.runs)
        ways = [(parts[0], False), (parts[1], False), (parts[0], True)] if can_select else []
        for selected, needs_check in dict.fromkeys([*ways, (None, True)]):
            self._selected, self._needs_check = selected, needs_check
            await self.state.check_copy.check_out(self.state.diff.head)
            results = await self.run(sources)
            if self.state.check_copy.builds and not (self.marks or self._rebuilds):
                self._rebuilds = True  # no probe was reached, so the tests may be running build output
                results = await self.run(sources)
            passed = {test.id for test in results if test.outcome == "passed"} & self.ids
            self.state.passed_alone |= passed if selected == parts[0] and not needs_check else set()
            if 2 * len(passed) > len(self.ids):
                self._selected = selected and selected - (self.ids - passed)
                self.ids, self._fails_without_mutant = passed, bool(self._error)
                return True
        return False

    async def run_mutant(self, sources: Mapping[str, bytes], usual_seconds: float) -> list[TestResult]:
        copy = self.state.check_copy
        timeout = copy.timeout
        copy.timeout = min(timeout, MIN_TIMEOUT + TIMEOUT_FACTOR * usual_seconds)
        try:
            return await self.run(sources)
        finally:
            copy.timeout = timeout

    async def run(self, sources: Mapping[str, bytes]) -> list[TestResult]:
        """Return every result that was reported, which may include those of neighbouring tests."""
        began = time.monotonic()
        discard(self.folder)
        self.folder.mkdir(parents=True)
        originals = {path: self._replace(path, self._padded(path, source)) for path, source in sources.items()}
        try:
            if self._rebuilds:
                await self.state.check_copy.build()
            done = [await self._run_check(run) for run in self.runs]
        finally:
            for path, original in originals.items():
                self._replace(path, original)
        self.seconds = time.monotonic() - began
        failed = [run for run in done if not (run.passed or run.timed_out)]
        self._error = "".join(run.output for run in failed if all(map(is_whole_file, run.failures)))
        return [test for run in done for test in run.tests]

    async def _run_check(self, run: CheckRun) -> CheckRun:
        copy = self.state.check_copy
        if not self._selected:
            return (await copy.run([run.command]))[0]
        if not self._needs_check:
            return await self.state.rerun(run, self._selected)
        tests = [test for test in run.tests if test.id in self._selected]
        return await run_check(run.command, copy.room, copy.timeout, tests)

    @property
    def late_error(self) -> str:
        """Return the latest run's output if it failed though each test passed, as when an `await` is missing."""
        return "" if self._fails_without_mutant else self._error

    @property
    def marks(self) -> set[str]:
        """Return the names that probes left during the latest run."""
        return {path.name for path in self.folder.glob("*")}

    def _padded(self, path: str, source: bytes) -> bytes:
        """Pad each version to a new size, since Python reuses bytecode if the size and the mtime in seconds are the
        same.
        """
        held = self.state.check_copy.room.root / path
        last = self._sizes.get(path) or (held.lstat().st_size if os.path.lexists(held) else 0)
        self._sizes[path] = max(len(source), last + 1)
        return source.ljust(self._sizes[path], b"\n")

    def _replace(self, path: str, content: bytes) -> bytes:
        """Write a file and return its old content. This code runs outside the sandbox, so it follows no link."""
        file = Path(os.path.realpath(self.state.check_copy.room.root), path)
        if Path(os.path.realpath(file)) != file or not file.is_file() or file.stat().st_nlink > 1:
            return b""
        original = file.read_bytes()
        file.write_bytes(content)
        return original
