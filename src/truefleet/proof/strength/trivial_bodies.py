"""Make mutants that replace a new function's whole body with a trivial result.

Exact assertions about an easy input, such as zero or text that needs no escaping, catch every small mutant. They still
pass when the function does nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from truefleet.core.grammars import language
from truefleet.proof.strength.mutants import ARITHMETIC, COMPARISONS, DYNAMIC, Mutant
from truefleet.proof.strength.statements import Statement, function_name
from truefleet.proof.syntax_tree import children, encode, field, text

if TYPE_CHECKING:
    from tree_sitter import Node

TRUTH_VALUES = {"true", "false", "not_operator", "comparison_operator"}
TRUTH = {"python": ("True", "False"), "javascript": ("true", "false")}


def trivial_bodies(statements: Sequence[Statement], tests: str) -> Iterator[Mutant]:
    """Yield mutants of the functions that return one of these statements' results, and that `tests` call by name."""
    returns: dict[Node, list[Statement]] = {}
    for each in statements:
        if each.function and each.results and language(each.path) in DYNAMIC and "yield" not in each.core.type:
            returns.setdefault(each.function, []).append(each)
    for function, own in returns.items():
        name, body = function_name(function), field(function, "body")
        if not (body and name and re.search(rf"\b{re.escape(name)}\(", tests)):
            continue
        for result in _trivial_results(function, own):
            code = f"return {result}" if language(own[0].path) == "python" else f"{{ return {result}; }}"
            edit = (*body.byte_range, encode(code))
            yield Mutant(own[-1], own[-1].rows[0], f"`{name}` always returning `{result}`", (edit,))


def _trivial_results(function: Node, returns: Sequence[Statement]) -> Iterator[str]:
    results = [result for each in returns for result in each.results]
    if all(map(_is_truth_value, results)):
        yield from TRUTH[language(returns[0].path)]
        return
    declared = field(function, "parameters")
    parameters = children(declared) if declared else [field(function, "parameter")]
    names = (re.split(r"\W", text(each))[0] for each in parameters)
    if first := next((name for name in names if name not in ("self", "cls")), ""):
        yield first
    if all(text(field(each, "operator")) in ARITHMETIC for each in results):
        yield "0"


def _is_truth_value(node: Node) -> bool:
    operator = text(field(node, "operator"))
    if operator in ("and", "or", "&&", "||"):
        return any(map(_is_truth_value, children(node)))
    return node.type in TRUTH_VALUES or operator in ("!", *COMPARISONS)
