"""What each language's module provides, and the values that it is given and returns."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from truefleet.proof.languages.files import outermost
from truefleet.proof.runners.base import Runner
from truefleet.workspace.diff import Change

NOTHING = "(?!)"  # a pattern that never matches


class Call(Struct, frozen=True):
    """A command that the project's CI or task runner ends up running, without wrappers such as `uv run`."""

    folder: Path
    words: tuple[str, ...]
    env: tuple[str, ...] = ()  # each NAME=value

    @property
    def program(self) -> str:
        return Path(self.words[0]).name


class Survey(Struct, frozen=True):
    """What detection knows about the folder whose checks it is looking for."""

    folder: Path
    root: Path  # of the project
    files: Sequence[Path]  # the project's own files, relative to `folder`
    calls: Sequence[Call]  # those of task runners, then those of CI
    checkout: Path  # the user's checkout, if `root` is a copy; package managers find an environment by this path

    def projects(self, *manifests: str) -> list[Path]:
        """Return the outermost folders that hold one of these files."""
        return [
            self.folder / place for place in outermost(file.parent for file in self.files if file.name in manifests)
        ]

    def calls_in(self, folder: Path, *programs: str) -> list[Call]:
        return [call for call in self.calls if call.folder == folder and (call.program in programs or not programs)]


class Suite(Struct, frozen=True):
    """One check, with the commands that could serve as it. A run on the old code chooses among them."""

    folder: Path
    commands: Sequence[str]  # the project's own command comes first
    keep: Literal["always", "if it starts", "if it passes"] = "always"  # on the old code
    has_more_steps: bool = False  # the first command may check what the others do not


class Build(Struct, frozen=True):
    """A command that rebuilds the build output found in the user's checkout."""

    folder: Path
    command: str
    outputs: Sequence[Path] = ()  # removed from a copy, so that no stale output is tested
    done_by: str = NOTHING  # a pattern for a check that does this build itself
    requires: Sequence[str] = ()  # Python packages to install if the build fails without them
    is_needed: bool = False  # its outputs cannot be removed, so no check may run unless it succeeds
    installs_inside: bool = False  # it installs the project into an environment in the project's own folder
    is_fallback: bool = False  # it runs only if the builds before it have made none of its outputs


class Additions(Struct, frozen=True):
    """The dependencies that a change adds."""

    by_manifest: Mapping[str, set[str]]  # in the form that `Language.dependencies` returns
    root: Path  # the copy, which holds the change
    checkout: Path  # the user's own files
    private: Path  # a folder that the installer can write and the checks can read
    old_text: Callable[[str], str]  # returns a file of the old code


class Install(Struct, frozen=True):
    """An install command, which gets network access. It must run no code of the project or of a package."""

    script: str  # run in the root of the copy
    folders: tuple[str, ...] = ()  # names of the folders that the command fills in the tree
    env: dict[str, str] = {}  # variables that the command and the checks need
    user_settings: tuple[str, ...] = ()  # files that the command needs from the user's home
    refusal: str = ""  # if set, the reason why the command is not run


class Language:
    """One language and its tools. The patterns for files are regular expressions for the end of a path."""

    suffixes: tuple[str, ...] = ()  # of its source files
    manifests: tuple[str, ...] = ()  # the names of files that describe a project
    test_files = NOTHING
    runner_files = NOTHING  # files that a runner or its interpreter loads automatically
    tool_files: Mapping[str, str] = {}  # the settings of a tool, by the word that runs it
    dependency_files = NOTHING
    registry_files = NOTHING  # files that name registries; an installer sees them as they were before the change
    user_settings: tuple[str, ...] = ()  # files in the user's home that name registries
    runners: tuple[Runner, ...] = ()
    test_call = NOTHING  # finds, in shell text, a command that runs this language's tests
    hook_setup = ""  # shell code that gets the runners' hooks loaded; it may be run more than once

    def suites(self, survey: Survey) -> Iterable[Suite]:
        """Return the tests, linters and type checkers of each project in this language."""
        return ()

    def builds(self, root: Path, ignored: Sequence[Path]) -> Iterable[Build]:
        """Return the builds that made some of the `ignored` paths of the checkout in `root`."""
        return ()

    def reusable_builds(self, root: Path, changes: Callable[[], Sequence[Change]]) -> Iterable[Path]:
        """Prepare and return the build folders in the copy at `root` that the next tree's build can reuse."""
        return ()

    def dependencies(self, path: str, content: str) -> set[str]:
        """Return each dependency that one of the `dependency_files` declares, with its version."""
        return set()

    def installs(self, additions: Additions) -> Iterable[Install]:
        return ()


def in_folder_of(manifest: str, command: str) -> str:
    return f"cd {shlex.quote(f'./{Path(manifest).parent}')} && {command}"


def from_elsewhere(dependencies: Iterable[str]) -> Install:
    """Return an install that refuses dependencies which name their own source."""
    names = ", ".join(sorted(dependencies))
    return Install("", refusal=f"These come from no configured registry, so only the owner can install them: {names}")


def within(folder: Path, start: Path, command: str) -> str:
    """Return a command that runs `command` in `folder`, for a shell that is in `start`."""
    place = os.path.relpath(folder, start)
    return command if place == "." else f"cd {shlex.quote(place)} && {command}"


def nearest(path: Path, root: Path, *manifests: str) -> Path | None:
    """Return the nearest folder above `path` that holds one of these files."""
    folders = (parent for parent in path.parents if parent.is_relative_to(root))
    return next((folder for folder in folders if any((folder / name).is_file() for name in manifests)), None)
