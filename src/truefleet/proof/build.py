"""Build the tree that is judged, so that no check runs build output from other code."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.text import printable
from truefleet.proof.check import OUTPUT_LIMIT
from truefleet.proof.check_results import CheckRun
from truefleet.proof.languages import LANGUAGES
from truefleet.proof.languages.base import Build, within
from truefleet.proof.languages.c import MAKEFILES, is_compiled
from truefleet.proof.runners import environment_errors
from truefleet.proof.runners.base import plain
from truefleet.proof.tasks.calls import expand
from truefleet.workspace.copy import Copy
from truefleet.workspace.room import Room
from truefleet.workspace.run_workspace import BaseSnapshot, RunWorkspace


class Builder:
    """Runs the builds of one copy. They are detected from the user's checkout, unless the setting `build` is given."""

    def __init__(self, workspace: RunWorkspace, start: BaseSnapshot, checks: Sequence[str]) -> None:
        self._project = project = workspace.project
        ignored = [
            project.root / path for path in (*start.ignored.private, *start.ignored.shared, *start.ignored.built)
        ]
        found = [build for language in LANGUAGES for build in language.builds(project.root, ignored)]
        self._outputs = {path for build in found for path in build.outputs}
        if workspace.options.build:
            self.builds = [Build(project.cwd, workspace.options.build, is_needed=True)]
        else:
            calls = [" ".join(call.words) for check in checks for call in expand(check, project.cwd)] if found else []
            self.builds = [build for build in found if not any(re.search(build.done_by, call) for call in calls)]
        self.tools: Path | None = None  # a folder of Python packages that were installed for the builds
        self.tools_error = ""  # why they could not be installed
        self._failure: CheckRun | None = None
        self._is_fatal = False
        self._unmade: list[Build] = []  # the builds that made none of the output that the user's checkout has
        self.seconds = 0.0  # duration of the latest builds

    def without_outputs(self, start: BaseSnapshot) -> BaseSnapshot:
        """Return `start` without the ignored files that a build has made, so that the copy does not get them."""

        def kept(paths: Sequence[str]) -> tuple[str, ...]:
            return tuple(path for path in paths if self._project.root / path not in self._outputs)

        ignored = start.ignored
        return replace(start, ignored=replace(ignored, private=kept(ignored.private), shared=kept(ignored.shared)))

    async def build(self, room: Room, timeout: float) -> list[str]:
        """Run each build, and return the Python packages that the failed builds require."""
        self.forget()
        wanted: list[str] = []
        for build in self.builds:
            if build.is_fallback and self._has_output(build, room):
                continue
            command = within(build.folder, self._project.cwd, build.command)
            setting = 'export TRUEFLEET_PACKAGES="$1" PATH="$1/bin:$PATH"\n' if self.tools else ""
            done = await room.run(
                ["sh", "-c", setting + command, "sh", str(self.tools)], timeout=timeout, join_output=True
            )
            self.seconds += done.seconds
            if done.code or done.timed_out:
                output = f"The build `{command}` failed:\n{plain(done.excerpt(OUTPUT_LIMIT))}{self.tools_error}"
                cause = environment_errors.unrunnable(output, room)
                self._failure = CheckRun(command, done.code or 1, done.seconds, output, unrunnable=cause)
                self._is_fatal |= build.is_needed
                wanted += build.requires
        self._unmade = [build for build in self.builds if build.outputs and not self._has_output(build, room)]
        return wanted

    def _has_output(self, build: Build, room: Room) -> bool:
        return any(os.path.lexists(room.root / path.relative_to(self._project.root)) for path in build.outputs)

    def forget(self) -> None:
        """Drop the outcome and the duration of the latest builds."""
        self._failure, self._is_fatal, self._unmade, self.seconds = None, False, [], 0.0

    @property
    def outputs_can_be_kept(self) -> bool:
        """Whether the latest builds passed, and are of the kind whose output is in the project's folder."""
        is_complete = not (self.has_failed or self._unmade)
        return is_complete and all(build.outputs or build.installs_inside for build in self.builds)

    @property
    def has_failed(self) -> bool:
        return self._failure is not None

    def refusal(self, check: str) -> CheckRun | None:
        """Return a failed result for `check` if a required build has failed, or None if the check may run."""
        return replace(self._failure, command=check) if self._failure and self._is_fatal else None

    def noted(self, run: CheckRun) -> CheckRun:
        """Return `run` with any failure of a detected build attached, since the check may have needed that build."""
        if not self._failure:
            is_stuck = self._unmade and not (run.passed or run.has_passes or run.unrunnable)
            return replace(run, unrunnable=self._missing_output(self._unmade[0])) if is_stuck else run
        if run.passed:
            return replace(run, build_failure=self._failure.output)
        output = f"{self._failure.output}\n\n{run.output}"
        cause = run.unrunnable or self._failure.unrunnable
        return replace(run, output=output, build_failure=self._failure.output, unrunnable=cause)

    def _missing_output(self, build: Build) -> str:
        output = printable(str(build.outputs[0].relative_to(self._project.root)))
        remedy = "Name the project's own with the setting `build`."
        return f"The detected build `{build.command}` did not make {output}. {remedy}"


def backdate_programs(copy: Copy, tree: str) -> set[str]:
    """Make the uncommitted programs and libraries of `tree` older than their sources, and return their paths.

    They are build output that nothing ignores. After a checkout, make might take them to be up to date.
    """
    folders = (copy.root, copy.root / copy.store.project.prefix)
    if not any((folder / name).is_file() for folder in folders for name in MAKEFILES):
        return set()
    committed = copy.start.commit if copy.start.is_committed else f"{copy.start.commit}^"
    listing = copy.store.git().attempt("diff-tree", "-r", "-z", "--name-only", committed, tree).stdout
    files = {path: copy.root / path for path in os.fsdecode(listing).split("\0")[:-1]}
    programs = {path for path, file in files.items() if file.resolve() == file and is_compiled(file)}
    for path in programs:
        os.utime(files[path], (1, 1))
    return programs
