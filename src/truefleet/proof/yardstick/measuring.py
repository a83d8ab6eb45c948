"""Tell from a source file's part in the tests' assertions that it measures other code, wherever it lies."""

import re

from truefleet.core.grammars import language
from truefleet.proof.syntax_tree import parse
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.import_graph import LANGUAGES, MAX_IMPORTERS, module_name
from truefleet.proof.yardstick.part import compares_parameters, needs_arguments
from truefleet.proof.yardstick.shipped import plain, subjects_of
from truefleet.proof.yardstick.usage import IS_PROGRAM, Usage

BARE_IMPORT = re.compile(r"""(import [\w.]+|import ["'].*["']|require\(["'][^()]*\));?( +(#|//).*)?""")


def measures(usage: Usage, path: str) -> bool:
    if not all(map(usage.serves_tests, usage.seen_users(path))):
        return False
    # Most changes are to such a module, and reading its tests takes time.
    if usage.is_shipped(path) and not usage.failing and usage.functions(path) and usage.is_offered(path):
        return False
    users = usage.users(path) or _launchers(usage, path)
    if not users or not all(usage.serves_tests(user) or usage.is_standalone(user) for user in users):
        return False
    return _Candidate(usage, path, users).measures()


def _launchers(usage: Usage, path: str) -> list[str]:
    """Return the files that name a script, and so may run it."""
    lines = usage.files.lines_with([path_patterns.stem(path)])
    code = sorted({user for user, _ in lines if user != path and language(user) in LANGUAGES})[:MAX_IMPORTERS]
    return [user for user in code if path in usage.reader.named_files(user).values()]


class _Candidate:
    """A source file that the product does not use."""

    def __init__(self, usage: Usage, path: str, users: list[str]) -> None:
        self.usage, self.path, self.users = usage, path, users
        self.tests = usage.tests_served_by(users)
        self.part = usage.part(path, users, lambda other: usage.rank(other) >= usage.rank(path))
        self.driven = [each for each in usage.loaded_by(path) if not usage.is_test(each)]
        self.is_named = usage.is_named_by(path, self.tests, self.driven)
        self.root = parse(path, usage.files.before(path) or b"")
        self.inside = usage.reader.assertions(path) if language(path) in LANGUAGES else []

    def measures(self) -> bool:
        usage, part = self.usage, self.part
        if part.holds_expected_values() and (part.is_table_of_cases() or not self.is_named):
            return True
        if not self.tests or not all(map(usage.serves_tests, self.users)):
            return False
        if self._asserts_for_tests() or self._judges_for_tests():
            return True
        is_factory = part.only_gives_inputs() and self.root is not None and not needs_arguments(self.root)
        if self.is_named and not (is_factory and self._are_tests_of_a_neighbour()):
            return False
        if part.only_gives_cases():
            return True
        if self._is_offered():
            return False
        if self.driven and part.only_faces_itself():
            return True
        if not usage.rank(self.path) and all(map(self._only_imports, self.users)):
            return part.is_beside_subject()
        return is_factory or part.computes_expected_values() or part.only_sets_up() or self._stands_in()

    def _asserts_for_tests(self) -> bool:
        """Tell whether the tests hold no assertion, and the file makes them about other code."""
        if any(each.is_explicit for test in self.tests for each in self.usage.reader.assertions(test)):
            return False
        asserted = [each for each in self.inside if each.is_explicit and each.kind != "guard"]
        is_about_others = not self.part.own or self.part.takes_results() or any(each.whole.called for each in asserted)
        return bool(asserted) and is_about_others

    def _judges_for_tests(self) -> bool:
        """Tell whether the tests leave it to the file to compare the results of other code."""
        part = self.part
        on_results = [each for each in self.inside if each.whole.called and not all(side.called for side in each.sides)]
        on_cases = any(each.is_against_variable for each in on_results)
        if self.driven and part.checks_itself():
            return True
        if self.driven and part.leaves_tests_no_values():
            return part.is_on_both_sides() or on_cases or (bool(on_results) and not self.is_named)
        if self.is_named or not part.only_gives_verdicts():
            return False
        asserts = self.usage.judges(self.path)
        if on_cases or (self.driven and asserts):
            return True
        compares = asserts or bool(self.root and compares_parameters(self.root))
        return part.takes_results() and (compares or not self._is_offered())

    def _are_tests_of_a_neighbour(self) -> bool:
        """Tell whether the tests' files are named after other code. A single test may be named after its input."""
        loaded = {each for test in self.tests for each in self.usage.graph.imported_by(test)} - {self.path}
        return subjects_of(self.tests) <= {plain(module_name(each)) for each in loaded}

    def _is_offered(self) -> bool:
        return self.usage.is_shipped(self.path) and self.usage.is_offered(self.path)

    def _stands_in(self) -> bool:
        """Tell whether the tests are named after code that they reach only through the file."""
        source = self.usage.files.text(self.path)
        if path_patterns.stem(self.path) in ("__init__", "__main__", "index") or IS_PROGRAM.search(source):
            return False
        direct = {each for test in self.tests for each in self.usage.graph.imported_by(test)}
        behind = (each for each in self.driven if each not in direct and not each.endswith("__init__.py"))
        is_aside = "/" in self.path and not self.usage.rank(self.path)  # then a package's name counts too
        names = {name for each in behind for name in (module_name(each), *each.split("/")[:-1] * is_aside)}
        return subjects_of(self.tests) <= set(map(plain, names - {*self.path.split("/")[:-1]}))

    def _only_imports(self, user: str) -> bool:
        """Tell whether `user` loads the file for its effects, and uses none of its names."""
        lines = re.findall(rf"(?m)^.*\b{re.escape(module_name(self.path))}\b.*", self.usage.files.text(user))
        return len(lines) == 1 and bool(BARE_IMPORT.fullmatch(lines[0]))
