"""Make mutants: slightly wrong versions of changed statements.

A mutant keeps types and shapes, so a test that only asks for some result does not notice it. Mutants that good
tests often miss, such as `<` for `<=`, are not made.
"""

from __future__ import annotations

import itertools
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from truefleet.core.grammars import language
from truefleet.proof.strength.probes import NUDGE, Edit, around
from truefleet.proof.strength.statements import (
    FUNCTION,
    ChangedFile,
    Statement,
    assigned_values,
    own_nodes,
)
from truefleet.proof.syntax_tree import STRINGS, ancestors, children, decode, encode, field, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

DYNAMIC = ("python", "javascript")  # where a value's type is known only at run time
CALLS = ("call", "call_expression", "method_invocation", "invocation_expression")
COLLECTIONS = ("list", "tuple", "set", "array", "argument_list", "arguments", "expression_list")
NOT_VALUES = re.compile(r".*splat|spread_element|assignment|yield|none|null|undefined|shorthand_\w+|lambda")
ARITHMETIC = {"+": "-", "-": "+", "*": "+", "/": "*", "//": "*", "%": "*"}
COMPARISONS = {"==": "!=", "!=": "==", "===": "!==", "!==": "===", "<": ">=", ">": "<=", "<=": ">", ">=": "<"}
OPERATORS = ARITHMETIC | COMPARISONS
REMOVED, NEGATED = "the statement removed", "its condition negated"
SENTENCES = re.compile(r"""[\s(]*["']+[A-Z][a-z]* (\S+ ){2}[^{}%]*\.["']+[\s);]*""")
INTEGERS = ("int_literal", "integer_literal", "decimal_integer_literal")
# For each declared return type, the text to put before and after the returned expression.
TYPED_NUDGES = {
    r"u?int\d*|[iu](\d+|size)|long|float(32|64)?|double|decimal": ("(", ") + 1"),
    r"f32|f64": ("(", ") + 1.0"),
    r"bool(ean)?": ("!(", ")"),
    r"[sS]tring": ("(", ') + "x"'),
}


class Mutant(Struct, frozen=True):
    statement: Statement
    row: int
    change: str
    edits: tuple[Edit, ...]
    # a nudge changes a value at run time, and has no effect on a type that the helper does not know
    is_nudge: bool = False

    @property
    def changes_a_value(self) -> bool:
        """Whether it makes code compute something else. The others decide whether code runs at all."""
        return self.change not in (REMOVED, NEGATED)


def choose_mutants(statements: Sequence[Statement], files: Mapping[str, ChangedFile]) -> list[Mutant]:
    """Return one mutant of each statement, then a second of each, and so on. The order is shuffled, but repeatable."""
    mixed = sorted(statements, key=lambda each: zlib.crc32(each.node.text or b""))
    replaced = {path: _replaced_lines(file) for path, file in files.items()}
    groups = [
        list(_mutants(each, decode(files[each.path].before), replaced[each.path]))
        for each in mixed
        if not each.is_logging
    ]
    return [mutant for layer in itertools.zip_longest(*groups) for mutant in layer if mutant]


def changed_result(path: str, function: Node) -> Mutant | None:
    """Return a mutant that changes what a function computes, or its None, also on lines that the change kept."""
    nodes = (node for node in walk(function) if node.type == "return_statement" and language(path) in DYNAMIC)
    every = (Statement(path, node, (node.start_point.row,)) for node in nodes)
    returns = [each for each in every if each.function == function and each.results]
    computed = [each for each in returns if any(node.type == "identifier" for node in walk(each.node))]
    empty = [each for each in returns if each.results[0].type in ("none", "null")]
    edits = [edit for each in computed for value in each.results for edit in _nudging(value)]
    edits += [(*each.results[0].byte_range, encode(f" {NUDGE}(0)")) for each in empty]
    if not edits:
        return None
    last = (computed or empty)[-1]
    return Mutant(last, last.rows[0], "the function's result changed", tuple(edits), is_nudge=True)


def _replaced_lines(file: ChangedFile) -> str:
    kept = {line.strip() for line in file.after.splitlines()}
    return decode(b"\n".join(line for line in file.before.splitlines() if line.strip() not in kept))


def _rewords_a_message(statement: Statement, old_source: str) -> bool:
    """Return whether an old constant gets other sentences as its value. Good tests seldom repeat such text."""
    target, _, value = text(statement.node).partition("=")
    is_old = re.search(rf"(?m)^\s*{re.escape(target)}=", old_source)
    return bool(not statement.function and is_old and SENTENCES.fullmatch(value))


def _mutants(statement: Statement, old_source: str, replaced: str) -> Iterator[Mutant]:
    core = statement.core
    if _rewords_a_message(statement, old_source):
        return
    if re.match("raise|throw", core.type):
        yield _removed(statement)
        return
    if statement.is_branch:
        yield from _negated(statement)
        return
    if language(statement.path) in DYNAMIC:
        yield from _nudged(statement, old_source)
    else:
        yield from itertools.islice(itertools.chain(_typed_result(statement), _literals(statement, replaced)), 2)
    yield from itertools.islice(_operators(statement, replaced), 2)
    if statement.node.type == "expression_statement" and _call(core):
        yield _removed(statement)


def _call(node: Node) -> Node | None:
    called = children(node)[0] if node.type in ("await", "await_expression") else node
    return called if called.type in CALLS else None


def _mutant(statement: Statement, node: Node, change: str, edits: Sequence[Edit], *, is_nudge: bool = False) -> Mutant:
    row = node.start_point.row if node.start_point.row in statement.rows else statement.rows[0]
    return Mutant(statement, row, change, tuple(edits), is_nudge)


def _removed(statement: Statement) -> Mutant:
    """Return a mutant that skips the statement. A compiler still sees the statement, so no variable becomes unused."""
    node = statement.node
    is_python = language(statement.path) == "python"
    edits = [(*node.byte_range, b"pass")] if is_python else around(*node.byte_range, b"if (false) { ", b" }")
    return _mutant(statement, node, REMOVED, edits)


def _negated(statement: Statement) -> Iterator[Mutant]:
    """Negate the condition of an `if`. A loop's condition is not negated, as that mutant would often hang."""
    condition = field(statement.core, "condition")
    if condition and re.match("(el)?if_", statement.core.type) and not condition.type.startswith("let_"):
        opening = b" (not (" if language(statement.path) == "python" else b"(!("
        yield _mutant(statement, condition, NEGATED, around(*condition.byte_range, opening, b"))"))


def _nudging(value: Node) -> list[Edit]:
    return around(*value.byte_range, encode(f" {NUDGE}(("), b"))")


def _nudge(statement: Statement, value: Node, change: str) -> Mutant:
    return _mutant(statement, value, change, _nudging(value), is_nudge=True)


def _nudged(statement: Statement, old_source: str) -> Iterator[Mutant]:
    whole = statement.results or assigned_values(statement.core)
    scheduling = next(filter(_takes_callback_first, whole), None)  # its result is often a handle, such as a timer
    if whole and not scheduling:
        values = [part for value in whole for part in _new_parts(value, statement.rows, old_source)]
        yield from (_nudge(statement, value, "its value changed") for value in values[:3])
    elif (call := scheduling or _call(statement.core)) and (arguments := field(call, "arguments")):
        given = children(arguments) if arguments.type in COLLECTIONS else []
        if values := [part for value in given for part in _new_parts(value, statement.rows, old_source)]:
            yield _nudge(statement, values[-1], "its last argument changed")


def _takes_callback_first(node: Node) -> bool:
    arguments = field(node, "arguments")
    given = children(arguments) if arguments else []
    return len(given) > 1 and bool(FUNCTION.fullmatch(given[0].type)) and not FUNCTION.fullmatch(given[-1].type)


def _new_parts(value: Node, rows: Sequence[int], old_source: str) -> list[Node]:
    """Return the largest parts of a value that the change wrote. The keys of a table are left as they are."""
    spanned = range(value.start_point.row, value.end_point.row + 1)
    if NOT_VALUES.fullmatch(value.type) or FUNCTION.fullmatch(value.type) or not any(row in spanned for row in rows):
        return []
    if value.type in ("pair", "keyword_argument"):
        parts = children(value)[-1:]
    elif value.type in ("dictionary", "object") and any(each.type == "pair" for each in children(value)):
        parts = [each for each in children(value) if text(each) not in old_source]
    elif value.type in COLLECTIONS and value.start_point.row not in rows:
        parts = children(value)
    else:
        return [value]
    return [found for part in parts for found in _new_parts(part, rows, old_source)]


def _typed_result(statement: Statement) -> Iterator[Mutant]:
    """Change a returned number, truth value or string, where the function declares that type."""
    declared = statement.function and field(statement.function, "result", "return_type", "returns", "type")
    kind = re.sub(r"^\(|[,)].*", "", text(declared), flags=re.S).split(" ")[-1]
    for result in statement.results:
        value = children(result)[0] if result.type == "expression_list" else result
        for pattern, (before, after) in TYPED_NUDGES.items():
            if re.fullmatch(pattern, kind):
                yield _mutant(
                    statement, value, "its value changed", around(*value.byte_range, *map(encode, (before, after)))
                )


def _changed_nodes(statement: Statement, replaced: str) -> Iterator[Node]:
    """Yield the nodes on changed lines, except in operations, calls and arguments kept from the `replaced` lines."""
    nodes = [node for node in own_nodes(statement.node) if node.start_point.row in statement.rows]
    kept = {node for node in nodes if (node.type in CALLS or _operator(node)) and text(node) in replaced}
    kept |= {argument for node in nodes if node.type in CALLS for argument in _kept_arguments(node, replaced)}
    return (node for node in nodes if kept.isdisjoint([node, *ancestors(node)]))


def _kept_arguments(call: Node, replaced: str) -> Iterator[Node]:
    """Yield the first and last arguments of an edited call, as far as a call in the `replaced` lines had them too."""
    arguments, source = field(call, "arguments"), call.text or b""
    if not arguments:
        return
    callee = decode(source[: arguments.start_byte - call.start_byte + 1])
    old_calls = [line for line in replaced.split("\n") if callee in line]
    for each in children(arguments):
        head, tail = (
            decode(source[: each.end_byte - call.start_byte]),
            decode(source[each.start_byte - call.start_byte :]),
        )
        if any(f"{head}," in line or f", {tail}" in line for line in old_calls):
            yield each


def _operator(node: Node) -> Node | None:
    return field(node, "operator", "operators") if re.match("binary_|comparison_", node.type) else None


def _literals(statement: Statement, replaced: str) -> Iterator[Mutant]:
    for node in () if statement.is_optional else _changed_nodes(statement, replaced):
        if node.type in INTEGERS and text(node).isdigit():
            yield _mutant(statement, node, "a number changed", [(*node.byte_range, b"%d" % (int(text(node)) + 1))])
        elif node.type in STRINGS and text(node).endswith('"'):
            yield _mutant(statement, node, "a string changed", [(node.end_byte - 1, node.end_byte - 1, b"x")])


def _operators(statement: Statement, replaced: str) -> Iterator[Mutant]:
    for node in _changed_nodes(statement, replaced):
        operator = _operator(node)
        if not operator or (old := text(operator)) not in OPERATORS:
            continue
        if old in "+%*" and any(each.type in STRINGS for each in walk(node)):
            continue  # it joins or formats strings
        new = OPERATORS[old]
        yield _mutant(statement, operator, f"`{new}` for `{old}`", [(*operator.byte_range, encode(f" {new} "))])
