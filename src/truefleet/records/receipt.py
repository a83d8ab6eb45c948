"""Build the receipt, which binds a verdict to its trees and checks."""

from __future__ import annotations

import contextlib
import hashlib
import re
from collections import Counter

import msgspec
from msgspec import Struct

from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Options
from truefleet.core.result import Result, Waiver
from truefleet.journal.events import Finished
from truefleet.journal.reader import Reader, decode
from truefleet.proof.check_results import CheckRun
from truefleet.proof.judgement import Judgement, ProofEvidence
from truefleet.records.record import Record, look_up
from truefleet.workspace.project import Folder


class ReceiptLine(Struct, frozen=True):
    """One run of one check."""

    stage: str
    tree: str
    command: str
    exit_code: int | None  # None if the check timed out
    runners: tuple[str, ...]  # empty if the check was judged by its exit code
    passed: int
    failed: int
    skipped: int


class Receipt(Struct, frozen=True):
    run: str
    verdict: str
    reasons: tuple[str, ...]
    base_tree: str
    tree: str
    engine: str
    cost_usd: float | None
    sandbox: str
    lines: tuple[ReceiptLine, ...]
    results_sha256: str  # of every test's id and outcome in every run
    journal: str
    machine: str = ""  # the worker that made the proof, on a cluster
    waivers: Waiver = Waiver()  # granted by the owner

    @classmethod
    def of(cls, result: Result, judgement: Judgement, options: Options) -> Receipt:
        outcomes = [
            (each.stage, run.command, sorted((test.id, test.outcome) for test in run.tests))
            for each in judgement.evidence
            for run in each.runs
        ]
        return cls(
            result.run or "",
            result.verdict,
            result.reasons,
            judgement.base,
            judgement.tree,
            result.attempts[-1].engine,
            result.cost_usd,
            judgement.sandbox,
            tuple(_line(each, run) for each in judgement.evidence for run in each.runs),
            hashlib.sha256(msgspec.json.encode(outcomes)).hexdigest(),
            result.journal,
            judgement.machine,
            Waiver(options.may_change, options.known_failing),
        )

    def trailers(self) -> str:
        # Give only the engine's kind if the rest is a command or a path, which is private.
        kind = self.engine.partition(":")[0]
        pairs = [
            ("Run", self.run),
            ("Verdict", self.verdict),
            ("Base-Tree", self.base_tree),
            ("Tree", self.tree),
            *(("Check", check) for check in dict.fromkeys(line.command for line in self.lines)),
            *(("May-Change", path) for path in self.waivers.may_change),
            *(("Known-Failing", test) for test in self.waivers.known_failing),
            ("Results", f"sha256:{self.results_sha256}"),
            ("Engine", kind if kind in ("cmd", "acp", "local") else self.engine),
            *([("Machine", self.machine)] if self.machine else []),
            ("Cost", "unknown" if self.cost_usd is None else f"${self.cost_usd:.4f}"),
            ("Journal", self.journal),
        ]
        return "".join(f"Truefleet-{key}: {_on_one_line(value)}\n" for key, value in pairs)


def _on_one_line(value: str) -> str:
    """Return a trailer's value as it is, or as a JSON string if git would not keep it exactly."""
    is_plain = value == " ".join(value.split()) and not value.startswith('"')
    return value if is_plain else msgspec.json.encode(value).decode()


def read_trailers(message: str) -> dict[str, list[str]]:
    """Return the receipt in the last paragraph of a commit message, by key."""
    found: dict[str, list[str]] = {}
    for key, value in re.findall(r"(?m)^Truefleet-([\w-]+): (.*)$", message.strip().rpartition("\n\n")[2]):
        with contextlib.suppress(msgspec.DecodeError):
            found.setdefault(key, []).append(msgspec.json.decode(value, type=str) if value.startswith('"') else value)
    return found


def _line(evidence: ProofEvidence, run: CheckRun) -> ReceiptLine:
    counts = Counter(test.outcome for test in run.tests)
    code, tests = None if run.timed_out else run.exit_code, (counts["passed"], counts["failed"], counts["skipped"])
    return ReceiptLine(evidence.stage, evidence.tree, run.command, code, run.runners, *tests)


def receipt(run: str | None = None, *, cwd: Folder = None) -> Receipt:
    with look_up(run, cwd) as (_, record):
        return receipt_of(record)


def receipt_of(record: Record) -> Receipt:
    """Return the receipt of a record that was read earlier. The run itself may have gone on since."""
    with Reader(state_dir()) as reader:
        return Receipt.of(record.result, judgement_of(reader, record.result), record.options)


def judgement_of(reader: Reader, result: Result) -> Judgement:
    for row in reversed(reader.rows(result.run or "", ["finished"])):
        event = decode(row)
        if isinstance(event, Finished) and result.attempts and event.key == result.attempts[-1].judgement:
            return msgspec.json.decode(event.value, type=Judgement)
    raise UsageError(f"Run {result.run} is {result.verdict} and its work was not judged, so it has no receipt.")
