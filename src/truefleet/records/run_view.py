"""Work out a run's state. The command line, the dashboard and the editor all show this one view."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from truefleet.core.errors import TruefleetError
from truefleet.core.home import run_dir, state_dir
from truefleet.core.result import ACCEPTED, DONE, Result, Verdict
from truefleet.journal import listing
from truefleet.journal.events import Asked
from truefleet.journal.reader import Reader
from truefleet.records import history
from truefleet.records.landed import Landed
from truefleet.records.next_steps import LIMITS, Action, NextStep, needs_waiver, next_steps
from truefleet.records.questions import pending_questions
from truefleet.records.record import Record, look_up
from truefleet.records.request import ChangeRequest
from truefleet.records.verify import Verification, verifications
from truefleet.workspace.project import Folder

# `waiting` means waiting for approval. `void` and `damaged` replace a verdict that is no longer valid.
State = Verdict | Literal["running", "waiting", "void", "damaged"]
Group = Literal["needs you", "running", "queued", "ready to land", "done"]
GROUPS: tuple[Group, ...] = ("needs you", "running", "queued", "ready to land", "done")


class RunView(Struct, frozen=True, kw_only=True):
    record: Record
    state: State
    group: Group = "done"
    reasons: tuple[str, ...] = ()  # why the run is in this state, the main reason first
    steps: tuple[NextStep, ...] = ()  # what the owner is advised to do
    command: str = ""  # the one command that moves the run out of its group
    verification: Verification
    engines: tuple[str, ...]  # the engines that were called, or else those that may be
    seconds: float  # without pauses and waits for approval
    questions: list[Asked]  # waiting for the owner's answer
    is_landed: bool
    pull_url: str
    is_pushed: bool  # the pull request holds the run's current result

    @property
    def run(self) -> str:
        return self.record.run

    @property
    def reason(self) -> str:
        return "".join(self.reasons[:1])

    @property
    def actions(self) -> set[Action]:
        """Every possible action: the advised steps, and others that the owner may ask for."""
        record, result = self.record, self.record.result
        advised = {step.action for step in self.steps}
        if record.is_live:
            return advised
        if self.state == "damaged":
            return {*advised, "delete"}
        has_change = bool(result.changes) and record.command != "prove" and not self.is_landed
        is_committable = has_change and bool(result.branch) and result.verdict in DONE and self.state != "void"
        possible: dict[Action, bool] = {
            "apply" if result.verdict in (*ACCEPTED, "unchecked") else "force": has_change and not record.is_applied,
            "land": is_committable and not record.is_applied,
            "pr": is_committable,
            "reply": record.request.can_resume and not self.questions,
            "resume": self.state == "queued",
            "delete": self.group in ("queued", "needs you"),
        }
        return advised | {action for action, is_possible in possible.items() if is_possible}


def run_view(run: str | None = None, *, cwd: Folder = None) -> RunView:
    """Return a run's state, the reasons for that state, and what can be done next."""
    with look_up(run, cwd) as (reader, record):
        return views_of(reader, [record])[0]


def latest_views(*, everywhere: bool, limit: int) -> list[RunView]:
    with Reader(state_dir()) as reader:
        return views_of(reader, history.runs(everywhere=everywhere, limit=limit))


def read_views(reader: Reader, runs: Sequence[str]) -> list[RunView | str]:
    """Return a view of each run, or only the run's id if its record cannot be read."""
    records = []
    for run in runs:
        with contextlib.suppress(TruefleetError, msgspec.DecodeError):
            records.append(Record.read(reader, run))
    views = {view.run: view for view in views_of(reader, records)}
    return [views.get(run, run) for run in runs]


def views_of(reader: Reader, records: Sequence[Record]) -> list[RunView]:
    """Return the views of these records. Git is run once per project, not once per record."""
    changed = [record for record in records if record.result.changes and record.request.commits]
    oldest = min((record.started for record in changed), default=0)
    projects = {record.request.project.path: record.request.project for record in changed}
    landed = {path: Landed(project, "HEAD", oldest) for path, project in projects.items() if project.root.is_dir()}
    return [
        _view(reader, record, verification, landed.get(record.request.project.path))
        for record, verification in zip(records, verifications(reader, records), strict=True)
    ]


def held_push(run: str) -> Path:
    """Return the file that says why pushing the run's branch needs the owner's approval."""
    return run_dir(run) / "held-push"


def pull_file(run: str) -> Path:
    """Return the file that holds the URL of the run's pull request and, on a second line, the tree that was pushed."""
    return run_dir(run) / "pull-request"


def _view(reader: Reader, record: Record, verification: Verification, landed: Landed | None) -> RunView:
    run, result = record.run, record.result
    is_damaged = verification.state == "damaged"
    pending = pending_questions(reader, run) if result.verdict == "paused" and not is_damaged else []
    pull_url, _, pushed = (pull_file(run).read_text() if pull_file(run).exists() else "").partition("\n")
    view = RunView(
        record=record,
        state=result.verdict,
        reasons=_ordered_reasons(result),
        verification=verification,
        engines=listing.called_engines(reader.db, run) or record.options.engines,
        seconds=_working_seconds(reader, record),
        questions=[asked for asked, answer in pending if not answer],
        is_landed=bool(landed and record.request.commits and landed.has(record)),
        pull_url=pull_url,
        is_pushed=pushed == result.tree,
    )
    if is_damaged:
        reason = f"Its record cannot be trusted, so neither can its verdict. It is {verification.problems[0]}"
        verify = NextStep("verify", f"truefleet verify {run}", "tell what is wrong with it")
        return _needing_you(replace(view, state="damaged", reasons=(reason,), steps=(verify,)))
    if record.is_live:
        return _live(view)
    if pending and not view.questions:
        asked, answer = pending[-1]
        word = "allowed" if answer and answer.is_allowed else "refused"
        view = replace(view, reasons=(f"You {word} this, and the run goes on when it is resumed: {asked.question}",))
    return _grouped(reader, replace(view, steps=_steps(view)))


def _ordered_reasons(result: Result) -> tuple[str, ...]:
    """Return the result's reasons. If a sub-task failed the run, the reasons that name that sub-task come first."""
    failed = tuple(f"Sub-task {card.id} is " for card in result.results if card.verdict not in DONE)
    if result.verdict != "failed":
        return result.reasons
    return tuple(sorted(result.reasons, key=lambda reason: not reason.startswith(failed)))


def _steps(view: RunView) -> tuple[NextStep, ...]:
    record = view.record
    left_out: set[Action] = {"apply", "force", "land"} if view.is_landed else set()
    if view.verification.state == "void":
        left_out.add("land")
    if not record.request.can_resume:
        left_out |= {"resume", *LIMITS}
    steps = next_steps(replace(record.result, applied=record.is_applied or None), record.command)
    return tuple(step for step in steps if step.action not in left_out)


def _live(view: RunView) -> RunView:
    run = view.run
    steps = [NextStep("watch", f"truefleet watch {run}", "follow it")]
    if view.record.command != "prove":
        steps.append(NextStep("steer", f'truefleet steer {run} "TEXT"', "tell its agents something new"))
    steps.append(NextStep("kill", f"truefleet kill {run}", "stop it"))
    if not view.questions:
        return replace(view, state="running", group="running", steps=tuple(steps), command=steps[0].command)
    approve = NextStep("approve", f"truefleet approve {run}", "allow it, or refuse with --deny")
    return _needing_you(replace(view, state="waiting", reasons=(view.questions[0].question,), steps=(approve, *steps)))


def _grouped(reader: Reader, view: RunView) -> RunView:
    record, result = view.record, view.record.result
    if view.questions:
        return replace(view, group="needs you", command=f"truefleet approve {view.run}")
    if view.state == "queued":
        return _queued(reader, view)
    if view.verification.state == "void":
        reason = f"It was {result.verdict}, but that is {view.verification.problems[0]}"
        return replace(view, state="void", reasons=(reason, *result.reasons))
    if view.is_landed or record.is_applied:
        return view
    if (held := held_push(view.run)).exists():
        push = NextStep("pr", f"truefleet pr {view.run} --yes", "push it, if you have read that")
        return _needing_you(replace(view, reasons=(held.read_text(), *view.reasons), steps=(push, *view.steps)))
    if view.state in ("paused", "suspect") or needs_waiver(result):
        return _needing_you(view)
    if view.state in ACCEPTED and record.request.commits and not result.below_required and not view.is_pushed:
        return replace(
            view, group="ready to land", command=f"truefleet {'land' if result.branch else 'apply'} {view.run}"
        )
    return view


def _needing_you(view: RunView) -> RunView:
    """Put the run in the group `needs you`. Reading the diff is the next step only for suspect work."""
    commands = [step.command for step in view.steps if step.action != "diff" or view.state == "suspect"]
    return replace(view, group="needs you", command="".join(commands[:1]))


def _queued(reader: Reader, view: RunView) -> RunView:
    request = view.record.request
    queued = request.queued if isinstance(request, ChangeRequest) else None
    after = queued.after if queued else ()
    for run in filter(reader.is_listed, after):
        if (verdict := Record.read(reader, run).result.verdict) in ("refuted", "failed"):
            reason = f"It comes after run {run}, which is {verdict}"
            return replace(view, group="needs you", reasons=(reason,), command=f'truefleet reply {run} "ADVICE"')
    reasons = [f"After {', '.join(after)}"] if after else []
    if queued and queued.at:
        reasons.append(time.strftime("Not before %Y-%m-%d %H:%M", time.localtime(queued.at)))
    return replace(view, group="queued", reasons=tuple(reasons))


def _working_seconds(reader: Reader, record: Record) -> float:
    """Add up the time during which the run had a process, and no question was waiting for the owner."""
    total, since, asked, is_open = 0.0, record.started, 0, False
    for kind, now, previous in listing.starts_and_stops(reader.db, record.run):
        if is_open and not asked:
            total += (previous if kind == "resumed" else now) - since  # a process that died recorded no end
        if kind in ("asked", "answered"):
            asked = max(asked + (1 if kind == "asked" else -1), 0)
        else:
            is_open, asked = kind != "closed", 0
        since = now
    if is_open and not asked:
        total += (time.time() if record.is_live else listing.ended(reader.db, record.run)) - since
    return max(total, 0)
