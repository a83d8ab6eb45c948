"""Carry out the actions of the dashboard's buttons, through the API that the command line uses."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from truefleet.app import api
from truefleet.app.kill import kill
from truefleet.app.reply import reply
from truefleet.backlog import start_run
from truefleet.backlog.enqueue_tasks import enqueue
from truefleet.backlog.land import land
from truefleet.backlog.pull_request import pr
from truefleet.backlog.queue_worker import work_queue
from truefleet.core.errors import ConsentError, UsageError
from truefleet.core.home import state_dir
from truefleet.core.result import DONE, Result
from truefleet.core.text import counted, safe
from truefleet.journal.approvals import wait_for_other_process
from truefleet.journal.events import Asked, Called, Event, Opened, Resumed, Taken
from truefleet.journal.reader import Reader
from truefleet.ops import control
from truefleet.records import apply, history, inbox, prune, questions
from truefleet.records.record import Record, look_up
from truefleet.records.review import Comment, reply_text
from truefleet.records.run_view import run_view

SETTLE_SECONDS = 30
WATCH_SECONDS = 5  # how long an action waits to see whether the work that it started stops at once
Consent = Literal["force", "trust_project", "yes_metered"]
Work = Callable[..., Coroutine[Any, Any, Result]]


class ActionRequest(Struct, frozen=True, forbid_unknown_fields=True):
    """A submitted form. A request can set no option but these."""

    action: Literal[
        "start", "queue", "work", "land",
        "allow", "refuse", "answer", "steer", "kill", "resume", "reply", "waive", "apply", "undo", "pr", "delete",
    ]  # fmt: skip
    run: str = ""  # several for `land`, with spaces between
    project: str = ""
    text: str = ""
    # What the page showed, so that a click never answers another question, or accepts other work.
    key: str = ""  # URL-quoted
    tree: str = ""  # one for each run
    comments: Annotated[tuple[Comment, ...], Meta(max_length=1000)] = ()
    consents: tuple[Consent, ...] = ()
    engines: str = ""  # one per line
    checks: str = ""  # one per line
    budget: str = ""
    max_tokens: str = ""
    best_of: str = ""
    examiner: str = ""
    hitl: str = ""

    def overrides(self) -> dict[str, Any]:
        given: dict[str, object] = {
            "engines": _lines(self.engines),
            "checks": _lines(self.checks),
            "examiner": self.examiner.strip(),
            "hitl": bool(self.hitl),
            **{consent: True for consent in self.consents if consent != "force"},
        }
        numbers = {
            "budget": self.budget.strip().removeprefix("$"),
            "max_tokens": self.max_tokens,
            "best_of": self.best_of,
        }
        return {name: value for name, value in given.items() if value} | {
            name: _number(name, typed) for name, typed in numbers.items() if typed.strip()
        }


class Outcome(Struct, frozen=True, omit_defaults=True):
    """The result of an action."""

    text: str
    is_good: bool
    consent: str = ""  # the consent that would let the action proceed

    @classmethod
    def of_error(cls, error: Exception) -> Self:
        is_forceable = isinstance(error, UsageError) and "add --yes." in str(error)
        return cls(
            str(error), False, consent=error.choice if isinstance(error, ConsentError) else "force" * is_forceable
        )

    def encoded(self) -> bytes:
        return msgspec.json.encode(replace(self, text=safe(self.text)))


class Actions:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._tasks: set[asyncio.Task[Any]] = set()

    async def do(self, request: ActionRequest) -> Outcome:
        if request.action in ("start", "queue", "work"):
            return await self._in_project(request, self._known_project(request.project))
        records = [await asyncio.to_thread(_wait_until_released, run) for run in request.run.split() or [""]]
        if request.tree and request.tree.split() != [record.result.tree for record in records]:
            raise UsageError("The work has changed since this page showed it. Read it again first.")
        if request.action == "land":
            return await self._land(records, force="force" in request.consents)
        if len(records) > 1:
            raise UsageError("Only `land` takes several runs.")
        return await self._on_run(request, records[0])

    def _known_project(self, path: str) -> Path:
        """Return the project at `path`, if the dashboard was started there or the user has run truefleet there."""
        with Reader(state_dir()) as reader:
            if path and path != str(self._project) and path not in reader.projects():
                raise UsageError(f"{path} is not one of your projects. Start `truefleet ui` or a run there first.")
        return Path(path or self._project)

    async def _in_project(self, request: ActionRequest, root: Path) -> Outcome:
        if request.action == "work":
            return await self._work_queue(root, request.overrides())
        if not request.text.strip():
            raise UsageError("The task is empty. Say what should be done.")
        if request.action == "queue":
            (queued,) = await enqueue(request.text, cwd=root, **request.overrides())
            return Outcome(f"Queued as run {queued.run}.", True)
        return await self._launch(partial(start_run.run, request.text, cwd=root, **request.overrides()), "Started.")

    async def _on_run(self, request: ActionRequest, record: Record) -> Outcome:
        run, root, force = record.run, record.request.project.root, "force" in request.consents
        resume = partial(api.resume, run, **request.overrides())
        match request.action:
            case "allow" | "refuse" | "answer":
                questions.approve(run, allow=request.action != "refuse", note=request.text, key=unquote(request.key))
                prefix = {"allow": "Allowed.", "refuse": "Refused.", "answer": "Answered."}[request.action]
                return Outcome(prefix, True) if record.is_live else await self._launch(resume, prefix)
            case "steer":
                await control.steer(run, request.text, wait=False)
                return Outcome("Sent. An agent hears it at its next step. If none is left, the result says so.", True)
            case "kill":
                stopped = await asyncio.to_thread(kill, run)
                return Outcome(f"Stopped. It is {stopped.result.verdict}.", True)
            case "resume":
                return await self._launch(resume, "")
            case "reply":
                text = reply_text(request.comments, request.text)
                return await self._launch(partial(reply, run, text, **request.overrides()), "Sent.")
            case "waive":
                return await self._launch(partial(_waive, record), "Granted.")
            case "pr":
                state = await asyncio.shield(self._run_in_background(pr(run, force=force, cwd=root)))
                return Outcome(f"Pull request {state.number} is {'open' if state.is_open else 'closed'}.", True)
            case "delete":
                await asyncio.to_thread(prune.delete, run)
                return Outcome(f"Deleted run {run}.", True)
            case "undo":
                changes = await asyncio.to_thread(apply.undo, run, cwd=root, force=force)
                return Outcome("Undone." if changes else "Your files are that way already.", True)
        changes = await asyncio.to_thread(apply.apply, run, cwd=root, force=force)
        return Outcome("Applied to your files." if changes else "Your files are that way already.", True)

    async def _land(self, records: list[Record], *, force: bool) -> Outcome:
        work = land(*(record.run for record in records), force=force, cwd=records[0].request.project.root)
        landing = await asyncio.shield(self._run_in_background(work))
        lines = []
        for each in landing.runs:
            status = (
                f"landed on {landing.branch}" if each.outcome == "landed" else f"did not land, and is {each.outcome}"
            )
            commit = f" as {each.commit[:8]}" if each.commit else ""
            lines.append(". ".join([f"Run {each.run} {status}{commit}", *each.reasons[:2]]).rstrip(".") + ".")
        return Outcome("\n".join(lines), all(each.outcome == "landed" for each in landing.runs))

    async def _work_queue(self, root: Path, overrides: dict[str, Any]) -> Outcome:
        task = self._run_in_background(work_queue(cwd=root, **overrides))
        await asyncio.wait([task], timeout=WATCH_SECONDS / 5)
        if not task.done():
            return Outcome("The queue is being worked off.", True)
        done, left = task.result(), len(await asyncio.to_thread(inbox.queue, cwd=root))
        stuck = [f"Run {each.run}: {each.reasons[0]}" for each in done if each.verdict == "paused" and each.reasons]
        summary = f"Worked on {counted(len(done), 'task')}, and {left} still wait."
        return Outcome("\n".join([summary, *stuck[:3]]), bool(done) and not stuck)

    async def _launch(self, work: Work, prefix: str) -> Outcome:
        """Start the work in this process. Return once an engine is called or the run stops, and report which."""
        runs: list[str] = []
        has_begun, is_under_way = asyncio.Event(), asyncio.Event()

        def observe(event: Event) -> None:
            if isinstance(event, Opened | Resumed):
                runs.append(event.run)
                has_begun.set()
            elif isinstance(event, Called | Taken | Asked):
                is_under_way.set()

        task = self._run_in_background(work(observer=observe, approver=wait_for_other_process))
        task.add_done_callback(lambda _: has_begun.set())
        await has_begun.wait()
        waiting = asyncio.ensure_future(is_under_way.wait())
        await asyncio.wait([task, waiting], timeout=WATCH_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        view = await asyncio.to_thread(run_view, str(task.result().run) if task.done() else runs[0])
        if view.record.is_live:
            state = "waits for you" if view.questions else "is running"
            return Outcome(f"{prefix} Run {view.run} {state}.".strip(), True)
        is_done = view.state in DONE
        return Outcome(f"{prefix} Run {view.run} is {view.state}. {view.reason * (not is_done)}".strip(), is_done)

    def _run_in_background(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        """Run the work until it ends or the dashboard stops, whether or not a page still waits for it."""
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        """Stop the runs of this process, leaving them paused."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


async def _waive(record: Record, observer: Callable[[Event], None], **_: object) -> Result:
    """Grant exactly the waiver that the run's result asks for, and judge the run's work again."""
    if not (waiver := record.result.waiver):
        raise UsageError(f"Run {record.run} needs no waiver.")
    return await api.prove(
        resume=record.run,
        observer=observer,
        may_change=waiver.may_change or None,
        known_failing=waiver.known_failing or None,
    )


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def _number(name: str, typed: str) -> float:
    try:
        return float(typed) if name == "budget" else int(typed)
    except ValueError:
        raise UsageError(f"The {name.replace('_', ' ')} must be a number, not {typed[:40]!r}.") from None


def _wait_until_released(run: str) -> Record:
    """Wait for a finished run's process to release the run. The page shows buttons while knowledge is being saved."""
    if not run:
        raise UsageError("The action names no run.")
    with look_up(run) as (reader, record):
        deadline = time.monotonic() + SETTLE_SECONDS
        while not record.is_live and reader.is_live(record.run) and time.monotonic() < deadline:
            time.sleep(history.POLL_SECONDS)
            record = Record.read(reader, record.run)
        return record
