"""Recognise tests that moved unchanged to another file, together with the code that they test.

Go and Rust tests see only their own package or module, and a doc test is attached to its item. So these tests must move
when the code does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from truefleet.core.grammars import language
from truefleet.proof.syntax_tree import children, field, parse, shape, text
from truefleet.proof.yardstick import inline_tests
from truefleet.proof.yardstick.apply_renames import with_renames
from truefleet.proof.yardstick.imports import STATEMENTS, imports
from truefleet.proof.yardstick.renames import Renames, module
from truefleet.proof.yardstick.tree_reader import Files

if TYPE_CHECKING:
    from tree_sitter import Node


class MovedTest(Struct, frozen=True):
    path: str
    name: str  # within its file; empty for a doc test
    gist: str
    is_test: bool


def find_moved_tests(
    files: Files, paths: Sequence[str], renames: Renames
) -> tuple[set[str], list[tuple[MovedTest, MovedTest]]]:
    """Return the files that need not be reverted, as together they hold every old test, and the moved tests."""
    routes = {(module(old.path), module(new.path)) for old, new in renames.symbols if old.path != new.path}
    paths = [path for path in paths if any(module(path) in route for route in routes)]
    old = {path: with_renames(path, files.before(path) or b"", files.after(path) or b"", renames) for path in paths}
    before = [item for path in paths for item in _items(path, old[path])]
    after = [item for path in paths for item in _items(path, files.after(path) or b"")]
    arrived = {item.gist: item for item in after if item not in before}
    pairs = [(item, arrived[item.gist]) for item in before if item not in after and item.gist in arrived]
    pairs = [(was, now) for was, now in pairs if (module(was.path), module(now.path)) in routes]
    involved = {item.path for pair in pairs for item in pair}
    had, has = ({item.gist for item in items if item.path in involved} for items in (before, after))
    known = {ref for path in involved for ref in _imported(path, old[path])}
    unknown_imports = [
        ref
        for path in involved
        for ref in _imported(path, files.after(path) or b"")
        if ref not in known and ref != ("*",) and not renames.leads_to(ref)
    ]
    helpers = [item for item in after if item.path in involved and item.gist not in had and not item.is_test]
    return (involved, pairs) if had <= has and not unknown_imports and not helpers else (set(), [])


def _test_code(path: str, source: bytes) -> Iterator[bytes]:
    if language(path) == "go":
        yield source
    elif language(path) == "rust":
        layout = inline_tests.layout(path, source)
        yield from map(layout.text, layout.parts.values())


def _imported(path: str, source: bytes) -> Iterator[tuple[str, ...]]:
    for code in _test_code(path, source):
        if root := parse(path, code):
            yield from (binding.ref for bindings in imports(path, root).values() for binding in bindings)


def _items(path: str, source: bytes) -> Iterator[MovedTest]:
    if language(path) != "go":
        parts = inline_tests.layout(path, source).parts
        yield from (MovedTest(path, "", repr(part.gist), True) for key, part in parts.items() if key[1] == "doctest")
    for code in _test_code(path, source):
        if root := parse(path, code):
            yield from _declarations(path, root, "")


def _declarations(path: str, body: Node, within: str) -> Iterator[MovedTest]:
    attributes = ""
    for node in children(body):
        name = text(field(node, "name"))
        if node.type == "attribute_item":
            attributes += text(node)
            continue
        if node.type == "mod_item" and (inner := field(node, "body")):
            yield from _declarations(path, inner, f"{within}{name}::")
        elif node.type not in (*STATEMENTS, "package_clause"):
            is_test = bool(
                inline_tests.RUST_TEST.match(attributes) or re.match(r"Test(?!Main$)|Example|Benchmark", name)
            )
            yield MovedTest(path, within + name, attributes + repr(shape(node)), is_test)
        attributes = ""
