"""Find which Python and JavaScript files of one tree import which others."""

import functools
import posixpath
import re

from truefleet.core.grammars import language
from truefleet.proof.shell import locate
from truefleet.proof.syntax_tree import encode, parse
from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.imports import imports
from truefleet.proof.yardstick.renames import Ref
from truefleet.proof.yardstick.tree_reader import Files

LANGUAGES = ("python", "javascript")
SPECIFIER = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["']([^"'\n]+)["']""")
COMPUTED_IMPORT = re.compile(r"\bimport\(`(\.[\w./-]*)/\$")
PASSED_ON = re.compile(r"(?m)^export(\s*\{[^}]*\}\s*from\b)")
PART_OF_IMPORT = re.compile(r"\bimport\b|^\s*from\s|^[\w\s.,)\\]*(#.*)?$")  # in Python
RELATIVE = re.compile(r"""["']\.\.?/""")
TOP_LEVEL_NAMES = re.compile(r"(?m)^(?:def |class |from \S+ import |(?=\w+ *[:=]))(\w+(?:, *\w+)*)")
SCRIPT_ENDINGS = ("", ".js", ".ts", ".mjs", ".cjs", ".tsx", ".jsx", "/index.js", "/index.ts")
MAX_IMPORTERS = 200  # importers to read for one file


class ImportGraph:
    """Reads the base tree of `files`, and only as much of it as is asked for."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.importers = functools.cache(self._importers)
        self.imported_by = functools.cache(self._imported_by)
        self.origins = functools.cache(self._origins)
        self._places = functools.cache(self._read_places)

    def _importers(self, path: str) -> list[str]:
        """Return the files that import `path`."""
        lines = self.files.lines_with([module_name(path)] + ["require", "from"] * (path_patterns.stem(path) == "index"))
        if language(path) == "python" and path_patterns.stem(path) != "__init__":
            lines = [(user, line) for user, line in lines if PART_OF_IMPORT.search(line)]  # so that fewer are parsed
        naming = sorted({user for user, _ in lines if user != path and language(user) == language(path)})
        naming.sort(key=path_patterns.is_test)  # one importer in the product code usually decides, so read those first
        self.files.load(naming := naming[:MAX_IMPORTERS])
        found = [user for user in naming if any(_may_be(path, place) for place in self._places(user))]
        return found or self._importers_of_folder(path)

    def _importers_of_folder(self, path: str) -> list[str]:
        """Return the JavaScript files that import from the folder of `path` by a name that they put together."""
        folder = posixpath.dirname(path)
        lines = self.files.lines_with([posixpath.basename(folder)]) if language(path) == "javascript" else []
        places = ((user, place) for user, line in lines for place in COMPUTED_IMPORT.findall(line))
        return sorted({user for user, place in places if locate(posixpath.dirname(user), place) == folder} - {path})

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

    def definer(self, path: str, local: str, dotted: str) -> str:
        """Return the file that defines what `path` calls `dotted`, looking past a file that only passes the name on."""
        origin, ref = self.origins(path)[local]
        if not language(origin):
            return origin
        names, passed_on = [*ref[-1:], *dotted[len(local) :].split(".")[1:3]], self.origins(origin)
        if found := next((passed_on[name][0] for name in names if name in passed_on and passed_on[name][0]), ""):
            return found
        source = self.files.text(origin)
        is_absent = bool(names) and not re.search(rf"(?<![/\w]){re.escape(names[-1])}\b", source)
        behind = self.imported_by(origin) if "export *" in source and is_absent else []
        return next((each for each in behind if names[-1] in self.files.text(each)), origin)

    def _origins(self, path: str) -> dict[str, tuple[str, Ref]]:
        """Return where each name that `path` imports comes from: the file, or "" for a library, and its full name."""
        root = parse(path, encode(PASSED_ON.sub(r"import\1", self.files.text(path))))
        found: dict[str, tuple[str, Ref]] = {}
        for binding in (each for bindings in (imports(path, root) if root else {}).values() for each in bindings):
            places = ["/".join(parts) or "." for parts in (binding.ref, binding.ref[:-1])]
            files = (each for place in places for each in self.imported_by(path) if _may_be(each, place))
            origin = next(files, "")
            if binding.local == "*" and origin:
                names = re.findall(r"\w+", " ".join(TOP_LEVEL_NAMES.findall(self.files.text(origin))))
                found |= {name: (origin, (*binding.ref[:-1], name)) for name in names}
            elif origin or not RELATIVE.search(binding.statement):  # otherwise it is data, which a string names
                found[binding.local] = origin, binding.ref
        return found

    def _read_places(self, path: str) -> set[str]:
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
