"""Define the interface of a test runner, and the helpers that runners share."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct, field

from truefleet.proof.check_results import Launch, TestResult
from truefleet.workspace.room import Room

HOOKS = Path(__file__).with_name("hooks")
CANARIES = Path(__file__).with_name("canaries")
UNFINISHED = "This was still running when the runner hung, crashed or was made to exit."
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a\x1b]*(?:\a|\x1b\\)|\x1b\(B|[\x00-\x08\x0b-\x1f\x7f]")


class Report(Struct):
    """One start of one runner. If `argv` is empty, it was parsed from the output, and cannot be repeated."""

    runner: str
    tests: list[TestResult] = []
    cwd: str = ""
    argv: list[str] = []
    env: dict[str, str] = field(default_factory=dict)


class Trace(Struct, frozen=True):
    """The output and files that a command left behind."""

    room: Room
    folder: Path  # where the hooks wrote
    output: str
    command: str = ""  # the check's command; empty for a run of selected tests
    new_xml: tuple[str, ...] = ()  # the XML files that it wrote in the project

    def files(self, suffix: str) -> list[Path]:
        """Return the logs with this suffix, oldest first. An empty `.start` file beside each log gives its time."""
        starts = sorted(self.folder.glob("*.start"), key=lambda path: (path.lstat().st_mtime_ns, path.name))
        return [path for start in starts if (path := start.with_suffix(suffix)).exists()]

    def relative(self, path: str | Path) -> str:
        """Return `path` relative to the project's root, or "" if it is outside."""
        real = os.path.realpath(self.room.on_host(path))
        inside = os.path.relpath(real, os.path.realpath(self.room.root)) if path else ""
        return "" if Path(inside).parts[:1] == ("..",) else inside

    def started(self, runner: str, log: Path) -> Report:
        """Return a report with no tests yet, for a start that `hooks/record.sh` recorded."""
        cwd, *argv = read(log.with_suffix(".argv")).removesuffix("\0").split("\0")
        pairs = (pair.partition("=") for pair in read(log.with_suffix(".env")).split("\0") if pair)
        return Report(runner, [], str(self.room.on_host(cwd)), argv, {name: value for name, _, value in pairs})


class Runner:
    """One test runner. Its hook, which its language's `hook_setup` loads, does the recording."""

    name: str
    programs: tuple[str, ...] = ()  # programs to shim; a shim also sources `hooks/shims/PROGRAM.sh` if it exists
    is_fallback = False  # used only if no other runner reported results
    shares_process = False  # all test files run in one process, so one canary serves them all
    isolates_files = False  # a test file cannot change what the tests of another file, or Go package, have loaded
    selects_files = True  # `narrow` runs a whole file when it is given a test whose id is that file's path

    async def reports(self, trace: Trace) -> list[Report]:
        raise NotImplementedError

    def narrow(self, launch: Launch, tests: Sequence[TestResult], root: Path, canary: str) -> list[str]:
        """Return a command that runs only `tests`, and the tests with `canary` in their names if that is given.

        A hook inside the runner needs no other command line: it reads the choice from `select.json`.
        """
        return list(launch.argv)

    def unit(self, test: TestResult) -> str:
        """Return a name for the group of tests that `narrow` runs together with `test`."""
        return test.id

    def can_host(self, test: TestResult, source: str) -> bool:
        """Return whether a canary is sure to run if it is planted beside `test`, whose file holds `source`."""
        return True

    def plant(self, host: Path, canary: str) -> tuple[Path, str]:
        """Return the file for the canary, `host` or one beside it, and the text to append to that file."""
        raise NotImplementedError


def files_from(launch: Launch, tests: Sequence[TestResult]) -> list[str]:
    """Return the files of `tests`, as paths from the folder that the runner starts in."""
    return list(dict.fromkeys(os.path.relpath(test.file, launch.cwd) for test in tests))


def template(name: str, canary: str) -> str:
    return (CANARIES / f"{name}.txt").read_text().replace("CANARY", canary)


def read(path: Path) -> str:
    """Return the text of a file, or "" for a symlink or a pipe, which a check could have put in its place."""
    return path.read_text("utf-8", "replace") if path.is_file() and not path.is_symlink() else ""


def plain(text: str) -> str:
    return _ESCAPES.sub("", text)


def trim(text: str, limit: int) -> str:
    """Cut the middle out of `text`. Keep more of the end, where runners print the cause."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[{len(text) - limit} characters left out]\n{text[limit // 3 - limit :]}"


def walk(root: Path, suffix: str | tuple[str, ...]) -> Iterator[os.DirEntry[str]]:
    """Yield the project's own files that end in `suffix`. Links are not followed."""
    folders = [str(root)]
    for folder in folders:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if entry.name not in (".git", ".venv", "venv", "node_modules", "site-packages"):
                    folders.append(entry.path)
            elif entry.name.endswith(suffix) and entry.is_file(follow_symlinks=False):
                yield entry
