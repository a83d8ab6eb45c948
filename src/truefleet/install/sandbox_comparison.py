"""Run the project's checks in our sandbox and in a plain shell, and find the settings that make them agree."""

import json
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from truefleet.config import project_settings, settings
from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.core.text import line
from truefleet.core.threads import offload
from truefleet.proof.build import Builder
from truefleet.proof.check_copy import CheckCopy
from truefleet.proof.check_results import CheckRun
from truefleet.proof.detect.suites import detect
from truefleet.workspace import variables
from truefleet.workspace.process import Command
from truefleet.workspace.project import Folder, Project
from truefleet.workspace.run_workspace import RunWorkspace
from truefleet.workspace.sandbox.base import Access, Unconfined

_MAX_GRANTS = 6  # each costs a run of the checks


class Difference(Struct, frozen=True):
    test: str  # or the command of a check that names no tests
    in_shell: str
    in_sandbox: str
    why: str


class Grant(Struct, frozen=True):
    setting: str  # "env" or "service"
    value: str | int


class ComparisonReport(Struct, frozen=True):
    checks: tuple[str, ...]
    sandbox: str
    tests: int  # how many the plain shell reported
    differences: list[Difference]
    remedy: dict[str, list[str | int]]  # settings that were seen to reduce the differences
    remaining: list[str]  # the tests that still differ with those settings


class _PlainShell(Unconfined):
    """Runs commands with no sandbox, and with all of the user's variables."""

    def confine(self, command: Command, access: Access) -> Command:
        return replace(command, env={**os.environ, **command.env})


class Comparison:
    """Compares the sandbox with a plain shell, on copies of the user's files. No project code runs before `run`."""

    def __init__(self, cwd: Folder = None, checks: Sequence[str] = ()) -> None:
        self.project = project = Project.bounded(cwd)
        options = settings.resolve(project, {"checks": list(checks) or None})
        self.options = replace(options, checks=options.checks or tuple(detect(project.cwd, project.root)))
        if not self.options.checks:
            raise UsageError("No check was found to compare. Name one with --check.")

    def commands(self) -> list[str]:
        """Return every command that `run` would start."""
        with self._folder() as folder:
            workspace = RunWorkspace(self.project, Path(folder), self.options)
            builds = Builder(workspace, workspace.snapshot(), self.options.checks).builds
        return [*filter(None, [self.options.setup]), *(build.command for build in builds), *self.options.checks]

    async def run(self) -> ComparisonReport:
        plain, _ = await self._run_checks(self.options, is_plain=True)
        confined, sandbox = await self._run_checks(self.options)
        found = remaining = _differences(plain, confined)
        grants = await offload(lambda: list(self._candidates(confined))[:_MAX_GRANTS]) if found else []
        if grants:
            remaining = _differences(plain, (await self._run_checks(self._options_with(grants)))[0])
        if len(remaining) >= len(found):
            grants, remaining = [], found
        for grant in list(grants):
            fewer = [each for each in grants if each != grant]
            if fewer and len(_differences(plain, (await self._run_checks(self._options_with(fewer)))[0])) <= len(
                remaining
            ):
                grants = fewer
        remedy = {
            key: [each.value for each in grants if each.setting == key]
            for key in sorted({each.setting for each in grants})
        }
        tests = sum(len(run.tests) for run in plain)
        return ComparisonReport(self.options.checks, sandbox, tests, found, remedy, [each.test for each in remaining])

    def save(self, remedy: dict[str, list[str | int]]) -> Path:
        """Add the remedy to the project's settings, and approve the resulting file. Comments are kept."""
        path = self.project.root / next(
            name for name in settings.project_files(self.project) if name.endswith(settings.SETTINGS)
        )
        text = path.read_text(encoding="utf-8") if path.is_file() else ""
        for key, values in remedy.items():
            without = re.sub(rf"(?m)^{key}:.*\n?(?:[ -].*\n?)*", "", text)
            ending = "\n" if without and not without.endswith("\n") else ""
            text = f"{without}{ending}{key}: {json.dumps([*getattr(self.options, key), *values])}\n"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        project_settings.approve(path, path.read_bytes())
        return path

    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        state_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix="compare-", dir=state_dir(), ignore_cleanup_errors=True)

    async def _run_checks(self, options: Options, *, is_plain: bool = False) -> tuple[tuple[CheckRun, ...], str]:
        with self._folder() as folder:
            workspace = RunWorkspace(self.project, Path(folder), options)
            if is_plain:
                workspace.sandbox = _PlainShell()
            start = await offload(workspace.snapshot)
            copy = CheckCopy(workspace, start, "compare", options.checks)
            try:
                await copy.check_out(start.tree, install=True)
                return await copy.run(), workspace.sandbox.name
            finally:
                await offload(workspace.remove_copies)

    def _options_with(self, grants: Sequence[Grant]) -> Options:
        env = [str(each.value) for each in grants if each.setting == "env"]
        ports = [int(each.value) for each in grants if each.setting == "service"]
        return replace(self.options, env=(*self.options.env, *env), service=(*self.options.service, *ports))

    def _candidates(self, runs: Sequence[CheckRun]) -> Iterator[Grant]:
        """Yield the withheld variables and listening ports that the project, its output or its variables mention."""
        import psutil

        output = "\n".join(text for run in runs for text in (run.output, *(test.output for test in run.failures)))
        withheld = variables.withheld(self.options.env)
        ports = {each.laddr.port for each in psutil.net_connections("tcp") if each.status == "LISTEN" and each.laddr}
        with self._folder() as folder:
            workspace = RunWorkspace(self.project, Path(folder), self.options)
            search = [word for each in (*withheld, *ports) for word in ("-e", str(each))] or ["-e", "truefleet"]
            found = workspace.store.git().attempt("grep", "-hoIwF", *search, workspace.snapshot().tree).stdout
        words = {*found.decode(errors="replace").split(), *re.findall(r"\w+", output)}
        yield from (Grant("env", name) for name in sorted(withheld) if name in words)
        words |= {
            word
            for name, value in os.environ.items()
            if name in words or name not in withheld
            for word in re.findall(r"\d+", value)
        }
        yield from (Grant("service", port) for port in sorted(ports - {*self.options.service}) if str(port) in words)


def _differences(plain: Sequence[CheckRun], confined: Sequence[CheckRun]) -> list[Difference]:
    found = []
    for outside, inside in zip(plain, confined, strict=True):
        ours, theirs = ({test.id: test for test in run.tests} for run in (inside, outside))
        tests = []
        for name in theirs | ours if inside.tests else ():
            in_shell, in_sandbox = (each[name].outcome if name in each else "did not run" for each in (theirs, ours))
            if in_shell != in_sandbox:
                output = "".join(each[name].output for each in (theirs, ours) if name in each)
                tests.append(
                    Difference(
                        name,
                        in_shell,
                        in_sandbox,
                        _cause(output) or "It depends on something that the sandbox withholds",
                    )
                )
        if not tests and (outside.passed != inside.passed or (outside.tests and not inside.tests)):
            in_shell, in_sandbox = ("passed" if run.passed else "failed" for run in (outside, inside))
            why = inside.unrunnable or _cause((outside if inside.passed else inside).output)
            tests.append(Difference(inside.command, in_shell, in_sandbox, why))
        found += tests
    return found


def _cause(output: str) -> str:
    """Return the last line that names an error, or else the last line."""
    lines = output.strip().splitlines()
    errors = [each for each in lines if re.search(r"(?i)(error|exception)\w*: |denied|refused|not found", each)]
    return line((errors or lines or [""])[-1].removeprefix("E "), 300)
