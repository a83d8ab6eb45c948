"""Find a test file's assertions, and which of the project's files supply each side of them."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from truefleet.core.grammars import language
from truefleet.proof.syntax_tree import STRINGS, children, field, parse, text, unquote, walk
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.import_graph import ImportGraph
from truefleet.proof.yardstick.values import CALLS, ELSEWHERE, Scope, Value, merged

if TYPE_CHECKING:
    from tree_sitter import Node

ASSERTION = re.compile(
    r"(?:with )?(?:\w+\.)?(?:assert|expect|raises)[\w.]*|t\.(?:is|ok|true|false|same|throws|\w*[eE]qual)\("
)
EXPECTS_ERROR = re.compile(r"(?i)raises|throw|rejects")
DENIES = re.compile(r"\b(not|False|false|assertFalse|toBeFalsy)\b|!(?!=)")
TAKES_ONE_VALUE = re.compile(r"(?i)(\bok|true|false|assert)$")
QUOTED = re.compile(r"""(["'`]).*?\1""")
FAILS = re.compile(r"[{\s]*(raise|throw|\w+\.fail)\b")
CONTAINS = re.compile(r"(?s)^(?!.*\bfor ).* in |assertIn|toContain")
MAY_ASSERT = {"assert_statement", "with_statement", *CALLS}
BINDS = {
    "assignment",
    "assignment_expression",
    "variable_declarator",
    "for_statement",
    "for_in_statement",
    "for_in_clause",
}
FUNCTIONS = ("function_definition", "function_declaration", "function_expression", "arrow_function")
COMPARES = re.compile(r"[=!]==?|[<>]=?|(not )?in|is( not)?")

# A `guard` is an `if` that raises an error. The last three need not check anything: a bare call of the project's code,
# what is put around a test or handed to a library, and a comparison of the project's results outside any assertion.
Kind = Literal["holds", "denies", "contains", "raises", "guard", "call", "setup", "comparison"]


class Assertion(Struct, frozen=True):
    kind: Kind
    sides: tuple[Value, ...]  # what is compared, or the one value that must be true
    in_reach: frozenset[str]  # the project's files that the whole test uses

    @property
    def is_explicit(self) -> bool:
        return self.kind not in ("call", "setup", "comparison")

    @property
    def whole(self) -> Value:
        return merged(self.sides)

    @property
    def sources(self) -> tuple[str, ...]:
        """Return the source files, in the order of the text, so that the first is usually the code under test."""
        return tuple(each for each in self.whole.files if _is_source(each))

    @property
    def is_against_variable(self) -> bool:
        """Tell whether a result is compared with a name's value, such as a parameter or a row of a table."""
        return len(self.sides) > 1 and any(side.variable and not side.called for side in self.sides)

    def checks_only(self, path: str) -> bool:
        return {*self.sources} == self.in_reach == {path}


class AssertionReader:
    """Reads the assertions of a tree's files. `opened` holds the files that the checks were seen to read."""

    def __init__(self, graph: ImportGraph, opened: Collection[str]) -> None:
        self.graph = graph
        self.files = graph.files
        self._opened = {name: path for path in sorted(opened) if not language(path) for name in _short_names(path)}
        self._read = functools.cache(self._read_file)
        self.named_files = functools.cache(self._named_files)

    def assertions(self, path: str) -> list[Assertion]:
        return self._read(path)[0]

    def _read_file(self, path: str) -> tuple[list[Assertion], Scope]:
        root = parse(path, self.files.before(path) or b"")
        origins = self.graph.origins(path)

        @functools.cache
        def imported(name: str) -> Value | None:
            local = name if re.fullmatch(r"[\w$.]+", name) else ""
            while local and local not in origins:
                local = local.rpartition(".")[0]
            return Value((self.graph.definer(path, local, name),), head=name) if local else None

        scope, fixtures = Scope(imported, self.named_files(path)), self._fixtures(path)
        asserting = {name for name, (origin, ref) in origins.items() if not origin and "assert" in ref}
        tops = children(root) if root else []
        return [each for top in tops for each in _assertions(top, scope, fixtures, asserting)], scope

    def _fixtures(self, path: str) -> dict[str, Value]:
        """Return the value of each name in the `conftest.py` files above a Python test."""
        if language(path) != "python" or posixpath.basename(path) == "conftest.py":
            return {}
        folders = path.split("/")[:-1]
        shared = ["/".join([*folders[:depth], "conftest.py"]) for depth in range(len(folders) + 1)]
        self.files.load(shared)
        scopes = (self._read(each)[1] for each in shared if self.files.before(each))
        return {name: value for scope in scopes for name, value in scope.bound.items()}

    def _named_files(self, path: str) -> dict[Node, str]:
        """Return the project's file that each string names: alone, after the strings before it, or after `-m`."""
        root = parse(path, self.files.before(path) or b"")
        strings = [node for node in (walk(root, STRINGS) if root else ()) if node.type in STRINGS]
        words = [unquote(node) for node in strings]
        guesses: dict[Node, list[str]] = {}
        for index, word in enumerate(words):
            if words[index - 1] == "-m":
                names = [word.replace(".", "/") + ending for ending in (".py", "/__main__.py")]
            elif re.fullmatch(r"[\w./-]*(\.[a-zA-Z]|/\w)\w*", word):
                names = ["/".join(words[max(0, index - back) : index + 1]) for back in range(3)]
            else:
                continue
            places = (posixpath.join(folder, name) for name in names for folder in (posixpath.dirname(path), ""))
            guesses[strings[index]] = [posixpath.normpath(each) for each in places if re.fullmatch(r"[\w./-]+", each)]
        self.files.load(each for listed in guesses.values() for each in listed)
        found = {}
        for node, word in zip(strings, words, strict=True):
            exact = next(filter(self.files.before, guesses.get(node, ())), None)
            if named := exact or self._opened.get(posixpath.basename(word)):
                found[node] = named
        return found


def _short_names(path: str) -> tuple[str, str]:
    return posixpath.basename(path), path_patterns.stem(path)


def _is_source(path: str) -> bool:
    return path == ELSEWHERE or path_patterns.is_code(path)


def _assertions(top: Node, scope: Scope, fixtures: dict[str, Value], asserting: set[str]) -> Iterator[Assertion]:
    """Yield the assertions of one top-level statement, and add its names to the scope.

    `asserting` holds the names that were imported from an assertion library.
    """
    found: list[tuple[Kind, tuple[Value, ...]]] = []
    checked_until = 0
    for node in walk(top):
        _bind(node, scope, fixtures)
        if node.start_byte < checked_until:
            continue
        if _is_assertion(node, scope, asserting):
            checked_until = node.end_byte
            found.append((_kind(node), _sides(node, scope)))
        elif node.type in CALLS and _is_bare_call(node):
            result = scope.value(node)
            found.append(("call" if result.called else "setup", (result,)))
            _note_effects(node, result, scope)
        elif node.type in ("decorator", "with_item") and "parametrize" not in text(node):
            found.append(("setup", (scope.value(node),)))
            _note_effects(field(node, "value") or node, scope.value(node), scope)
        elif is_comparison(node) and scope.value(node).called:
            found.append(("comparison", tuple(map(scope.operand, children(node)))))
    used = scope.value(top)
    in_reach = frozenset(filter(path_patterns.is_code, used.files)) | ({ELSEWHERE} if _takes_fixtures(top) else set())
    if name := text(field(field(top, "definition") or top, "name")):
        scope.bound[name] = used
    return (Assertion(kind, sides, in_reach) for kind, sides in found)


def _is_assertion(node: Node, scope: Scope, asserting: set[str]) -> bool:
    if node.type == "if_statement":
        return bool(FAILS.match(text(field(node, "consequence"))))
    if node.type not in MAY_ASSERT:
        return False
    start = ASSERTION.match(text(node))
    callee = scope.imported(start[0].removeprefix("with ")) if start else None
    if ".should." in text(field(node, "function")) and _is_bare_call(node):
        return True
    is_own_function = bool(callee and any(callee.files))
    return (bool(start) and not is_own_function) or text(field(node, "function")) in asserting


def _note_effects(call: Node, result: Value, scope: Scope) -> None:
    """Let a call that returns nothing change its receiver, and what it gives to the project's code."""
    receiver = field(field(call, "function") or call, "object")
    arguments = children(field(call, "arguments") or call) if result.called else []
    for name in map(text, [receiver, *arguments]):
        if name in scope.bound:
            scope.bound[name] = merged([result, scope.bound[name]])


def _bind(node: Node, scope: Scope, fixtures: dict[str, Value]) -> None:
    if node.type in BINDS:
        scope.bind(field(node, "left", "name"), scope.value(field(node, "right", "value")))
    elif node.type == "as_pattern":
        scope.bind(field(node, "alias"), scope.value(children(node)[0]))
    elif node.type == "import_statement" and (source := field(node, "source")) and source in scope.named:
        scope.bind(node, scope.value(source))
    elif node.type in FUNCTIONS and node.parent:
        supplied = _supplied(node.parent, scope)
        for parameter in walk(field(node, "parameters", "parameter") or node.children[0]):
            name = text(parameter)
            is_python = node.type == "function_definition"
            fixture = is_python and not supplied and (fixtures.get(name) or scope.bound.get(name))
            if name.isidentifier() and name != "self":
                scope.bound[name] = fixture or supplied or Value(has_literal=True)


def _supplied(holder: Node, scope: Scope) -> Value | None:
    """Return what a function's parameters come from: its decorators' arguments, or the rows that it is called for."""
    if holder.type == "decorated_definition":
        lists = (each for top in children(holder)[:-1] for each in walk(top, ["argument_list"]))
        value = merged(scope.value(row) for each in lists if each.type == "argument_list" for row in children(each)[1:])
    elif holder.type == "arguments" and holder.parent:
        value = scope.value(field(holder.parent, "function"))
    else:
        return None
    files = tuple(filter(None, value.files))
    return Value(files, value.called, value.passed, value.has_literal) if files or value.has_literal else None


def _is_bare_call(node: Node) -> bool:
    holder = node.parent.parent if node.parent and node.parent.type.startswith("await") else node.parent
    takes_function = any(each.type in FUNCTIONS for each in children(field(node, "arguments") or node))
    return bool(holder and holder.type in ("expression_statement", "arrow_function")) and not takes_function


def _kind(node: Node) -> Kind:
    if node.type == "with_statement" or EXPECTS_ERROR.search(text(field(node, "function")).rpartition(")")[2]):
        return "raises"
    if node.type == "if_statement":
        return "guard"
    if CONTAINS.search(QUOTED.sub("", text(node))):
        return "contains"
    return "denies" if DENIES.search(QUOTED.sub("", text(node))) else "holds"


def _sides(node: Node, scope: Scope) -> tuple[Value, ...]:
    if node.type == "with_statement":
        return (scope.value(field(node, "body")),)
    if node.type in ("assert_statement", "if_statement"):
        operands = children(node)[:1]
    else:  # the arguments along a chain such as `expect(a).toBe(b)`
        lists = (each for each in walk(node, ("arguments", "argument_list")) if each.type.startswith("argument"))
        operands = [operand for each in lists for operand in children(each)]
        if ".should." in text(field(node, "function")):
            operands = children(node)
        elif TAKES_ONE_VALUE.search(text(field(node, "function"))):
            operands = operands[:1]  # the rest is a message
    while len(operands) == 1 and operands[0].type == "parenthesized_expression":
        operands = children(operands[0])
    if len(operands) == 1 and is_comparison(operands[0]):
        operands = children(operands[0])
    return tuple(map(scope.operand, operands))


def is_comparison(node: Node) -> bool:
    return node.type == "comparison_operator" or bool(COMPARES.fullmatch(text(field(node, "operator"))))


def _takes_fixtures(top: Node) -> bool:
    return bool(re.search(r"\bdef \w+\((?!(self)?\))", text(top)))
