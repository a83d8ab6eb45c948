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
from truefleet.proof.yardstick.assertions import Assertion, AssertionReader
from truefleet.proof.yardstick.import_graph import LANGUAGES, ImportGraph, module_name
from truefleet.proof.yardstick.part import Part
from truefleet.proof.yardstick.renames import symbols
from truefleet.proof.yardstick.shipped import is_shipped, plain, subjects_of
from truefleet.proof.yardstick.tree_reader import Files
from truefleet.proof.yardstick.values import ELSEWHERE

ASSERTS = re.compile(r"(?m)^\s*assert\b|\bAssertionError\b|\bassert\w*[.(]|\bexpect\(|\bpytest\.(fail|raises|approx)")
# A hand-written `assertRaises`: it returns from an error's handler, and raises an error if there was none.
EXPECTS_ERROR = re.compile(r"(?s)\b(except|catch)\b.*\breturn\s*?[;\n}].*\b(raise|throw)\b")
USES_RUNNER = re.compile(
    r"""(?m)^(import|from) (pytest|unittest)\b|(from |require\()["'](chai|vitest|@jest/globals|node:test)["']"""
)
TEST_TITLE = re.compile(r"""def test_?(\w+)|class Test(\w+)|\b(?:it|test|describe)(?:\.\w+)?\(\s*["'`]([^"'`\n]+)""")
RUNS_CODE = re.compile(r"subprocess|child_process|os\.(system|popen)|runpy|importlib|\bimport\(")
IS_PROGRAM = re.compile(r"^#!|__name__ ==|require\.main ==")
BASIC_MODULES = {"node", "fs", "path", "assert", "chai", "vitest", "pytest"}  # these and Python's own hold no product
MAX_TESTS = 20  # tests to read for one file


class Usage:
    """Finds who uses the files of the base tree.

    `is_test` names the files that hold tests or drive a check, and `measures` tells a helper by its part in assertions.
    The rest was seen when the checks ran: `test_files` held tests, `failing` held tests that failed, and `opened` is as
    in `CheckRun`.
    """

    def __init__(
        self,
        files: Files,
        is_test: Callable[[str], bool],
        measures: Callable[["Usage", str], bool],
        test_files: Collection[str] = (),
        opened: Collection[tuple[str, str]] = (),
        failing: Collection[str] = (),
    ) -> None:
        self.files = files
        self.graph = ImportGraph(files)
        self.is_test = is_test
        self._measures = measures
        self.test_files = test_files
        self.failing = failing
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        for user, path in opened:
            self._seen[path].add(user)
        self._helpers: dict[str, bool] = {}
        self.reader = AssertionReader(self.graph, {path for _, path in opened})
        self.is_shipped = functools.cache(functools.partial(is_shipped, files))

    def seen_users(self, path: str) -> set[str]:
        """Return the source files that were seen to read or load a file."""
        return self._seen[path] - {ELSEWHERE}

    def readers_of_namesakes(self, path: str) -> set[str]:
        """Return the source files that were seen to read another file of this name, and not this one."""
        name = posixpath.basename(path)
        readers = {user for other, users in self._seen.items() if posixpath.basename(other) == name for user in users}
        return readers - self._seen[path]

    def serves_tests(self, path: str) -> bool:
        """Tell whether a source file is a test, or a helper of tests."""
        return self.is_test(path) or self.is_helper(path)

    def is_helper(self, path: str) -> bool:
        if path not in self._helpers:
            self._helpers[path] = False  # for files that import each other
            if language(path) in LANGUAGES:
                self._helpers[path] = self._is_helper(path) or self._measures(self, path)
            elif language(path) == "go":
                self._helpers[path] = self._is_go_helper(path)
            elif path.endswith(".rb"):
                self._helpers[path] = self._is_ruby_helper(path)
            else:
                self._helpers[path] = self._measures(self, path)
        return self._helpers[path]

    def part(self, path: str, users: Collection[str], may_be_subject: Callable[[str], bool] = bool) -> Part:
        """Return a file's part in the assertions of the tests that `users` serve, and in helpers' comparisons."""
        tests = self.tests_served_by(users)
        helpers = [each for each in sorted(users) if language(each) in LANGUAGES and each not in self.test_files]
        checked = [each for test in tests for each in self.reader.assertions(test) if each.kind != "comparison"]
        checked += [each for user in helpers if self.serves_tests(user) for each in self.reader.assertions(user)]
        return Part(
            path, checked, lambda other: may_be_subject(other) and not self.is_test(other) and other not in helpers
        )

    def belongs_to_product(self, path: str) -> bool:
        """Tell whether only the product's modules were seen to use a file, by its name, and no test lies beside it."""
        users, folder = self.seen_users(path), posixpath.dirname(path)
        has_tests = any(each.startswith(f"{folder}/") for each in self.test_files)
        if not users or has_tests or any(map(self.serves_tests, users)):
            return False
        stem, top = path_patterns.stem(path), path.partition("/")[0]
        naming = {user for user, _ in self.files.lines_with([stem])}
        if not path_patterns.is_code(path) and any(map(self.is_test, naming - {path})):
            return False  # a test may hand its data to the product's loader
        placing = {user for user, _ in self.files.lines_with([posixpath.basename(folder)])}
        is_near = not path_patterns.is_test(path) or all(user.startswith(f"{top}/") for user in users)
        return is_near and users <= naming & placing and all(map(self.rank, users))

    def is_subject(self, path: str) -> bool:
        """Tell whether the tests that import a file check its results against their own values, and nothing else."""
        tests = self.tests_served_by(self.users(path)) if language(path) in LANGUAGES else []
        checked = [each for test in tests for each in self.reader.assertions(test)]
        if self.loaded_by(path) and not self.is_named_by(path, tests, self.loaded_by(path)):
            return False
        loaded = {each for test in tests for each in self.graph.imported_by(test)}
        is_alone = all(each == path or each.endswith("__init__.py") for each in loaded)
        is_alone &= not any(map(self.may_run_unknown_code, tests))
        return is_alone and Part(path, checked, bool).is_checked_alone() and not self.is_helper(path)

    def may_run_unknown_code(self, path: str) -> bool:
        """Tell whether a file starts a process or imports a package, either of which may be the product."""
        packages = {ref[0] for origin, ref in self.graph.origins(path).values() if ref and not origin}
        is_unknown = not all(map(path_patterns.is_stdlib, packages - BASIC_MODULES))
        return is_unknown or bool(RUNS_CODE.search(self.files.text(path)))

    def rank(self, path: str) -> int:
        """Return how much a file's place says that it is product: 2 if it is shipped, 1 in a Python package, or 0."""
        in_package = self.files.before(posixpath.join(posixpath.dirname(path), "__init__.py")) is not None
        return 2 if self.is_shipped(path) else int(in_package)

    def loaded_by(self, path: str) -> list[str]:
        """Return the source files that a file imports, or names in order to run them."""
        if language(path) not in LANGUAGES:
            return []
        named = filter(path_patterns.is_code, self.reader.named_files(path).values())
        return [each for each in dict.fromkeys([*self.graph.imported_by(path), *named]) if each != path]

    def tests_served_by(self, users: Collection[str]) -> list[str]:
        """Return the tests that are among these files, or that use them. If some of them failed, return only those."""
        found = [each for user in sorted(users) for each in ([user] if self.is_test(user) else self._tests_above(user))]
        for shared in [each for each in found if posixpath.basename(each) == "conftest.py"]:
            found += sorted(each for each in self.test_files if each.startswith(shared.removesuffix("conftest.py")))
        found = [each for each in dict.fromkeys(found) if language(each) in LANGUAGES]
        return ([each for each in found if each in self.failing] or found)[:MAX_TESTS]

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
        return bool(users) and all(map(self.is_test, users)) and plain(stem) not in subjects_of(users)

    def _is_helper(self, path: str) -> bool:
        is_offered = self.is_shipped(path) and self.is_offered(path)
        if is_offered and not self.judges(path):
            return False
        users = self.users(path)
        if not all(map(self.serves_tests, users)):
            return False
        if ELSEWHERE in self._seen[path]:  # the runner took fixtures, hooks or tests from it
            return not is_offered and plain(module_name(path)) not in subjects_of(self.test_files)
        if not users:
            return False
        tests = self._tests_above(path)
        loaders = [*users[:MAX_TESTS], *tests]
        if self.graph.importers(path):  # a script that is loaded by its path is usually under test, with its imports
            loaders.append(path)
        loaded = {each for user in loaders for each in self.loaded_by(user)}
        others = [each for each in sorted(loaded - {path, *users}) if not self.is_test(each) and not self.judges(each)]
        if self.is_named_by(path, tests, others):
            return False
        checked = [each for test in tests for each in self.reader.assertions(test) if each.is_explicit]
        if self.judges(path):  # unless the tests load nothing else, and check that its assertions fail
            return bool(others) or not any(each.checks_only(path) for each in checked)
        if not others:
            return False  # the tests must be testing something
        return self._helps_to_test(path, others, tests, checked)

    def _helps_to_test(self, path: str, others: list[str], tests: list[str], checked: list[Assertion]) -> bool:
        """Tell whether the tests that use a file are about one of the `others`, going by their names and assertions."""
        own = [each for each in checked if path in each.in_reach]
        if own and all(each.checks_only(path) for each in own) and not self.loaded_by(path):
            return False
        named = {each for each in others if self.is_named_by(each, tests, [path])}
        subjects = named | set(filter(self.is_shipped, others))
        folder = posixpath.dirname(path)
        if folder and not IS_PROGRAM.search(self.files.text(path)):
            subjects |= {each for each in others if self.rank(each) > self.rank(path)}
            subjects |= set(others) & set(self.reader.named_files(path).values())
        is_with_tests = any(folder == posixpath.dirname(test) for test in tests)
        is_with_subject = bool(folder) and folder in map(posixpath.dirname, subjects)
        if self.is_shipped(path) or (is_with_subject and not is_with_tests):
            # Among the product, it takes more: it has a part in assertions, and always beside the code under test.
            parts = [each for each in checked if path in each.sources]
            return bool(parts) and all(named.intersection(each.sources) for each in parts)
        if subjects:
            return True
        apart = {each for each in others if posixpath.dirname(each) != folder and self.rank(each) >= self.rank(path)}
        if is_with_tests:
            return bool(apart)
        # Names tell nothing. The file gives inputs or expected values, if its assertions all begin with other code.
        first = {next((file for file in each.sources if file in each.whole.called), None) for each in own}
        return path not in first and bool(apart & first)

    def is_offered(self, path: str) -> bool:
        """Tell whether a shipped file is meant for users: tests are named after it, or other files know of it."""
        name = module_name(path)
        if plain(name) in subjects_of(self.test_files) or not all(map(self.is_test, self.seen_users(path))):
            return True
        naming = {user for user, _ in self.files.lines_with([name]) if not path_patterns.is_hidden(user)}
        return not all(map(self.is_test, naming - {path}))

    def users(self, path: str) -> list[str]:
        # A package is loaded for the sake of each of its modules.
        seen = () if path.endswith("__init__.py") else sorted(self.seen_users(path))
        return list(dict.fromkeys([*self.graph.importers(path), *seen]))

    def _tests_above(self, path: str) -> list[str]:
        """Return the tests that import a file, directly or through helpers."""
        found = [path]
        for each in found:
            found += [user for user in ([] if self.is_test(each) else self.users(each)) if user not in found]
        return [each for each in found[1:] if self.is_test(each)][:MAX_TESTS]

    def is_named_by(self, path: str, tests: list[str], rivals: list[str]) -> bool:
        """Tell whether the tests are named after the file, or after a function of it that no rival has too."""
        if any(module_name(each) == module_name(path) and self.is_shipped(each) for each in rivals):
            return self.is_shipped(path)
        subjects = subjects_of(tests)
        if plain(module_name(path)) in subjects:
            return True
        elsewhere = (each for each in rivals if posixpath.dirname(each) != posixpath.dirname(path))
        if any(self.is_shipped(each) or plain(module_name(each)) in subjects for each in elsewhere):
            return False  # those tests are about that file, and a test may be named after the fake that it uses
        titles = [plain("".join(found)) for test in tests for found in TEST_TITLE.findall(self.files.text(test))]
        own = self.functions(path).difference(*map(self.functions, rivals))
        return not self.judges(path) and any(title.startswith(name) for name in own for title in (*titles, *subjects))

    def functions(self, path: str) -> set[str]:
        found = symbols(path, self.files.before(path) or b"")
        callables = (each for each in found if each.kind == "function" or each.source.startswith("class "))
        return {plain(each.name) for each in callables if not each.owner} - {""}

    def judges(self, path: str) -> bool:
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
            (ASSERTS.search(body) or EXPECTS_ERROR.search(body)) and not re.search(r"\b(return|yield) +\S", body)
            for body in bodies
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
        return not any(self.is_test(user) and language(user) for user, _ in naming) and not self.is_shipped(path)
