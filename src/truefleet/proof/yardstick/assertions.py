"""Find which of the project's files supply the values that a test file's assertions check."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from truefleet.proof.syntax_tree import children, field, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

ASSERTION = re.compile(r"(?:with )?(?:\w+\.)?(?:assert|expect|raises)[\w.]*")
MAY_ASSERT = {"assert_statement", "with_statement", "call", "call_expression"}
BINDS = {"assignment", "assignment_expression", "variable_declarator", "for_statement", "for_in_statement"}
ELSEWHERE = ""  # stands for a library or a fixture, where a file is expected


class Assertion(Struct, frozen=True):
    sources: tuple[str, ...]  # in the order of the text, so that the first is usually the code under test
    in_reach: frozenset[str]  # the project's files that the whole test uses

    def checks_only(self, path: str) -> bool:
        return {*self.sources} == self.in_reach == {path}


def assertions(root: Node, imported: Mapping[str, str]) -> Iterator[Assertion]:
    """Yield a file's assertions. `imported` gives the file that each imported name comes from."""
    origins: dict[str, tuple[str, ...]] = {name: (path,) for name, path in imported.items()}

    def sources(code: str) -> tuple[str, ...]:
        found: list[str] = []
        for name in re.findall(r"(?<![\w.$])[\w$][\w.$]*", code):
            while name and name not in origins:
                name = name.rpartition(".")[0]
            found += origins.get(name, ())
        return tuple(dict.fromkeys(found))

    for top in children(root):
        used = sources(text(top))
        in_reach = frozenset(used) - {ELSEWHERE} | ({ELSEWHERE} if _takes_fixtures(top) else set())
        checked_until = 0
        for node in walk(top):
            if node.type in BINDS:
                for name in set(re.findall(r"[\w$.]+", text(field(node, "left", "name")))) - imported.keys():
                    origins[name] = sources(text(field(node, "right", "value")))
            elif node.type in MAY_ASSERT and node.start_byte >= checked_until:
                code = text(node)
                start = ASSERTION.match(code)
                if start and not any(sources(start[0])):  # a call of the project's own function is no such assertion
                    checked_until = node.end_byte
                    yield Assertion(sources(code[start.end() :]), in_reach)
        if name := text(field(field(top, "definition") or top, "name")):
            origins[name] = used


def _takes_fixtures(top: Node) -> bool:
    return bool(re.search(r"\bdef \w+\((?!(self)?\))", text(top)))
