"""Build the two mixed trees: the new product under the old yardstick, and the old product under the new one."""

import posixpath
import re
from functools import cached_property

from msgspec import Struct

from truefleet.core.globs import matcher
from truefleet.core.grammars import language, suffix
from truefleet.proof.shell import locate
from truefleet.proof.syntax_tree import decode
from truefleet.proof.yardstick import cmake, inline_tests, makefile, manifests, path_patterns, renamed_ids
from truefleet.proof.yardstick.apply_renames import relocate, same, with_renames
from truefleet.proof.yardstick.check_inputs import ENTRY_FILES, CheckInputs
from truefleet.proof.yardstick.classify import Roles
from truefleet.proof.yardstick.mixed_files import graft
from truefleet.proof.yardstick.moved_tests import find_moved_tests
from truefleet.proof.yardstick.passive_helpers import is_passive_helper
from truefleet.proof.yardstick.renames import Renames
from truefleet.proof.yardstick.tree_reader import Files
from truefleet.workspace.diff import Change, Diff
from truefleet.workspace.object_store import TreeEntry

CMAKE_LISTS = "CMakeLists.txt"


class Rules(Struct, frozen=True):
    checks: tuple[str, ...]
    prefix: str = ""  # the folder that the checks run in
    # Globs from the user's settings, relative to the root.
    yardstick: tuple[str, ...] = ()
    product: tuple[str, ...] = ()
    may_change: tuple[str, ...] = ()
    setup: str = ""  # the user's command that installs the dependencies
    test_files: frozenset[str] = frozenset()  # files in which the base run found tests
    failing: frozenset[str] = frozenset()  # those of them in which a test failed
    opened: frozenset[tuple[str, str]] = frozenset()  # what was read and loaded in that run, as in `CheckRun`


class Split(Struct, frozen=True):
    old: str  # tree of the new product and the old yardstick
    red: str  # tree of the old product and the new yardstick
    moved: tuple[str, ...] = ()  # files that `old` reverts: changed or removed yardstick files, and new hooks
    added: tuple[str, ...] = ()
    waived: tuple[str, ...] = ()
    product: tuple[str, ...] = ()
    renamed_ids: tuple[tuple[str, str], ...] = ()  # pieces of test ids, on base and in `old`
    subjects: tuple[str, ...] = ()  # the scripts that a check runs in order to test them

    def follow(self, test_id: str) -> str:
        """Return the id that a base test has in `old`."""
        if not (pieces := dict(self.renamed_ids)):
            return test_id
        pattern = "|".join(map(re.escape, sorted(pieces, key=len, reverse=True)))
        bounded = rf"(?:(?<![\w./])|(?=\.rs::))(?:{pattern})(?!\w)"
        return re.sub(bounded, lambda found: pieces[found[0]], test_id)


def split(diff: Diff, rules: Rules) -> Split:
    return _Splitter(diff, rules).split() if diff.changes else Split(diff.head, diff.base)


def setup_scripts(files: Files, rules: Rules) -> set[str]:
    """Return the scripts that `setup` runs. They make the checks' environment, and so can decide their results."""
    if not rules.setup:
        return set()
    inputs = CheckInputs(files, [rules.setup], rules.prefix.strip("/"))
    named = inputs.subjects | inputs.judges
    return {path for path in named if files.before(path) and (path_patterns.is_code(path) or not suffix(path))}


class _Splitter:
    def __init__(self, diff: Diff, rules: Rules) -> None:
        self.diff = diff
        self.changes = {change.path: change for change in diff.changes}
        self.files = Files(diff)
        readable = [
            path
            for path in self.changes
            if language(path) or path_patterns.MANIFEST.search(path) or path_patterns.MAKEFILE.search(path)
        ]
        self.files.load([*readable, *(locate(rules.prefix, name) for name in ENTRY_FILES)], readable)
        self.reach = CheckInputs(self.files, rules.checks, rules.prefix.strip("/"))
        self.owned, self.may_change = matcher(rules.product), matcher(rules.may_change)
        self.reach.judges |= setup_scripts(self.files, rules)
        self.roles = Roles(
            self.files, self.reach, matcher(rules.yardstick), self.owned, rules.test_files, rules.opened, rules.failing
        ).roles
        self.product = [path for path, role in self.roles.items() if role == "product"]
        self.old: dict[str, TreeEntry | None] = {}  # edits to head
        self.red: dict[str, TreeEntry | None] = {}  # edits to base
        self.moved: set[str] = set()
        self.added: set[str] = set()
        self.waived: set[str] = set()
        self.ids: dict[str, str] = {}

    def split(self) -> Split:
        whole = [path for path, role in self.roles.items() if role != "product"]
        mixed = [path for path in self.product if not self.owned(path) and self._is_mixed(path)]
        settled = self._moved_with_code(
            [path for path in whole if path.endswith("_test.go")] + list(filter(language, mixed))
        )
        for before, after in self._pairs([path for path in whole if path not in settled]):
            self._split_whole_file(before, after)
        for before, after in self._pairs([path for path in mixed if path not in settled], self.product):
            self._split_mixed_file(before, after)
        self._keep_what_waivers_need()
        self._keep_new_workspaces()
        edit = self.diff.store.edit
        return Split(
            edit(self.diff.head, self.old),
            edit(self.diff.base, self.red),
            tuple(sorted(self.moved)),
            tuple(sorted(self.added)),
            tuple(sorted(self.waived)),
            tuple(self.product),
            tuple(sorted((old, new) for old, new in self.ids.items() if old and new and old != new)),
            tuple(sorted(self.reach.subjects)),
        )

    @cached_property
    def git_renames(self) -> dict[str, str]:
        changes = self.changes.values()
        return (
            self.diff.renames
            if any(not each.before for each in changes) and any(not each.after for each in changes)
            else {}
        )

    @cached_property
    def renames(self) -> Renames:
        product = set(self.product)
        return Renames(
            self.files, self.product, {old: new for old, new in self.git_renames.items() if {old, new} <= product}
        )

    def _moved_with_code(self, paths: list[str]) -> set[str]:
        if len(paths) < 2:
            return set()
        settled, pairs = find_moved_tests(self.files, paths, self.renames)
        for was, now in pairs:
            if was.name:
                self.ids.update(renamed_ids.of_test(self.files, was.path, now.path, was.name, now.name))
        self.ids.update(renamed_ids.of_doctests(self.renames) if settled else ())
        return settled

    def _pairs(self, paths: list[str], among: list[str] | None = None) -> list[tuple[Change, Change]]:
        """Return each file's change at its old path and at its new one, which are the same unless it moved."""
        gone = [path for path in paths if not self.changes[path].after]
        new = {path for path in among or paths if not self.changes[path].before}
        moves: dict[str, str] = {}
        for path in gone if new else ():
            renames = self.renames
            guesses = [renames.place(path), renames.files.get(path), self.git_renames.get(path)]
            guesses += [other for other in sorted(new) if _respelled(path, other, renames)]
            if target := next((guess for guess in guesses if guess in new), None):
                moves[path] = target
                new.remove(target)
        return [
            (self.changes[path], self.changes[moves.get(path, path)]) for path in paths if path not in moves.values()
        ]

    def _split_whole_file(self, was: Change, now: Change) -> None:
        """Put the old version of a yardstick file in the old tree, and the new version in the red tree."""
        before, after = was.before, now.after
        paths = {was.path, now.path}
        home, restored = was.path, before
        if before:
            # A test is restored to its old path and keeps its id, unless it must stay with its package.
            with_package = (
                language(was.path) in ("go", "java") or self.renames.place(was.path) == now.path
                if len(paths) > 1
                else False
            )
            home = now.path if with_package else was.path
            untouched = before == after
            if after and before.is_file and after.is_file and self._follows_renames(was.path):
                old = relocate(self.files.before(was.path) or b"", was.path, home)
                new = relocate(self.files.after(now.path) or b"", now.path, home)
                if not (untouched := same(home, old, new)):
                    old = with_renames(home, old, new, self.renames)
                    untouched = same(home, old, new)
                untouched &= before.mode == after.mode
                restored = self._entry(before, new if untouched else old, {before: was.path, after: now.path})
            if home != was.path:
                self.ids.update(renamed_ids.of_file(self.files, was.path, home))
            if untouched and (self.roles[was.path] == "test" or home == now.path):
                if home != now.path:
                    self.old |= {now.path: None, home: restored}
                return
        self.red |= {was.path: None, now.path: after}
        if not before:
            self.added.add(now.path)
        if any(map(self.may_change, paths)):
            self.waived |= paths
            if len(paths) > 1:
                self.ids.update(renamed_ids.of_file(self.files, was.path, now.path))
            return
        self.old |= {now.path: None, home: restored}
        if before or self.roles[now.path] == "hook":
            self.moved.add(was.path)

    def _follows_renames(self, path: str) -> bool:
        """Return whether a file follows the product's renames. Code and settings do, and expected output does not."""
        return path_patterns.is_code(path) or self.roles[path] == "hook"

    def _is_mixed(self, path: str) -> bool:
        if not all(entry.is_file for entry in (self.changes[path].before, self.changes[path].after) if entry):
            return False
        if path_patterns.MANIFEST.search(path) or path in self.reach.goals:
            return True
        if path.endswith(CMAKE_LISTS):
            return bool(self.changes[path].before and self.changes[path].after)
        return bool(language(path)) and any(
            inline_tests.may_hold_tests(path, read(path) or b"") for read in (self.files.before, self.files.after)
        )

    def _split_mixed_file(self, was: Change, now: Change) -> None:
        """Split a product file that has tests or runner settings inside, and build its version for each tree."""
        path = now.path
        before, after = self.files.before(was.path) or b"", self.files.after(path) or b""
        if was.path != path:
            self.ids.update(renamed_ids.of_file(self.files, was.path, path))
        old = self._graft(path, after, before)
        if was.path != path or old != after:
            self.ids.update(renamed_ids.of_doctests(self.renames))
        if old == after:
            return
        if was.before and now.after and self.renames:
            old = self._graft(path, after, with_renames(path, before, after, self.renames))
            if old == after or same(path, old, after):
                return
        if was.before and now.after:
            self.red[was.path] = self._entry(was.before, self._graft(path, before, after))
        elif not was.before:
            self.added.add(path)
            if not language(path):  # without this file the red run would fail on a missing command
                self.red[path] = now.after
        if self.may_change(path) or self.may_change(was.path):
            self.waived.add(path)
            return
        if now.after:
            self.old[path] = self._entry(now.after, old)
        elif not language(path):
            self.old[path] = was.before
        if was.before or not language(path):
            self.moved.add(path)

    def _graft(self, path: str, host: bytes, donor: bytes) -> bytes:
        if path.endswith("package.json"):
            return manifests.graft_package(host, donor, self.reach.scripts, self.reach.runs_tool)
        if path.endswith(CMAKE_LISTS):
            return cmake.graft(host, donor)
        if path in self.reach.goals:
            sources = {
                path_patterns.stem(each)
                for each in self.product
                if not (self.changes[each].before and self.changes[each].after)
            }
            return graft(*makefile.layouts([host, donor], self.reach.goals[path], sources))
        if language(path):
            return graft(inline_tests.layout(path, host), inline_tests.layout(path, donor))
        read = manifests.toml if path.endswith(".toml") else manifests.ini
        return graft(read(host, self.reach.runs_tool), read(donor, self.reach.runs_tool))

    def _entry(self, like: TreeEntry, content: bytes, known: dict[TreeEntry, str] | None = None) -> TreeEntry:
        for entry, path in (known or {}).items():
            read = self.files.before if entry == self.changes[path].before else self.files.after
            if read(path) == content:
                return TreeEntry(like.mode, entry.oid)
        return TreeEntry(like.mode, self.diff.store.write(content))

    def _keep_what_waivers_need(self) -> None:
        """Keep the new data that a waived test may use, and new helpers that do nothing until they are called."""
        users = sorted(self.waived)
        for user in users:
            words = (
                set(re.findall(r"\w+", decode(self.files.after(user) or b""))) if path_patterns.is_code(user) else set()
            )
            for path in sorted(self.old.keys() & self.roles.keys()):
                if self.roles[path] != "product" and self.changes[path].after and self._is_needed_by_test(path, words):
                    del self.old[path]
                    self.moved.discard(path)
                    users.append(path)

    def _keep_new_workspaces(self) -> None:
        """Keep a new npm package's script and tests.

        The package has no old tests, and without any it would fail the check.
        """
        for manifest in [path for path in self.added if path.endswith("/package.json")]:
            folder = manifest.removesuffix("package.json")
            if self.files.before(folder[:-1]) is None and not path_patterns.is_testlike(manifest):
                for path in [path for path in self.added if path.startswith(folder) and language(path) != "python"]:
                    self.old.pop(path, None)
                    self.moved.discard(path)

    def _is_needed_by_test(self, path: str, words: set[str]) -> bool:
        if not path_patterns.is_code(path):
            return path in self.added and self.roles[path] == "test"
        if self.roles[path] == "hook" and posixpath.basename(path) != "conftest.py":
            return False
        before, after = self.files.text(path), decode(self.files.after(path) or b"")
        if not after.strip():
            return path in self.added
        return is_passive_helper(before, after, words, path_patterns.stem(path) if path in self.added else "")


def _respelled(old: str, new: str, renames: Renames) -> bool:
    """Return whether a test file was renamed after the module or symbol that it tests."""
    pairs = renames.words | {
        (path_patterns.stem(source), path_patterns.stem(target)) for source, target in renames.files.items()
    }
    return any(posixpath.basename(old).replace(was, now) == posixpath.basename(new) for was, now in pairs if was in old)
