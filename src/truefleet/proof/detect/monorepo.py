"""Tell which detected checks of a monorepo a change can affect."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from truefleet.core.grammars import suffix
from truefleet.proof.baseline import Baseline
from truefleet.proof.check_results import CheckRun
from truefleet.proof.compare import is_whole_file
from truefleet.proof.languages import LANGUAGES
from truefleet.proof.languages.base import Language
from truefleet.workspace.diff import Diff

_MANIFESTS = [name for language in LANGUAGES for name in language.manifests]
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]+)'")
_PACKAGE_NAME = re.compile(rb'(?m)^\s*\{?\s*(?:"?name"? *[:=] *"([^"]+)"|module +(\S+))')


def affected_checks(checks: Sequence[str], diff: Diff, prefix: str) -> tuple[str, ...]:
    """Return the checks whose folders the change can affect, or all of them if it affects none."""
    changed = [PurePosixPath(change.path) for change in diff.changes]
    folders = {_folder(check, prefix) for check in checks}
    affected = latest = {folder for folder in folders if _is_affected(folder, changed, diff)}
    # A part may also reach the change through another part.
    while names := {name for folder in latest if folder.parts for name in _package_names(folder / "-", diff)}:
        latest = {folder for folder in folders - affected if _mentions(folder, names, diff)}
        affected = affected | latest
    return tuple(check for check in checks if _folder(check, prefix) in affected) or tuple(checks)


async def unrunnable_elsewhere(checks: Sequence[str], diff: Diff, prefix: str, baseline: Baseline) -> list[str]:
    """Return the checks of other parts or languages that cannot run here, unless those are all the checks."""
    if not (others := [check for check in checks if _is_elsewhere(check, diff, prefix)]):
        return []
    baseline.is_wanted = True
    broken = [run.command for run in await baseline.runs(others) if run.unrunnable or _lacks_packages(run, diff)]
    return broken if len(broken) < len(checks) else []


def _lacks_packages(run: CheckRun, diff: Diff) -> bool:
    """Return whether a part's tests fail only to import packages that are not installed."""
    missing = [_MISSING_MODULE.search(test.output) if is_whole_file(test) else None for test in run.failures]
    return bool(missing) and all(found and _is_not_installed(found[1], diff) for found in missing)


def _is_not_installed(module: str, diff: Diff) -> bool:
    """Return whether a missing module is one that the environment lacks, and not one that the task may be to write.

    That is a top-level package that the change does not add, or a part of a namespace package that the old tree has.
    """
    if "." not in module:
        return not any(module in PurePosixPath(change.path).with_suffix("").parts for change in diff.changes)
    paths = diff.store.git().fields("ls-tree", "-r", "-z", "--name-only", diff.base)
    return any(f"/{module.replace('.', '/')}/" in f"/{path}" for path in paths)


def _is_elsewhere(check: str, diff: Diff, prefix: str) -> bool:
    """Return whether the change is all outside a check's folder, or all in other languages than it tests."""
    if not any(PurePosixPath(change.path).is_relative_to(_folder(check, prefix)) for change in diff.changes):
        return True
    languages = {language for language in LANGUAGES if re.search(language.test_call, check)}
    changed = {language for change in diff.changes if (language := _language(change.path))}
    return bool(languages and changed) and languages.isdisjoint(changed)


def _folder(check: str, prefix: str) -> PurePosixPath:
    place = shlex.split(check)[1] if check.startswith("cd ") else "."
    return PurePosixPath(os.path.normpath(PurePosixPath(prefix, place)))


def _is_affected(folder: PurePosixPath, changed: Sequence[PurePosixPath], diff: Diff) -> bool:
    """Return whether a changed file is in `folder`, may be a shared setting, or is referenced from there."""
    if any(path.is_relative_to(folder) for path in changed):
        return True
    files = diff.store.git().fields("ls-tree", "-z", "--name-only", diff.head, "--", f"{folder}/")
    own = {_language(path) for path in files}
    patterns = set()
    for path in changed:
        language = _language(str(path))
        if folder.is_relative_to(path.parent) and (language in own or not language) and path.suffix != ".md":
            return True
        # The first component of its path that differs from the folder's.
        top = next(
            (part for part, ours in zip(path.parts, (*folder.parts, ""), strict=False) if part != ours), path.name
        )
        patterns |= {f"../{top}", f'"..", "{top}"', f'/ "{top}"'}
        if language in own or not language:
            patterns |= {f"import {top}", f"from {top}", f"import {path.stem}", f"from {path.stem} "}
        patterns |= _package_names(path, diff)
    return _mentions(folder, patterns, diff)


def _mentions(folder: PurePosixPath, texts: set[str], diff: Diff) -> bool:
    search = [word for text in sorted(texts) for word in ("-e", text)]
    return diff.store.git().attempt("grep", "-qIF", *search, diff.head, "--", f"{folder}/").returncode != 1


def _package_names(path: PurePosixPath, diff: Diff) -> set[str]:
    """Return the names under which other parts could depend on the package that holds `path`."""
    git = diff.store.git()
    wanted = [str(folder / name) for folder in path.parents for name in _MANIFESTS]
    manifests = git.fields("ls-tree", "-z", "--name-only", diff.head, "--", *wanted)
    deepest = max((each.count("/") for each in manifests), default=0)
    texts = [git("cat-file", "blob", f"{diff.head}:{each}") for each in manifests if each.count("/") == deepest]
    names = {b"".join(found).decode(errors="replace") for text in texts for found in _PACKAGE_NAME.findall(text)[:1]}
    return {spelling for name in names for spelling in (name, name.replace("-", "_"))}


def _language(path: str) -> Language | None:
    name = path.rpartition("/")[2]
    return next((each for each in LANGUAGES if suffix(path) in each.suffixes or name in each.manifests), None)
