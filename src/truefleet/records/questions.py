"""List the questions that a run waits on, and answer them."""

from truefleet.core.errors import UsageError
from truefleet.journal import approval_files
from truefleet.journal.events import Answered, Asked
from truefleet.journal.reader import Reader, decode
from truefleet.records.record import look_up
from truefleet.workspace.project import Folder


def pending_questions(reader: Reader, run: str) -> list[tuple[Asked, approval_files.Answer | None]]:
    """Return the questions whose answer the run has not read, oldest first, each with its stored answer, if any."""
    events = list(map(decode, reader.rows(run, ["asked", "answered"])))
    settled = {each.key for each in events if isinstance(each, Answered)}
    waiting = {each.key: each for each in events if isinstance(each, Asked) and each.key not in settled}
    return [(each, approval_files.read(reader.folder(run), each.key)) for each in waiting.values()]


def questions(reader: Reader, run: str) -> list[Asked]:
    """Return the run's unanswered questions, oldest first."""
    return [asked for asked, answer in pending_questions(reader, run) if not answer]


def approve(
    run: str | None = None, *, allow: bool = True, note: str = "", key: str | None = None, cwd: Folder = None
) -> Asked:
    """Answer the open question `key`, or the oldest. A live run continues at once, and a paused one when resumed."""
    with look_up(run, cwd) as (reader, record):
        if not (asked := next((each for each in questions(reader, record.run) if key in (None, each.key)), None)):
            raise UsageError(f"Run {record.run} is not waiting for {'that ' * bool(key)}approval.")
        approval_files.write(reader.folder(record.run), asked.key, approval_files.Answer(allow, note))
        return asked
