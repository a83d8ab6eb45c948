"""Find the tests, linters and type checkers of a Python project."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from truefleet.proof.languages.base import Call, Suite, Survey
from truefleet.proof.languages.files import outermost, text
from truefleet.workspace.python_environments import environments

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "requirements.txt", "manage.py", "tox.ini")
# For each linter: its settings files, and its default arguments.
_LINTERS = {
    "ruff": (("ruff.toml", ".ruff.toml"), ["check", "."]),
    "flake8": ((".flake8",), []),
    "mypy": (("mypy.ini", ".mypy.ini"), []),
    "pylint": ((), []),
    "pyright": (("pyrightconfig.json",), []),
}
# Options that only change pytest's output, reports or parallelism.
_REPORTING = re.compile(
    r" (-[vq]+|-r\w+|-s|-x|--verbose|--quiet|--showlocals|--cov-(branch|append)|--cov(?= -| ?$)"
    r"|(--cov(-\w+)*|--tb|--color|--durations|--junit-?xml|--basetemp|--maxfail|--dist|-n|--numprocesses)[ =]\S+"
    r"|-n\w+|--(tb|color|basetemp|junit-?xml)=)(?= |$)"
)
_TEST_SCRIPT = re.compile(r"(\S*/)?(run_?tests?|tests?)\.py")
_MAX_EXTRA_SUITES = 2


def suites(survey: Survey) -> Iterator[Suite]:
    """Yield the suites of each project.

    A project in a subfolder has its own settings, and perhaps its own environment.
    """
    modules = [file for file in survey.files if file.suffix == ".py" and _may_hold_tests(file)]
    places = outermost(file.parent for file in survey.files if file.name in MANIFESTS)
    if not places or any(
        _has_default_test_name(file) and not any(map(file.is_relative_to, places)) for file in modules
    ):
        places = [Path()]
    for place in places:
        own = [file.relative_to(place) for file in modules if file.is_relative_to(place)]
        packages = (file.parent for file in survey.files if file.name in ("pyproject.toml", "setup.py"))
        inner = outermost(each.relative_to(place) for each in packages if place in each.parents)
        members = list(_member_suites(survey.folder / place, survey, own, inner))
        yield from members or _project_suites(survey.folder / place, survey, own)


def interpreter(folder: Path, root: Path) -> tuple[str, bool]:
    """Return the project's Python as a shell word, and whether it has pytest."""
    found = environments(folder, root)
    if not found:
        names = [name for name in ("python", "python3") if shutil.which(name)] or ["python3"]
        return next(((name, True) for name in names if _imports_pytest(name)), (names[0], False))
    chosen = next((each for each in found if has_package(each, "pytest")), found[0])
    python = chosen / "bin/python"
    word = os.path.relpath(python, folder) if python.is_relative_to(root) else str(python)
    return shlex.quote(word), has_package(chosen, "pytest")


def has_package(environment: Path, name: str) -> bool:
    """Look for a package among an environment's files. The environment's Python is untrusted, so it is not run."""
    sites = list(environment.glob("lib/*/site-packages"))
    sites += [site / line for site in sites for path in site.glob("*.pth") for line in text(path).splitlines()]
    settings = text(environment / "pyvenv.cfg")
    if re.search(r"(?im)^include-system-site-packages *= *true", settings):
        for home in re.findall(r"(?m)^home *= *(.+)", settings):
            sites += Path(home).parent.glob("lib/python3*/*-packages")
    return any(os.path.isdir(site / name) for site in sites)  # noqa: PTH112 (a line of code is too long a name)


def _project_suites(folder: Path, survey: Survey, modules: list[Path]) -> Iterator[Suite]:
    calls = [call for call in survey.calls if call.folder.is_relative_to(folder) and _test_arguments(call)]
    tests = _test_modules(folder, modules)
    if not (calls or tests or _configures(folder, "pytest")):
        return
    python, has_pytest = interpreter(survey.checkout / folder.relative_to(survey.root), survey.checkout)
    guessed = _guess(folder, python, tests, has_pytest=has_pytest)
    declared = {_command(call, folder, python): call for call in calls}
    first, *others = declared or guessed
    if not declared:
        yield from (Suite(folder, [command]) for command in guessed)
    else:
        paths = _paths(declared[first])
        rest = [command for command in others if paths and _paths(declared[command]) != paths]
        alike = [command for command in others if _paths(declared[command]) == paths][:_MAX_EXTRA_SUITES]
        yield Suite(folder, list(dict.fromkeys([first, *([" && ".join(guessed)] if guessed else []), *alike])))
        yield from (Suite(folder, [command], "if it passes") for command in rest[:_MAX_EXTRA_SUITES])
    yield from _linters(folder, survey, python)


def _member_suites(folder: Path, survey: Survey, modules: list[Path], packages: list[Path]) -> Iterator[Suite]:
    """Yield a suite for each package of a monorepo, if those hold most of its tests and nothing joins them in one run.

    One process of pytest often cannot collect them all, as their test modules have the same names.
    """
    tests = _test_modules(folder, modules)
    places = [each / name for each in packages for name in ("tests", "test")]
    places = [place for place in places if any(place in file.parents for file in tests)]
    inside = [file for file in tests if not set(packages).isdisjoint(file.parents)]
    is_joined = re.search("testpaths|import-mode", _settings(folder, "pytest")) or any(
        call.folder == folder and _test_arguments(call) and not _paths(call) for call in survey.calls
    )
    python, has_pytest = interpreter(survey.checkout / folder.relative_to(survey.root), survey.checkout)
    if len(places) < 2 or 2 * len(inside) <= len(tests) or is_joined:
        return
    if not has_pytest and len(inside) < len(tests):  # only pytest can be told to run the rest
        return
    for place in places:
        package = place.parent
        own, _ = interpreter(survey.checkout / folder.relative_to(survey.root) / package, survey.checkout)
        if has_pytest:
            yield Suite(folder / package, [f"{own} -m pytest -q {place.name}"])
        else:
            its_modules = [file.relative_to(package) for file in modules if package in file.parents]
            yield from _project_suites(folder / package, survey, its_modules)
    if len(inside) < len(tests):
        others = shlex.join(f"--ignore={each}" for each in packages)
        is_own = any(len(file.parts) < 3 and file.parts[0].startswith("test") for file in tests)  # and no example's
        yield Suite(folder, [f"{python} -m pytest -q {others}"], "always" if is_own else "if it passes")
    yield from _linters(folder, survey, python)


def _module_call(call: Call) -> list[str]:
    """Return a call as the arguments of Python: `pytest -q` and `coverage run -m pytest -q` give `-m pytest -q`."""
    words = list(call.words)
    if re.fullmatch(r"(python|pypy)[\d.]*", call.program):
        words = words[1:]
        while words and words[0].startswith("-") and not words[0].endswith("m") and words[0] != "-c":
            words = words[2:] if words[0] in ("-X", "-W") else words[1:]
        words = ["-m", *words[1:]] if words and re.fullmatch(r"-\w*m", words[0]) else words
    elif not call.program.endswith(".py"):
        module = {"py.test": "pytest", "django-admin": "django"}.get(call.program, call.program)
        words = ["-m", module, *words[1:]]
    if words[:3] == ["-m", "coverage", "run"]:
        starts = (at for at, word in enumerate(words) if at > 2 and (word == "-m" or word.endswith(".py")))
        words = words[next(starts, len(words)) :]
    return words


def _test_arguments(call: Call) -> list[str]:
    """Return Python's arguments for a call that runs tests, or an empty list for any other call."""
    words = _module_call(call)
    if not {"--collect-only", "--co", "--version", "--help"}.isdisjoint(words):
        return []
    if words[:2] == ["-m", "pytest"]:
        return ["-m", "pytest", "-q", *shlex.split(_REPORTING.sub("", f" {shlex.join(words[2:])}"))]
    if words[:2] == ["-m", "unittest"] or words[:3] == ["-m", "django", "test"]:
        return words
    if words[:1] == ["-m"] and len(words) > 1:  # a module of the project's own, as in `python -m tests`
        module = call.folder.joinpath(*words[1].split("."))
        exists = module.with_suffix(".py").is_file() or (module / "__main__.py").is_file()
        return words if exists and _TEST_SCRIPT.fullmatch(f"{module.name}.py") else []
    is_script = words and (_TEST_SCRIPT.fullmatch(words[0]) or (words[0].endswith("manage.py") and "test" in words))
    return words if is_script and (call.folder / words[0]).is_file() else []


def _command(call: Call, folder: Path, python: str) -> str:
    arguments = shlex.join(_test_arguments(call))
    if call.folder == folder:
        return " ".join([*call.env, python, arguments])
    if "/" in python:
        python = shlex.quote(os.path.relpath(folder / shlex.split(python)[0], call.folder))
    return f"cd {shlex.quote(str(call.folder.relative_to(folder)))} && " + " ".join([*call.env, python, arguments])


def _paths(call: Call) -> set[str]:
    """Return the files and folders that a call of pytest is limited to."""
    words = _test_arguments(call)
    named = [word for before, word in pairwise(words) if before not in ("-c", "--rootdir", "--ignore", "-m")]
    return {os.path.normpath(word) for word in named if os.path.lexists(call.folder / word)} - {"."}


def _test_modules(folder: Path, modules: list[Path]) -> list[Path]:
    """Return the modules that define tests. Modules not named like tests count only if there are no others."""
    marks = re.compile(r"\bdef test|^class \w+\(.*TestCase\b", re.M)
    holding = [file for file in modules if marks.search(text(folder / file))]
    return [file for file in holding if file.name.startswith("test") or _has_default_test_name(file)] or holding


def _guess(folder: Path, python: str, tests: list[Path], *, has_pytest: bool) -> list[str]:
    """Return commands that run these tests, for a project that does not say how."""
    is_configured = _configures(folder, "pytest")
    common = Path(os.path.commonpath([file.parent for file in tests] or [Path()]))
    sites = (each for each in (Path(), *reversed(common.parents), common) if (folder / each / "manage.py").is_file())
    if not is_configured and (site := next(sites, None)):
        return [_command(Call(folder / site, ("python", "manage.py", "test")), folder, python)]
    if not (is_configured or tests):
        return []
    if has_pytest or is_configured or not all(_is_unittest_style(text(folder / file)) for file in tests):
        unusual = sorted({file.name for file in tests if not _has_default_test_name(file)})
        names = " ".join(["test_*.py", "*_test.py", *unusual])
        option = f" -o {shlex.quote(f'python_files={names}')}" if unusual and not is_configured else ""
        return [f"{python} -m pytest -q{option}"]
    return _unittest(python, folder, tests)


def _unittest(python: str, folder: Path, tests: list[Path]) -> list[str]:
    """Return a discovery command for each top folder of tests, since discovery descends only into packages."""
    starts = set()
    for start in {file.parent for file in tests}:
        while start.name and (folder / start / "__init__.py").is_file():
            start = start.parent
        starts.add(start)
    pattern = "*test*.py" if all("test" in file.name for file in tests) else "[!_]*.py"
    common = Path(os.path.commonpath([file.parent for file in tests]))
    if "test" not in pattern and len(starts) == 1 and common not in starts:  # that pattern would import the product too
        places = shlex.join(["-s", str(common), "-t", str(*starts)])
        return [f"{python} -m unittest discover {places} -p '{pattern}'"]
    option = "" if all(file.name.startswith("test") for file in tests) else f" -p '{pattern}'"
    return [f"{python} -m unittest discover -s {shlex.quote(str(start))}{option}" for start in sorted(starts)]


def _linters(folder: Path, survey: Survey, python: str) -> Iterator[Suite]:
    declared = [_module_call(call) for call in survey.calls_in(folder)]
    environment = (folder / shlex.split(python)[0]).parent.parent
    for name, (files, default) in _LINTERS.items():
        given = [words[2:] for words in declared if words[:2] == ["-m", name] and _only_reads(words)]
        if not (given or any((folder / file).is_file() for file in files) or _configures(folder, name)):
            continue
        arguments = [*(given[0] if given else default), *(["--no-fix"] if name == "ruff" else [])]
        if name == "flake8" and not re.search("extend.exclude", text(folder / ".flake8") + _settings(folder, name)):
            arguments += _excluded_environment(python)
        if "/" in python and has_package(environment, name):
            yield Suite(folder, [f"{python} {shlex.join(['-m', name, *arguments])}"], "if it passes")
        elif shutil.which(name):
            yield Suite(folder, [shlex.join([name, *arguments])], "if it passes")


def _excluded_environment(python: str) -> list[str]:
    """Return Flake8's option to skip an environment inside the project. It would take minutes to lint, and fail."""
    top = Path(shlex.split(python)[0]).parts[0]
    return [f"--extend-exclude={top}"] if "/" in python and top not in ("/", "..") else []


def _only_reads(words: Sequence[str]) -> bool:
    return {"format", "--fix", "--fix-only", "--install-types", "--version", "--exit-zero"}.isdisjoint(words)


def _settings(folder: Path, tool: str) -> str:
    names = ("pyproject.toml", f"{tool}.toml", f"{tool}.ini", "setup.cfg", "tox.ini")
    return "\n".join(text(folder / name) for name in names)


def _configures(folder: Path, tool: str) -> bool:
    has_section = re.search(rf"^\[(tool[.:])?{tool}\b", _settings(folder, tool), re.M)
    return bool(has_section) or (folder / f"{tool}.ini").exists()


def _may_hold_tests(file: Path) -> bool:
    return file.name.startswith("test") or _has_default_test_name(file) or not {"test", "tests"}.isdisjoint(file.parts)


def _has_default_test_name(file: Path) -> bool:
    return file.name.startswith("test_") or file.name.endswith("_test.py")


def _is_unittest_style(source: str) -> bool:
    return "\ndef load_tests(" in source or not re.search(
        r"^(async )?def test_(?!suite\()|^\s*(import|from) pytest\b|^class Test\w*(\(\))?:", source, re.M
    )


def _imports_pytest(python: str) -> bool:
    probe = "import importlib.util as u, sys; sys.exit(not u.find_spec('pytest'))"
    try:
        return subprocess.run([python, "-Ic", probe], capture_output=True, timeout=10).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False
