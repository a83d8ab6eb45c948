"""Rewrite a source file so that each changed statement leaves a file behind when it runs.

Probes need no coverage tool in the user's environment and no source map. They work in child processes too.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from truefleet.core.grammars import language
from truefleet.proof.strength.statements import BLOCKS, ChangedFile, Statement
from truefleet.proof.syntax_tree import children, encode, field, is_docstring, parse
from truefleet.proof.yardstick.mixed_files import splice

Edit = tuple[int, int, bytes]  # start, end and the bytes that replace what lies between them
HELPERS = Path(__file__).with_name("helpers")
NUDGE = "_truefleet_nudge"  # the helper that changes a value and keeps its type
NUDGED = "nudged"  # the marker file that the helper writes when it has changed a value
PROBES = {
    "python": "_truefleet_mark('NAME')",
    "javascript": "_truefleet_mark('NAME')",
    "go": 'truefleetMarkFILE("NAME")',
    "rust": "{ static ONCE: std::sync::Once = std::sync::Once::new();"
    ' ONCE.call_once(|| { let _ = std::fs::File::create(concat!(FOLDER, "/NAME")); }); }',
    "java": 'if (System.getProperties().putIfAbsent("truefleet.NAME", "") == null)'
    ' { new java.io.File(FOLDER, "NAME").mkdir(); }',
}


def with_probes(file: ChangedFile, names: Mapping[Statement, str], folder: Path) -> bytes:
    """Return the file's source, changed to create `folder / names[statement]` when a statement runs."""
    template = PROBES[language(file.path)]
    edits: list[Edit] = []
    for statement in reversed(file.statements):  # where two end together, the inner one is closed first
        probe = _fill_template(template.replace("NAME", names[statement]), file, folder)
        edits += inserted_before(probe, statement, file.after)
    return with_helpers(file, edits, folder)


def with_helpers(file: ChangedFile, edits: Sequence[Edit], folder: Path) -> bytes:
    """Return the file's source with `edits`, and with the functions that probes and mutants call."""
    source, file_language = file.after, language(file.path)
    template = HELPERS / f"{file_language}.txt"
    root = parse(file.path, source)
    if not (root and template.exists()):
        return splice(source, edits)
    helpers = _fill_template(template.read_text(encoding="utf-8"), file, folder)
    if file_language == "python":
        code = (each for each in children(root) if not is_docstring(each) and each.type != "future_import_statement")
        first = next(code).start_byte
        return splice(source, [(first, first, helpers), *edits])
    if file_language == "go":
        clause = children(root)[0].end_byte
        header = (clause, clause, b'; import (truefleetos "os"; truefleetsync "sync")')
    else:
        top = source.find(b"\n") + 1 if source.startswith(b"#!") else 0
        header = (top, top, b"// @ts-nocheck\n")
    return splice(source, [header, *edits]) + b"\n" + helpers


def around(node_start: int, node_end: int, before: bytes, after: bytes) -> list[Edit]:
    """Return the edits that insert text on both sides of a span, so that other edits can still change the span."""
    return [(node_start, node_start, before), (node_end, node_end, after)]


def _fill_template(template: str, file: ChangedFile, folder: Path) -> bytes:
    """Fill in a template. The files of a Go package share one scope, so each file's helpers get unique names."""
    named = template.replace("FILE", str(zlib.crc32(encode(file.path))))
    return encode(named.replace("FOLDER", json.dumps(str(folder), ensure_ascii=False)))


def inserted_before(probe: bytes, statement: Statement, source: bytes) -> Iterator[Edit]:
    """Yield the edits that run the code in `probe` just before `statement`."""
    node = statement.node
    while node.parent and node.parent.type == "labeled_statement":  # a label must stay on its loop
        node = node.parent
    start, owner = node.start_byte, node.parent.type if node.parent else ""
    if node.type == "elif_clause" and (condition := field(node, "condition")):
        yield from around(*condition.byte_range, b" (" + probe + b" or (", b"))")
    elif language(statement.path) == "python":
        indent = source[start - node.start_point.column : start]
        yield start, start, probe + (b"; " if indent.strip() else b"\n" + indent)
    elif owner == "arrow_function":
        yield from around(*node.byte_range, b"(" + probe + b", ", b")")
    elif owner in BLOCKS:
        yield start, start, probe + b"; "
    else:
        yield from around(*node.byte_range, b"{ " + probe + b"; ", b" }")
