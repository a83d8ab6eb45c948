"""Rebuild a run's timeline: its transcript, who worked when, and what was claimed and found."""

from typing import Literal

import msgspec
from msgspec import Struct

from truefleet.agent.tool_runner import ToolResult
from truefleet.core.chat import Reply, Usage
from truefleet.core.home import state_dir
from truefleet.flows.context import Turn
from truefleet.journal import events
from truefleet.journal.event_text import governed
from truefleet.journal.events import Billed, Charted, Event, Gated
from truefleet.journal.reader import Reader, decode
from truefleet.journal.step_kinds import kind_of
from truefleet.proof.judgement import Judgement

REMOTE = "/away"  # follows a turn's key, in the steps that another machine made for it
MERGED = "merged"  # the lane in which the sub-tasks' work is checked together
TRANSCRIBED = (events.Asked, events.Answered, events.Flagged, events.Alerted, Gated)


class CallEntry(Struct):
    name: str
    arguments: str
    used: ToolResult | None = None  # None until the call has ended


class ReplyEntry(Struct):
    """One reply of a model, or a worker's whole answer."""

    time: float
    actor: str
    engine: str
    text: str
    calls: list[CallEntry]
    usage: Usage | None
    cost_usd: float | None
    kind: Literal["said"] = "said"


class NoteEntry(Struct):
    time: float
    actor: str
    text: str
    kind: Literal["note", "notice", "owner"] = "note"


class Span(Struct):
    lane: str
    actor: str  # a pipeline's node, or else the lane
    kind: Literal["work", "gate", "wait"]
    start: float
    engine: str = ""
    end: float | None = None
    outcome: str = ""  # of a gate


class ClaimEntry(Struct):
    """An agent's claim about its work, and the judgement of it."""

    key: str
    actor: str
    turn: Turn | None  # None for work that was made elsewhere, or merged
    judgement: Judgement | None = None
    gated: Gated | None = None


class Timeline:
    """A run's timeline. Call `catch_up` to read the events since the last call."""

    def __init__(self, run: str) -> None:
        self.run = run
        self.entries: list[ReplyEntry | NoteEntry] = []
        self.spans: list[Span] = []
        self.claims: list[ClaimEntry] = []
        self.charted: Charted | None = None
        self.parts: dict[str, str] = {}  # each sub-task's label, by its lane
        self.after: dict[str, tuple[int, ...]] = {}
        self.ended: dict[str, str] = {}  # each ended sub-task's verdict, by its lane
        self.usage = Usage()
        self.doing = ""
        self.pauses: list[tuple[float, float]] = []  # the start and end of each gap between the run's processes
        self._seen = 0
        self._time = 0.0  # of the latest event
        self._idle_since = 0.0
        self._worked_until = 0.0
        self._is_chat = False
        self._open: dict[str, Span] = {}  # by lane
        self._waits: dict[str, Span] = {}  # by key
        self._bills: dict[str, list[Billed]] = {}  # by lane, until the step that they paid for finishes
        self._replies: dict[str, ReplyEntry] = {}  # by key
        self._agents: dict[str, events.Entered] = {}  # by lane
        self._turns: dict[str, ClaimEntry] = {}  # each lane's latest

    def catch_up(self) -> None:
        with Reader(state_dir()) as reader:
            rows = reader.rows(self.run, start=self._seen)
        for row in rows:
            event = decode(row)
            if isinstance(event, events.Resumed):  # interrupted spans end at the last event before the resume
                self._close_all()
                self.pauses.append((self._worked_until, row.time))
                # A job on another machine outlives the run's process, so a billed call's reply may still arrive.
                self._bills = {lane: bills for lane, bills in self._bills.items() if not bills[-1].has_failed}
            self._time = row.time
            if not isinstance(event, events.Applied | events.Undone | events.Replied):
                self._worked_until = row.time
            self._add(event)
            self._seen = row.seq + 1

    def _add(self, event: Event) -> None:
        match event:
            case events.Finished():
                self._add_step(event)
            case events.Called() | events.Taken():
                self._work(event.lane).engine = event.engine
            case Billed():
                self._bills.setdefault(event.call.lane, []).append(event)
                self.usage += event.usage or Usage()
            case events.Decided() if event.action == "allow":
                self.doing = f"{event.tool} {event.subject}"
            case events.Acted():
                self.doing = event.action
                if event.actor == "gate" and self.parts and not self._open and self.ended.keys() >= self.parts.keys():
                    self._begin(MERGED, "gate")
                if event.action not in ("working", "steered"):
                    self._add_note(event.actor, event.action, "notice" if event.lasting else "note")
            case events.Opened():
                self._idle_since, self._is_chat = self._time, event.command == "chat"
                if event.command == "prove":
                    self._begin("proof", "gate")
            case events.Resumed():
                self._idle_since = self._time
                if not self._is_chat:
                    self._add_note("you", "resumed the run", "owner")
            case events.Replied():
                self._add_note("you", event.text, "owner")
            case events.Planned():
                self.parts |= event.parts
                self.after |= event.after
            case events.Ended():
                self.ended[event.lane] = event.verdict
                self._close(event.lane)
            case Charted():
                self.charted = event
            case events.Entered():
                self._close(lane := _lane(event.key))
                self._agents[lane] = event
                self._begin(lane, "work")
            case Gated():
                self._add_judgement(event.key, "refuted" if event.problems else "passed", gated=event)
            case events.Asked():
                self._waits[event.key] = self._span(_lane(event.key), "wait", self._time)
            case events.Answered() if wait := self._waits.pop(event.key, None):
                wait.end = self._time
            case events.Closed():
                for lane in list(self._bills):  # a gateway's reply is not recorded as a step
                    if self._bills[lane][-1].usage and event.result.verdict == "answered":
                        self._add_reply(lane, event.result.answer, [])
                self._close_all()
                self._bills = {}
        if isinstance(event, TRANSCRIBED):
            self._add_note("", governed(event), "owner" if isinstance(event, events.Answered) else "notice")

    def _add_step(self, step: events.Finished) -> None:
        key, (parent, _, name) = step.key, step.key.rpartition("/")
        match kind_of(step):
            case "steering":
                self._add_note("you", "\n".join(msgspec.json.decode(step.value)), "owner")
            case "message" if self.entries:  # a chat's first message is its task
                self._add_note("you", msgspec.json.decode(step.value), "owner")
            case "turn":
                self._end_turn(parent, msgspec.json.decode(step.value, type=Turn))
            case "judgement":
                judgement = msgspec.json.decode(step.value, type=Judgement)
                self._add_judgement(key, judgement.verdict, judgement=judgement)
            case "reply":
                message = msgspec.json.decode(step.value, type=Reply).message
                calls = [CallEntry(call.name, call.arguments) for call in message.calls]
                self._replies[key] = self._add_reply(_lane(key), message.text, calls)
            case "tool" if reply := self._replies.get(parent):
                call = next((each for each in reply.calls if not each.used), None)
                if not call:  # the model wrote the call as text
                    call = CallEntry("write_file" if name.startswith("file") else "tool", "")
                    reply.calls.append(call)
                call.used = msgspec.json.decode(step.value, type=ToolResult)

    def _end_turn(self, key: str, turn: Turn) -> None:
        lane = _lane(key)
        # The remote job has already reported this turn.
        if (claim := self._turns.get(lane)) and claim.key == key + REMOTE:
            claim.key, claim.turn = key, turn
            return
        if lane in self._bills:  # a worker's whole turn is one call
            self._add_reply(lane, turn.answer, [])
        if turn.unfinished:
            self._add_note(turn.engine, f"stopped early: {turn.unfinished}", "notice")
        self._close(lane)
        self._turns[lane] = ClaimEntry(key, self._actor(lane), turn)
        if turn.tree and not (self.charted or self._is_chat):
            self._begin(lane, "gate")

    def _add_judgement(
        self, key: str, outcome: str, *, judgement: Judgement | None = None, gated: Gated | None = None
    ) -> None:
        lane = _lane(key)
        last = self._turns.get(lane) or ClaimEntry("", self._actor(lane), None)
        span = self._open.get(lane) or self._open.get(MERGED)
        if span and span.kind == "gate":
            self._close(span.lane)
        else:
            span = self._span(lane, "gate", self._idle_since)
            span.end = self._idle_since = self._time
        span.outcome = outcome
        if judgement or (gated and (gated.checks or gated.problems)):
            self.claims.append(ClaimEntry(key, last.actor, last.turn, judgement, gated))

    def _add_reply(self, lane: str, text: str, calls: list[CallEntry]) -> ReplyEntry:
        bills = self._bills.pop(lane, [])  # several if the call was retried
        costs = [bill.usd for bill in bills if bill.usd is not None]
        cost = sum(costs) if len(costs) == len(bills) else None
        engine, usage = (bills[-1].call.engine, bills[-1].usage) if bills else ("", None)
        actor = self._agents[lane].agent if lane in self._agents else self.parts.get(lane, lane)
        self.entries.append(entry := ReplyEntry(self._time, actor, engine, text, calls, usage, cost))
        return entry

    def _add_note(self, actor: str, text: str, kind: Literal["note", "notice", "owner"]) -> None:
        self.entries.append(NoteEntry(self._time, actor, text, kind))

    def _actor(self, lane: str) -> str:
        entered = self._agents.get(lane)
        return entered.node or entered.agent if entered else lane

    def _span(self, lane: str, kind: Literal["work", "gate", "wait"], start: float) -> Span:
        self.spans.append(span := Span(lane, self._actor(lane), kind, start))
        return span

    def _begin(self, lane: str, kind: Literal["work", "gate"]) -> Span:
        self._close(lane)
        self._open[lane] = self._span(lane, kind, self._time)
        return self._open[lane]

    def _work(self, lane: str) -> Span:
        span = self._open.get(lane)
        return span if span and span.kind == "work" else self._begin(lane, "work")

    def _close(self, lane: str) -> None:
        if span := self._open.pop(lane, None):
            span.end = self._idle_since = self._time

    def _close_all(self) -> None:
        for span in (*self._open.values(), *self._waits.values()):
            span.end = self._time
        self._open, self._waits = {}, {}


def _lane(key: str) -> str:
    return key.partition("/")[0]
