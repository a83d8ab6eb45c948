"""Make mutants that ignore a parameter that the change added to a function.

A test that passes a new option, and checks only what the function did before, catches most small mutants.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from truefleet.core.grammars import language
from truefleet.proof.strength.mutants import DYNAMIC, Mutant
from truefleet.proof.strength.probes import inserted_before
from truefleet.proof.strength.statements import BLOCKS, FUNCTION, ChangedFile, Statement, function_name
from truefleet.proof.syntax_tree import children, encode, field, parse, text, walk

if TYPE_CHECKING:
    from tree_sitter import Node

WITH_DEFAULT = (
    *("default_parameter", "typed_default_parameter"),
    *("assignment_pattern", "object_assignment_pattern", "required_parameter", "optional_parameter"),
)


def ignored_options(statements: Sequence[Statement], files: Mapping[str, ChangedFile]) -> Iterator[Mutant]:
    """Yield a mutant of each old function around these statements, which resets its new parameters to defaults."""
    functions = {each.function: each for each in statements if each.function and language(each.path) in DYNAMIC}
    for function, statement in functions.items():
        file, body = files[statement.path], field(function, "body")
        root = parse(file.path, file.before)
        olds = [node for node in (walk(root) if root else ()) if FUNCTION.fullmatch(node.type)]
        olds = [old for old in olds if function_name(old) == function_name(function)]
        had = {text(node) for old in olds for node in walk(field(old, "parameters") or old.children[0])}
        new = {name: default for name, default in _defaults(function) if name not in had}
        if not (olds and new and body):
            continue
        first = Statement(file.path, children(body)[0] if body.type in BLOCKS else body, statement.rows)
        separator = "; " if language(file.path) == "python" else ", "
        resets = encode(separator.join(f"{name} = ({default})" for name, default in new.items()))
        change = f"`{function_name(function)}` ignoring {', '.join(f'`{name}`' for name in new)}"
        yield Mutant(statement, statement.rows[0], change, tuple(inserted_before(resets, first, file.after)))


def _defaults(function: Node) -> Iterator[tuple[str, str]]:
    """Yield the name and default value of each parameter that has one, also inside a destructured parameter."""
    parameters = field(function, "parameters")
    for node in walk(parameters) if parameters else ():
        name, default = field(node, "name", "left", "pattern"), field(node, "value", "right")
        if node.type in WITH_DEFAULT and default and text(name).isidentifier():
            yield text(name), text(default)
