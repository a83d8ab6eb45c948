"""Tell a test's helpers from the product by who uses them, whatever their path or name.

A file that the product uses is product. A file that only tests use is either what they test, or helps them test
something else.
"""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection

from truefleet.core.grammars import language, suffix
from truefleet.proof.syntax_tree import children, field, parse, text, walk
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.assertions import ELSEWHERE, Assertion, assertions
from truefleet.proof.yardstick.import_graph import LANGUAGES, ImportGraph, module_name
from truefleet.proof.yardstick.renames import symbols
from truefleet.proof.yardstick.shipped import is_shipped, plain
from truefleet.proof.yardstick.tree_reader import Files

ASSERTS = re.compile(r"(?m)^\s*assert\b|\bAssertionError\b|\bassert\w*[.(]|\bexpect\(|\bpytest\.(fail|raises|approx)")
USES_RUNNER = re.compile(
    r"""(?m)^(import|from) (pytest|unittest)\b|(from |require\()["'](chai|vitest|@jest/globals|node:test)["']"""
)
TEST_TITLE = re.compile(r"""def test_?(\w+)|class Test(\w+)|\b(?:it|test|describe)(?:\.\w+)?\(\s*["'`]([^"'`\n]+)""")
MAX_TESTS = 20  # tests to read for one file


class Usage:
    """Finds who uses the files of the base tree.

    `is_test` names the files that hold tests or drive a check. The rest was seen when the checks ran: `test_files`
    held tests, and `opened` is as in `CheckRun`.
    """

    def __init__(
        self,
        files: Files,
        is_test: Callable[[str], bool],
        test_files: Collection[str] = (),
        opened: Collection[tuple[str, str]] = (),
    ) -> None:
        self.files = files
        self.graph = ImportGraph(files)
        self.is_test = is_test
        self.test_files = test_files
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        for user, path in opened:
            self._seen[path].add(user)
        self._helpers: dict[str, bool] = {}
        self._assertions = functools.cache(self._find_assertions)
        self._is_shipped = functools.cache(functools.partial(is_shipped, files))

    def seen_users(self, path: str) -> set[str]:
        """Return the source files that were seen to read or load a file."""
        return self._seen[path] - {ELSEWHERE}

    def serves_tests(self, path: str) -> bool:
        """Tell whether a source file is a test, or a helper of tests."""
        return self.is_test(path) or self.is_helper(path)

    def is_helper(self, path: str) -> bool:
        if path not in self._helpers:
            self._helpers[path] = False  # for files that import each other
            if language(path) in LANGUAGES:
                self._helpers[path] = self._is_helper(path)
            elif language(path) == "go":
                self._helpers[path] = self._is_go_helper(path)
            elif path.endswith(".rb"):
                self._helpers[path] = self._is_ruby_helper(path)
        return self._helpers[path]

    def _is_go_helper(self, path: str) -> bool:
        """Tell whether only the tests of other packages import the file's package, in order to test their own."""
        folder = posixpath.dirname(path)
        lines = self.files.lines_with([posixpath.basename(folder)]) if folder else []
        imported = re.compile(rf'\s*(import )?([\w.]+ )?"[\w./-]+/{re.escape(folder)}"')
        users = {user for user, line in lines if language(user) == "go" and imported.match(line)}
        if not users or not all(user.endswith("_test.go") for user in users):
            return False
        if re.search(r'(?m)^\s*(import )?"testing"$', self.files.text(path)):
            return True
        has_tests = any(posixpath.dirname(user) == folder and user.endswith("_test.go") for user, _ in lines)
        return not has_tests and not any(map(path_patterns.TEST_FOLDER.search, users))

    def _is_ruby_helper(self, path: str) -> bool:
        """Tell whether only tests of other code use a file, in a project that keeps its product in `lib` or `app`."""
        stem, folders = path_patterns.stem(path), path.split("/")[:-1]
        has_layout = any(self.files.before(folder) is not None for folder in ("lib", "app"))
        if not has_layout or {"lib", "app", "db", "config"} & set(folders):
            return False
        if re.search(r"\b(Minitest|RSpec)\b", self.files.text(path)):
            return True
        constants = re.findall(r"(?m)^(?:class|module) (?:\w+::)*(\w+)", self.files.text(path))
        lines = self.files.lines_with([stem, *constants])
        users = {user for user, _ in lines if user != path and suffix(user) in ("rb", "rake", "erb", "gemspec", "")}
        return bool(users) and all(map(self.is_test, users)) and plain(stem) not in _subjects(users)

    def _is_helper(self, path: str) -> bool:
        is_expectation = bool(path_patterns.EXPECTATION.search(path))
        is_offered = self._is_shipped(path) and self._is_offered(path)
        if is_offered and not (is_expectation or self._judges(path)):
            return False
        users = self._users(path)
        if not all(map(self.serves_tests, users)):
            return False
        if ELSEWHERE in self._seen[path]:  # the runner took fixtures, hooks or tests from it
            return not is_offered and plain(module_name(path)) not in _subjects(self.test_files)
        if not users:
            return False
        tests = self._tests_above(path)
        loaders = [*users[:MAX_TESTS], *tests]
        if self.graph.importers(path):  # a script that is loaded by its path is usually under test, with its imports
            loaders.append(path)
        loaded = {each for user in loaders for each in self.graph.imported_by(user)}
        others = [each for each in sorted(loaded - {path, *users}) if not self.is_test(each) and not self._judges(each)]
        if self._is_named_by(path, tests, others):
            return False
        checked = [each for test in tests for each in self._assertions(test)]
        if self._judges(path):  # unless the tests load nothing else, and check that its assertions fail
            return bool(others) or not any(each.checks_only(path) for each in checked)
        if not others:
            return False  # the tests must be testing something
        return is_expectation or self._helps_to_test(path, others, tests, checked)

    def _helps_to_test(self, path: str, others: list[str], tests: list[str], checked: list[Assertion]) -> bool:
        """Tell whether the tests that use a file are about one of the `others`, going by their names and assertions."""
        own = [each for each in checked if path in each.in_reach]
        if own and all(each.checks_only(path) for each in own) and not self.graph.imported_by(path):
            return False
        named = {each for each in others if self._is_named_by(each, tests, [path])}
        subjects = named | set(filter(self._is_shipped, others))
        folder = posixpath.dirname(path)
        is_with_tests = any(folder == posixpath.dirname(test) for test in tests)
        is_with_subject = bool(folder) and folder in map(posixpath.dirname, subjects)
        if self._is_shipped(path) or (is_with_subject and not is_with_tests):
            # Among the product, it takes more: it has a part in assertions, and always beside the code under test.
            parts = [each for each in checked if path in each.sources]
            return bool(parts) and all(named.intersection(each.sources) for each in parts)
        if subjects:
            return True
        apart = {each for each in others if posixpath.dirname(each) != folder}
        if is_with_tests:
            return bool(apart)
        # Names tell nothing. The file gives inputs or expected values, if its assertions all begin with other code.
        first = {each.sources[0] for each in own if each.sources}
        return path not in first and bool(apart & first)

    def _is_offered(self, path: str) -> bool:
        """Tell whether a shipped file is meant for users: tests are named after it, or other files know of it."""
        name = module_name(path)
        if plain(name) in _subjects(self.test_files) or not all(map(self.is_test, self.seen_users(path))):
            return True
        naming = {user for user, _ in self.files.lines_with([name]) if not path_patterns.is_hidden(user)}
        return not all(map(self.is_test, naming - {path}))

    def _users(self, path: str) -> list[str]:
        # A package is loaded for the sake of each of its modules.
        seen = () if path.endswith("__init__.py") else sorted(self.seen_users(path))
        return list(dict.fromkeys([*self.graph.importers(path), *seen]))

    def _find_assertions(self, test: str) -> list[Assertion]:
        root = parse(test, self.files.before(test) or b"")
        return list(assertions(root, self.graph.origins(test))) if root else []

    def _tests_above(self, path: str) -> list[str]:
        """Return the tests that import a file, directly or through helpers."""
        found = [path]
        for each in found:
            found += [user for user in ([] if self.is_test(each) else self._users(each)) if user not in found]
        return [each for each in found[1:] if self.is_test(each)][:MAX_TESTS]

    def _is_named_by(self, path: str, tests: list[str], rivals: list[str]) -> bool:
        """Tell whether the tests are named after the file, or after a function of it that no rival has too."""
        if any(module_name(each) == module_name(path) and self._is_shipped(each) for each in rivals):
            return self._is_shipped(path)
        subjects = _subjects(tests)
        if plain(module_name(path)) in subjects:
            return True
        elsewhere = (each for each in rivals if posixpath.dirname(each) != posixpath.dirname(path))
        if any(self._is_shipped(each) or plain(module_name(each)) in subjects for each in elsewhere):
            return False  # those tests are about that file, and a test may be named after the fake that it uses
        titles = [plain("".join(found)) for test in tests for found in TEST_TITLE.findall(self.files.text(test))]
        own = self._functions(path).difference(*map(self._functions, rivals))
        return not self._judges(path) and any(title.startswith(name) for name in own for title in (*titles, *subjects))

    def _functions(self, path: str) -> set[str]:
        found = symbols(path, self.files.before(path) or b"")
        callables = (each for each in found if each.kind == "function" or each.source.startswith("class "))
        return {plain(each.name) for each in callables if not each.owner} - {""}

    def _judges(self, path: str) -> bool:
        """Tell whether a file uses a test runner, or has a function that asserts and returns nothing."""
        root = parse(path, self.files.before(path) or b"")
        functions = (
            node
            for top in (children(root) if root else ())
            if not top.type.startswith("class_")
            for node in walk(top, ("class_body", "class_definition"))
            if re.search("function", node.type) and field(node, "body")
        )
        bodies = (text(field(each, "body")) for each in functions)
        return bool(USES_RUNNER.search(self.files.text(path))) or any(
            ASSERTS.search(body) and not re.search(r"\b(return|yield) +\S", body) for body in bodies
        )

    def is_standalone(self, path: str) -> bool:
        """Tell whether a source file is a program of its own, which no other code imports and no test names."""
        if language(path) in LANGUAGES:
            in_package = self.files.before(posixpath.join(posixpath.dirname(path), "__init__.py")) is not None
            if in_package or self.graph.importers(path):
                return False
        elif not re.search(r"\b(func|fn|void) [mM]ain\(", self.files.text(path)):
            return False
        folder = posixpath.basename(posixpath.dirname(path))
        naming = self.files.lines_with([path_patterns.stem(path), folder])
        return not any(self.is_test(user) and language(user) for user, _ in naming) and not self._is_shipped(path)


def _subjects(tests: Collection[str]) -> set[str]:
    """Return the names of what these test files are named after."""
    return {plain(re.sub(r"^test_?|[._-](tests?|spec)$", "", path_patterns.stem(test))) for test in tests}
