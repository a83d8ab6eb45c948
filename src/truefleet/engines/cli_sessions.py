"""Store a worker's own conversation, so that a reply, a retry or a resume can continue it.

Each turn has a folder, which starts as a copy of the previous turn's. So a discarded attempt leaves nothing in the
conversation that a later attempt continues.
"""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import EngineError
from truefleet.engines.base import Continuation, Job, Listener, Outcome
from truefleet.workspace.copy import discard
from truefleet.workspace.room import Room

_ID = r"\w[\w.:-]{0,200}"  # restricted, since the id goes on a command line


def folder_of(run_folder: Path, turn_key: str) -> Path:
    return run_folder / "conversations" / hashlib.sha256(turn_key.encode()).hexdigest()[:16]


class Session:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = folder / "files"  # the worker writes these, and nothing else in `folder`
        self.note = folder / "note"  # if it exists, its text is added to the prompt that continues the conversation
        self.id = ""  # of the conversation to continue
        self.is_kept = False

    def open(self, continuation: Continuation) -> str:
        """Open this turn's conversation, or else the previous turn's. Return the prompt to send in it, if any."""
        if found := _text_of(self.folder / "id"):
            self.id = found
            return continuation.after_interruption + _text_of(self.note)
        self.clear()
        if continuation.earlier and continuation.follow_up and (found := _text_of(continuation.earlier / "id")):
            try:
                shutil.copytree(continuation.earlier / "files", self.files, symlinks=True, dirs_exist_ok=True)
            except OSError:  # the agent left something there that is not a regular file
                self.clear()
            else:
                self.id = found
                return continuation.follow_up + _text_of(Session(continuation.earlier).note)
        return ""

    def clear(self) -> None:
        discard(self.folder)
        self.files.mkdir(parents=True)
        self.id = ""

    def keep(self, session_id: str) -> None:
        """Record the conversation's id. Call this once the model has replied, so that the prompt is in it."""
        if isinstance(session_id, str) and re.fullmatch(_ID, session_id):
            replace_file(self.folder / "id", session_id.encode())
            self.is_kept = True


def _text_of(file: Path) -> str:
    with suppress(FileNotFoundError):
        return file.read_text(encoding="utf-8")
    return ""


async def in_session(
    job: Job, room: Room, report: Listener, work: Callable[[Job, Room, Listener, Session], Awaitable[Outcome]]
) -> Outcome:
    """Do the job in its earlier conversation. If that is missing or refused, send the whole prompt in a new one."""
    if not job.continuation:
        room.spool.mkdir(parents=True, exist_ok=True)
        (session := Session(Path(tempfile.mkdtemp(dir=room.spool)))).clear()
        try:
            return await work(job, room, report, session)
        finally:
            discard(session.folder)
    session = Session(job.continuation.folder)
    if prompt := session.open(job.continuation):
        try:
            return await work(replace(job, prompt=prompt), room, report, session)
        except EngineError as error:
            if error.fault not in ("rejected", "overflow") or session.is_kept:
                raise
            report(f"starting a new conversation: {error}")
            session.clear()
    return await work(job, room, report, session)
