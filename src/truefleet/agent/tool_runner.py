"""Check, journal and run every tool call of a model, and screen and redact its result."""

import contextlib
import errno
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
from msgspec.structs import replace

from truefleet.agent.roles import Agent
from truefleet.core import registry
from truefleet.core.chat import Message, ToolCall, ToolSpec
from truefleet.core.errors import Forbidden, ToolError
from truefleet.core.governance import HANDOFF, RuleSet
from truefleet.core.pipeline_agent import ToolRecord
from truefleet.core.text import clip, printable
from truefleet.core.threads import offload
from truefleet.dispatch.redaction import Redactor
from truefleet.journal.approvals import Approvals
from truefleet.journal.events import Blocked, Decided, Flagged
from truefleet.privacy.injection import screen
from truefleet.tools.base import Tool
from truefleet.tools.desk import Desk
from truefleet.tools.files import DeleteFile, PatchFile, ReadFile, WriteFile
from truefleet.tools.search import GrepFile, ListFiles
from truefleet.tools.shell import ShellOutput, ShellRun, ShellRunOrStart
from truefleet.tools.task_tools import AskOwner, RunChecks, ShowDiff

READING: tuple[type[Tool], ...] = (ReadFile, ListFiles, GrepFile)
WRITING: tuple[type[Tool], ...] = (WriteFile, PatchFile, DeleteFile, ShellRunOrStart, ShellOutput, ShowDiff)
DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
REMOTE_EFFECTS = {"mcp", "http_post"}  # calls whose effect outlives the agent's copy
LONGEST_SUBJECT = 2000  # characters that the journal stores
LONGEST_RECALLED = 1500  # of a result that later turns are shown; a command's output is not cut


class ToolResult(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str
    is_error: bool = False
    is_refused: bool = False  # malformed or forbidden, and so never run
    is_flagged: bool = False
    tool_record: ToolRecord | None = msgspec.field(default=None, name="deed")  # without its result
    images: tuple[str, ...] = ()

    def answering(self, call: ToolCall) -> Message:
        return Message("tool", self.text, call_id=call.id, is_error=self.is_error or self.is_refused)


def usual_tools(agent: Agent, web: bool, sets: tuple[str, ...]) -> tuple[type[Tool], ...]:
    """Return the tools that the agent's role needs. A chat agent gets no `ask_owner`: it asks by ending its turn."""
    tools = tuple(tool for name in sets for tool in registry.load("tools", name))
    if agent.writes:
        tools = (*WRITING, *[RunChecks] * bool(agent.gate), *[AskOwner] * (not agent.converses), *tools)
    tools = (*READING, *tools)
    if web:
        from truefleet.tools.web import HttpGet, HttpPost

        tools += (HttpGet, HttpPost)
    return tools


@lru_cache(64)
def _offer(
    tools: tuple[type[Tool], ...], writes: bool, wanted: frozenset[str]
) -> tuple[dict[str, type[Tool]], frozenset[str], tuple[ToolSpec, ...], int]:
    """Return the tools by name, every name that they count as, the specs that are offered, and their size in bytes.

    A tool that another one covers still works, but is offered only if it is `wanted`.
    """
    named: dict[str, type[Tool]] = {}
    for tool in tools:
        if writes or tool.effect == "read" or tool.is_for_readers:
            named.setdefault(tool.name, tool)
    specs = tuple(tool.spec() for name, tool in named.items() if tool.covered_by not in named or name in wanted)
    kinds = frozenset(kind for tool in named.values() for kind in (tool.name, tool.counts_as))
    return named, kinds, specs, len(msgspec.json.encode(specs))


def _wanted(agent: Agent, tools: Sequence[type[Tool]], rule_set: RuleSet) -> frozenset[str]:
    """Return the covered tools to offer anyway: those that the agent names, or whose covering tool is forbidden."""
    capabilities = {name for each in (agent.config.plugins or {}).values() for name in each} if agent.config else ()
    return frozenset(
        tool.name
        for tool in tools
        if tool.covered_by
        and (
            tool.name in agent.instructions
            or tool.name in capabilities
            or rule_set.decide(tool.covered_by, "").action == "deny"
        )
    )


class ToolRunner:
    def __init__(
        self,
        approvals: Approvals,
        desk: Desk,
        redactor: Redactor,
        agent: Agent,
        engine: str,
        tools: Sequence[type[Tool]],
    ) -> None:
        self.approvals = approvals
        self.steps = approvals.steps
        self.desk = desk
        self.redactor = redactor
        self.agent = agent.name
        self.engine = engine
        self.is_flagged = False
        self.tools, self.kinds, self.specs, self.specs_bytes = _offer(
            tuple(tools), agent.writes, _wanted(agent, tools, desk.rule_set)
        )
        desk.offered = self.tools
        self._keeps_tool_records = bool(agent.config)

    @property
    def can_edit(self) -> bool:
        return "write_file" in self.tools

    async def use(self, key: str, call: ToolCall) -> ToolResult:
        used = await self.steps.once(key, ToolResult, lambda: self._check_and_run(key, call), "tool")
        self.is_flagged |= used.is_flagged
        if self._keeps_tool_records:
            tool_record = used.tool_record or ToolRecord(
                call.name[:100], clip(call.arguments, 200), has_succeeded=False
            )
            result = used.text if tool_record.is_command else clip(used.text, LONGEST_RECALLED)
            self.desk.tool_records.append(replace(tool_record, result=result))
        return used

    async def _check_and_run(self, key: str, call: ToolCall) -> ToolResult:
        if call.name not in self.tools:
            return self._refuse(
                call,
                "",
                "tools",
                f"There is no tool {call.name!r}. Use one of: {', '.join(each.name for each in self.specs)}.",
            )
        if 0 < self.desk.config.max_calls <= len(self.desk.tool_records) and call.name != HANDOFF:
            return self._refuse(
                call, "", "calls", f"You have made the {len(self.desk.tool_records)} calls of a turn. End it."
            )
        try:
            tool = self.tools[call.name].parse(call.arguments)
        except (msgspec.DecodeError, RecursionError) as error:
            return self._refuse(call, "", "arguments", f"The arguments of {call.name} are wrong: {error}")
        self.desk.resolved = {} if tool.effect == "read" and not self.desk.has_background else None
        try:
            return await self._run_if_allowed(key, call, tool)
        finally:
            self.desk.resolved = None

    async def _run_if_allowed(self, key: str, call: ToolCall, tool: Tool) -> ToolResult:
        subject = tool.subject(self.desk)
        if call.name == HANDOFF:  # hand-off rules are enforced when the next agent takes over
            return await self._run(key, tool, subject)
        rule = self.desk.rule_set.decide(call.name, subject, alias=tool.counts_as, is_flagged=self.is_flagged)
        if rule.action == "deny":
            return self._refuse(
                call, subject, rule.name, f"The rule {rule.name} forbids this: {rule.reason}".strip(": ")
            )
        note = ""
        if rule.action == "ask":
            answer = await self.approvals.ask(key, self.engine, f"{call.name} {call.arguments}")
            if not answer.is_allowed:
                return self._refuse(call, subject, "owner", f"The owner does not allow this. {answer.note}".strip())
            note = answer.note
        self._record(call, subject, "allow", rule.name)
        result = await self._run_once(key, call, tool, subject, is_supervised=rule.action == "ask")
        return replace(result, text=f"{result.text}\n[The owner allowed this, and says: {note}]") if note else result

    async def _run_once(self, key: str, call: ToolCall, tool: Tool, subject: str, *, is_supervised: bool) -> ToolResult:
        """Run a call, unless an interrupted invocation may already have done so."""
        if tool.effect == "read":
            return await self._run(key, tool, subject)
        witness = self.steps.precondition(key)
        is_remote = not REMOTE_EFFECTS.isdisjoint((tool.name, tool.counts_as))
        if witness is None and is_remote and not await self.steps.may_send(f"{call.name} {tool!r}"):
            witness = ""
        if witness is not None and (settled := tool.recover(self.desk, witness)):
            should_ask = tool.effect == "unsafe" and is_supervised
            question = f"this was cut short, and its outcome is unknown. Do it again? {call.name} {call.arguments}"
            if not (should_ask and (await self.approvals.ask(f"{key}/again", self.engine, question)).is_allowed):
                is_known = tool.effect != "unsafe"
                return ToolResult(
                    settled, tool_record=ToolRecord(tool.name, subject, has_succeeded=is_known, is_change=True)
                )
        self.steps.begin(key, tool.witness(self.desk), sync=tool.effect == "unsafe")
        return await self._run(key, tool, subject)

    async def _run(self, key: str, tool: Tool, subject: str) -> ToolResult:
        desk = self.desk
        is_watched = self._keeps_tool_records and isinstance(tool, ShellRun) and bool(desk.config.kept_paths)
        before = await offload(desk.snapshot) if is_watched and "&&" in subject else ""
        desk.step, desk.images = key, []
        stops_background = desk.has_background and not (tool.is_safe_beside_commands or tool.counts_as == "mcp")
        if stops_background:
            await desk.stop_background()
        try:
            text, has_succeeded = await _call(tool, desk)
            is_error = False
        except (ToolError, OSError) as error:
            if isinstance(error, OSError) and error.errno in DISK_FULL:
                raise  # the run pauses: the agent did not cause this, and cannot fix it
            text, has_succeeded, is_error = str(error), False, True
            if isinstance(error, Forbidden):
                shown, reason = (printable(each[:LONGEST_SUBJECT]) for each in (subject, text))
                self.steps.journal.add(Blocked(self.agent, self.engine, tool.name, shown, reason))
        tool_record = None
        if self._keeps_tool_records:
            tree = await offload(desk.snapshot) if is_watched else ""
            tool_record = ToolRecord(
                tool.name, subject, "", has_succeeded, tool.effect != "read", is_watched, before, tree
            )
        text = printable(text) + "\n[Your background commands were stopped for this.]" * stops_background
        hit = screen(text) if desk.has_network or not tool.is_local else None
        hit = hit if hit and (desk.has_network or tool.is_from_outside(desk)) else None
        if hit:
            source = f"{tool.name} {subject}"[:LONGEST_SUBJECT]
            self.steps.journal.add(Flagged(self.agent, self.engine, hit.rule, printable(source)))
        text = self.redactor.text(hit.text if hit else text)
        return ToolResult(
            clip(text, desk.config.result_chars or len(text)),
            is_error,
            is_flagged=bool(hit),
            tool_record=tool_record,
            images=tuple(desk.images),
        )

    def _refuse(self, call: ToolCall, subject: str, rule: str, why: str) -> ToolResult:
        self._record(call, subject, "deny", rule)
        return ToolResult(why, is_refused=True)

    def _record(self, call: ToolCall, subject: str, action: str, rule: str) -> None:
        subject = printable(subject[:LONGEST_SUBJECT])
        self.steps.journal.add(Decided(self.agent, self.engine, call.name[:100], subject, action, rule))

    def written_call(self, text: str, call_id: str) -> ToolCall | None:
        """Parse a tool call that a model wrote as its whole reply, so that it is not mistaken for an answer."""
        if '"name"' not in text:
            return None
        body = text.strip().removeprefix("<tool_call>").removesuffix("</tool_call>")
        body = body.removeprefix("```json").strip("`\n ")
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            found = msgspec.json.decode(body, type=dict[str, Any])
            arguments = found.get("arguments", found.get("parameters"))
            if str(found.get("name")) in self.tools and arguments is not None:
                encoded = arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()
                return ToolCall(call_id, found["name"], encoded)
        return None


async def _call(tool: Tool, desk: Desk) -> tuple[str, bool]:
    """Run a tool. Return its text, and False for a shell command that failed."""
    if isinstance(tool, ShellRun):
        result = await tool.execute(desk)
        return result.text, result.passed
    return await tool.run(desk), True
