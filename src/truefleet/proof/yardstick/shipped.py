"""Tell which files a project gives to its users."""

import contextlib
import json
import posixpath
import re
from collections.abc import Collection

from truefleet.proof.yardstick import path_patterns
from truefleet.proof.yardstick.tree_reader import Files

MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "package.json")
LANGUAGE_IN_NAME = re.compile(r"(?i)^py(thon)?[-_]?(?!test)(?=\w{3})|[-_.]py(thon)?$")  # PyJWT is imported as `jwt`


def is_shipped(files: Files, path: str) -> bool:
    """Tell whether a file is in a source folder, or in a package or an entry point that a manifest names."""
    parts = path.split("/")
    for depth in reversed(range(len(parts))):
        manifests = ["/".join([*parts[:depth], name]) for name in MANIFESTS]
        files.load(manifests)
        if parts[depth] == "src" or (parts[depth] == "lib" and (not depth or any(map(files.before, manifests)))):
            return True
        inside, top = "/".join([*parts[depth:], ""]), plain(path_patterns.stem(parts[depth]))
        for place in (place for each in manifests for place in _declared(each, files.text(each))):
            if inside.startswith(f"{posixpath.normpath(place)}/") or plain(path_patterns.stem(place)) == top:
                return True
    return False


def _declared(manifest: str, content: str) -> list[str]:
    """Return the package names and the paths that a manifest publishes."""
    if not manifest.endswith(".json"):
        names = re.findall(r"(?i)\b(?:name|packages|py.modules)\W+(\w[\w./-]*)", content)
        imported = [LANGUAGE_IN_NAME.sub("", name) for name in names]
        return [name.replace(".", "_") for name in dict.fromkeys([*names, *imported])]
    package = {}
    with contextlib.suppress(ValueError, TypeError):
        package = dict(json.loads(content))
    listed = json.dumps([package.get(key) for key in ("name", "main", "module", "bin", "exports", "files")])
    return [value for value, is_key in re.findall(r'"([^"]*)"(:?)', listed) if not is_key]


def plain(name: str) -> str:
    """Return a name without its case and separators, so that its spellings compare equal."""
    return re.sub(r"[\W_]+", "", name).lower()


def subjects_of(tests: Collection[str]) -> set[str]:
    """Return the names of what these test files are named after."""
    return {plain(re.sub(r"^test_?|[._-](tests?|spec)$", "", path_patterns.stem(test))) for test in tests}
