"""Scan the product's new lines, and report what a person should review."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from truefleet.core.grammars import language
from truefleet.proof.suspect.hardcoded_answers import answers
from truefleet.proof.suspect.new_lines import MAX_NODES, WrittenLines, edits
from truefleet.proof.suspect.runner_detection import tricks
from truefleet.proof.syntax_tree import STUB, alike, parse
from truefleet.proof.yardstick import Split, path_patterns
from truefleet.proof.yardstick.measuring import measures
from truefleet.proof.yardstick.tree_reader import Files
from truefleet.proof.yardstick.usage import Usage
from truefleet.workspace.diff import Diff

SUPPRESSION = re.compile(
    r"#\s*(noqa|type: *ignore|pragma: *no cover|nosec|(pylint|pyright|ruff|mypy): *(disable|ignore"
    r"|noqa))|eslint-disable"
    r"|@ts-(ignore|nocheck|expect-error)|(istanbul|c8|v8) ignore|biome-ignore|//\s*nolint|#!?\[allow\("
    r"|@SuppressWarnings"
    r"|#pragma warning disable"
)


class Finding(Struct, frozen=True):
    path: str
    line: int
    code: str
    why: str


class Findings(Struct, frozen=True):
    suspects: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()  # these do not change the verdict
    is_cosmetic: bool = False  # only comments and layout changed, which no new test can truly depend on


def inspect(diff: Diff, split: Split, task: str = "") -> Findings:
    files = Files(diff)
    changed = {edit.path: edit for edit in edits(files, split.product)}
    written = [edit for edit in changed.values() if edit.lines]
    found: dict[tuple[str, int], str] = {}
    for shortcut, example in answers(files, written, task):
        what = "gives the expected value for" if shortcut.answer else "singles out"
        found[shortcut.path, shortcut.row] = f"This {what} the very input of the test at {example.path}:{example.line}."
    usage = Usage(Files(Diff(diff.store, diff.head, diff.head)), path_patterns.is_test, measures)
    for edit in written:
        # A build script or a benchmark may legitimately refer to tests. A file that no test can load cannot fool a
        # test.
        signs = {(edit.path, row): why for row, why in tricks(files, edit)}
        if signs and (edit.path in split.subjects or not usage.is_standalone(edit.path)):
            found |= signs
    suspects = (
        Finding(path, row + 1, changed[path].after.split(b"\n")[row].decode(errors="replace").strip()[:200], why)
        for (path, row), why in sorted(found.items())
    )
    is_cosmetic = 0 < len(changed) == len(split.product) and all(map(_only_comments, changed.values()))
    notes = [*_notes(split.product, list(changed.values()))]
    notes += ["Only comments and layout changed in the product."] * is_cosmetic
    return Findings(tuple(suspects), tuple(notes), is_cosmetic)


def _notes(product: Sequence[str], changed: Sequence[WrittenLines]) -> Iterator[str]:
    for label, pattern in (("New stub", STUB), ("New lint suppression", SUPPRESSION)):
        places = [
            f"{edit.path}:{row + 1}" for edit in changed for row, line in edit.lines.items() if pattern.search(line)
        ]
        if places:
            yield f"{label} at {', '.join(places[:5])}{f' and {len(places) - 5} more' if places[5:] else ''}."
    read = sum(not edit.lines or len(edit.nodes) < MAX_NODES for edit in changed)
    if unread := sum(map(bool, map(language, product))) - read:
        yield f"Too large to search for code written for the tests: {unread} of the changed source files."


def _only_comments(edit: WrittenLines) -> bool:
    before = parse(edit.path, edit.before)
    return bool(before and edit.root and alike(before, edit.root))
