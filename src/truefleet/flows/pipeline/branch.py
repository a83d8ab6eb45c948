"""Track one line of work through a pipeline: its tree, transcript and change log. Parallel branches fork it."""

import copy
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

from msgspec import Struct

from truefleet.core.pipeline_agent import ToolRecord
from truefleet.core.text import clip
from truefleet.flows.context import Turn

LONGEST_ANSWER, LONGEST_RESULT = 30_000, 1500


class Changes(Struct, frozen=True, omit_defaults=True):
    """What a turn did to the files, as git saw it."""

    tree: str
    written: tuple[str, ...] = ()  # from the working folder
    deleted: tuple[str, ...] = ()
    discarded: tuple[str, ...] = ()  # changes that its agent may not make
    is_work: bool = False  # files other than the working documents changed


class TurnRecord(Struct, dict=True):
    key: str
    number: int
    agent: str
    told: str  # the notes it was given for this turn, if any
    turn: Turn
    changes: Changes
    checked: tuple[ToolRecord, ...] = ()  # commands that we ran for its hand-off
    signal: str = ""  # of the hand-off that passed

    @property
    def commands(self) -> list[ToolRecord]:
        return [
            tool_record for tool_record in (*(self.turn.tool_records or ()), *self.checked) if tool_record.is_command
        ]

    @cached_property
    def words(self) -> str:
        return f"[Turn {self.number}: {self.agent}]\n{clip(self.turn.answer, LONGEST_ANSWER)}".strip()

    @cached_property
    def whole(self) -> str:
        """The turn's transcript. Calls stay with their results, so that cutting between turns cannot separate them."""
        calls = [
            f"> {tool_record.tool} {clip(tool_record.subject, 300)}\n{clip(tool_record.result, LONGEST_RESULT)}"
            for tool_record in self.turn.tool_records or ()
        ]
        head, _, answer = self.words.partition("\n")
        return "\n".join(filter(None, [head, self.told and f"> It was told: {clip(self.told, 1000)}", *calls, answer]))

    def record(self) -> dict[str, Any]:
        """Return this turn's change log entry, with fuseraft's field names."""
        commits = [
            tool_record.subject
            for tool_record in self.turn.tool_records or ()
            if tool_record.tool == "git_commit" and tool_record.has_succeeded
        ]
        return {
            "Agent": self.agent,
            "TurnIndex": self.number,
            "FilesWritten": self.changes.written,
            "FilesDeleted": self.changes.deleted,
            "GitCommits": commits,
            "CommandsRun": [
                {
                    "Command": tool_record.subject,
                    "succeeded": tool_record.has_succeeded,
                    "Output": clip(tool_record.result, 500),
                }
                for tool_record in self.commands
            ],
        }


class BranchFindings(Struct, frozen=True, omit_defaults=True):
    """The findings of one hand-off's checks."""

    problems: tuple[str, ...] = ()
    is_contradiction: bool = False  # the record contradicts a claim, rather than only lacking evidence for it
    details: str = ""
    ran: tuple[ToolRecord, ...] = ()


class Branch:
    def __init__(self, lane: str, tree: str) -> None:
        self.lane = lane
        self.tree = tree  # including the working documents
        self.last: TurnRecord | None = None  # the turn whose copy the next one continues in
        self.turns = 0  # that count toward the limit
        self.log: list[TurnRecord] = []
        self.written: dict[str, str] = {}  # each changed path, and who changed it first
        self.summary = ""
        self.recent: list[TurnRecord] = []  # the turns that the summary does not cover
        self.notes: list[str] = []  # for the next turn
        self.done: list[TurnRecord] = []  # turns whose hand-off passed
        self.tokens: Counter[str] = Counter()  # each agent's input since the last compaction
        self.bad_turns: Counter[str] = Counter()  # each node's bad turns in a row
        self.taken: Counter[tuple[str, str, str]] = Counter()  # each edge's uses

    def add(self, entry: TurnRecord) -> None:
        self.log.append(entry)
        self.recent.append(entry)
        for path in (*entry.changes.written, *entry.changes.deleted):
            self.written.setdefault(path, entry.agent)

    def fork(self, lane: str) -> Self:
        branch = copy.copy(self)
        vars(branch).update({name: each.copy() for name, each in vars(self).items() if isinstance(each, list | dict)})
        branch.lane, branch.last = lane, None
        return branch

    def gather(self, branches: Sequence[Self]) -> None:
        """Merge the forks' state into this branch, in the order of their edges and not of their finishing."""
        known, done = len(self.log), len(self.done)
        self.turns += sum(branch.turns - self.turns for branch in branches)
        self.notes = []
        for branch in branches:
            for entry in branch.log[known:]:
                self.add(entry)
            self.done += branch.done[done:]
            self.notes += branch.notes
            self.taken |= branch.taken


def latest_commands(entries: Iterable[TurnRecord]) -> dict[str, ToolRecord]:
    """Return the last run of each command, ordered by when that was."""
    latest: dict[str, ToolRecord] = {}
    for tool_record in (tool_record for entry in entries for tool_record in entry.commands):
        latest.pop(tool_record.subject, None)
        latest[tool_record.subject] = tool_record
    return latest
