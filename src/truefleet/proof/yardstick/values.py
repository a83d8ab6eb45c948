"""Trace the values in a Python or JavaScript file back to the project's files that supply them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.grammars import suffix
from truefleet.proof.syntax_tree import STRINGS, children, field, is_docstring, text, unquote, walk
from truefleet.proof.yardstick import path_patterns

if TYPE_CHECKING:
    from tree_sitter import Node

ELSEWHERE = ""  # stands for a library or a fixture, where a file is expected
CALLS = ("call", "call_expression", "new_expression")
MEMBERS = ("attribute", "member_expression")
NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
READS_DATA = re.compile(r"\b[A-Z_]+\.(get|items|values|keys|map|filter)$|\.forEach$")
MAX_DEPTH = 40


class Value(Struct, frozen=True):
    files: tuple[str, ...] = ()  # in the order of the text
    called: frozenset[str] = frozenset()  # those whose code computed it; the others only hold data
    passed: frozenset[tuple[str, str]] = frozenset()  # a file that gave an argument, and the file that took it
    has_literal: bool = False  # the test itself wrote a part of it, other than a zero or an empty value
    head: str = ""  # for an imported name, or what is computed from it, that name
    variable: str = ""  # for a whole operand such as `row.want`, the place where that `row` got its value


def merged(values: Iterable[Value]) -> Value:
    values = list(values)
    return Value(
        tuple(dict.fromkeys(path for each in values for path in each.files)),
        frozenset(path for each in values for path in each.called),
        frozenset(pair for each in values for pair in each.passed),
        any(each.has_literal for each in values),
        next((each.head for each in values if each.head), ""),
    )


class Scope:
    """The names of one file, as far as it has been read.

    `imported` gives the value of an imported name, which may be dotted, and `named` the file that a string names.
    """

    def __init__(self, imported: Callable[[str], Value | None], named: Mapping[Node, str]) -> None:
        self.imported = imported
        self.named = named
        self._scripts = frozenset(filter(_is_program, named.values()))
        self._bound_at: dict[str, str] = {}
        self.bound: dict[str, Value] = {}

    def bind(self, target: Node | None, value: Value) -> None:
        for node in walk(target, MEMBERS) if target else ():
            if node.type in (*NAMES, *MEMBERS) and self.imported(text(node)) is None:
                self.bound[text(node)] = value
                self._bound_at[text(node)] = str(target and target.start_byte)

    def operand(self, node: Node) -> Value:
        """Return the value of one side of a comparison."""
        name = re.fullmatch(r"([a-zA-Z_$][\w$]*)[\w$.\[\]\"']*", text(node))
        is_bound = name and name[1] in self.bound
        return replace(self.value(node), variable=self._bound_at.get(name[1], name[1]) if name and is_bound else "")

    def value(self, node: Node | None, depth: int = 0) -> Value:
        if node is None or depth > MAX_DEPTH or is_docstring(node):
            return Value()
        if node.type in (*NAMES, *MEMBERS):
            known = self.bound.get(text(node)) or self.imported(text(node))
            return known or self.value(field(node, "object"), depth + 1)
        if node.type in STRINGS:
            inner = (self.value(each, depth + 1) for each in children(node))
            return merged([self._string(node), *inner])
        if node.type in ("integer", "float", "number"):
            return Value(has_literal=text(node) != "0")
        if node.type in CALLS:
            return self._result(node, depth)
        parts = children(node)
        if node.type in ("keyword_argument", "pair"):
            parts = parts[-1:]
        elif node.type.startswith("subscript") and parts[-1].type in STRINGS:
            parts = parts[:1]
        for clause in (each for each in parts if each.type == "for_in_clause"):
            self.bind(field(clause, "left"), self.value(field(clause, "right"), depth + 1))
        return merged(self.value(each, depth + 1) for each in parts)

    def _string(self, node: Node) -> Value:
        if path := self.named.get(node):
            return Value((path,), frozenset([path]) & self._scripts)
        return Value(has_literal=bool(unquote(node)))

    def _result(self, call: Node, depth: int) -> Value:
        function = field(call, "function", "constructor")
        callee, given = self.value(function, depth + 1), self.value(field(call, "arguments"), depth + 1)
        if text(function) in ("require", "import"):
            return given
        takers = set(callee.called)
        if self.imported(text(function)) is not None and not READS_DATA.search(text(function)):
            takers |= set(filter(_is_program, callee.files))
        takers = takers or set(given.called & self._scripts)  # a library's function may start a script
        passed = {(giver, taker) for giver in given.files for taker in takers if giver not in (taker, ELSEWHERE)}
        whole = merged([callee, given])
        return replace(whole, called=whole.called | takers, passed=whole.passed | passed)


def _is_program(path: str) -> bool:
    return path_patterns.is_code(path) and suffix(path) != "sql"
