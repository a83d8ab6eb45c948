"""Tell a test's data from the product's by who opens it, whatever its path or name."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator

from truefleet.core.grammars import language, suffix
from truefleet.proof.syntax_tree import STRINGS, is_docstring, parse, text, walk
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.import_graph import LANGUAGES
from truefleet.proof.yardstick.part import Part
from truefleet.proof.yardstick.shipped import is_shipped
from truefleet.proof.yardstick.tree_reader import Files
from truefleet.proof.yardstick.usage import MAX_TESTS, Usage

MANUAL = re.compile(r"(^|/)(docs?/.*\.(md|rst)$|\.)")
STARTS_PATH = r"(/ ?|, ?|(Path|name|join|[dD]ir\w*)\()"
PROSE = re.compile(r"\.(md|rst)$")
ADDS_ROWS = re.compile(r"(?im)^\s*(insert\b[^;]*\bvalues\b|copy\b)")


def is_data(files: Files, path: str) -> bool:
    """Tell whether a file is data and not a program. SQL is data if it holds rows, and is no schema or migration."""
    if suffix(path) == "sql":
        return bool(ADDS_ROWS.search(files.text(path))) and not path_patterns.describes(path)
    return not path_patterns.is_code(path)


class DataFiles:
    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self.files = usage.files
        self._listers = functools.cache(self._find_listers)

    def serves_tests(self, path: str) -> bool:
        """Tell whether a data file is the tests' own: by its part in their assertions, or else by who opens it."""
        usage, readers = self.usage, self.usage.seen_users(path)
        is_paper = "/" not in path and path_patterns.describes(path)
        naming = self._naming(path) if readers or not is_paper or usage.failing else set()
        users = {each for each in naming | readers if usage.serves_tests(each)}
        if users and all(each not in readers and usage.is_standalone(each) for each in naming - users):
            tests, part = usage.tests_served_by(users), usage.part(path, users)
            has_failed = any(test in usage.failing for test in tests)
            if all(map(part.is_handed_to, readers - users)):  # a test may use the product's loader
                runs_code = any(map(self._runs_code, {*tests, *readers}))
                if self._holds_expected_values(path, part, has_failed=has_failed):
                    return True
                if part.is_checked_alone() and not runs_code:
                    return False
                if has_failed and runs_code and readers and not part.own and not PROSE.search(path):
                    return True
        return not is_paper and self._only_tests_open(path)

    def _holds_expected_values(self, path: str, part: Part, *, has_failed: bool) -> bool:
        """Tell whether the product's results are compared with a file.

        Settings and documentation are compared with the product too, so that they follow its changes. They hold
        expected values only if they give the inputs as well, or if a test that needs them to match already fails.
        """
        if not part.holds_expected_values():
            return False
        if part.is_table_of_cases() or not (path_patterns.describes(path) or MANUAL.search(path)):
            return True
        return has_failed and any(each.kind != "contains" for each in part.own)

    def _naming(self, path: str) -> set[str]:
        """Return the files whose code has this file's name, outside comments and documentation."""
        name = posixpath.basename(path)
        lines = self.files.lines_with([name])
        found = {user for user, _ in lines if user != path and _can_open(user, self.usage.is_test)}
        found -= self.usage.readers_of_namesakes(path)
        return {user for user in found if self._has_in_code(user, name)}

    def _has_in_code(self, path: str, name: str) -> bool:
        root = parse(path, self.files.before(path) or b"") if language(path) in LANGUAGES else None
        if not root:
            return True
        strings = (node for node in walk(root, STRINGS) if node.type in STRINGS and node.parent)
        return any(name in text(node) and not is_docstring(node.parent or node) for node in strings)

    def _runs_code(self, path: str) -> bool:
        return self._loads_code(path) or self.usage.may_run_unknown_code(path)

    def _only_tests_open(self, path: str) -> bool:
        """Tell whether tests open a data file, and the product does not.

        Whoever names it most exactly opens it: by its name, by a folder above it, or by its ending. A test may hand a
        path to the product's loader, so who was seen to read the file counts only if no code names it.
        """
        for users in self._openers(path):
            if not users:
                continue
            if not all(map(self.usage.serves_tests, users)):
                return False
            if any(posixpath.dirname(user) == posixpath.dirname(path) != "" for user in users):
                return True
            # A test that loads no project code is testing this file itself. Settings and documentation are also tested
            # this way, against the code.
            tests_code = path_patterns.DATA.search(path) or any(map(self._loads_code, users))
            return bool(tests_code) and not (
                path_patterns.SETTINGS.search(posixpath.basename(path)) or MANUAL.search(path)
            )
        return False

    def _loads_code(self, path: str) -> bool:
        """Tell whether a file serves tests of the project's code. One such as conftest.py serves those below it."""
        if language(path) not in LANGUAGES:
            return False
        folder = posixpath.join(posixpath.dirname(path), "")
        below = sorted(each for each in self.usage.test_files if each.startswith(folder) and language(each))
        served = [path] if path in below else [path, *below[:MAX_TESTS]]
        return not self.usage.is_test(path) or any(map(self.usage.graph.imported_by, served))

    def _openers(self, path: str) -> Iterator[set[str]]:
        name, stem, *folders = words = names_of(path)
        ending, found = suffix(path), self.files.lines_with(words)
        lines = [(user, line) for user, line in found if user != path and _can_open(user, self.usage.is_test)]

        def users(pattern: str) -> set[str]:
            return {
                user for user, line in lines if re.search(pattern, line) and not line.lstrip().startswith(("#", "//"))
            }

        def naming(folder: str) -> set[str]:
            return users(rf"""["'`/ ]{folder}/(\*|["'`{{$%]|$)|{STARTS_PATH}["'`][./]*{folder}["'`]""")

        readers = self.usage.seen_users(path)
        by_name = users(rf"(?<![\w-]){re.escape(name)}\b")
        # Code that puts the name together, from a folder within its own reach, opens it just as surely.
        above = posixpath.join(*path.split("/")[:-2], "")
        by_parts = {user for each in folders[:1] for user in naming(re.escape(each)) if user.startswith(above)}
        yield by_name and by_name | {user for user in by_parts if user in readers or self._lists(user, ending)}
        yield users(rf"""(require\(|from )["']\.[\w./-]*/{re.escape(stem)}["']""")
        yield from map(naming, map(re.escape, folders))
        yield {user for user in users(rf"""\(["']{re.escape(stem)}["']""") if self._lists(user, ending)}
        yield self._listers(posixpath.dirname(path), ending)
        if not is_shipped(self.files, path):
            yield readers

    def _find_listers(self, folder: str, ending: str) -> set[str]:
        beside = self.files.grep([ending], [f":(glob){posixpath.join(folder, '*')}"])
        return {user for user, _ in beside if language(user) and self._lists(user, ending)}

    def _lists(self, path: str, ending: str) -> bool:
        """Tell whether a source file opens files by their ending, with a glob or with a name that it puts together."""
        return bool(ending and re.search(rf"""[*}}"'`]\.{re.escape(ending)}["'`]""", self.files.text(path)))


def names_of(path: str) -> list[str]:
    """Return the words by which code may name a file: its name, its stem, and its folders from the nearest."""
    return [posixpath.basename(path), path_patterns.stem(path), *path.split("/")[-2::-1]]


def _can_open(path: str, is_test: Callable[[str], bool]) -> bool:
    return is_test(path) or (path_patterns.is_code(path) and not path_patterns.is_hidden(path))
