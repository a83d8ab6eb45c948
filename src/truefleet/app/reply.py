"""Answer a paused run, or ask for more on one that has ended."""

from typing import Any

from truefleet.app import launch
from truefleet.app.launch import Callbacks
from truefleet.app.preflight import LONGEST_TASK
from truefleet.core.errors import UsageError
from truefleet.core.result import Result
from truefleet.core.text import printable
from truefleet.journal import steering
from truefleet.journal.approvals import Approver
from truefleet.journal.events import Replied
from truefleet.journal.writer import Observer
from truefleet.records.questions import approve, questions
from truefleet.records.record import Record, look_up
from truefleet.records.request import ChatRequest
from truefleet.workspace.project import Folder


async def reply(
    run: str,
    text: str,
    *,
    cwd: Folder = None,
    observer: Observer | None = None,
    approver: Approver | None = None,
    **overrides: Any,
) -> Result:
    """Send the user's reply to a run, and continue the run. If it awaits approval, only `yes` approves."""
    if not (text := printable(text).strip()):
        raise UsageError("The reply is empty. Say what the agent should know or do.")
    if len(text) > LONGEST_TASK:
        raise UsageError(
            f"The reply is longer than {LONGEST_TASK:,} characters. Put the bulk in a file of the project."
        )
    callbacks = Callbacks(observer, approver)
    with look_up(run, cwd) as (reader, record):
        has_question, folder = bool(questions(reader, record.run)), reader.folder(record.run)
    if record.is_live:
        command = "approve" if has_question else "steer"
        raise UsageError(f"Run {record.run} is still going. `truefleet {command} {record.run}` reaches it now.")
    if isinstance(record.request, ChatRequest) and not has_question:
        return await launch.resume(record.run, cwd, callbacks, overrides, said=text)
    if record.result.verdict not in ("paused", "queued") or (record.command == "prove" and not record.replies):
        return await launch.resume(record.run, cwd, callbacks, overrides, reply=reply_event(record, text))
    if has_question:
        is_allowed = text.lower().rstrip(".!") in ("y", "yes")
        approve(record.run, allow=is_allowed, note="" if is_allowed else text)
    elif steering.read(folder)[-1:] != [text]:  # so that a command repeated after a kill adds it only once
        steering.write(folder, text)
    return await launch.resume(record.run, cwd, callbacks, overrides)


def reply_event(record: Record, text: str) -> Replied:
    """Return a reply event that continues from the run's work, including what others have committed on its branch."""
    project, result = record.request.project, record.result
    tip = project.commit(f"refs/heads/{record.branch}") if record.branch else None
    return Replied(text, project.tree(tip) if tip and result.branch else result.tree, tip or "")
