"""Find the statements that a change wrote in the product, and which of them no test needs to run."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from truefleet.core.grammars import language
from truefleet.proof.suspect.new_lines import WrittenLines, edits
from truefleet.proof.syntax_tree import (
    STRINGS,
    STUB,
    ancestors,
    children,
    encode,
    field,
    statements,
    text,
    written_rows,
)
from truefleet.proof.yardstick.tree_reader import Files

if TYPE_CHECKING:
    from tree_sitter import Node

LANGUAGES = ("python", "javascript", "go", "rust", "java", "c_sharp")
# The grammars' names for the nodes that hold a sequence of statements.
BLOCKS = {
    *("module", "program", "block", "statement_block", "statement_list", "constructor_body"),
    *("switch_case", "switch_default", "switch_block_statement_group", "switch_section"),
    *("expression_case", "default_case", "type_case", "communication_case"),
}
STATEMENT = re.compile(r"\w+_statement|(lexical|(local_)?variable|(short_)?var|let)_declaration")
DECLARES_ONLY = re.compile(r"(\w*import\w*|global|nonlocal|type_alias|empty|labeled|try|local_function)_statement")
FUNCTION = re.compile(
    r"(generator_)?(function|method|constructor)(_definition|_declaration|_item|_expression)?"
    r"|arrow_function|func_literal|closure_expression|lambda_expression"
)
BRANCH = re.compile(r"(if|elif|for|enhanced_for|foreach|while|do|loop|with|match|select|\w*switch)_\w+")
BOOKKEEPING = re.compile(r"""__\w+__ *[:=]|.*= *require\(["'][^()]*\)[\w.]*;?$|["']use strict""")
# `console.log` is left out, as is `print`: it may be the program's output.
LOGS = re.compile(
    r"(?i)((self|this|\w)\.)?_*(s?log(ger|ging)?|console(?!\.log)|warnings|tracing)(\.|::)|(debug|trace|warn)[(!]"
)
FAILS = re.compile(r"(raise|throw|assert)\b|(panic|unreachable)!?\(|return\b.*(\bErr\(|Errorf\(|errors\.New\()")
LEAVES_EARLY = re.compile(r"""(break|continue|return)( +([a-zA-Z_]\w*|0|-1|""|''|\[\]|\{\}),?)*;?""")
ONLY_MOVES = re.compile(r"""(return|((const|let|var) )?\w+ :?=) (\w+|\[\]|\{\}|""|'');?""")
CONSTRUCTORS = ("__init__", "__post_init__", "constructor")
# Methods that a language expects of a class: its text for debugging, and the hash that must come with equality.
BOILERPLATE = ("__repr__", "toString", "String", "fmt", "__hash__", "hashCode", "GetHashCode")


class Statement(Struct, frozen=True, eq=False):
    path: str
    node: Node
    rows: tuple[int, ...]  # changed rows, counted from 0, excluding those of nested statements

    @property
    def core(self) -> Node:
        """Return the node without the wrapper that makes an expression or a declaration a statement."""
        is_wrapped = self.node.type in ("expression_statement", "export_statement")
        return children(self.node)[-1] if is_wrapped else self.node

    @property
    def function(self) -> Node | None:
        return next((each for each in ancestors(self.node) if FUNCTION.fullmatch(each.type)), None)

    @property
    def results(self) -> list[Node]:
        """Return what the statement returns or yields."""
        core, parent = self.core, self.node.parent
        if re.match("return_|yield", core.type):
            return children(core)
        is_result = is_rust_result(core) or (parent is not None and parent.type == "arrow_function")
        return [core] if is_result else []

    @property
    def is_branch(self) -> bool:
        return bool(BRANCH.fullmatch(self.core.type))

    @property
    def computes(self) -> bool:
        """Whether it does more than branch, log, raise, or move a value as `found = []` and `return found` do."""
        return not (self.is_branch or self.is_logging or self.is_raise or ONLY_MOVES.fullmatch(text(self.node)))

    @property
    def is_logging(self) -> bool:
        return bool(LOGS.match(text(self.node)))

    @property
    def is_raise(self) -> bool:
        return bool(FAILS.match(text(self.node)))

    @property
    def is_stub(self) -> bool:
        return self.node.type == "pass_statement" or bool(STUB.match(text(self.node)))

    @property
    def is_optional(self) -> bool:
        """Whether good tests often skip this statement: logging, a guard, an error handler or boilerplate."""
        if self.is_logging or self.is_raise or self._leads_to_raise:
            return True
        if LEAVES_EARLY.fullmatch(text(self.node)) and self.guard:
            return True
        return any(
            each.type in ("except_clause", "catch_clause")
            or text(field(each, "name")) in BOILERPLATE
            or re.match(r"\(?(__name__|require\.main) ==", text(field(each, "condition")))
            for each in ancestors(self.node)
        )

    @property
    def _leads_to_raise(self) -> bool:
        """Whether it is in a branch that ends by raising an error, such as one that first builds the message."""
        block = self.node.parent
        if not (block and block.parent and re.match("(el)?if_|else_", block.parent.type)):
            return False
        last = text(children(block)[-1])
        return block.type in BLOCKS and bool(FAILS.match(last)) and not last.startswith("assert")

    @property
    def guard(self) -> Node | None:
        """Return the `if` whose body this statement is directly in."""
        owner = next((each for each in ancestors(self.node) if each.type not in BLOCKS), None)
        return owner if owner and owner.type in ("if_statement", "if_expression") else None


class ChangedFile(Struct, frozen=True):
    path: str
    before: bytes
    after: bytes
    statements: tuple[Statement, ...]

    def had_function_of(self, statement: Statement) -> bool:
        """Return whether the function around `statement` was in the file before the change."""
        functions = (each for each in ancestors(statement.node) if FUNCTION.fullmatch(each.type))
        name = next(filter(None, map(function_name, functions)), "")
        return bool(re.search(rb"\b%s\b" % re.escape(encode(name)), self.before))


def changed_files(files: Files, product: Sequence[str]) -> list[ChangedFile]:
    """Return the product's source files that gained a statement. A moved or reformatted line is not new."""
    found = []
    for edit in edits(files, [path for path in product if language(path) in LANGUAGES]):
        rows = edit.lines.keys() & written_rows(edit.before, edit.after)
        if written := tuple(_statements(edit, rows)):
            found.append(ChangedFile(edit.path, edit.before, edit.after, written))
    return sorted(found, key=lambda file: file.path)


def in_new_branches(statements: Collection[Statement]) -> set[Statement]:
    """Return the steps that run only under a condition, or in a loop, that the change wrote."""
    branches = {each.core for each in statements if each.is_branch and each.core.type != "with_statement"}
    return {each for each in statements if not each.is_branch and not branches.isdisjoint(ancestors(each.node))}


def built_copies(files: Collection[ChangedFile], reached: Collection[Statement]) -> set[str]:
    """Return the files, such as bundles, that did not run, and that repeat the whole change of a file that did."""

    def change(file: ChangedFile) -> set[tuple[str, str]]:
        steps = (each for each in file.statements if not each.is_branch)
        return {(function_name(each.function), "".join(text(each.node).split())) for each in steps if each.function}

    run = {each.path for each in reached}
    originals = [steps for file in files if file.path in run and (steps := change(file))]
    return {file.path for file in files if file.path not in run and any(map(change(file).issuperset, originals))}


def _statements(edit: WrittenLines, changed: set[int]) -> Iterator[Statement]:
    for node in filter(_is_statement, edit.nodes):
        rows = {node.start_point.row}
        for part in own_nodes(node):
            if part.type in STRINGS or not part.named_child_count:
                rows.update(range(part.start_point.row, part.end_point.row + 1))
        statement = Statement(edit.path, node, tuple(sorted(rows & changed)))
        if statement.rows and _does_work(statement):
            yield statement


def own_nodes(statement: Node) -> Iterator[Node]:
    """Yield the nodes of a statement, without the statements that are nested in it."""
    yield statement
    for child in children(statement):
        if child.type not in BLOCKS and not _is_statement(child):
            yield from own_nodes(child)


def _is_statement(node: Node) -> bool:
    """Return whether the node runs as one step. A body without braces and an `elif` are steps too."""
    parent = node.parent
    if not parent or node.type in BLOCKS:
        return False
    if parent.type in BLOCKS:
        return bool(STATEMENT.fullmatch(node.type)) or is_rust_result(node)
    if parent.type == "arrow_function":
        return node == field(parent, "body")
    if parent.type == "match_arm":
        return node == field(parent, "value")
    is_body = parent.type == "else_clause" or node in (
        field(parent, name) for name in ("consequence", "alternative", "body")
    )
    return node.type == "elif_clause" or (is_body and bool(STATEMENT.fullmatch(node.type)))


def is_rust_result(node: Node) -> bool:
    """Return whether the node is the expression that ends a Rust block."""
    is_last = node.parent is not None and node.parent.type == "block" and text(node.next_sibling) == "}"
    return is_last and not re.search(r"_(item|statement|declaration|list)$|^block$", node.type)


def _does_work(statement: Statement) -> bool:
    """Return whether a statement computes something, rather than only importing, exporting or defining a name."""
    node, core = statement.node, statement.core
    if node.type == "pass_statement":
        body = statement.function and field(statement.function, "body")
        return bool(body and statements(body) == [node])
    if DECLARES_ONLY.fullmatch(node.type) or BOOKKEEPING.match(text(node)) or text(node) == "...":
        return False
    if node.type == "export_statement" and not STATEMENT.fullmatch(core.type):
        return False
    if core.type == "assignment" and not field(core, "right"):
        return False
    return not any(FUNCTION.fullmatch(value.type) for value in [core, *assigned_values(core)])


def function_name(function: Node) -> str:
    """Return the function's own name, or that of what it is assigned to."""
    holder = function.parent
    assigned = field(holder, "name", "left", "key") if holder and field(holder, "value", "right") == function else None
    return text(assigned or field(function, "name")).rpartition(".")[2]


def called_as(node: Node) -> set[str]:
    """Return the names by which a test would call the code at `node`: its functions', or a constructor's class's."""
    names = {function_name(each) for each in ancestors(node) if FUNCTION.fullmatch(each.type)}
    if not names.isdisjoint(CONSTRUCTORS):
        names |= {text(field(each, "name")) for each in ancestors(node) if each.type.startswith("class")}
    return names - {"", *CONSTRUCTORS}


def assigned_values(core: Node) -> list[Node]:
    """Return what an assignment or a declaration stores."""
    if re.search("assignment|short_var|let_declaration", core.type):
        values = [field(core, "right", "value")]
    else:
        values = [field(each, "value") for each in children(core) if each.type == "variable_declarator"]
    return [value for value in values if value]
