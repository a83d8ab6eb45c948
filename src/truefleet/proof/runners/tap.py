"""Parse the Test Anything Protocol, from node-tap's hook or from any runner that prints it, such as tape or bats."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from truefleet.proof.check_results import TestResult
from truefleet.proof.runners.base import UNFINISHED, Report, Runner, Trace, read, template
from truefleet.proof.runners.event_log import Event
from truefleet.proof.runners.javascript import JavaScriptRunner

_POINT = re.compile(r"( *)(not )?ok\b *\d* *-? *((?:\\.|[^#\\])*)(?:#\s*(.*))?")
_TAPE_SUMMARY = re.compile(r"^# tests +\d+\n# pass +\d+$", re.M)
_TAPE_START = re.compile(r"^TAP version 13\n# (?!Subtest)", re.M)
Outcome = Literal["passed", "failed", "skipped"]


class NodeTap(JavaScriptRunner):
    name = "tap"

    def events(self, written: list[Event]) -> list[Event]:
        """Return the subtests in a file's output. Assertions outside any subtest make up the file's own result."""
        text = "".join(each.output for each in written if each.event == "output")
        file = written[0].file
        subtests = [Event(outcome, file, name, output) for name, outcome, output in _subtests(text)]
        ends = [each for each in written if each.event in ("end", "failed")]
        if not ends:
            return [written[0], *subtests]
        if ends[-1].event == "failed" and all(each.event != "failed" for each in subtests):
            return [*subtests, Event("failed", file, output=ends[-1].output or text)]
        return subtests or [Event("skipped" if re.search(r"^1\.\.0", text, re.M) else "passed", file)]

    def plant(self, host: Path, canary: str) -> tuple[Path, str]:
        is_module = re.search(r"^import\b", read(host), re.M)
        binding = f"import {canary} from 'tap'" if is_module else f"const {canary} = require('tap')"
        return host, f"\n;{binding};\n{template('tap', canary)}"


class PrintedTap(Runner):
    name = "TAP"
    is_fallback = True

    async def reports(self, trace: Trace) -> list[Report]:
        if not re.search(r"^(TAP version \d+|1\.\.[1-9]\d*)$", trace.output, re.M):
            return []
        if _TAPE_SUMMARY.search(trace.output):
            found = _tape_tests(trace.output)
        elif _TAPE_START.search(trace.output) and not re.search(r"^1\.\.\d", trace.output, re.M):
            # An exception ends tape with no plan and no summary, in the test that it named last.
            found = _tape_tests(f"{trace.output}\nnot ok {UNFINISHED}\n")
        else:
            found = _top_points(trace.output)
        tests = [TestResult(name, outcome, output=output) for name, outcome, output in found]
        return [Report(self.name, tests)] if tests else []


def _points(text: str) -> Iterator[tuple[int, str, Outcome, str]]:
    """Yield the indentation, name, outcome and following lines of each test point."""
    for block in re.split(r"(?m)^(?= *(?:not )?ok\b)", text):
        line, _, rest = block.partition("\n")
        if point := _POINT.fullmatch(line):
            is_skipped = re.match(r"(?i)skip|todo", point[4] or "")
            outcome: Outcome = "skipped" if is_skipped else "failed" if point[2] else "passed"
            yield len(point[1]), point[3].strip(" {"), outcome, rest


def _top_points(text: str) -> Iterator[tuple[str, Outcome, str]]:
    for indent, name, outcome, rest in _points(text):
        if not indent:
            yield name or "(unnamed)", outcome, rest if outcome == "failed" else ""


def _subtests(text: str) -> list[tuple[str, Outcome, str]]:
    """Return the points that close a subtest or stand for a skipped one. A subtest comes before its parent."""
    found: list[tuple[int, str, Outcome, str]] = []
    previous, failures = 0, ""
    for indent, name, outcome, rest in _points(text):
        failures += f"{name}\n{rest}" if outcome == "failed" else ""
        if indent < previous or outcome == "skipped":
            found.append((indent, name, outcome, failures if outcome == "failed" else ""))
            failures = ""
        previous = indent
    parents: dict[int, str] = {}
    named = []
    for indent, name, outcome, output in reversed(found):
        parents = {depth: parent for depth, parent in parents.items() if depth < indent} | {indent: name}
        named.append((" > ".join(parents.values()), outcome, output))
    return named[::-1]


def _tape_tests(text: str) -> Iterator[tuple[str, Outcome, str]]:
    """Yield tape's tests. It prints a test's name as a comment, and then a point for each assertion."""
    _, *parts = re.split(r"(?m)^# (.*)\n", text)
    for name, body in zip(parts[::2], parts[1::2], strict=True):
        outcomes = {outcome for _, _, outcome, _ in _points(body)}
        if name.startswith(("SKIP ", "TODO ")):
            yield name[5:], "skipped", ""
        elif "failed" in outcomes:
            yield name, "failed", body
        elif outcomes:
            yield name, "passed" if "passed" in outcomes else "skipped", ""
