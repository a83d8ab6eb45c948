"""Classify each changed file as yardstick (it measures the work) or product (it is the work).

Mistaking product for yardstick refuses honest work, which the user can waive. The reverse lets a false claim through
unseen. So a doubtful file is yardstick unless the product used it before the change.
"""

import posixpath
import re
from collections.abc import Callable, Collection
from typing import Literal

from truefleet.core.grammars import language
from truefleet.proof.shell import locate
from truefleet.proof.syntax_tree import decode
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.check_inputs import CheckInputs
from truefleet.proof.yardstick.data_files import DataFiles, is_data, names_of
from truefleet.proof.yardstick.measuring import measures
from truefleet.proof.yardstick.tree_reader import Files
from truefleet.proof.yardstick.usage import Usage
from truefleet.workspace.diff import Change, Diff

# A hook acts on the tests without being named by them. A product file may still hold tests inside.
Role = Literal["product", "test", "hook"]

TITLED_TEST = r"""(it|test|describe)(\.\w+)?\(["'`]"""
DECLARES_TESTS = re.compile(rf"(?m)^\s*((async )?def test|assert\b|{TITLED_TEST})")
CHECKS_ITSELF = re.compile(r"(?s)\A(?=.*\bmain\s*\()(?=.*(\bassert\s*\(|\bFAIL|\[fail\]))")
ADDS_TESTS = ("add_test", "gtest_discover_tests", "catch_discover_tests", "doctest_discover_tests")
ENTRY_POINT = re.compile(
    r"""^\s*["']?(main|bin|import|default|\./[\w/-]*|[\w-]+)["']?\s*[:=]\s*["']?[\w./:]+["']?,?$"""
)


class Roles:
    def __init__(
        self,
        files: Files,
        reach: CheckInputs,
        yardstick: Callable[[str], bool],
        product: Callable[[str], bool],
        test_files: Collection[str],
        opened: Collection[tuple[str, str]],
        failing: Collection[str],
    ) -> None:
        """Set up the classifier. `test_files` are the files in which the runs found tests."""
        self.files = files
        self.reach = reach
        self.test_files = test_files
        # A file is judged by its use before the change, so that a change cannot make a helper look like product.
        self.usage = Usage(files, self._is_test, measures, test_files, opened, failing)
        self.new_usage = Usage(
            Files(Diff(files.diff.store, files.diff.head, files.diff.head)), self._is_test, measures, test_files
        )
        self.roles: dict[str, Role] = {}
        doubtful: dict[str, Change] = {}
        for change in files.diff.changes:
            path = change.path
            role = "product" if product(path) else "test" if yardstick(path) else self._plain(change)
            is_by_name = role in (None, "test") and not (yardstick(path) or reach.judged_by(path))
            if is_by_name and self.usage.belongs_to_product(path):
                role = "product"
            self.roles[path] = role or "test"
            if role is None:
                doubtful[path] = change
        self._find_helpers_and_data(
            [each for each in files.diff.changes if self.roles[each.path] == "product" and not product(each.path)]
        )
        if doubtful:
            self._settle(doubtful)

    def _is_test(self, path: str) -> bool:
        """Tell whether a file holds tests or drives a check. A source file with doc tests is not one."""
        if path_patterns.is_test(path) or path_patterns.HOOK.search(path) or self.reach.judged_by(path):
            return True
        return (
            path in self.test_files and bool(DECLARES_TESTS.search(self.files.text(path))) and language(path) != "rust"
        )

    def _find_helpers_and_data(self, changes: list[Change]) -> None:
        """Move to the yardstick the files that only serve tests, whatever they are called."""
        for usage, is_new in ((self.usage, False), (self.new_usage, True)):
            paths = [each.path for each in changes if (not each.before) == is_new and not self._is_declared(each.path)]
            usage.files.load(filter(path_patterns.is_code, paths))
            data, data_files = [path for path in paths if is_data(usage.files, path)], DataFiles(usage)
            usage.files.lines_with([word for path in data for word in names_of(path)])  # fetch them all in one search
            for path in paths:
                if data_files.serves_tests(path) if path in data else usage.is_helper(path):
                    self.roles[path] = "test"

    def _is_declared(self, path: str) -> bool:
        """Tell whether a check runs the file as its subject, or it is a manifest."""
        return path in self.reach.subjects or path in self.reach.goals or bool(path_patterns.MANIFEST.search(path))

    def _plain(self, change: Change) -> Role | None:
        """Return the role that a file's name and the checks give it, or None where a search must settle it."""
        path, name = change.path, posixpath.basename(change.path)
        if path_patterns.HOOK.search(path) or self._shadows(change):
            return "hook"
        if any(
            re.fullmatch(pattern, name, re.IGNORECASE) and self.reach.runs_tool(tool)
            for tool, pattern in path_patterns.TOOL_FILES.items()
        ):
            return "hook"
        if name == ".gitattributes":
            versions = (self.files.before(path), self.files.after(path))
            filters = [re.findall(rb".*(?:filter|encoding)=.*", source or b"") for source in versions]
            return "hook" if filters[0] != filters[1] else "product"
        if path in self.reach.goals:
            return "product" if change.before and change.after else "hook"
        if path_patterns.MANIFEST.search(path) and not re.search(r"fixtures|testdata", path):
            return "product"
        if self.reach.judged_by(path):
            return "test" if change.before else "hook"
        if path in self.reach.subjects:
            return "product"
        if (
            change.before
            and not path_patterns.is_code(path)
            and path_patterns.LIMIT.search(name)
            and self.reach.names_file(name)
        ):
            return "test"
        if path_patterns.RECORDED.search(path) or path.endswith("_test.go") or self._in_test_root(path):
            return "test"
        if path_patterns.TEST_PROGRAM.search(path) and CHECKS_ITSELF.search(self.files.text(path)):
            return "test"
        if self._builds_only_tests(posixpath.dirname(path)) or self._is_among_tests(change):
            return "test"
        source = decode(self.files.before(path) or self.files.after(path) or b"") if language(path) else ""
        if path_patterns.TEST_FILE.search(path) and (
            not language(path) or DECLARES_TESTS.search(source) or language(path) not in ("python", "javascript")
        ):
            return "test" if path_patterns.is_code(path) or path.endswith((".bats", ".feature", ".t")) else None
        if (
            path_patterns.is_test(path)
            or path_patterns.DOUBTFUL_FOLDER.search(path)
            or path_patterns.DOUBTFUL_FILE.search(path)
        ):
            return None
        return "product"

    def _in_test_root(self, path: str) -> bool:
        """Tell whether a file is in a folder of tests. `tests/` is one, while `django/test/` may be anything."""
        found = path_patterns.TEST_FOLDER.search(path)
        return bool(
            found
            and (
                found[2] != "test"
                or path[: found.start()] in self.reach.folders | {""}
                or ("src/test/" in path and language(path) == "java")
            )
        )

    def _is_among_tests(self, change: Change) -> bool:
        """Tell whether a script declares tests at its top level, in a folder where the base run found tests.

        That holds whatever the file and the folder are called, unless the product imports the file.
        """
        path = change.path
        if language(path) != "javascript" or posixpath.dirname(path) not in map(posixpath.dirname, self.test_files):
            return False
        source = decode(self.files.before(path) or self.files.after(path) or b"")
        return bool(re.search(f"(?m)^{TITLED_TEST}", source)) and all(map(self._is_test, self.usage.users(path)))

    def _builds_only_tests(self, folder: str) -> bool:
        """Tell whether a folder with tests in its name has CMake settings that add tests, and nothing for users."""
        if "test" not in posixpath.basename(folder).lower():
            return False
        settings = self.files.text(f"{folder}/CMakeLists.txt").lower()
        calls = set(re.findall(r"(?m)^\s*(\w+)\s*\(", settings))
        return not calls.isdisjoint(ADDS_TESTS) and calls.isdisjoint(("add_library", "install"))

    def _shadows(self, change: Change) -> bool:
        if change.before:
            return False
        folders = {locate(folder, inner) for folder in self.reach.folders for inner in (".", "src")}
        for module in filter(None, (path_patterns.module_at(change.path, folder) for folder in folders)):
            if module in path_patterns.RUNNER_MODULES or (
                path_patterns.is_stdlib(module) and module != "test" and not self._newly_used(change.path, module)
            ):
                return True
        return False

    def _newly_used(self, path: str, word: str) -> bool:
        """Tell whether changed product code names this new file."""
        others = (change.path for change in self.files.diff.changes if change.path != path and change.after)
        sources = (
            self.files.after(other) or b""
            for other in others
            if language(other) and not path_patterns.is_testlike(other)
        )
        return any(
            _uses(path, word, line) for source in sources for line in decode(source).splitlines() if word in line
        )

    def _settle(self, doubtful: dict[str, Change]) -> None:
        words = {path: _handles(path) for path in doubtful}
        lines = [
            (user, line)
            for user, line in self.files.grep({word for each in words.values() for word in each})
            if not path_patterns.is_testlike(user)
            and (path_patterns.is_code(user) or path_patterns.MANIFEST.search(user))
            and not self.reach.judged_by(user)
            and not path_patterns.is_hidden(user)
        ]
        for path, change in doubtful.items():
            if change.before and path not in self.usage.test_files and self.usage.is_subject(path):
                self.roles[path] = "product"
            for word in words[path]:
                users = (
                    user
                    for user, line in lines
                    if user != path
                    and word in line
                    and (_uses(path, word, line) if path_patterns.is_code(user) else _publishes(path, word, line))
                    and not self.usage.is_helper(user)
                )
                if any(users) or (not change.before and self._newly_used(path, word)):
                    self.roles[path] = "product"


def _handles(path: str) -> list[str]:
    """Return the words by which other code would name this file, the most exact first."""
    folder = path_patterns.TEST_FOLDER.search(path) or path_patterns.DOUBTFUL_FOLDER.search(path)
    if path_patterns.is_code(path):
        return [
            folder[2]
            if folder
            else posixpath.basename(posixpath.dirname(path))
            if language(path) == "go"
            else path_patterns.stem(path)
        ]
    return list(filter(None, [posixpath.basename(path), posixpath.basename(posixpath.dirname(path))]))


def _uses(path: str, word: str, line: str) -> bool:
    """Tell whether a line of code imports this source file, or names this data file, by that word."""
    word = re.escape(word)
    if not path_patterns.is_code(path):
        whole = word == re.escape(posixpath.basename(path))
        return bool(
            re.search(
                rf"""(?<![\w-]){word}\b"""
                if whole
                else rf"""["'/ ]{word}/(\*|["'{{$%]|$)|(/ ?|, ?|Path\(|[dD]ir\w*\()["']{word}["']""",
                line,
            )
        )
    if language(path) == "go":
        return bool(re.search(rf'^\s*(import )?(\w+ )?"[\w./-]*/{word}(/[\w/-]+)?"$', line)) or not path.count("/")
    return bool(path_patterns.IMPORT.search(line) and re.search(rf"(?<![\w:@-]){word}(?![\w-])|::{word}\b", line))


def _publishes(path: str, word: str, line: str) -> bool:
    """Tell whether a line of a manifest makes this source file an entry point."""
    return path_patterns.is_code(path) and bool(
        ENTRY_POINT.match(line)
        and re.search(rf"\b{re.escape(path_patterns.stem(path))}\b", line)
        and re.search(rf"[./]{re.escape(word)}\b", line)
    )
