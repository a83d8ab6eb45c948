"""Run a chat. Each user message is a step, and the agent's turns share one copy and one conversation."""

import posixpath
import re
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from truefleet.agent.conversation import ConversationLink
from truefleet.agent.loop import LONGEST_SUMMARISED
from truefleet.agent.prompts import prompt
from truefleet.agent.roles import Agent
from truefleet.agent.tool_runner import ToolResult
from truefleet.core.chat import Message, Reply, ToolCall
from truefleet.core.pipeline_agent import AgentConfig, ToolRecord
from truefleet.core.result import Attempt
from truefleet.core.text import MENTION, clip, fence
from truefleet.core.threads import offload
from truefleet.flows.answer import answer
from truefleet.flows.context import RunContext, Turn, TurnStart
from truefleet.flows.pipeline.branch import Changes, TurnRecord
from truefleet.journal.events import Finished
from truefleet.journal.step_kinds import kind_of
from truefleet.tools.shell import CommandOutput
from truefleet.tools.text_file import TextFile
from truefleet.workspace.diff import Diff
from truefleet.workspace.run_workspace import BaseSnapshot

LANE = "chat"
STOPPED = "(The owner stopped this turn.)"
LONGEST_MENTIONED = 40_000  # bytes; the agent reads a longer file itself


class State(Struct, frozen=True):
    """The state of a chat. `/undo` restores an earlier state."""

    tree: str
    follows: str = ""  # the key of the turn whose conversation continues
    history: tuple[str, ...] = ()  # that conversation as text, for an engine that did not have it
    untold: tuple[str, ...] = ()  # what the owner did since that turn
    ran: tuple[ToolRecord, ...] = ()  # the agent's commands
    is_cleared: bool = False  # so the chat before this one is forgotten too


async def chat(run: RunContext, said: str) -> Attempt:
    """Replay the chat so far, and then respond to `said`, if it is not empty."""
    start, steps, waiting = await run.snapshot(), run.steps, [said] * bool(said)
    session = _Session(run, start)
    run.kept.add(LANE)

    async def next_message() -> str:
        return waiting.pop()

    number, last = 0, Attempt("", "paused")
    while waiting or steps.was_finished(f"{LANE}/{number + 1}/said"):
        number += 1
        key = f"{LANE}/{number}"
        message = await steps.once(f"{key}/said", str, next_message, "message")
        turn = await session.respond(key, message, is_overtaken=bool(waiting))
        reasons = (f"{turn.engine} stopped early: {turn.unfinished}",) * bool(turn.unfinished)
        tree = None if session.state.tree == start.tree else session.state.tree
        last = Attempt(
            turn.engine or last.engine, "failed" if reasons else "answered", reasons, answer=turn.answer, tree=tree
        )
        run.attempts[:] = [last]  # a pause in the next turn keeps this one's tree
    return last


class _Session:
    def __init__(self, run: RunContext, start: BaseSnapshot) -> None:
        self.run = run
        self.state = State(start.tree)
        self.earlier: list[State] = []
        self.left = TurnStart(start, start.tree)  # the copy, as the latest turn left it

    @property
    def origin(self) -> TurnStart:
        return replace(self.left, tree=self.state.tree, is_as_left=self.left.tree == self.state.tree)

    async def respond(self, key: str, message: str, *, is_overtaken: bool) -> Turn:
        """Act on one message. `is_overtaken` means that a later message exists, so this one finished or was stopped."""
        if message == "/undo":
            if not self.earlier:
                return _notice("There is nothing to undo.")
            self.state = self.earlier.pop()
            return _notice("Undone: the files and the conversation are as they were before that.")
        before = self.state
        if message == "/clear":
            self.state, turn = (
                State(before.tree, is_cleared=True),
                _notice("The conversation is forgotten. The changes are kept."),
            )
        elif message == "/compact":
            turn = await self._compact(key, is_overtaken)
        else:
            turn = await (self._command if message.startswith("!") else self._exchange)(key, message, is_overtaken)
            assert turn.tree
            self.left = TurnStart(self.left.start, turn.tree, key, is_as_left=True)
        self.earlier.append(before)
        return turn

    async def _exchange(self, key: str, message: str, is_overtaken: bool) -> Turn:
        run, state, is_plan = self.run, self.state, message.split()[0] == "/plan"
        text = prompt("chat_plan", text=message.removeprefix("/plan")) if is_plan else message
        files = [] if run.steps.was_finished(f"{key}/turn") else await offload(partial(self._mentioned, message))
        text = "\n\n".join([*state.untold, text])
        asked = "\n\n".join([text, *files])
        if is_overtaken:
            turn = await run.steps.once(f"{key}/turn", Turn, partial(self._stopped, key, asked), "turn")
            run.remember(key, turn)
        else:
            notes = run.notes.partition(prompt("chat_earlier", text=""))[0] if state.is_cleared else run.notes
            instructions = f"{prompt('chat')}\n\n{notes}".strip()
            agent = Agent("assistant", instructions, not is_plan, AgentConfig(history=state.history))
            turn = await run.turn(
                key, run.handles, agent, asked, self.origin, link=ConversationLink(state.follows, asked)
            )
        assert turn.tree
        told = f"[The owner]\n{text}", TurnRecord(key, len(self.earlier) + 1, "you", "", turn, Changes(turn.tree)).whole
        ran = (each for each in turn.tool_records or () if each.tool == "shell_run")
        self.state = State(turn.tree, key, (*state.history, *told), (), (*state.ran, *ran), state.is_cleared)
        return turn

    def _mentioned(self, message: str) -> list[str]:
        """Return the text files that `message` names with an @, as the agent has them."""
        workspace, texts = self.run.workspace, []
        for name in dict.fromkeys(map("".join, re.findall(MENTION, message.replace("\0", "")))):
            path = posixpath.normpath(posixpath.join(workspace.project.prefix, name))
            found = workspace.store.git().attempt("cat-file", "blob", f"{self.state.tree}:{path}")
            is_text = not found.returncode and len(found.stdout) <= LONGEST_MENTIONED and b"\0" not in found.stdout
            if is_text and self.run.turn_runner.rule_set.decide("read_file", path).action == "allow":
                text = self.run.dispatcher.redactors.first_party.text(TextFile.of(found.stdout).shown)
                texts.append(f"{name}:\n{fence(text.rstrip(), '')}")
        return texts

    async def _stopped(self, key: str, asked: str) -> Turn:
        """Rebuild an interrupted turn from the replies and tool results that it had received."""
        run = self.run
        events = (each for each in run.steps.journal.history if isinstance(each, Finished))
        steps = [each for each in events if each.key.startswith(f"{key}/") and kind_of(each) in ("reply", "tool")]
        before = run.earlier_turn(self.state.follows)
        begun = (each.name for each in run.handles if steps and steps[0].key.endswith(f"/{each.name}/0"))
        engine = next(begun, before.engine if before else "")
        conversation, calls = run.conversation(engine, self.state.follows), list[ToolCall]()
        for text in (*(() if conversation.messages else self.state.history), asked):
            conversation.add(Message("user", text))
        for step in (each for each in steps if re.search(rf"/{re.escape(engine)}/\d+(/\d+)?$", each.key)):
            if kind_of(step) == "reply":
                conversation.answer_open_calls()
                conversation.add(message := msgspec.json.decode(step.value, type=Reply).message)
                calls = list(message.calls)
            elif calls:
                conversation.add(msgspec.json.decode(step.value, type=ToolResult).answering(calls.pop(0)))
        conversation.answer_open_calls()
        conversation.add(Message("user", STOPPED))
        tree = await offload(partial(self._tree_so_far, key))
        has_transcript = steps or (before and before.transcript)  # otherwise the engine may be a worker
        return Turn(engine, STOPPED, "", tree, 0, transcript=conversation.transcript() if has_transcript else None)

    def _tree_so_far(self, key: str) -> str:
        copy = self.run.workspace.copy(LANE, self.left.start)
        return copy.snapshot() if (copy.label or "").startswith(f"{key}/") else self.state.tree

    async def _command(self, key: str, message: str, is_overtaken: bool) -> Turn:
        """Run the owner's own command in the agent's copy and sandbox."""
        run, command = self.run, message[1:].replace("\0", "").strip()

        async def execute() -> Turn:
            output = "It was stopped."
            if not is_overtaken and run.steps.precondition(key) is None:
                room = run.workspace.room(await run.copy(f"{key}/command", LANE, self.origin))
                run.steps.begin(key, sync=True)
                ended = await room.run(["bash", "-c", command], timeout=run.options.turn_seconds, join_output=True)
                output = run.dispatcher.redactors.for_owner.text(CommandOutput.of(ended, run.options.turn_seconds).text)
            return Turn("", output.rstrip(), "", await offload(partial(self._tree_so_far, key)), 0)

        turn = await run.steps.once(f"{key}/turn", Turn, execute, "turn")
        assert turn.tree
        told = prompt("chat_command", command=command, output=turn.answer)
        self.state = replace(self.state, tree=turn.tree, untold=(*self.state.untold, told))
        return turn

    async def _compact(self, key: str, is_overtaken: bool) -> Turn:
        from truefleet.agent.compaction import summary_of

        run, state = self.run, self.state

        async def summarise() -> str:
            if is_overtaken or not state.history:
                return ""
            question = prompt("team_summary", earlier="", turns=clip("\n\n".join(state.history), LONGEST_SUMMARISED))
            agent = Agent("compactor", "", False, AgentConfig(plugins={}))
            *_, attempt = await answer(run, f"{key}/compactor", run.handles, agent, question)
            written = [each.path for each in Diff(run.workspace.store, self.left.start.tree, state.tree).changes]
            return summary_of(attempt.answer, written, state.ran) if attempt.verdict == "answered" else ""

        if not (summary := await run.steps.once(f"{key}/summary", str, summarise)):
            return _notice("No summary was made, so the conversation stays as it is.")
        self.state = replace(state, follows="", history=(summary,))
        return _notice("The conversation goes on from that summary.")


def _notice(text: str) -> Turn:
    return Turn("", text, "", None, 0)
