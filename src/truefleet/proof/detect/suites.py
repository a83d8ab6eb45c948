"""Find a project's test suites and linters by reading its files. No code of the project is run."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from truefleet.proof.languages import LANGUAGES
from truefleet.proof.languages.base import Call, Language, Suite, Survey, within
from truefleet.proof.languages.files import outermost, own_files, text, upwards
from truefleet.proof.tasks.calls import expand, usual_calls
from truefleet.proof.tasks.task_files import tasks_of
from truefleet.proof.tasks.workflows import ci_calls
from truefleet.proof.yardstick.path_patterns import is_code, is_test

# Task runners that use the developer's own environment, and so can be run as they are.
_TASK_COMMANDS = {"make": "make", "just": "just", "task": "task", "mise": "mise run"}
_NEEDS_NETWORK = re.compile(
    r"\b((pip3?|npm|pnpm|yarn|bun|poetry|pipenv|pdm|bundle|cargo|go|apt(-get)?|brew|conda)\W+(-\S+ +)*"
    r"(install|ci|sync|get|fetch|mod download)|uv\W+(sync|pip|venv)|uvx|tox|nox|curl|wget|docker|git clone)\b",
    re.I,
)
_TEST_CODE = re.compile(r"(?i)\bassert|\bexpect\b|@test\b|\bdef test|\b(it|test|describe)[ (]+['\"]")


def detect(folder: Path, root: Path) -> list[str]:
    """Return the likeliest command of each required suite, to be run in `folder`."""
    suites = find_suites(folder, root)
    return [within(each.folder, folder, each.commands[0]) for each in suites if each.keep != "if it passes"]


def find_suites(folder: Path, root: Path, checkout: Path | None = None) -> list[Suite]:
    """Return the suites of `folder`, or else those of the nearest folder above it that has tests."""
    in_ci = list(ci_calls(root))
    for place in upwards(folder, root):
        files = list(own_files(place))
        manifests = {name for language in LANGUAGES for name in language.manifests}
        projects = outermost(file.parent for file in files if file.name in manifests and file.parent.name)
        calls = [call for each in (Path(), *projects) for call in usual_calls(place / each)]
        suites = _suites(Survey(place, root, files, [*calls, *in_ci], checkout or root))
        if any(each.keep != "if it passes" for each in suites):
            return suites
    return []


def files_with_tests(folder: Path) -> list[Path]:
    """Return the files under `folder` that plainly hold tests."""
    named = (file for file in own_files(folder) if is_test(file.as_posix()) and is_code(file.name))
    return [file for file in named if _TEST_CODE.search(text(folder / file))]


def _suites(survey: Survey) -> list[Suite]:
    found = {language: list(language.suites(survey)) for language in LANGUAGES}
    command, calls = _test_task(survey.folder)
    script = list(expand(tasks_of("npm", survey.folder).get("test", ""), survey.folder))
    if command and _NEEDS_NETWORK.search(_text(calls)) and any(found.values()):
        command, calls = "", []
    is_behind_script = bool(command) and command in _text(script)
    replaced: list[Suite] = []
    for language, suites in found.items():
        tests = [each for each in suites if each.keep != "if it passes"]
        has_script = "package.json" in language.manifests
        if _runs(language, calls):
            if any(each.folder == survey.folder for each in tests):  # a nested project keeps its own suite
                tests = [each for each in tests if each.folder in {survey.folder, *(call.folder for call in calls)}]
            replaced += tests
        elif not (is_behind_script if has_script else _runs(language, script)):
            continue
        found[language] = [each for each in suites if each not in tests]
    others = [each for suites in found.values() for each in suites]
    if not command:
        return others
    if replaced:
        return [Suite(survey.folder, [command, *_fallbacks(replaced, survey.folder)], has_more_steps=True), *others]
    # The task may run the same tests in a way that we do not recognise, so neither it nor our guessed check is
    # required.
    guessed = [each for each in others if each.keep == "always" and each.folder == survey.folder]
    others = [replace(each, keep="if it starts") if each in guessed else each for each in others]
    return [Suite(survey.folder, [command], "if it starts" if guessed else "always"), *others]


def _test_task(folder: Path) -> tuple[str, list[Call]]:
    """Return the command for the project's test task, and the calls that the task expands to."""
    for runner, command in _TASK_COMMANDS.items():
        tasks = tasks_of(runner, folder)
        for name in ("test", "tests", "check"):
            if name in tasks and (runner == "make" or shutil.which(runner)):
                return f"{command} {name}", list(expand(tasks[name], folder))
    return "", []


def _fallbacks(suites: Sequence[Suite], folder: Path) -> list[str]:
    if len(suites) == 1:
        return [within(suites[0].folder, folder, command) for command in suites[0].commands]
    return [" && ".join(f"({within(each.folder, folder, each.commands[-1])})" for each in suites)]


def _runs(language: Language, calls: Sequence[Call]) -> bool:
    return bool(re.search(language.test_call, _text(calls), re.I))


def _text(calls: Sequence[Call]) -> str:
    return "\n".join(" ".join(call.words) for call in calls)
