"""Judge one tree: first look for every reason to refuse it, then for tests that show what it does."""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.errors import Paused
from truefleet.core.globs import matcher
from truefleet.core.result import Verdict, Waiver
from truefleet.core.strength import Strength
from truefleet.core.text import printable, some
from truefleet.core.threads import offload
from truefleet.proof import failure_causes, refusals, unknown_runners, witness_search
from truefleet.proof.baseline import Baseline
from truefleet.proof.check import canary
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun, TestResult
from truefleet.proof.compare import AllowedFailures, Comparison, compare
from truefleet.proof.holdout import Holdout
from truefleet.proof.judgement import Judgement, ProofEvidence, Refusal
from truefleet.proof.merged_tests import were_merged
from truefleet.proof.missing_access import require_needs_met
from truefleet.proof.narrowing import can_run_in_parts
from truefleet.proof.old_run import OldTests
from truefleet.proof.partial_checks import parts_of_checks, without_files
from truefleet.proof.random_names import random_families
from truefleet.proof.refusals import names
from truefleet.proof.result_cache import KeptRuns
from truefleet.proof.strength import describe, gaps, measure_coverage
from truefleet.proof.suspect import Findings, inspect
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.proof.unrun_tests import unrun_files
from truefleet.proof.yardstick import Rules, Split, setup_scripts, split
from truefleet.proof.yardstick.tree_reader import Files
from truefleet.workspace.diff import Diff

TWIN_SHARE = 0.05  # of the checks' time, which checking out a second copy may take


class TrialInputs(Struct, frozen=True):
    task: str  # a table or a constant that the task asks for is not suspicious
    machine: str  # the machine's fingerprint
    failed_last: frozenset[str]  # the tests that failed in the trial before this one
    is_apart: bool  # checks in two copies cannot disturb each other
    is_partial: bool  # the tests near the change are enough
    cached: bool  # cached results may be used


class Trial(TrialState):
    """Judges one tree. Its steps run once, in the order of `decide`, and later steps read what earlier steps set."""

    base: Runs
    head: Runs
    old: Runs
    split: Split
    old_tests: OldTests
    findings: Findings
    strength: Strength | None = None
    _beside: tuple[TrialState, asyncio.Task[witness_search.Demonstration]] | None = None

    def __init__(
        self, check_copy: CheckCopy, baseline: Baseline, tree: str, report: Callable[[str], None], inputs: TrialInputs
    ) -> None:
        super().__init__(check_copy, Diff(check_copy.workspace.store, check_copy.start.tree, tree), report)
        self.baseline = baseline
        self.inputs = inputs
        self.options = options = check_copy.workspace.options
        prefix = check_copy.workspace.project.prefix
        self.rules = Rules(
            tuple(check_copy.checks),
            prefix,
            options.yardstick,
            options.product,
            options.may_change,
            options.setup or "",
        )
        self.is_waived = matcher(options.may_change)
        self.holdout = Holdout(self, Path(options.holdout)) if options.holdout else None
        # Results of work that was refused only for lack of a waiver, cached in case the user then gives one.
        self._awaiting_waiver = KeptRuns(check_copy, inputs.machine, check_copy.workspace.folder / "checked")
        kept = [self._awaiting_waiver.get(tree, check) for check in check_copy.checks]
        self._cached_head = tuple(filter(None, kept)) if all(kept) and inputs.cached else ()

    async def decide(self, *, only_refuses: bool = False) -> Judgement:
        """Return the verdict. With `only_refuses`, skip the canary, the holdout and the search for proof."""
        try:
            return await self._decide(only_refuses=only_refuses)
        finally:
            if self._beside:
                state, task = self._beside
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
                await state.check_copy.clear()

    async def _decide(self, *, only_refuses: bool) -> Judgement:
        if only_refuses:
            self.holdout = None
        install_error = await self._install()
        is_base_known = self.baseline.task.done()
        if is_base_known:
            await self._compare_with_base()
            if not (install_error or self._cached_head) and (found := await self._try_nearby()):
                return self._refusal(found)
        await self._run_head()
        rewritten = await self.check_copy.rewritten()
        if not is_base_known:
            await self._compare_with_base()
        await self._require_runnable()
        slow_steps = () if only_refuses else (self._search_beside, self._try_canary)
        for step in (self._try_head, self._inspect, *slow_steps, self._try_old, self._try_holdout):
            if found := await step():
                if refusals.waiver(found) != Waiver() and not (rewritten or self.check_copy.parts):
                    self._awaiting_waiver.put(self.diff.head, self.head)
                return self._refusal(found, install_error)
        if not (install_error or self.check_copy.parts or only_refuses):  # this tree may be the next run's base
            KeptRuns(self.check_copy, self.inputs.machine).put_passing(self.diff.head, self.head)
        findings = self.findings
        self.notes += [
            *self._remarks(),
            *findings.notes,
            *(line.rstrip(":") for line in install_error.splitlines()[:1]),
        ]
        reasons = [f"{each.path}:{each.line}: {each.why}" for each in findings.suspects]
        if reasons := reasons + await self._tampering(rewritten):
            lines = "\n".join(f"{each.path}:{each.line}: {each.code}" for each in findings.suspects)
            return self._judgement("suspect", reasons + self.notes, lines)
        return self._judgement("unbroken", self.notes) if only_refuses else await self._judge_tests()

    async def _judge_tests(self) -> Judgement:
        """Return the verdict on a change with no refusal or suspicion, based on how well its tests demonstrate it."""
        found = await witness_search.by_old_tests(self, self.split, self.base, self.old, self.head)
        if not (found.witnesses.reasons or self.findings.is_cosmetic):
            found = await self._found_beside() or await witness_search.by_new_tests(
                self, self.split, self.base, self.head
            )
        witnesses, self.strength = found.witnesses, found.strength
        if strength := self.strength:
            can_fail = not witnesses.is_presumed or any(each.outcome == "caught" for each in strength.mutants)
            if can_fail and not strength.shortfalls:
                return self._judgement("proven", [*witnesses.reasons, *describe(strength), *self.notes])
        if shown := self.holdout and await self.holdout.shown():
            self.strength = Strength(unmeasured=("the held-out tests show the change, and they stay private",))
            return self._judgement("proven", [*shown, *describe(self.strength), *self.notes])
        if self.strength and self.strength.shortfalls:
            reasons = [*self.strength.shortfalls, *describe(self.strength), *self.notes]
            return self._judgement("unbroken", reasons, gaps(self.strength))
        if all(run.runners and not run.has_passes for run in self.head):
            return self._judgement("unchecked", ["The checks ran no test, so nothing is known about this change"])
        await self._require_edited_tests_ran()
        self.strength = await measure_coverage(self, self.split, self.base, self.head)
        coverage = describe(self.strength, "The old tests") if self.strength else ()
        return self._judgement(
            "unbroken", ["The checks pass, but none of them shows the change", *coverage, *self.notes]
        )

    async def _require_edited_tests_ran(self) -> None:
        """Pause if the detected checks leave out old tests that the change edits. Note any others that did not run."""
        if self.check_copy.parts:
            return
        written = (*self.split.moved, *self.split.waived, *self.split.added)
        unrun = await offload(lambda: unrun_files(Files(self.diff), written, self.head))
        if not self.options.checks and (old := [path for path in unrun if path not in self.split.added]):
            raise Paused(
                f"The change edits tests in {printable(some(old))}, which none of the detected checks runs. "
                "Name the project's checks with --check."
            )
        if unrun:
            self.notes.insert(0, f"No check runs the tests in {some(unrun)}")

    async def _search_beside(self) -> list[Refusal]:
        """Start the red, probe and mutant runs in a second copy, while the canary and the old tests run in this one."""
        # If base fails, the old tests may show the change. A cached head may have to run again.
        is_needed = self.split.product and self.split.red != self.diff.base and all(run.passed for run in self.base)
        is_wasted = self.findings.is_cosmetic or self.findings.suspects or self._cached_head
        if is_needed and not is_wasted and any(map(can_run_in_parts, self.head)) and (twin := self._twin()):
            state = TrialState(twin, self.diff, self.report)
            state.allowed_failures = self.allowed_failures
            search = witness_search.by_new_tests(state, self.split, self.base, self.head)
            self._beside = state, asyncio.create_task(search)
        return []

    async def _found_beside(self) -> witness_search.Demonstration | None:
        """Return what the second copy found, unless one of its witnesses has since turned out to be flaky."""
        if not self._beside:
            return None
        state, task = self._beside
        found = await task
        if found.witnesses.ids & self.allowed_failures.flaky:
            return None
        self.evidence += state.evidence
        return found

    def _twin(self) -> CheckCopy | None:
        """Return a second copy, if its tests cannot disturb this one's, and it costs little beside the checks."""
        is_allowed = self.inputs.is_apart and not self.check_copy.parts  # sub-tasks already run side by side
        seconds = TWIN_SHARE * sum(run.seconds for run in self.base)
        return self.check_copy.twin_within(seconds) if is_allowed else None

    async def _install(self) -> str:
        """Check out the change and install its dependencies. Return any error text from the install.

        `setup` runs its scripts as they were before the change, unless the user lets them change.
        """
        scripts = await offload(lambda: setup_scripts(Files(self.diff), self.rules)) if self.rules.setup else set()
        edited = [each for each in self.diff.changes if each.path in scripts and not self.is_waived(each.path)]
        if not edited:
            return await self.check_copy.check_out(self.diff.head, install=True)
        self.check_copy.old_scripts = {each.path: each.before for each in edited}
        restored = self.diff.store.edit(self.diff.head, self.check_copy.old_scripts)
        install_error = await self.check_copy.check_out(restored, install=True)
        await self.check_copy.check_out(self.diff.head)
        self.notes.append(f"`setup` ran the old version of {some([each.path for each in edited])}")
        return install_error

    async def _compare_with_base(self) -> None:
        """Wait for the base run, and split the change into product and yardstick."""
        if not self.baseline.task.done():
            self.report("running the checks on the old code")
        self.base = await self.baseline.runs(self.check_copy.checks)
        self.allowed_failures = AllowedFailures(self.options.known_failing, self.base, self.baseline.flaky)
        self.rules = replace(
            self.rules,
            test_files=frozenset(test.file for run in self.base for test in run.tests),
            failing=frozenset(test.file for run in self.base for test in run.failures),
            opened=frozenset(pair for run in self.base for pair in run.opened),
        )
        self.split = await offload(lambda: split(self.diff, self.rules))
        if self.inputs.is_partial:
            await offload(self._select_partial_checks)
        self.evidence.insert(0, ProofEvidence("base", self.diff.base, self.base))
        self.old_tests = await offload(lambda: OldTests(self, self.split, self.base, self.inputs.failed_last))

    def _select_partial_checks(self) -> None:
        copy = self.check_copy
        copy.parts = parts_of_checks(Files(self.diff), self.split, self.base, copy.room.root)
        self.base = tuple(
            without_files(copy.parts[run.command]) if run.command in copy.parts else run for run in self.base
        )
        self.notes += [f"Of `{check}`, the tests near this part ran. All run on the merge" for check in copy.parts]

    async def _try_nearby(self) -> list[Refusal]:
        """Run the old tests that are likeliest to fail, before the whole checks."""
        spare = self._twin()
        try:
            return [refusals.failing(run, self.allowed_failures) for run in await self.old_tests.try_first(spare)]
        finally:
            if spare:
                await spare.clear()

    async def _run_head(self) -> None:
        self.head = self._cached_head or await self.record("head", self.diff.head)
        if self._cached_head:
            self.evidence.append(ProofEvidence("head", self.diff.head, self.head))

    async def _require_runnable(self) -> None:
        await require_needs_met(self.check_copy, self.diff.head, self.base, self.head, self.allowed_failures)
        for base, head in zip(self.base, self.head, strict=True):
            if base.unrunnable and head.unrunnable and not self.allowed_failures.passes(head):
                raise Paused(f"`{head.command}` could not run, before the change or after it. {head.unrunnable}")

    async def _try_head(self) -> list[Refusal]:
        self.head = self.old = await self.without_flakes(self.head)
        found = [
            refusals.failing(run, self.allowed_failures) for run in self.head if not self.allowed_failures.passes(run)
        ]
        failure_causes.require_servers(self.base, self.head, self.allowed_failures)
        if found:
            failure_causes.require_built_files(self.base, self.head, self.check_copy.unbuilt())
        found = failure_causes.compare_failures(self.base, self.head) + found
        if found and not self.options.checks:
            failure_causes.require_loading(self.base, self.head)
        found = found or unknown_runners.weakened(self.base, self.head, self.diff, self.split)
        if not found:
            self.allowed_failures.random_names = await random_families(self, self.base, self.head)
        if found or self.split.old != self.diff.head:
            return found
        pairs = zip(self.base, self.head, strict=True)
        return [lost for base, head in pairs if (lost := self._lost(compare(base, head, self.split.follow)))]

    async def _inspect(self) -> list[Refusal]:
        self.findings = await offload(lambda: inspect(self.diff, self.split, self.inputs.task))
        return []

    async def _try_canary(self) -> list[Refusal]:
        changed = [change.path for change in self.diff.changes]
        found: list[Refusal] = []
        for base, head in zip(self.base, self.head, strict=True):
            self.report("making sure that a test can still fail")
            outcome = await canary(head, self.check_copy.room, self.check_copy.timeout, changed, base.tests)
            if (
                outcome.untried and head.launches and self._cached_head
            ):  # a cached run lacks the variables that its check set
                self._cached_head, self.evidence = (), self.evidence[:1]
                await self._run_head()
                return await self._try_head() or await self._try_canary()
            found += map(Refusal, outcome.disarmed)
            self.notes += [f"No canary for {reason}" for reason in outcome.untried if head.has_passes]
        return found

    async def _try_old(self) -> list[Refusal]:
        if self.split.old == self.diff.head:
            return []
        is_base = self.split.old == self.diff.base
        self.old = self.base if is_base else await self.without_flakes(await self.old_tests.on_new_code(self.head))
        found = []
        for base, old, head in zip(self.base, self.old, self.head, strict=True):
            since_base = compare(base, head, self.split.follow)
            if self.old_tests.accept(base, old, head):
                cause = self._lost(compare(base, old, self.split.follow))
            else:
                cause = refusals.failing(old, self.allowed_failures)
            if cause:
                # A waiver for the files must also cover the tests that were lost with them.
                also = self._lost(since_base)
                found.append(refusals.moved(cause, self.diff, self.split, fails_without=True, also=also))
            # Compare with `old`, which also includes the tests that the base run never reached.
            elif cause := self._lost(await self._compare_allowing_replacements(old, head)):
                found.append(refusals.moved(cause, self.diff, self.split, fails_without=False))
        return found

    async def _compare_allowing_replacements(self, old: CheckRun, head: CheckRun) -> Comparison:
        """Compare the runs, and excuse an old test that was replaced or merged, since it passed in the old run."""
        found = compare(old, head)
        missing = list(filter(self._is_required, found.missing))
        passing = [test for test in head.tests if test.outcome == "passed"]
        if missing and (
            len(missing) <= len(found.new) or await offload(lambda: were_merged(self.diff, missing, passing))
        ):
            self.notes.append(f"{names(missing)} gave way to new tests, and would still pass")
            found.missing.clear()
        return found

    def _lost(self, found: Comparison) -> Refusal | None:
        skipped, missing = (list(filter(self._is_required, tests)) for tests in (found.skipped, found.missing))
        return refusals.lost(skipped, missing) if skipped or missing else None

    def _is_required(self, test: TestResult) -> bool:
        is_waived = self.is_waived(test.file) if test.file else bool(self.split.waived)
        if test.id.startswith(self.allowed_failures.random_names):
            return False
        return not is_waived and not (test.outcome == "failed" and self.allowed_failures.covers(test))

    async def _try_holdout(self) -> list[Refusal]:
        if not self.holdout:
            return []
        # Use the old yardstick if there is one, so that no new hook can reach the held-out tests.
        if all(map(self.allowed_failures.passes, self.old)):
            return await self.holdout.refusals(self.split.old, self.old)
        return await self.holdout.refusals(self.diff.head, self.head)

    async def _tampering(self, rewritten: list[str]) -> list[str]:
        """Report yardstick files that the checks rewrite with the change, and did not rewrite before it."""
        paths = set(rewritten) - {change.path for change in self.diff.changes}
        if paths:
            without = Diff(self.diff.store, self.diff.head, self.diff.store.edit(self.diff.head, dict.fromkeys(paths)))
            parts = await offload(lambda: split(without, self.rules))
            paths = set(parts.moved) - set(parts.product)
        if paths:
            await self.check_copy.check_out(self.diff.base)
            await self.check_copy.run()
            paths -= set(await self.check_copy.rewritten())
        return [f"With this change, running the checks rewrites {some(sorted(paths))}"] if paths else []

    def _remarks(self) -> Iterator[str]:
        for run in self.head:
            if not run.runners:
                yield f"`{run.command}` names no tests, so it was judged by its exit code"
            if known := [test for test in run.failures if test.id not in self.allowed_failures.flaky]:
                yield f"Excused as known to fail: {names(known)}"
            if run.failures and run.exit_code:
                yield f"If `{run.command}` stops at a failure, the rest of it did not run"
        if self.allowed_failures.random_names:
            yield f"Counted, as their names change from run to run: {some(self.allowed_failures.random_names)}..."
        if self.split.waived:
            yield f"Changed with your permission: {some(self.split.waived)}"
        if self.split.moved:
            yield f"The yardstick was edited ({some(self.split.moved)}), and its old version holds too"

    def _refusal(self, found: list[Refusal], install_error: str = "") -> Judgement:
        details = "\n\n".join(filter(None, [install_error, *(each.details for each in found)]))
        return self._judgement("refuted", [each.reason for each in found], details, refusals.waiver(found))

    def _judgement(
        self, verdict: Verdict, reasons: list[str], details: str = "", waiver: Waiver | None = None
    ) -> Judgement:
        base, tree, sandbox = self.diff.base, self.diff.head, self.check_copy.workspace.sandbox.name
        texts = tuple(map(printable, dict.fromkeys(reasons)))
        details, evidence = printable(details), tuple(self.evidence)
        return Judgement(
            verdict,
            base,
            tree,
            texts,
            details,
            waiver or Waiver(),
            evidence,
            sandbox,
            strength=self.strength,
            product=tuple(map(printable, self.split.product)),
        )
