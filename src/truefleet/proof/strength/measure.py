"""Measure which changed lines the tests run, which mutants they catch, and whether new code is called.

A witness is a test that fails without the change and passes with it.
"""

import time
from collections.abc import Collection, Iterator, Sequence

from truefleet.core.grammars import language
from truefleet.core.strength import LineMark, MutantResult, Strength
from truefleet.core.text import printable, some
from truefleet.core.threads import offload
from truefleet.proof import narrowing
from truefleet.proof.compare import passing_ids
from truefleet.proof.fail_to_pass import Witnesses
from truefleet.proof.strength.grip import Grip, Outcome
from truefleet.proof.strength.mutants import DYNAMIC, NEGATED, Mutant, choose_mutants
from truefleet.proof.strength.new_options import ignored_options
from truefleet.proof.strength.probes import PROBES, with_probes
from truefleet.proof.strength.rewritten_runs import RewrittenRuns
from truefleet.proof.strength.statements import (
    LANGUAGES,
    Statement,
    built_copies,
    changed_files,
    in_new_branches,
)
from truefleet.proof.strength.thresholds import (
    lacks_coverage,
    skips_branches,
)
from truefleet.proof.strength.trivial_bodies import trivial_bodies
from truefleet.proof.strength.uncalled_functions import changed_tests, unwired_functions
from truefleet.proof.syntax_tree import ancestors, decode
from truefleet.proof.trial_state import Runs, TrialState
from truefleet.proof.yardstick import Split, path_patterns
from truefleet.proof.yardstick.shipped import is_shipped
from truefleet.proof.yardstick.tree_reader import Files


async def measure_strength(state: TrialState, split: Split, head: Runs, witnesses: Witnesses) -> Strength:
    """Measure how well the witnesses test the change, and list the shortfalls."""
    measurement = await offload(lambda: _Measurement(state, split, head))
    if not witnesses.ids:
        measurement.unmeasured.append("no single visible test shows the change")
    elif measurement.statements:
        state.report("measuring how much of the change the tests pin")
        await measurement.judge(witnesses)
    return measurement.result()


async def measure_coverage(state: TrialState, split: Split, base: Runs, head: Runs) -> Strength | None:
    """Return which changed lines the old tests run, for a change that has no witness."""
    measurement = await offload(lambda: _Measurement(state, split, head))
    ids = {split.follow(name) for name in passing_ids(base)} & passing_ids(head)
    if not (ids and measurement.statements):
        return None
    state.report("finding the changed lines that the old tests run")
    measurement.ran = await measurement.probe(RewrittenRuns(state, head, ids))
    if measurement.ran is None:
        measurement.unmeasured.append("the old tests do not pass with probes in the changed lines")
    return measurement.result()


class _Measurement:
    def __init__(self, state: TrialState, split: Split, head: Runs) -> None:
        self.state = state
        self.split = split
        self.head = head
        self._is_sandboxed = state.check_copy.workspace.sandbox.name != "none"
        self.began = time.monotonic()
        self.trees = files = Files(state.diff)
        self.files = {file.path: file for file in changed_files(files, split.product)}
        self.statements = [statement for file in self.files.values() for statement in file.statements]
        # statements reached by any test that was run; None if probes do not work
        self.ran: set[Statement] | None = None
        self.outcomes: list[tuple[Mutant, Outcome]] = []
        self.shortfalls: list[str] = []
        self.unmeasured: list[str] = []
        self.uncalled = list(unwired_functions(files, split, list(self.files.values())))
        unsupported = [
            path for path in split.product if path_patterns.is_code(path) and language(path) not in LANGUAGES
        ]
        if unsupported:
            self.unmeasured.append(f"the language of {some(unsupported)} is not supported")

    async def judge(self, witnesses: Witnesses) -> None:
        self.shortfalls += [f"Only tests call {name} ({path}:{line})" for path, line, name in self.uncalled]
        if all(statement.is_stub for statement in self.statements):
            self.shortfalls.append("The new code is only a stub")
            return
        runs = RewrittenRuns(self.state, self.head, witnesses.ids)
        reached = self.ran = await self.probe(runs)
        if reached is not None:
            copies = built_copies(self.files.values(), reached)
            self.files = {path: file for path, file in self.files.items() if path not in copies}
            self.statements = [each for each in self.statements if each.path not in copies]
            grip = self._grip(runs, witnesses)
            await self._judge_mutants(grip, self._worth_mutating(reached))
            await self._judge_coverage(reached, witnesses)
            if self._is_sandboxed and not self.shortfalls:
                await self._judge_inputs(grip, self._worth_mutating(reached))
            if not self.shortfalls and self._is_unobserved(grip):
                self.shortfalls.append("No assertion was seen to fail, and part of the new code is not run")
            return
        runs = RewrittenRuns(self.state, self.head, witnesses.ids)
        if await runs.find_passing({}):
            self.unmeasured.append("probes do not work in this code, so it is not known which lines ran")
            grip = self._grip(runs, witnesses)
            await self._judge_mutants(grip, [each for each in self.statements if not each.is_optional])
        else:
            self.unmeasured.append("the tests that show the change do not pass a second time")

    async def probe(self, runs: RewrittenRuns) -> set[Statement] | None:
        """Return the changed statements that the tests run, or None if that cannot be measured."""
        if any(language(path) not in PROBES for path in self.files):
            return None
        names = {statement: str(number) for number, statement in enumerate(self.statements)}
        sources = {path: with_probes(file, names, runs.folder) for path, file in self.files.items()}
        if not await runs.find_passing(sources):
            return None
        marks = runs.marks
        return {statement for statement, name in names.items() if name in marks}

    async def _judge_coverage(self, reached: set[Statement], witnesses: Witnesses) -> None:
        """Record a shortfall if the witnesses run too few of the changed statements.

        Only statements in functions count, as the others run on import. A branch counts by the changed statements
        in it, if it has any.
        """
        unshipped = await offload(lambda: self._unshipped_files(reached))
        inside = [each for each in self.statements if each.function and each.path not in unshipped]
        enclosing = {node for each in inside for node in ancestors(each.node)}
        required = {each for each in inside if not (each.is_optional or (each.is_branch and each.core in enclosing))}
        required = required or {each for each in inside if not each.is_optional}
        run, missed = len(required & reached), required - reached
        conditional, computing = (
            in_new_branches(inside),
            sum(each.computes and not each.is_optional for each in reached),
        )

        def falls_short(missed: set[Statement]) -> bool:
            skipped = len(missed & conditional) if conditional.isdisjoint(self.ran or ()) else 0
            return lacks_coverage(run, len(missed)) or skips_branches(computing, skipped)

        if not falls_short(missed):
            return
        # Any test may run what must work as before: a refactored function, or the path past a witness's new error.
        refusing = {each.function for each in reached if each.is_raise}
        kept = {each for each in missed if each.function in refusing or self.files[each.path].had_function_of(each)}
        is_entered = not reached.isdisjoint(inside)
        if is_entered and not falls_short(missed - kept):
            for ids in self._other_tests(witnesses):
                self.ran = reached | (await self.probe(RewrittenRuns(self.state, self.head, ids)) or set())
                if not falls_short(missed := missed - (kept & self.ran)):
                    break
        if lacks_coverage(run, len(missed)):
            share = "less than half" if is_entered else "none"
            self.shortfalls.append(f"The tests that show the change run {share} of its code")
        elif falls_short(missed):
            self.shortfalls.append("The tests that show the change take none of its branches")

    def _other_tests(self, witnesses: Witnesses) -> Iterator[set[str]]:
        """Yield the tests in the witnesses' files, if those are quick beside the rest, and then all tests."""
        files = self._files_of(witnesses)
        parts = [narrowing.only(run, (test for test in run.tests if test.file in files)) for run in self.head]
        pairs = [(part, run) for part, run in zip(parts, self.head, strict=True) if part.tests]
        if pairs and all(
            narrowing.can_run_in_parts(run) and narrowing.is_worth_running_alone(part, run) for part, run in pairs
        ):
            yield passing_ids(parts)
        yield passing_ids(self.head)

    def _files_of(self, witnesses: Witnesses) -> set[str]:
        return {test.file for run in self.head for test in run.tests if test.id in witnesses.ids and test.file}

    def _unshipped_files(self, reached: set[Statement]) -> set[str]:
        """Return the files that did not run and that users do not get, such as benchmarks, if shipped code did run."""
        run = {each.path for each in reached}
        if not (others := self.files.keys() - run) or not any(is_shipped(self.trees, path) for path in run):
            return set()
        tops = {path.split("/")[0] for path in run}
        outside = (path for path in others if "/" in path and path.split("/")[0] not in tops)
        return {path for path in outside if not is_shipped(self.trees, path)}

    async def _judge_inputs(self, grip: Grip, reached: Sequence[Statement]) -> None:
        """Record a shortfall if the witnesses' inputs or assertions leave what is new in a function without effect."""
        called = [each for each in reached if grip.is_called(each)]
        new = [each for each in called if not self.files[each.path].had_function_of(each)]
        trivial = trivial_bodies(new, changed_tests(self.trees, self.split))
        conditions = [each for each in choose_mutants(new, self.files) if each.change == NEGATED]
        if grip.unread_argument():
            self.shortfalls.append(
                "The tests that show the change notice that a call is made, and not what it is given"
            )
        elif mutant := await grip.first_survivor(trivial):
            self.shortfalls.append(f"The tests that show the change still pass with {mutant.change}")
        elif await grip.all_survive(options := list(ignored_options(called, self.files))):
            self.shortfalls.append(f"The tests that show the change still pass with {options[0].change}")
        elif await grip.all_survive(conditions):
            self.shortfalls.append("The tests that show the change still pass with any of its conditions negated")

    def _is_unobserved(self, grip: Grip) -> bool:
        """Return whether the witnesses leave new code out, and show only that the rest exists and does not crash."""
        if self.unmeasured or any(outcome == "caught" for _, outcome in self.outcomes):
            return False
        if grip.has_asserted or grip.has_crashed:
            return False
        left_out = (each for each in self.statements if each.function and each not in (self.ran or ()))
        return any(each.computes and language(each.path) in DYNAMIC for each in left_out)

    def _worth_mutating(self, reached: set[Statement]) -> list[Statement]:
        """Return the reached statements, except guards that no test triggers: negating one would fail any test."""
        untripped = {each.guard for each in self.statements if each not in reached and each.is_optional}
        return [each for each in self.statements if each in reached and each.core not in untripped]

    async def _judge_mutants(self, grip: Grip, statements: Sequence[Statement]) -> None:
        self.outcomes = grip.outcomes
        if not self._is_sandboxed:
            self.unmeasured.append("mutants are run only in a sandbox, since wrong code can do harm")
        elif not await grip.try_mutants(statements, self.began, sum(run.seconds for run in self.head)):
            self.unmeasured.append("the time for mutants ran out")
        elif not await grip.holds(statements):
            self.shortfalls.append("The tests that show the change still pass when its code is made wrong")

    def _grip(self, runs: RewrittenRuns, witnesses: Witnesses) -> Grip:
        sources = [decode(self.trees.after(path) or b"") for path in self._files_of(witnesses)]
        sources.append(changed_tests(self.trees, self.split))  # not every runner names a test's file
        return Grip(runs, witnesses, "\n".join(sources), self.files, self.trees)

    def result(self) -> Strength:
        mutants = (
            MutantResult(printable(mutant.statement.path), mutant.row + 1, mutant.change, outcome)
            for mutant, outcome in self.outcomes
        )
        texts = (tuple(map(printable, each)) for each in (self.shortfalls, self.unmeasured))
        return Strength(tuple(self._marks()), tuple(sorted(mutants, key=lambda each: (each.path, each.line))), *texts)

    def _marks(self) -> Iterator[LineMark]:
        if self.ran is None:
            return
        pinned = _places([mutant.statement for mutant, outcome in self.outcomes if outcome == "caught"])
        run = _places(self.ran)
        for place in sorted(_places(self.statements)):
            yield LineMark(*place, "pinned" if place in pinned else "run" if place in run else "not run")


def _places(statements: Collection[Statement]) -> set[tuple[str, int]]:
    return {(printable(each.path), row + 1) for each in statements for row in each.rows}
