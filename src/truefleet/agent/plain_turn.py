"""Run a turn on a model without tool calls. It gets the files in its prompt, and its code blocks are its edits."""

import shlex
from functools import partial

import msgspec

from truefleet.agent import fenced_edits, fenced_patch
from truefleet.agent.conversation import LONGEST_HISTORY, Conversation, with_steering
from truefleet.agent.prompts import prompt
from truefleet.agent.roles import Agent
from truefleet.agent.text_exchange import Complete, converse
from truefleet.agent.tool_runner import ToolRunner
from truefleet.core.chat import FRAMING_TOKENS, Message, Request, ToolCall
from truefleet.core.text import clip
from truefleet.core.threads import offload
from truefleet.engines.base import Model, Outcome
from truefleet.journal import steering

SMALL_WINDOW = 8192


class PlainTurn:
    def __init__(self, agent: Agent, model: Model, tool_runner: ToolRunner, max_tokens: int) -> None:
        self.agent = agent
        self.model = model
        self.tool_runner = tool_runner
        self.desk = tool_runner.desk
        self.max_tokens = max_tokens
        self.runs_commands = agent.converses and "shell_run" in tool_runner.tools and not model.acts_alone

    async def take_turn(self, key: str, task: str, conversation: Conversation, complete: Complete) -> Outcome:
        tool_runner = self.tool_runner
        steered = steering.read(tool_runner.steps.journal.folder)
        conversation.steers = len(steered)
        system, text = self._system_prompt(), self._prompt(task, steered)
        messages, tuning = [Message("user", text)], self.desk.config.tuning
        request = Request(system, messages, (), self.max_tokens, tuning, only_asks=not tool_runner.can_edit)
        tokens = len((system + text).encode()) + FRAMING_TOKENS
        reply = await converse(key, tool_runner, self.model, request, tokens, complete)
        written = reply.message.text.rstrip() + ("" if reply.truncated else "\n```")  # small models omit the fence
        unfinished = "its reply was cut off at the length limit" if reply.truncated else ""
        if tool_runner.can_edit:
            unfinished = await self._edit(key, task, written) or unfinished
        if self.runs_commands and not reply.truncated:
            for index, command in enumerate(fenced_edits.commands_in(written)):
                await _use(tool_runner, f"{key}/command{index}", "shell_run", command=command)
        return Outcome(reply.message.text, unfinished, reply.usage)

    def _system_prompt(self) -> str:
        window = self.model.window
        is_small = window is not None and window <= SMALL_WINDOW and not self.agent.converses
        parts = (
            "" if is_small else self.agent.instructions,  # they would overwhelm a small model
            prompt("plain_edits") if self.tool_runner.can_edit else "",
            prompt("plain_commands") if self.runs_commands else "",
        )
        return "\n\n".join(filter(None, parts)).strip()

    def _prompt(self, task: str, steered: list[str]) -> str:
        desk, window = self.desk, self.model.window
        asked = "\n\n".join([*desk.config.history[:1], task])
        is_shown = self.tool_runner.can_edit or not self.model.is_agent or fenced_edits.named_in(asked, desk.files())
        files = fenced_edits.show_files(desk, asked, room=(window or SMALL_WINDOW) * 3 // 2) if is_shown else ""
        history = clip("\n\n".join(desk.config.history), 2 * window if window else LONGEST_HISTORY)
        return prompt("plain_task", files=files, task=with_steering(steered, history, task))

    async def _edit(self, key: str, task: str, reply: str) -> str:
        """Make a reply's edits through the tools, so that the rules apply. Return why its patch failed, if it did."""
        if self.model.is_agent and (patch := fenced_patch.patch_in(reply)):
            return await self._apply_patch(key, patch)
        named = [] if self.agent.converses else fenced_edits.named_in(task.partition("\n\n")[0], self.desk.files())
        await write_files(self.tool_runner, key, reply, named[0] if len(named) == 1 else None)
        return ""

    async def _apply_patch(self, key: str, patch: str) -> str:
        compute_patch = partial(offload, partial(fenced_patch.patched, self.desk, patch))
        found = await self.tool_runner.steps.once(f"{key}/patch", fenced_patch.Patched, compute_patch)
        for index, (path, content) in enumerate(found.files.items()):
            use = partial(_use, self.tool_runner, f"{key}/file{index}")
            if content is not None:
                await use("write_file", path=path, content=content)
            elif "delete_file" in self.tool_runner.tools:
                await use("delete_file", path=path)
            else:
                await use("shell_run", command=shlex.join(["rm", "--", path]))
        return found.fault


async def write_files(tool_runner: ToolRunner, key: str, reply: str, default: str | None) -> None:
    """Write the whole files in a reply's code blocks. A block that names no file goes to `default`."""
    for index, (path, content) in enumerate(fenced_edits.files_in(reply, default).items()):
        if not fenced_edits.is_excerpt(tool_runner.desk, path, content):
            await _use(tool_runner, f"{key}/file{index}", "write_file", path=path, content=content)


async def _use(tool_runner: ToolRunner, key: str, tool: str, **arguments: str) -> None:
    await tool_runner.use(key, ToolCall("", tool, msgspec.json.encode(arguments).decode()))
