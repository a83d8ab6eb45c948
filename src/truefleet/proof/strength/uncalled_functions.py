"""Find new private functions that a test calls and the product does not."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from truefleet.core.grammars import language
from truefleet.proof.strength.statements import ChangedFile, function_name
from truefleet.proof.syntax_tree import ancestors, decode, field, is_comment, parse, text, walk
from truefleet.proof.yardstick import Split, inline_tests
from truefleet.proof.yardstick.tree_reader import Files

if TYPE_CHECKING:
    from tree_sitter import Node

# A name that is only imported or exported is not in use.
IMPORT_OR_EXPORT = re.compile(
    r"(import|import_from)_statement|export_clause|use_declaration|shorthand_property_identifier"
)


def changed_tests(files: Files, split: Split) -> str:
    """Return the text of the yardstick's new and edited files."""
    return "\n".join(decode(files.after(path) or b"") for path in (*split.moved, *split.added, *split.waived))


def unwired_functions(files: Files, split: Split, changed: Sequence[ChangedFile]) -> Iterator[tuple[str, int, str]]:
    """Yield the path, line and name of each new private function that only tests call.

    A name that the old code already used may be a hook, and is skipped.
    """
    private = {
        name: (file.path, function)
        for file in changed
        for function in filter(None, (statement.function for statement in file.statements))
        if _is_private(file.path, function, name := function_name(function))
    }
    if not private:
        return
    tested = private.keys() & set(re.findall(r"\w+", changed_tests(files, split)))
    for name in sorted(tested):
        path, function = private[name]
        is_used = any(_uses(user, files.after(user) or b"", name, function) for user in split.product)
        if not is_used and all(language(user) != language(path) for user, _ in files.grep([name])):
            yield path, function.start_point.row + 1, name


def _is_private(path: str, function: Node, name: str) -> bool:
    holder = function.parent
    if not name or not holder or holder.type == "decorated_definition":  # a decorator may register it
        return False
    if language(path) == "go":
        return name[0].islower() and name not in ("main", "init")
    if language(path) == "rust":
        return holder.type == "source_file" and not text(function).startswith("pub ") and name != "main"
    return name.startswith("_") and not name.endswith("_")


def _uses(path: str, source: bytes, name: str, definition: Node) -> bool:
    """Return whether product code outside the function's own definition names it."""
    if name.encode() not in source:
        return False
    if not (root := parse(path, source)):
        return False
    tests = inline_tests.spans(path, source)
    holder = definition if field(definition, "name") else definition.parent or definition
    for node in walk(root):
        if node.named_child_count or is_comment(node) or text(node) != name:
            continue
        if any(start <= node.start_byte < end for start, end in tests):
            continue
        if not any(_is_no_use(each, holder, name) for each in (node, *ancestors(node))):
            return True
    return False


def _is_no_use(node: Node, definition: Node, name: str) -> bool:
    is_export = re.fullmatch(rf"(module\.)?exports\.\w+ = {re.escape(name)}", text(node)[:200])
    is_definition = node.byte_range == definition.byte_range and node.text == definition.text
    return bool(is_definition or is_export or IMPORT_OR_EXPORT.fullmatch(node.type))
