"""Build the card that a caller gets for a run: a summary of bounded size that points to the full output on disk."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent.extractive_summary import summarise
from truefleet.app.secrets_to_scrub import redactor, redactors
from truefleet.core.errors import TruefleetError
from truefleet.core.home import run_dir, state_dir
from truefleet.core.options import Options
from truefleet.core.result import DONE, FileStat
from truefleet.core.subtask_result import HandoffSummary, SubtaskResult
from truefleet.core.text import clip, printable
from truefleet.journal.reader import Reader
from truefleet.privacy.env_secrets import known_values
from truefleet.records.record import Record
from truefleet.records.run_view import views_of

LARGEST = 24_000  # bytes, so that a card fits a host's limit of 25,000 tokens in any language
LONGEST_SUMMARY = 12_000  # bytes, likewise
LONGEST_SCRUBBED = 2_000_000
MAX_LISTED, LONGEST_LINE, LONGEST_DETAILS = 10, 300, 2000


class RunCard(Struct, frozen=True, kw_only=True, omit_defaults=True):
    run: str
    verdict: str  # "running" until there is a verdict; "void" or "damaged" if it is no longer valid
    cost_usd: float | None
    below_required: bool = False  # the owner requires a better verdict, so the work is not accepted
    reasons: tuple[str, ...] = ()
    details: str = ""
    summary: str = ""
    handoff: HandoffSummary | None = None
    branch: str | None = None
    changes: tuple[FileStat, ...] = ()
    changes_left_out: int = 0
    attempts: tuple[dict[str, str], ...] = ()
    results: tuple[SubtaskResult, ...] = ()
    next_offset: int = 0  # of the first sub-task's card that was left out
    next: str = ""


def card_of(record: Record, summary_chars: int, offset: int = 0) -> RunCard:
    """Build a run's card. Secrets are redacted as for a first-party engine, since the caller is a model too."""
    result = record.result
    if record.is_live:
        return RunCard(run=record.run, verdict="running", cost_usd=result.cost_usd)
    scrub = redactor(first_party=True, cwd=record.request.project.cwd)

    def lines(texts: Sequence[str]) -> tuple[str, ...]:
        return tuple(_shortened(scrub(text), LONGEST_LINE, clip, 2 * LONGEST_LINE) for text in texts[:MAX_LISTED])

    def short(card: SubtaskResult) -> SubtaskResult:
        task, engine, name = lines([card.task, card.engine, card.id])
        summary = _shortened(scrub(card.summary), summary_chars, summarise)
        return replace(
            card, id=name, task=task, engine=engine, reasons=lines(card.reasons[:3]), summary=summary, raw=None
        )

    verdict, reasons = current_verdict(record)
    card = RunCard(
        run=record.run,
        verdict=verdict,
        cost_usd=result.cost_usd,
        below_required=result.below_required,
        reasons=lines(reasons),
        details=_shortened(scrub(result.details), LONGEST_DETAILS, clip),
        branch=result.branch,
        changes=tuple(replace(each, path=lines([each.path])[0]) for each in result.changes[:MAX_LISTED]),
        changes_left_out=len(result.changes[MAX_LISTED:]),
        attempts=tuple(
            {"engine": lines([each.engine])[0][:60], "verdict": each.verdict} for each in result.attempts[-MAX_LISTED:]
        ),
        next=_next_step(record)
        if verdict == result.verdict
        else f"The user must look at it: `truefleet show {record.run}`.",
    )
    if result.answer and not offset:
        summary = _shortened(scrub(clip(result.answer, LONGEST_SCRUBBED)), summary_chars, summarise)
        card = replace(card, summary=summary, handoff=_handoff(record, summary))
    while size(card) > LARGEST - 5000:  # JSON escapes can turn one byte into six
        halved = summarise(card.summary, len(card.summary) // 2)
        card = replace(card, summary=halved, details="", reasons=card.reasons[:3], changes=(), attempts=())
    for index, part in enumerate(map(short, result.results[offset:]), offset):
        if size(card) + size(part) > LARGEST:
            if card.results:
                return replace(card, next_offset=index)
            part = replace(part, summary="")  # the handoff file has the full text
        card = replace(card, results=(*card.results, part))
    return card


def current_verdict(record: Record) -> tuple[str, tuple[str, ...]]:
    """Return the verdict and reasons of a finished run, or why the verdict is no longer valid."""
    with Reader(state_dir()) as reader:
        (view,) = views_of(reader, [record])
    if view.state in ("void", "damaged"):
        return view.state, view.reasons
    return record.result.verdict, record.result.reasons


def refusal(error: Exception, cwd: Path) -> str:
    """Return an error's message, redacted, since it may quote the user's settings."""
    try:
        scrub = redactor(first_party=True, cwd=cwd)
    except (TruefleetError, OSError):  # the settings themselves are broken
        scrub = redactors(known_values([]), Options()).first_party.text
    return clip(scrub(clip(printable(str(error)), LONGEST_SCRUBBED)), LONGEST_DETAILS)


def size(value: object) -> int:
    return len(msgspec.json.encode(value))


def _shortened(text: str, chars: int, shorten: Callable[[str, int], str], most_bytes: int = LONGEST_SUMMARY) -> str:
    short = shorten(text, chars)
    return short if size(short) <= most_bytes else shorten(text, len(short) * most_bytes // size(short))


def _handoff(record: Record, summary: str) -> HandoffSummary:
    file, raw = run_dir(record.run) / "artifacts/answer.md", record.result.answer.encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(raw)
    kept = len(summary.encode())
    return HandoffSummary(str(file), hashlib.sha256(raw).hexdigest(), len(raw), kept, round(kept / len(raw), 4))


def _next_step(record: Record) -> str:
    result, run = record.result, record.run
    if result.verdict == "paused":
        return f"The work is kept. A waiver, an approval or more budget is the user's to give: `truefleet show {run}`."
    if result.verdict == "suspect" or result.below_required:
        return f"This work is not accepted. The user must look at it: `truefleet show {run}`."
    if result.verdict in DONE and result.changes and record.command != "prove" and not record.is_applied:
        return f"The user's files lack this change. `truefleet diff {run}` shows it; `truefleet apply {run}` adds it."
    return ""
