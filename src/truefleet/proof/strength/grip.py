"""Run the witnesses against mutants, and decide whether they notice enough of them."""

from __future__ import annotations

import itertools
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from truefleet.proof.fail_to_pass import Witnesses
from truefleet.proof.strength.mutants import REMOVED, Mutant, changed_result, choose_mutants
from truefleet.proof.strength.probes import NUDGED, with_helpers
from truefleet.proof.strength.rewritten_runs import RewrittenRuns
from truefleet.proof.strength.statements import (
    FUNCTION,
    ChangedFile,
    Statement,
    assigned_values,
    called_as,
    function_name,
)
from truefleet.proof.strength.thresholds import ASSERTION, crashes_inside, ignores_values, misses_mutants, outcome_of
from truefleet.proof.syntax_tree import parse, walk
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.tree_reader import Files

if TYPE_CHECKING:
    from tree_sitter import Node

Outcome = Literal["caught", "survived", "crashed"]
MAX_MUTANTS = 8  # mutants that count towards the result
MAX_MUTANT_RUNS = 14  # including those that do not compile or change nothing
MAX_FURTHER_MUTANTS = 3  # of each kind that can lower the verdict by itself
# Once no further mutant can lower the verdict, try more only within this time, or this share of the checks' time.
SPARE_SECONDS, SPARE_SHARE = 1.0, 0.05
# Stop trying mutants after this time, or this multiple of the checks' time if longer. A few are always tried.
MAX_SECONDS, MAX_TIMES, MIN_MUTANTS = 180, 3, 4


class Grip:
    def __init__(
        self, runs: RewrittenRuns, witnesses: Witnesses, tests: str, files: Mapping[str, ChangedFile], trees: Files
    ) -> None:
        """Take the witnesses, with the text of their files in `tests`."""
        self._named = set(re.findall(r"\w+", tests))
        self._is_settled = False  # enough mutants were caught, and any further ones only add to the report
        self._runs, self._files, self._trees = runs, files, trees
        self._usual_seconds = runs.seconds
        self.outcomes: list[tuple[Mutant, Outcome]] = []
        # How the witnesses failed on the old code. A missing name is neither of these.
        self.has_asserted = outcome_of(witnesses.failures) == "caught"
        self.has_crashed = not self.has_asserted and crashes_inside(witnesses.failures, self._is_old_product)

    async def try_mutants(self, statements: Sequence[Statement], began: float, check_seconds: float) -> bool:
        """Run mutants of `statements` until the verdict is settled. Return False if the time ran out first."""
        waiting = choose_mutants(statements, self._files)[:MAX_MUTANT_RUNS]
        if result := next(
            (each for each in waiting if each.statement.results and self.is_called(each.statement)), None
        ):
            waiting.insert(0, waiting.pop(waiting.index(result)))  # a weak test most often ignores this one
        while waiting and (left := min(len(waiting), MAX_MUTANTS - len(self.outcomes))):
            self._is_settled = self._is_settled or not self._may_fall_short(waiting, left)
            seconds = time.monotonic() - began + self._usual_seconds
            if self._is_settled and seconds > max(SPARE_SECONDS, SPARE_SHARE * check_seconds):
                break
            if len(self.outcomes) >= MIN_MUTANTS and seconds > max(MAX_SECONDS, MAX_TIMES * check_seconds):
                return False
            await self._record(waiting.pop(0))
        return True

    async def holds(self, statements: Sequence[Statement]) -> bool:
        """Return whether the witnesses noticed enough of the mutants of `statements`."""
        if self._is_settled:
            return True
        tally = self._tally()
        if not (misses_mutants(tally["caught"], tally["survived"], tally["crashed"]) or self._ignores_values()):
            functions = dict.fromkeys((each.path, each.function) for each in statements if each.function)
            return self._catches_most() or not await self._ignores_results(functions)
        if not (self.has_asserted or self.has_crashed):
            return False
        # The witnesses have an input on which the old code is wrong, so a survivor may make no difference on it.
        survivors = [mutant for mutant, outcome in self.outcomes if outcome == "survived"]
        inner = {each for each in statements if each.function and self._named.isdisjoint(called_as(each.node))}
        is_inner_fix = any(self._files[each.path].had_function_of(each) for each in inner)
        if is_inner_fix and all(each.statement in inner for each in survivors):
            return not await self._ignores_results(self._functions())
        more = await self._catches_of_a_fix(survivors)
        return bool(more) and not misses_mutants(tally["caught"] + more, tally["survived"], tally["crashed"])

    async def _run(self, mutant: Mutant) -> Outcome | None:
        """Run a mutant, and return its outcome, or None if it does not compile or changes nothing."""
        runs, file = self._runs, self._files[mutant.statement.path]
        sources = {file.path: with_helpers(file, mutant.edits, runs.folder)}
        results = [test for test in await runs.run_mutant(sources, self._usual_seconds) if test.id in runs.ids]
        if failures := [test for test in results if test.outcome == "failed"]:
            return outcome_of(failures)
        if results and ASSERTION.search(runs.late_error):
            return "caught"
        if not results or (mutant.is_nudge and NUDGED not in runs.marks):
            return None
        return "survived"

    async def _record(self, mutant: Mutant) -> Outcome | None:
        if outcome := await self._run(mutant):
            self.outcomes.append((mutant, outcome))
        return outcome

    def is_called(self, statement: Statement) -> bool:
        """Return whether the witnesses' files name the function that holds `statement`."""
        return bool(statement.function and function_name(statement.function) in self._named)

    def unread_argument(self) -> Mutant | None:
        """Return a call's changed argument that survived, if the witnesses notice that call, but no wrong value."""
        caught = [mutant for mutant, outcome in self.outcomes if outcome == "caught"]
        if any(each.changes_a_value for each in caught):
            return None
        noticed = {each.statement for each in caught if each.change == REMOVED and self.is_called(each.statement)}
        survivors = (mutant for mutant, outcome in self.outcomes if outcome == "survived")
        return next((each for each in survivors if each.is_nudge and each.statement in noticed), None)

    async def first_survivor(self, mutants: Iterable[Mutant]) -> Mutant | None:
        """Try a few of `mutants`, and record only the first that survives."""
        for mutant in itertools.islice(mutants, MAX_FURTHER_MUTANTS):
            if await self._outcome(mutant) == "survived":
                self._add_survivors([mutant])
                return mutant
        return None

    async def all_survive(self, mutants: Iterable[Mutant], *, despite_crashes: bool = False) -> bool:
        """Try a few of `mutants`. If the witnesses pass with each that takes effect, record those and return True."""
        survivors = []
        for mutant in itertools.islice(mutants, MAX_FURTHER_MUTANTS):
            outcome = await self._outcome(mutant)
            if outcome == "caught" or (outcome == "crashed" and not despite_crashes):
                return False
            survivors += [mutant] * (outcome == "survived")
        self._add_survivors(survivors)
        return bool(survivors)

    async def _outcome(self, mutant: Mutant) -> Outcome | None:
        known = (outcome for tried, outcome in self.outcomes if tried.edits == mutant.edits)
        return next(known, None) or await self._run(mutant)

    def _add_survivors(self, mutants: Iterable[Mutant]) -> None:
        tried = {mutant.edits for mutant, _ in self.outcomes}
        self.outcomes += [(mutant, "survived") for mutant in mutants if mutant.edits not in tried]

    def _may_fall_short(self, waiting: Sequence[Mutant], left: int) -> bool:
        """Return whether grip would be in doubt if `left` more of the `waiting` mutants survived."""
        tally = self._tally()
        may_miss = misses_mutants(tally["caught"], tally["survived"] + left, 0)
        return may_miss or not self._catches_most() or self._ignores_values(sum(m.changes_a_value for m in waiting))

    def _catches_most(self) -> bool:
        tally = Counter(outcome for _, outcome in self.outcomes)
        return tally["caught"] > tally["survived"]

    def _tally(self) -> Counter[str]:
        """Count the outcomes. The old code is one more mutant, which was caught if an assertion failed on it."""
        return Counter([*(outcome for _, outcome in self.outcomes), *["caught"] * self.has_asserted])

    def _ignores_values(self, untried: int = 0) -> bool:
        """Return whether no wrong value is noticed, supposing that the `untried` ones survive too."""
        tally = Counter(outcome for mutant, outcome in self.outcomes if mutant.changes_a_value)
        others = [outcome for mutant, outcome in self.outcomes if not mutant.changes_a_value]
        return ignores_values(tally["caught"], tally["survived"] + untried, others.count("caught"))

    def _functions(self) -> Iterator[tuple[str, Node]]:
        """Yield every function of the changed files."""
        for file in self._files.values():
            root = parse(file.path, file.after)
            yield from ((file.path, node) for node in (walk(root) if root else ()) if FUNCTION.fullmatch(node.type))

    async def _ignores_results(self, functions: Iterable[tuple[str, Node]]) -> bool:
        """Return whether the witnesses call some of `functions` by name, and ignore what each of those returns."""
        called = ((path, function) for path, function in functions if function_name(function) in self._named)
        return await self.all_survive(_changed_results(called), despite_crashes=True)

    async def _catches_of_a_fix(self, survivors: Sequence[Mutant]) -> int:
        """Return the further catches of witnesses that ran old functions, and found them wrong.

        One catch is for noticing a change to the function's result. One is for the old code's crash, unless the test
        is seen to ignore what the code now gives.
        """
        statements = [each.statement for each in survivors]
        if any(each.results or not self._files[each.path].had_function_of(each) for each in statements):
            return 0
        functions = dict.fromkeys((each.path, each.function) for each in statements if each.function)
        results = {await self._record(mutant) for mutant in _changed_results(functions)}
        if "survived" in results:
            return 0
        if "caught" in results:
            return 1 + self.has_crashed
        ignores_argument = any(each.is_nudge and not assigned_values(each.statement.core) for each in survivors)
        return int(self.has_crashed and not ignores_argument)

    def _is_old_product(self, path: str) -> bool:
        is_changed = any(each.endswith(f"/{path}") for each in self._files)  # Java's traces give no folder
        return not path_patterns.is_testlike(path) and (is_changed or bool(self._trees.before(path)))


def _changed_results(functions: Iterable[tuple[str, Node]]) -> Iterable[Mutant]:
    return filter(None, itertools.starmap(changed_result, functions))
