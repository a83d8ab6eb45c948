"""Provide tools for agents' notes to each other and to themselves. Notes are claims, and never evidence."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar, Self

import msgspec
from msgspec import Struct

from truefleet.core.errors import ToolError
from truefleet.core.home import state_dir
from truefleet.core.text import clip
from truefleet.tools.base import LONGEST_RESULT, Tool
from truefleet.tools.desk import Desk

LONGEST_NOTE = 20_000
REMOTE_SCRATCHPAD = "scratchpad"  # the scratchpad of a remote job, which is sent back with its result


class Note(Struct, frozen=True):
    key: str  # a later note with the same key takes its place
    agent: str
    text: str


class NoteBoard:
    """An append-only file of notes, so that concurrent agents can share it and a call can be repeated."""

    def __init__(self, file: Path) -> None:
        self.file = file

    @classmethod
    def of_run(cls, run_folder: Path, name: str) -> Self:
        return cls(run_folder / "notes" / f"{name}.jsonl")

    @classmethod
    def scratchpad(cls, project: str, sensitivity: str, agent: str) -> Self:
        """Return an agent's scratchpad. It outlasts the run, and each sensitivity has a separate one."""
        name = hashlib.sha256(os.fsencode(f"{project}\0{sensitivity}\0{agent}")).hexdigest()[:24]
        return cls(state_dir() / "scratchpads" / f"{name}.jsonl")

    def pin(self, note: Note) -> None:
        if len(note.text) > LONGEST_NOTE:
            raise ToolError(f"A note may have {LONGEST_NOTE} characters. Shorten it.")
        self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.file.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(note))

    def latest(self) -> dict[str, Note]:
        notes = {}
        for line in self.file.read_bytes().splitlines() if self.file.exists() else ():
            with contextlib.suppress(msgspec.DecodeError):  # one that a full disk cut short
                note = msgspec.json.decode(line, type=Note)
                notes[note.key] = note
        return {key: note for key, note in notes.items() if note.text}

    def by_agent(self) -> str:
        return _joined(f"{note.agent}: {note.text}" for note in self.latest().values())

    def by_key(self) -> str:
        return _joined(f"{key}: {note.text}" for key, note in self.latest().items())


def _joined(lines: Iterable[str]) -> str:
    return clip("\n".join(lines), LONGEST_RESULT)


def _scratchpad(desk: Desk) -> NoteBoard:
    if (lent := NoteBoard.of_run(desk.run_folder, REMOTE_SCRATCHPAD)).file.exists():
        return lent
    return NoteBoard.scratchpad(desk.project.path, desk.options.sensitivity, desk.agent)


class ScratchpadWrite(Tool, frozen=True):
    """Keep a note for your own later runs on this project. An empty value removes it."""

    name = "scratchpad_write"
    key: str
    value: str

    async def run(self, desk: Desk) -> str:
        _scratchpad(desk).pin(Note(self.key, desk.agent, self.value))
        return "Noted."


class ScratchpadReadAll(Tool, frozen=True):
    """Read your own notes, also those of earlier runs. Nobody has checked them."""

    name = "scratchpad_read_all"

    async def run(self, desk: Desk) -> str:
        return _scratchpad(desk).by_key() or "There are no notes."


class ChatroomSend(Tool, frozen=True):
    """Leave a message for the team, or for one recipient in it."""

    name = "chatroom_send"
    message: str
    recipient: str = "all"

    async def run(self, desk: Desk) -> str:
        NoteBoard.of_run(desk.run_folder, "chatroom").pin(
            Note(desk.step, desk.agent, f"(to {self.recipient}) {self.message}")
        )
        return "Sent."


class ChatroomRead(Tool, frozen=True):
    """Read the team's messages."""

    name = "chatroom_read"

    async def run(self, desk: Desk) -> str:
        return NoteBoard.of_run(desk.run_folder, "chatroom").by_agent() or "There are no messages."


class SessionContextWrite(Tool, frozen=True):
    """Say where the work stands, for the agents after you. It replaces your last summary."""

    name = "session_context_write"
    summary: str

    async def run(self, desk: Desk) -> str:
        NoteBoard.of_run(desk.run_folder, "context").pin(Note(desk.agent, desk.agent, self.summary))
        return "Saved."


class SessionContextRead(Tool, frozen=True):
    """Read each agent's summary of where the work stands."""

    name = "session_context_read"

    async def run(self, desk: Desk) -> str:
        return NoteBoard.of_run(desk.run_folder, "context").by_agent() or "There is no summary yet."


class InvestigationTool(Tool, frozen=True):
    """An entry of the investigation log, which every later agent is shown."""

    form: ClassVar[str]

    async def run(self, desk: Desk) -> str:
        key = f"H{zlib.crc32(desk.step.encode()):08x}"
        NoteBoard.of_run(desk.run_folder, "investigation").pin(Note(key, desk.agent, self.text()))
        return f"Recorded as {key}."

    def text(self) -> str:
        return self.form.format(**msgspec.structs.asdict(self))


class RecordInvestigation(InvestigationTool, frozen=True):
    """Record what you looked into, and what you found."""

    name = "record_investigation"
    form = "{summary}. Conclusion: {conclusion}"
    summary: str
    conclusion: str


class IdentifyRootCause(InvestigationTool, frozen=True):
    """Record the root cause of a failure."""

    name = "identify_root_cause"
    form = "Root cause: {cause}"
    cause: str


class CreateHypothesis(InvestigationTool, frozen=True):
    """Record an approach that you are about to try, and get its id."""

    name = "create_hypothesis"
    form = "Hypothesis: {description}"
    description: str


class ConfirmHypothesis(InvestigationTool, frozen=True):
    """Record that a hypothesis held."""

    name = "confirm_hypothesis"
    form = "Confirmed: {evidence}"
    id: str
    evidence: str = ""

    async def run(self, desk: Desk) -> str:
        board = NoteBoard.of_run(desk.run_folder, "investigation")
        if not (note := board.latest().get(self.id)):
            raise ToolError(f"There is no hypothesis {self.id!r}. Use the id that create_hypothesis gave.")
        board.pin(Note(self.id, desk.agent, f"{note.text.partition(' => ')[0]} => {self.text()}"))
        return "Recorded."


class RejectHypothesis(ConfirmHypothesis, frozen=True):
    """Record that a hypothesis failed, so that nobody tries it again."""

    name = "reject_hypothesis"
    form = "Rejected: {reason} {evidence}"
    reason: str = ""


SCRATCHPAD = (ScratchpadWrite, ScratchpadReadAll)
CHATROOM = (ChatroomSend, ChatroomRead)
SESSION_CONTEXT = (SessionContextWrite, SessionContextRead)
INVESTIGATION = (RecordInvestigation, IdentifyRootCause, CreateHypothesis, ConfirmHypothesis, RejectHypothesis)
