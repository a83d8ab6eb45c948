"""Run the holdout: tests that the agent never sees. No message from here may name such a test or quote its output."""

from pathlib import Path

from truefleet.core.errors import Paused
from truefleet.core.threads import offload
from truefleet.proof.check_results import CheckRun
from truefleet.proof.compare import compare
from truefleet.proof.fail_to_pass import depend_on_change
from truefleet.proof.judgement import Refusal, Stage
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.proof.yardstick.path_patterns import TEST_FILE, is_code

FAILED = Refusal("The held-out tests do not pass. Solve the task in general, not for the visible tests")
NEVER_RAN = (
    "The checks ran no test from --holdout, so there is no verdict. Give its files the paths and names that the "
    "checks collect, as if its folder were the project's, and resume."
)


class Holdout:
    def __init__(self, state: TrialState, folder: Path) -> None:
        self.state = state
        self.folder = folder
        self.files: list[str] = []
        self.after: Runs = ()
        self._before: Runs = ()

    async def refusals(self, tree: str, visible: Runs) -> list[Refusal]:
        """Run the held-out tests on `tree`, and return any refusals.

        `visible` holds the results without those tests.
        """
        self.after = await self._run("holdout", tree)
        if not all(map(self.state.allowed_failures.passes, self.after)) or await self._change_skips_tests():
            return [FAILED]
        pairs = list(zip(visible, self.after, strict=True))
        self._require_tests_ran(pairs)
        if any(test.file not in self.files for pair in pairs for test in compare(*pair).missing):
            return [Refusal("The held-out run lost tests that ran before")]
        return []

    def _require_tests_ran(self, pairs: list[tuple[CheckRun, CheckRun]]) -> None:
        """Raise `Paused` if the held-out files hold tests and none of those ran. Otherwise any change would pass."""
        tests = [test for _, run in pairs for test in run.tests]
        if not tests:
            self.state.notes.append("The checks name no tests, so it is not known whether the held-out ones ran")
            return
        has_run = any(test.file in self.files and test.outcome != "skipped" for test in tests)
        if has_run or any(compare(*pair).new for pair in pairs):
            return
        if any(map(is_code, self.files)):
            raise Paused(NEVER_RAN)
        self.state.notes.append("The held-out files hold only data, and it is not known whether a test read them")

    async def shown(self) -> list[str]:
        is_shown = any(depend_on_change(await self._on_base(), self.after, self.state.allowed_failures.flaky))
        return ["Held-out tests fail without the change and pass with it"] if is_shown else []

    async def _change_skips_tests(self) -> bool:
        """Return whether the change makes a held-out test skip, or a held-out file report no result."""
        skipped, files = self._reported(self.after)
        if not skipped and files >= set(filter(TEST_FILE.search, self.files)):
            return False
        skipped_before, files_before = self._reported(await self._on_base())
        return bool(skipped - skipped_before or files_before - files)

    def _reported(self, runs: Runs) -> tuple[set[str], set[str]]:
        """Return the held-out tests that were skipped, and the held-out files that had any result."""
        tests = [test for run in runs for test in run.tests if test.file in self.files]
        return {test.id for test in tests if test.outcome == "skipped"}, {test.file for test in tests}

    async def _on_base(self) -> Runs:
        self._before = self._before or await self._run("holdout on base", self.state.diff.base)
        return self._before

    async def _run(self, stage: Stage, tree: str) -> Runs:
        await self.state.check_copy.check_out(tree)
        self.files = await offload(lambda: self.state.check_copy.copy_over_tree(self.folder))
        return await self.state.record(stage, tree)
