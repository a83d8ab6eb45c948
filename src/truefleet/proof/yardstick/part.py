"""Describe the part that one file has in the tests' assertions: subject, input, expected value or judge."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from truefleet.proof.syntax_tree import children, field, text, walk
from truefleet.proof.yardstick.assertions import FUNCTIONS, Assertion, is_comparison

if TYPE_CHECKING:
    from tree_sitter import Node


class Part:
    """The part of one file in some assertions. `is_subject` names the other files that may be the code under test."""

    def __init__(self, path: str, checked: Sequence[Assertion], is_subject: Callable[[str], bool]) -> None:
        self.path = path
        self._checked = checked
        self.own = [each for each in checked if path in each.whole.files and each.kind != "setup"]
        self._is_subject = is_subject

    def _subjects(self, called: frozenset[str]) -> set[str]:
        return set(filter(self._is_subject, called - {self.path}))

    def _faces_subject(self, assertion: Assertion) -> bool:
        """Tell whether the file is on one side, and the code under test only on another."""
        subjects = self._subjects(assertion.whole.called)
        return any(self.path in side.files and subjects - side.called for side in assertion.sides)

    def holds_expected_values(self) -> bool:
        """Tell whether its data is used to check the subject's results, and none of its own code is tested."""
        calling = [each for each in self.own if self.path in each.whole.called]
        reading = [each for each in self.own if self.path not in each.whole.called and each.kind != "call"]
        return all(self._subjects(each.whole.called) for each in calling) and any(
            self._faces_subject(each) or (self._subjects(each.whole.called) and not self._gives_input(each))
            for each in reading
        )

    def is_handed_to(self, taker: str) -> bool:
        return any((self.path, taker) in each.whole.passed for each in self.own)

    def only_sets_up(self) -> bool:
        """Tell whether it is put around the tests or handed to a library, while their assertions check other code."""
        is_used = any(self.path in each.whole.files for each in self._checked)
        return is_used and not self.own and self.is_beside_subject()

    def is_beside_subject(self) -> bool:
        return any(each.is_explicit and self._subjects(each.whole.called) for each in self._checked)

    def checks_itself(self) -> bool:
        """Tell whether each assertion compares two parts of one result of the file's."""
        pairs = [[side.variable for side in each.sides[:2]] for each in self.own]
        return bool(pairs) and self._is_alone() and all(len(pair) > 1 and pair[0] == pair[1] != "" for pair in pairs)

    def computes_expected_values(self) -> bool:
        """Tell whether it is only ever on the later side: as an oracle, a source of cases, or a normaliser."""
        return bool(self.own) and all(map(self._is_oracle_or_filter, self.own))

    def _is_oracle_or_filter(self, assertion: Assertion) -> bool:
        if len(assertion.sides) < 2 or not self._faces_subject(assertion):
            return False
        first = assertion.sides[0]
        return self.path not in first.files or self._takes_results(assertion) or self._gives_input(assertion)

    def _takes_results(self, assertion: Assertion) -> bool:
        subjects = self._subjects(assertion.whole.called)
        return any((each, self.path) in assertion.whole.passed for each in subjects)

    def only_gives_inputs(self) -> bool:
        """Tell whether it is only ever used to make the subject's arguments."""
        return bool(self.own) and all(map(self._gives_input, self.own))

    def _gives_input(self, assertion: Assertion) -> bool:
        return any((self.path, each) in assertion.whole.passed for each in self._subjects(assertion.whole.called))

    def only_gives_verdicts(self) -> bool:
        """Tell whether the tests only ever ask it to pass. Tests of a product's validator also ask it to refuse."""
        return bool(self.own) and all(
            each.kind in ("holds", "guard", "call")
            and not any(side.files or side.has_literal for side in each.sides[1:])
            for each in self.own
        )

    def takes_results(self) -> bool:
        return any(map(self._takes_results, self.own))

    def leaves_tests_no_values(self) -> bool:
        """Tell whether the tests write no input or expected value of their own, so that the file must hold them."""
        has_values = any(each.whole.has_literal or each.kind == "raises" for each in self.own)
        return bool(self.own) and self._is_alone() and not has_values

    def is_checked_alone(self) -> bool:
        """Tell whether it is only ever compared with values that the tests write."""
        compared = (each for each in self.own if len(each.sides) > 1)
        return self._is_alone() and any(side.has_literal and not side.files for each in compared for side in each.sides)

    def _is_alone(self) -> bool:
        return all(set(filter(None, each.whole.files)) == {self.path} for each in self.own)

    def is_table_of_cases(self) -> bool:
        """Tell whether it holds both the subject's inputs and what the results are compared with."""
        return any(self._faces_subject(each) and self._gives_input(each) for each in self.own)

    def only_gives_cases(self) -> bool:
        return bool(self.own) and all(self._faces_subject(each) and self._gives_input(each) for each in self.own)

    def only_faces_itself(self) -> bool:
        """Tell whether each assertion compares two different things of the file's, such as a result and a table."""
        heads = [{side.head for side in each.sides if self.path in side.files} for each in self.own]
        return bool(heads) and self._is_alone() and all(len(each) > 1 for each in heads)

    def is_on_both_sides(self) -> bool:
        return any(sum(self.path in side.files for side in each.sides) > 1 for each in self.own)


def needs_arguments(root: Node) -> bool:
    """Tell whether a top-level function of the file has a parameter with no default, as a step of the product does."""
    functions = (node for node in walk(root, ("class_definition", "class_body", *FUNCTIONS)) if node.type in FUNCTIONS)
    lists = (field(each, "parameters", "parameter") for each in functions)
    parameters = (parameter for each in lists if each for parameter in (children(each) if each.children else [each]))
    return any(not re.search(r"[=*?]|\.\.\.", text(each)) for each in parameters)


def compares_parameters(root: Node) -> bool:
    """Tell whether a function of the file compares values that come from two of its parameters."""
    for function in (node for node in walk(root) if node.type in FUNCTIONS):
        parameters = _names(field(function, "parameters")) - {"self"}
        if any(len(parameters & _names(node)) > 1 for node in walk(function) if is_comparison(node)):
            return True
    return False


def _names(node: Node | None) -> set[str]:
    return {text(each) for each in (walk(node) if node else ()) if each.type == "identifier"}
