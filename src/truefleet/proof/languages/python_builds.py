"""Find what a Python project has built or installed from its own source."""

import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from truefleet.proof.languages.base import Build, nearest
from truefleet.proof.languages.files import document, listed, lookup, text
from truefleet.proof.languages.python_checks import interpreter
from truefleet.workspace.python_environments import environments

_EXTENSIONS = (".so", ".pyd")


def builds(root: Path, ignored: Sequence[Path]) -> Iterator[Build]:
    in_place: dict[Path, list[Path]] = {}
    for path in ignored:
        if path.suffix in _EXTENSIONS and (folder := nearest(path, root, "setup.py", "pyproject.toml")):
            in_place.setdefault(folder, []).append(path)
    for folder, outputs in in_place.items():
        python = interpreter(folder, root)[0]
        if "setuptools" in _backend(folder):
            script = "setup.py" if (folder / "setup.py").is_file() else "-c 'import setuptools; setuptools.setup()'"
            command = f"{python} {script} -q build_clib --force build_ext --inplace --force"
        else:
            command = _reinstall(python, "-e .")
        translated = [path for path in ignored if path.is_relative_to(folder) and _is_from_cython(path)]
        command = _with_cython(command, python, [path.relative_to(folder) for path in translated])
        requires = _requirements(folder) + ["cython"] * bool(translated)
        yield Build(folder, command, [*outputs, *translated], r"\bbuild_ext\b|\bmaturin develop\b", requires)
    if environments(root, root):
        python = interpreter(root, root)[0]
        environment = Path(os.path.normpath(root / shlex.split(python)[0])).parent.parent
        is_inside = environment.resolve().is_relative_to(root)
        for folder, is_editable in _installed_copies(environment, root):
            if folder not in in_place:
                target = shlex.quote(f"./{os.path.relpath(folder, root)}")
                command = _reinstall(python, f"-e {target}" if is_editable else target)
                yield Build(root, command, requires=_requirements(folder), is_needed=True, installs_inside=is_inside)


def _is_from_cython(path: Path) -> bool:
    return path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").is_file()


def _with_cython(command: str, python: str, translated: Sequence[Path]) -> str:
    """Return a build that makes these C files from their Cython sources, if `command` expects them to be there."""
    if not translated:
        return command
    steps = (
        f"{python} -m cython {shlex.quote(str(path.with_suffix('.pyx')))} {'--cplus ' * (path.suffix == '.cpp')}&& "
        for path in translated
    )
    is_made = " && ".join(f"test -f {shlex.quote(str(path))}" for path in translated)
    return f"{{ {command}; }} && {is_made} || {{ {''.join(steps)}{command}; }}"


def _installed_copies(environment: Path, root: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each of the project's packages whose code was copied into the environment, and whether it is editable.

    An editable install counts only if its compiled extensions were copied there.
    """
    for path in environment.glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        origin = document(path)
        folder = Path(unquote(urlsplit(str(origin.get("url"))).path))
        is_editable = bool(lookup(origin, "dir_info", "editable"))
        has_extension = any(f"{ending}," in text(path.with_name("RECORD")) for ending in _EXTENSIONS)
        if "archive_info" in origin and not {".tox", ".nox", "dist"}.isdisjoint(
            folder.parts
        ):  # built here, as tox does
            folder = nearest(folder, root, "pyproject.toml", "setup.py") or folder
        if folder.is_dir() and folder.is_relative_to(root) and (has_extension or not is_editable):
            yield folder, is_editable


def _reinstall(python: str, target: str) -> str:
    wanted = f"-q --no-index --no-deps --no-build-isolation --force-reinstall {target}"
    pip, uv = f"{python} -m pip", f"uv pip install --python {python}"
    return f"if {pip} --version >/dev/null 2>&1; then {pip} install {wanted}; else {uv} {wanted}; fi"


def _backend(folder: Path) -> str:
    return str(lookup(document(folder / "pyproject.toml"), "build-system", "build-backend") or "setuptools")


def _requirements(folder: Path) -> list[str]:
    named = listed(document(folder / "pyproject.toml"), "build-system", "requires")
    return [*map(str, named)] or ["setuptools", "wheel"]
