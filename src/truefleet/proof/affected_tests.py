"""Tell which old tests can behave differently because a change edited test files."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from tree_sitter import Node

from truefleet.core.grammars import language
from truefleet.proof.check_results import TestResult
from truefleet.proof.languages import RUNNERS
from truefleet.proof.syntax_tree import (
    STRINGS,
    alike,
    ancestors,
    children,
    decode,
    field,
    parse,
    text,
    unquote,
    walk,
    written_rows,
)
from truefleet.proof.yardstick import Split
from truefleet.proof.yardstick.import_graph import SPECIFIER
from truefleet.proof.yardstick.path_patterns import TEST_FILE, stem
from truefleet.proof.yardstick.tree_reader import Files

_IMPORT = re.compile(r"(future_)?import(_from)?_(statement|declaration)|use_declaration")
_DEFINITION = re.compile(r".*(definition|declaration|_item|_clause)|class|module|method|assignment")
_HOLDS_NO_TEST = {"function_definition", "method_declaration", "decorator", "assignment"}
_ALWAYS_SHARED = {"sys", "builtins", "global", "globalThis", "process", "window", "Object", "Array"}
_REPLACES = re.compile(r"(?<![.\w])(setattr|exec|eval|globals|vars)\(|\.start\(\)|__dict__|Object\.(assign|define)")
_WIDE_FIXTURE_SCOPE = re.compile(r"""scope\s*=\s*["'](session|package)""")  # a fixture
_VARIABLE = re.compile(r"assignment|(lexical|variable|var)_declaration")
_DEFINES_TESTS = re.compile(r"(\w+\.)?(it|test|describe|context|suite|specify)\b")
_RUNS_LATER = {"lambda", "arrow_function", "function_expression", "func_literal"}


def affected_ids(files: Files, split: Split, tests: Collection[TestResult]) -> set[str] | None:
    """Return the ids of the old `tests` that the yardstick's edits can affect, or None if they may affect any test.

    An edit that only adds tests affects none, and an edit inside a test affects that test alone.
    """
    test_files = {test.file for test in tests}
    changed = {*split.moved, *split.added, *split.waived}
    is_mixed = not changed.isdisjoint(split.product)
    if is_mixed or split.renamed_ids or not all(path in test_files or TEST_FILE.search(path) for path in changed):
        return None
    files.load(changed, changed)
    affected: set[str] = set()
    for path in changed:
        before, after = files.before(path) or b"", files.after(path) or b""
        old, new = parse(path, before), parse(path, after)
        is_helper = before and path not in test_files  # a helper with a test's name
        if not (old and new) or new.has_error or is_helper:
            return None
        changes_state = _changes_shared_state(old, new, before, after)
        if changes_state and not _runs_isolated(path, tests, files):
            return None
        own = [test for test in tests if test.file == path]
        edited = None if changes_state else _edited_ids(old, new, own)
        if edited == set():
            continue
        lines = files.lines_with([stem(path)])
        users = {user for user, line in lines if language(user) != "javascript" or SPECIFIER.search(line)} - {path}
        if language(path) == "go" and edited is None:  # the tests of a package share their helpers and their process
            users |= {file for file in test_files if PurePosixPath(file).parent == PurePosixPath(path).parent}
        affected |= (edited or {test.id for test in own}) | {test.id for test in tests if test.file in users}
    return affected


def _runs_isolated(path: str, tests: Collection[TestResult], files: Files) -> bool:
    """Return whether each test file in the language of `path`, or each Go package, runs apart from the others."""
    runners = [RUNNERS.get(name) for name in {test.runner for test in tests if language(test.file) == language(path)}]
    are_isolated = bool(runners) and all(runner and runner.isolates_files for runner in runners)
    return are_isolated and not files.lines_with(["isolate", "isolation"])  # the settings that turn this off


def _edited_ids(old: Node, new: Node, tests: Collection[TestResult]) -> set[str] | None:
    """Return the ids of the old `tests` of one file that were edited, or None if more than its tests changed."""
    before, after = _tests(old), _tests(new)
    known = set(before.values())
    added = [node for node, name in after.items() if name not in known]
    rewritten = _rewritten(before, after) | _rewritten(after, before)
    imports = [each for root in (old, new) for each in children(root) if _IMPORT.fullmatch(each.type)]
    if _imports_change_a_name(old, new) or not alike(old, new, {*added, *rewritten, *imports}):
        return None
    ids = set()
    for name in known.intersection(rewritten.values()):
        named = {test.id for test in tests if name in test.id}
        is_called = len(re.findall(rf"\b{re.escape(name)}[(),]", text(old))) > 1
        if is_called or not any(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", each) for each in named):
            return None
        ids |= named
    return ids


def _rewritten(tests: Mapping[Node, str], others: Mapping[Node, str]) -> dict[Node, str]:
    """Return those of `tests` that hold no other test, and whose text is not among `others`."""
    groups = {group for node in tests for group in ancestors(node) if field(group, "definition") != node}
    texts = {node.text for node in others}
    return {node: name for node, name in tests.items() if node not in groups and node.text not in texts}


def _imports_change_a_name(old: Node, new: Node) -> bool:
    """Return whether an import was removed, or a new one could give an old name another meaning."""
    imported = _imported_words(new)
    imported.subtract(_imported_words(old))
    used = {
        word for each in children(old) if not _IMPORT.fullmatch(each.type) for word in re.findall(r"\w+", text(each))
    }
    return any(count < 0 or (count and word in {*used, "*"}) for word, count in imported.items())


def _changes_shared_state(old: Node, new: Node, before: bytes, after: bytes) -> bool:
    """Return whether the edits change what runs on import, or replace a part of an imported module."""
    if _import_side_effects(old) != _import_side_effects(new) or _wide_fixtures(old) != _wide_fixtures(new):
        return True
    lines = after.split(b"\n")
    written = decode(b"\n".join(lines[row] for row in written_rows(before, after)))
    imports = "\n".join(re.findall(r"(?m)^.*\b(?:import|require)\b.*", decode(after)))
    assigned = re.findall(r"(?m)(?:^|[;:{])\s*(?:del\w* )?(\w+)[.\[][^=\s(]*\s*[-+|]?=(?!=)", written)
    return bool(_REPLACES.search(written)) or not {*re.findall(r"\w+", imports), *_ALWAYS_SHARED}.isdisjoint(assigned)


def _import_side_effects(root: Node) -> list[str]:
    """Return the statements that run as a file is loaded, other than imports, definitions and tests."""
    statements = [each for each in children(root) if not _test_name(each) and not _IMPORT.fullmatch(each.type)]
    inner = [children(each)[0] if each.type == "expression_statement" else each for each in statements]
    return [
        text(each)
        for each in inner
        if _is_set_by_a_call(each)
        or not (
            _DEFINITION.fullmatch(each.type) or each.type in STRINGS or re.match(r"if __name__|require", text(each))
        )
    ]


def _is_set_by_a_call(statement: Node) -> bool:
    nodes = walk(statement, _RUNS_LATER) if _VARIABLE.fullmatch(statement.type) else ()
    calls = (each for each in nodes if each.type in ("call", "call_expression"))
    return any(not re.match(r"require\(|pytest\.", text(call)) for call in calls)


def _wide_fixtures(root: Node) -> list[str]:
    """Return the session and package fixtures, which also apply to the tests of later files."""
    definitions = (each for each in walk(root, _HOLDS_NO_TEST) if each.type == "decorated_definition")
    return [text(each) for each in definitions if _WIDE_FIXTURE_SCOPE.search(text(each))]


def _tests(root: Node) -> dict[Node, str]:
    """Return the statements that define a test or a group of tests, with their names."""
    return {node: name for node in walk(root, _HOLDS_NO_TEST) if (name := _test_name(node))}


def _test_name(node: Node) -> str:
    inner = field(node, "definition") or (children(node)[0] if node.type == "expression_statement" else node)
    if re.match("(function|method|class)_", inner.type):
        name = text(field(inner, "name"))
        is_named_so = "Test" in name if inner.type.startswith("class") else name.lower().startswith("test")
        is_decorated = inner.parent and inner.parent.type == "decorated_definition"
        is_fixture = is_decorated and re.search(r"(?m)^\s*@[\w.]*\bfixture\b", text(inner.parent))
        return name if (is_named_so and name != "TestMain" and not is_fixture) or text(node).startswith("@Test") else ""
    arguments = children(listed) if (listed := field(inner, "arguments")) else []
    has_body = field(inner, "block") or any("function" in each.type for each in arguments[1:])
    is_statement = inner is not node or inner.type == "call"
    if not (arguments and has_body and is_statement and _DEFINES_TESTS.match(text(inner))):
        return ""
    # A computed title is written as in a template, so that no id matches it by chance.
    return unquote(arguments[0]) if arguments[0].type in STRINGS else "${" + text(arguments[0]) + "}"


def _imported_words(root: Node) -> Counter[str]:
    imports = "\n".join(text(each) for each in children(root) if _IMPORT.fullmatch(each.type))
    words = Counter(re.findall(r"\w+|\*", imports))
    return Counter({word: count for word, count in words.items() if word not in ("import", "from", "as", "use")})
