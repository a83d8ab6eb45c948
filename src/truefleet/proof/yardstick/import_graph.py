"""Find which Python and JavaScript files of one tree import which others."""

import functools
import posixpath
import re

from truefleet.core.grammars import language
from truefleet.proof.syntax_tree import parse
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.imports import imports
from truefleet.proof.yardstick.tree_reader import Files

LANGUAGES = ("python", "javascript")
SPECIFIER = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']""")
SCRIPT_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".tsx", ".jsx", "/index.js", "/index.ts")
MAX_IMPORTERS = 200  # importers to read for one file


class ImportGraph:
    """Reads the base tree of `files`, and only as much of it as is asked for."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.importers = functools.cache(self._importers)
        self.imported_by = functools.cache(self._imported_by)

    def _importers(self, path: str) -> list[str]:
        """Return the files that import `path`."""
        lines = self.files.lines_with([module_name(path)] + ["require", "from"] * (path_patterns.stem(path) == "index"))
        naming = sorted({user for user, _ in lines if user != path and language(user) == language(path)})
        naming.sort(key=path_patterns.is_test)  # one importer in the product code usually decides, so read those first
        self.files.load(naming := naming[:MAX_IMPORTERS])
        return [user for user in naming if any(_may_be(path, place) for place in self._places(user))]

    def _imported_by(self, path: str) -> list[str]:
        """Return the files of the project that `path` imports."""
        places = self._places(path)
        if language(path) == "python":
            folders = {"", "src", *(path.rsplit("/", depth)[0] for depth in range(1, path.count("/") + 1))}
            stems = {posixpath.join(folder, place) for folder in folders for place in places}
            candidates = {stem + ending for stem in stems for ending in (".py", "/__init__.py")}
        else:
            candidates = {place + ending for place in places for ending in SCRIPT_ENDINGS}
        self.files.load(candidates := {posixpath.normpath(each) for each in candidates if language(each)})
        return sorted(each for each in candidates if each != path and self.files.before(each))

    def origins(self, path: str) -> dict[str, str]:
        """Return the file that each name which `path` imports comes from, or "" if that is not the project's."""
        root = parse(path, self.files.before(path) or b"")
        found = {}
        for binding in (each for bindings in (imports(path, root) if root else {}).values() for each in bindings):
            places = ["/".join(parts) or "." for parts in (binding.ref, binding.ref[:-1])]
            files = (each for place in places for each in self.imported_by(path) if _may_be(each, place))
            found[binding.local] = next(files, "")
        return found

    def _places(self, path: str) -> set[str]:
        """Return what a file imports, as paths without an ending. A path may lack its leading folders."""
        if language(path) == "python":
            root = parse(path, self.files.before(path) or b"")
            refs = [each.ref for bindings in (imports(path, root) if root else {}).values() for each in bindings]
            return {"/".join(parts) for ref in refs for parts in (ref, ref[:-1]) if parts}
        places = set()
        for specifier in SPECIFIER.findall(self.files.text(path)):
            if specifier.startswith("."):
                place = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
                places.add(re.sub(r"\.[cm]?[jt]sx?$", "", place))
            elif "/" in specifier:  # an alias such as @/lib/a, or a path inside a package
                places.add(specifier.partition("/")[2])
        return places


def module_name(path: str) -> str:
    """Return the name by which a file is imported, which is its folder's if it is that folder's entry."""
    stem = path_patterns.stem(path)
    return posixpath.basename(posixpath.dirname(path)) or stem if stem in ("__init__", "index") else stem


def _may_be(path: str, place: str) -> bool:
    whole = posixpath.splitext(path)[0]
    names = {whole, re.sub(r"(^|/)(__init__|index)$", "", whole) or "."}
    return any(f"/{name}".endswith(f"/{place}") for name in names)
