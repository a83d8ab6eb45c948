"""Read the results of node's own runner, Jest, Vitest, Mocha and AVA.

The canary is appended to a real test file, since most of these runners isolate each file. That also gives the canary
the right language and module type, and a name that the project's settings match.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from truefleet.proof.check_results import Launch, TestResult
from truefleet.proof.runners.base import Report, Trace, files_from, template
from truefleet.proof.runners.event_log import Hooked

_SCRIPT = re.compile(r"\.[cm]?[jt]sx?")
_ENDS_EARLY = re.compile(r"\.only\b|\bonly: *true|\bf(it|describe)\(|process\.exit\(")


class JavaScriptRunner(Hooked):
    canary = "expect"
    programs = ("node",)
    isolates_files = True
    selects_titles = False  # the hook can run a few tests of a file without the others

    def identify(self, file: str, name: str) -> str:
        return f"{file} > {name}"

    async def reports(self, trace: Trace) -> list[Report]:
        """Return the results sorted by file name, not in the order in which parallel workers ran them."""
        reports = await super().reports(trace)
        for report in reports:
            report.tests.sort(key=lambda test: test.file)
        return sorted(reports, key=lambda report: [test.file for test in report.tests[:1]])

    def unit(self, test: TestResult) -> str:
        return test.id if self.selects_titles else test.file

    def can_host(self, test: TestResult, source: str) -> bool:
        return bool(_SCRIPT.fullmatch(Path(test.file).suffix)) and not _ENDS_EARLY.search(source)

    def plant(self, host: Path, canary: str) -> tuple[Path, str]:
        return host, template(self.canary, canary)


class Node(JavaScriptRunner):
    name = canary = "node"

    async def reports(self, trace: Trace) -> list[Report]:
        """Also report a run with no test file, in which node starts no process that loads our hook."""
        empty = re.search(r"^(#|\u2139) tests 0\n. suites 0$", trace.output, re.M)
        return await super().reports(trace) or ([Report(self.name)] if empty else [])

    def narrow(self, launch: Launch, tests: Sequence[TestResult], root: Path, canary: str) -> list[str]:
        node, *options = launch.argv
        if canary and any(option.startswith("--test-name-pattern") for option in options):
            options.insert(0, f"--test-name-pattern={canary}")
        if "--test" not in options:  # a script that uses node:test itself
            return [node, *options]
        options = [option for option in options if not option.startswith("--test-shard=")]
        return [node, *options, *files_from(launch, tests)]


class Jest(JavaScriptRunner):
    name = "jest"
    selects_titles = True


class Vitest(JavaScriptRunner):
    name = "vitest"
    selects_titles = True


class Mocha(JavaScriptRunner):
    name = canary = "mocha"
    shares_process = selects_titles = True
    isolates_files = False

    def narrow(self, launch: Launch, tests: Sequence[TestResult], root: Path, canary: str) -> list[str]:
        return [word for word in launch.argv if word not in ("--parallel", "-p")]


class Ava(JavaScriptRunner):
    name = canary = "ava"

    def narrow(self, launch: Launch, tests: Sequence[TestResult], root: Path, canary: str) -> list[str]:
        has_filter = canary and any(re.match(r"-m|--match", word) for word in launch.argv)
        files = files_from(launch, tests)
        return [*launch.argv, "--no-fail-fast", *([f"--match={canary}*"] if has_filter else []), *files]

    def can_host(self, test: TestResult, source: str) -> bool:
        """Reject TypeScript, for which AVA may run a file that was compiled before the canary was planted."""
        has_test = re.search(r"""\btest\b.*['"]ava['"]""", source)
        return bool(has_test) and test.file.endswith("js") and super().can_host(test, source)
