"""Make mutants that replace a new function's whole body with a trivial result.

Exact assertions about an easy input, such as zero or text that needs no escaping, catch every small mutant. They still
pass when the function does nothing. So do tests of a total that it keeps, or of each item that it returns.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from truefleet.core.grammars import language
from truefleet.proof.strength.mutants import ARITHMETIC, COMPARISONS, DYNAMIC, Mutant
from truefleet.proof.strength.statements import CONSTRUCTORS, Statement, function_name
from truefleet.proof.syntax_tree import children, encode, field, text

if TYPE_CHECKING:
    from tree_sitter import Node

TRUTH_VALUES = {"true", "false", "not_operator", "comparison_operator"}
TRUTH = {"python": ("True", "False"), "javascript": ("true", "false")}
FOR_EACH = re.compile(r"\bfor\b.*\b(in|of)\b|\.(every|forEach)\(")  # an assertion on each item holds for no items too


def trivial_bodies(statements: Sequence[Statement], tests: str) -> Iterator[Mutant]:
    """Yield mutants of the functions that hold these statements, and that `tests` call by name."""
    bodies: dict[Node, list[Statement]] = {}
    for each in statements:
        name = function_name(each.function) if each.function and language(each.path) in DYNAMIC else ""
        if each.function and name and name not in CONSTRUCTORS and re.search(rf"\b{re.escape(name)}\(", tests):
            bodies.setdefault(each.function, []).append(each)
    for function, own in bodies.items():
        name, body = function_name(function), field(function, "body")
        returns = [each for each in own if each.results]
        if not body or not (returns or len(bodies) == 1):  # one of several may be called only to clean up
            continue
        results = [] if any("yield" in each.core.type for each in returns) else _trivial_results(function, own)
        last = (returns or own)[-1]
        for result in (*results, *["[]"] * bool(returns and FOR_EACH.search(tests))):
            code = f"return {result}" if language(last.path) == "python" else f"{{ return {result}; }}"
            change = f"`{name}` always returning `{result}`" if result else f"`{name}` doing nothing"
            yield Mutant(last, last.rows[0], change, ((*body.byte_range, encode(code)),))


def _trivial_results(function: Node, statements: Sequence[Statement]) -> Iterator[str]:
    """Yield what a function could return in place of running `statements`. The empty text returns nothing."""
    results = [result for each in statements for result in each.results]
    if not results:
        yield from [""] * any(each.computes for each in statements)
        return
    if all(map(_is_truth_value, results)):
        yield from TRUTH[language(statements[0].path)]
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
