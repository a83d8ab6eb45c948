"""Run an agent's turn: call the model, run its tool calls, and repeat until it answers."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from truefleet.agent.conversation import Conversation, most_tokens
from truefleet.agent.prompts import prompt
from truefleet.agent.roles import Agent
from truefleet.agent.stall_detection import Progress
from truefleet.agent.tool_runner import ToolRunner
from truefleet.core import images
from truefleet.core.chat import FRAMING_TOKENS, Message, Reply, Request, ToolCall, Usage
from truefleet.core.errors import EngineError
from truefleet.core.governance import HANDOFF
from truefleet.core.text import clip
from truefleet.dispatch.dispatcher import Dispatcher
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.engines.base import Model, Outcome

TOOLS_FRAMING_TOKENS = 1000
DROPPED = "[This old result was dropped to save space. Make the call again if you need it.]"
COMPACT_AT_SHARE = 0.8  # of the window, at which a conversation is compacted
LONGEST_SUMMARISED = 150_000  # characters


class Loop:
    """One agent's turn on a model."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        handle: EngineHandle,
        lane: str,
        agent: Agent,
        tool_runner: ToolRunner,
        conversation: Conversation,
    ) -> None:
        assert isinstance(handle.engine, Model)
        self.steps = dispatcher.steps
        self.complete = partial(dispatcher.complete, handle, lane)
        self.model = handle.engine
        self.window = self.model.window or (handle.price_tiers.window if handle.price_tiers else None)
        self.agent = agent
        self.desk = tool_runner.desk
        self.config = tool_runner.desk.config
        self.tool_runner = tool_runner
        self.max_tokens = self.config.max_tokens or self.model.max_tokens
        self.usage = Usage()
        self.progress = Progress()
        self.conversation = conversation
        self.messages = conversation.messages
        self._add = conversation.add
        self.pinned: Sequence[Message] = ()
        self.reply_texts: list[str] = []  # by the model, in this turn
        self.framing = len(agent.instructions.encode()) + tool_runner.specs_bytes + TOOLS_FRAMING_TOKENS

    async def take_turn(self, key: str, task: str, max_steps: int) -> Outcome:
        if self.model.uses_tools:
            try:
                return await self._with_tools(key, task, max_steps)
            except EngineError as error:
                if error.fault != "no_tools":
                    raise
                self.model.uses_tools = False
                self.conversation.rewrite([])
        from truefleet.agent.plain_turn import PlainTurn

        plain = PlainTurn(self.agent, self.model, self.tool_runner, self.max_tokens)
        return await plain.take_turn(f"{key}/plain", task, self.conversation, self.complete)

    async def _with_tools(self, key: str, task: str, max_steps: int) -> Outcome:
        conversation, progress = self.conversation, self.progress
        tuning = self.config.tuning if self.agent.converses else None
        request = Request(self.agent.instructions, self.messages, self.tool_runner.specs, self.max_tokens, tuning)
        has_called = any(each.calls for each in self.messages)
        conversation.tokens += self.framing
        if not self.desk.sees_images and any(each.images for each in self.messages):
            # On a cluster, the engine of one name can be first-party on one worker and external on the next.
            conversation.rewrite([replace(each, images=()) for each in self.messages])
        for text in (*(() if self.messages else self.config.history), task):
            self._add(Message("user", text, images=images.marked_in(text) if self.desk.sees_images else ()))
        self.pinned = (self.messages[0], self.messages[-1])  # no summary replaces the first task, or this one
        has_overflowed, summaries = False, 0
        for step in range(max_steps):
            if self._is_steered(key, step):
                await self._add_steering(f"{key}/heard{step}")
            if step + summaries < max_steps and self._is_full(key, step, has_overflowed):
                await self._compact(f"{key}/summary{step}", has_overflowed)
                summaries += 1
            if step + summaries >= max_steps:  # a summary is a model call too
                break
            reply: Reply | None = await self.steps.once(
                f"{key}/{step}", Reply | None, partial(self._ask, request), "reply"
            )
            has_overflowed = reply is None
            if reply is None:
                continue
            message = reply.message
            if not message.calls and (call := self.tool_runner.written_call(message.text, f"call_{step}")):
                message = Message("assistant", calls=(call,))
            self._add(message)
            self.reply_texts.append(message.text)
            if reply.usage:
                conversation.tokens = conversation.counted = reply.usage.prompt + reply.usage.output + FRAMING_TOKENS
            has_called = has_called or bool(message.calls)
            results, is_refused = await self._use(f"{key}/{step}", message.calls) if message.calls else ([], False)
            progress.note(message.calls, results, is_refused=is_refused, is_cut_off=reply.truncated)
            if progress.why_stuck:
                return Outcome("", progress.why_stuck)
            if progress.needs_warning and not is_refused:
                self._add(Message("user", prompt("repeating")))
            if request.tuning and request.tuning.must_call:  # only the first reply is forced to make a call
                request = replace(request, tuning=replace(request.tuning, must_call=False))
            self._enforce_result_limits(reply.usage)
            if reply.truncated:
                self._add(Message("user", prompt("cut_off")))
                if not self.config.max_tokens:  # a model that reasons needs more room than our default
                    request = replace(request, max_tokens=2 * request.max_tokens)
            elif not message.calls or any(
                tool_record.tool == HANDOFF and tool_record.has_succeeded for tool_record in self.desk.tool_records
            ):
                if self._is_steered(key, step + 1):
                    continue
                if self.agent.converses:
                    return Outcome("\n\n".join(filter(None, self.reply_texts)), usage=self.usage)
                if self.tool_runner.can_edit and not has_called:  # after a tool call, code blocks are only quotes
                    from truefleet.agent.plain_turn import write_files

                    await write_files(self.tool_runner, f"{key}/{step}", message.text, None)
                return Outcome(message.text)
        return Outcome("", f"it reached the limit of {max_steps} model calls (--max-steps)", self.usage)

    async def _use(self, key: str, calls: Sequence[ToolCall]) -> tuple[list[str], bool]:
        """Run the calls, and add their results. Return the results' texts, and whether every call was refused."""
        results = [await self.tool_runner.use(f"{key}/{at}", call) for at, call in enumerate(calls)]
        for call, result in zip(calls, results, strict=True):
            self._add(result.answering(call))
        # Few APIs allow an image in a tool result.
        if shown := tuple(name for result in results for name in result.images):
            self._add(Message("user", "The images that you read:", images=shown))
        return [each.text for each in results], all(each.is_refused for each in results)

    def _is_steered(self, key: str, step: int) -> bool:
        """Return whether to deliver new steering before `step`. A replayed step gets only what it got originally."""
        if len(self.steps.steering_reader.messages()) == self.conversation.steers:
            return False
        return self.steps.was_finished(f"{key}/heard{step}") or not self.steps.was_finished(f"{key}/{step}")

    async def _add_steering(self, key: str) -> None:
        async def read_steering() -> list[str]:
            self.steps.report(self.tool_runner.engine, "steered", lasting=True, at_once=False)
            return self.steps.steering_reader.messages()[self.conversation.steers :]

        said = await self.steps.once(key, list[str], read_steering, "steering")
        self.conversation.steers += len(said)
        self._add(Message("user", prompt("steered", message="\n\n".join(said))))

    async def _ask(self, request: Request) -> Reply | None:
        """Call the model. Return None if the history is too long and can be shortened."""
        try:
            return await self.complete(request, self.conversation.tokens)
        except EngineError as error:
            if error.fault == "overflow" and self._old_part(must_shrink=True):
                return None
            if error.fault in ("rejected", "overflow") and error.unbilled and request.max_tokens > self.max_tokens:
                return await self._ask(replace(request, max_tokens=request.max_tokens // 2))  # too high for this model
            raise

    def _results(self) -> list[int]:
        return [at for at, each in enumerate(self.messages) if each.role == "tool" and len(each.text) > len(DROPPED)]

    def _is_full(self, key: str, step: int, has_overflowed: bool) -> bool:
        """Return whether to compact before `step`. A replayed step gets the conversation that it got originally."""
        is_near = self.window and self.conversation.likely_tokens > COMPACT_AT_SHARE * self.window
        is_due = (has_overflowed or is_near) and not self.steps.was_finished(f"{key}/{step}")
        return bool(is_due and self._old_part(has_overflowed)) or self.steps.was_finished(f"{key}/summary{step}")

    def _old_part(self, must_shrink: bool) -> int:
        from truefleet.agent.compaction import old_part

        return old_part(self.messages, self.pinned, must_shrink=must_shrink)

    async def _compact(self, key: str, must_shrink: bool) -> None:
        conversation, count = self.conversation, self._old_part(must_shrink)
        old, recent = self.messages[:count], self.messages[count:]
        summary = await self.steps.once(key, str, partial(self._summarise, old))
        pinned = [each for each in dict.fromkeys(self.pinned) if each in old]
        conversation.rewrite([*pinned, Message("user", summary), *recent])
        conversation.tokens, conversation.counted = self.framing + sum(map(most_tokens, self.messages)), 0
        self.progress.keep_latest(sum(each.role == "tool" for each in recent))

    async def _summarise(self, old: Sequence[Message]) -> str:
        from truefleet.agent import compaction

        self.steps.report(self.tool_runner.engine, f"compacting {len(old)} messages", lasting=True)
        room = min(LONGEST_SUMMARISED, self.window * 3 // 2 if self.window else LONGEST_SUMMARISED)
        question = prompt("team_summary", earlier="", turns=clip(compaction.quoted(old), room))
        request = Request("", [Message("user", question)], (), self.max_tokens)
        try:
            said = (await self.complete(request, most_tokens(request.messages[0]))).message.text
        except EngineError as error:
            if error.fault not in ("overflow", "rejected"):
                raise
            said = ""
        said = said or clip(compaction.quoted([each for each in old if each.role != "tool"]), room // 8)
        written = [change.path for change in (await self.desk.change()).changes] if self.agent.writes else []
        return compaction.summary_of(said, written, compaction.commands_in(old))

    def _enforce_result_limits(self, usage: Usage | None) -> None:
        self.usage += usage or Usage()
        if self.config.kept_results:
            self._drop_results(keep=self.config.kept_results)
        if usage and 0 < self.config.kept_tokens < usage.prompt:
            self._drop_results(keep=(len(self._results()) + 1) // 2)

    def _drop_results(self, keep: int) -> None:
        """Replace old tool results with a stub, since providers require a result for every call."""
        old = set(self._results()[: -keep or None])
        kept = [replace(each, text=DROPPED) if at in old else each for at, each in enumerate(self.messages)]
        self.conversation.rewrite(kept)
        self.progress.keep_latest(keep)
