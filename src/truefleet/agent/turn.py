"""Run one agent's turn on one engine, whether a model or a worker."""

from __future__ import annotations

import asyncio
import tempfile
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from truefleet.agent.conversation import LONGEST_HISTORY, Conversation, with_steering
from truefleet.agent.environment_prompt import describe_environment, is_open
from truefleet.agent.loop import Loop
from truefleet.agent.prompts import prompt
from truefleet.agent.roles import Agent, GateTerms
from truefleet.agent.tool_runner import ToolRunner, usual_tools
from truefleet.core import images
from truefleet.core.clock import RunningTimeout
from truefleet.core.errors import EngineError, HandOffRefused, ToolError
from truefleet.core.governance import HANDOFF, RuleSet
from truefleet.core.pipeline_agent import AgentConfig, ToolRecord
from truefleet.core.text import clip, some, unified_diff
from truefleet.core.threads import offload
from truefleet.dispatch.dispatcher import Dispatcher
from truefleet.dispatch.engine_handle import EngineHandle
from truefleet.engines.base import Continuation, Job, Model, Outcome
from truefleet.journal import steering
from truefleet.journal.approval_files import ASKS, LONGEST_QUESTION
from truefleet.journal.approvals import Approvals
from truefleet.journal.events import Edited, Refused
from truefleet.tools.base import LONGEST_RESULT, Tool
from truefleet.tools.desk import Desk, Services
from truefleet.tools.text_file import TextFile
from truefleet.workspace.run_workspace import RunWorkspace

if TYPE_CHECKING:
    from truefleet.proof.gate import Gate
    from truefleet.tools.mcp_tools import Servers
    from truefleet.workspace.copy import Copy
    from truefleet.workspace.room import Room

MAX_REFUSALS = 200  # of different hosts, in the record of one run
DEFAULT_CONFIG = AgentConfig()


def needs_copy(handle: EngineHandle, agent: Agent) -> bool:
    """Return whether the agent needs a copy. A read-only model does not: our tools hide what git ignores."""
    return agent.writes or not isinstance(handle.engine, Model)


def _with_image_files(text: str, room: Room) -> str:
    """Put each image that `text` marks where a worker can read it, and name that file instead."""
    for name in images.marked_in(text):
        file = Path(tempfile.mkdtemp(dir=room.scratch), name)
        file.write_bytes(images.content_of(name))
        text = text.replace(images.mark(name), f"[the image in the file {file}]")
    return text


class TurnRunner:
    """What all turns of one run share."""

    def __init__(self, dispatcher: Dispatcher, approvals: Approvals, workspace: RunWorkspace) -> None:
        self.dispatcher = dispatcher
        self.approvals = approvals
        self.workspace = workspace
        self.options = workspace.options
        self.rule_set = workspace.options.rule_set
        self._handoff_rule = cache(partial(self.rule_set.decide, HANDOFF))
        self._helpers: dict[str, EngineHandle] = {}
        self._gates: dict[tuple[str, GateTerms], Gate] = {}  # for `run_checks`, by the base tree and the terms
        self._servers: Servers | None = None
        self._refused: set[str] = set()
        workspace.on_refusal = self._record_refusal

    def _record_refusal(self, host: str) -> None:
        if host not in self._refused and len(self._refused) < MAX_REFUSALS:
            self._refused.add(host)
            self.dispatcher.steps.journal.add(Refused(self.dispatcher.redactors.for_owner.text(host)))

    async def admit(self, key: str, handle: EngineHandle, agent: Agent, task: str) -> str:
        """Check the hand-off to `handle` against the rules. Return the task, with any note from its approver."""
        rule = self._handoff_rule(handle.name)
        if rule.action == "deny":
            raise EngineError("rejected", f"the rule {rule.name} forbids handing work to it")
        if rule.action == "allow":
            return task
        answer = await self.approvals.ask(key, handle.name, f"take this on as the {agent.name}: {task}")
        if not answer.is_allowed:
            raise HandOffRefused("rejected", "the owner did not allow the hand-off. A resumed run asks again")
        return f"{task}\n\n{answer.note}".strip()

    async def take_turn(
        self,
        key: str,
        handle: EngineHandle,
        agent: Agent,
        task: str,
        copy: Copy | None,
        conversation: Conversation,
        *,
        is_taken_over: bool = False,
    ) -> tuple[Outcome, Sequence[ToolRecord] | None]:
        """Run a turn, and return its outcome with its tool calls if they are known.

        Raise `EngineError` if the engine failed, rather than the agent.
        """
        if copy and agent.writes and copy.start.ignored.private:
            await offload(partial(copy.share_generated, None if handle.is_external else self._holds_no_secret))
        if copy and not isinstance(handle.engine, Model):
            warning = prompt("taken_over") if is_taken_over and agent.writes else ""
            return await self._worker_turn(key, handle, agent, f"{task}\n\n{warning}".strip(), copy, conversation), None
        return await self._model_turn(key, handle, agent, task, copy, conversation)

    async def _worker_turn(
        self, key: str, handle: EngineHandle, agent: Agent, task: str, copy: Copy, conversation: Conversation
    ) -> Outcome:
        from truefleet.agent.worker_supervisor import TurnSupervisor

        options, room = self.options, self.workspace.room(copy, writable=agent.writes)
        web = tuple(host for host in options.web if host in self.rule_set.hosts)
        room = replace(room, hosts=replace(room.hosts, web=web))
        steered, history = steering.read(self.workspace.folder), (agent.config or DEFAULT_CONFIG).history
        if self._sees_images(handle):
            task, conversation.follow_up = (_with_image_files(each, room) for each in (task, conversation.follow_up))
        continuation = self._continuation(key, agent, conversation, steered)
        conversation.steers, conversation.worker_key = len(steered), key
        text = with_steering(steered, clip("\n\n".join(history), LONGEST_HISTORY), task)
        hosts = (*self._command_hosts, *web)
        instructions = "\n\n".join(
            [agent.instructions, *[describe_environment(room, hosts, is_worker=True)] * agent.writes]
        )
        job = Job(f"{text}\n\n---\n\n{instructions}\n", agent.writes, options.turn_steps, options.turn_seconds)
        rule_set, redactor = self._rules_for(agent), self.dispatcher.redactor(handle)
        supervisor = TurnSupervisor(key, agent.name, handle.name, rule_set, self.approvals, redactor, conversation)
        job = replace(job, continuation=continuation, supervisor=supervisor)
        return await self.dispatcher.work(handle, key.partition("/")[0], job, room)

    def _rules_for(self, agent: Agent) -> RuleSet:
        clearance = (agent.config or DEFAULT_CONFIG).clearance
        return self.rule_set if clearance is None else replace(self.options, clearance=clearance).rule_set

    def _continuation(self, key: str, agent: Agent, conversation: Conversation, steered: list[str]) -> Continuation:
        """Return where a worker stores the turn's conversation, and the prompts with which to continue one."""
        from truefleet.engines.cli_sessions import folder_of

        folder, unread = partial(folder_of, self.workspace.folder), steered[conversation.steers :]
        own = Continuation(folder(key), with_steering(unread, prompt("interrupted")))
        if not conversation.worker_key:
            return own
        changing = agent.instructions if agent.converses else ""  # in a chat, they depend on the message
        follow_up = with_steering(unread, conversation.follow_up, changing)
        return replace(own, earlier=folder(conversation.worker_key), follow_up=follow_up)

    async def _model_turn(
        self, key: str, handle: EngineHandle, agent: Agent, task: str, copy: Copy | None, conversation: Conversation
    ) -> tuple[Outcome, Sequence[ToolRecord] | None]:
        options, config, redactor = self.options, agent.config or DEFAULT_CONFIG, self.dispatcher.redactor(handle)
        rule_set = self._rules_for(agent)
        services = Services(
            partial(self._delegate, handle, config, copy),
            partial(self._ask_owner, handle),
            partial(self._try_checks, agent, copy, conversation),
            self._show_edit if getattr(self.dispatcher.journal.observe, "wants_edits", False) else None,
        )
        desk = Desk(
            self.workspace,
            copy,
            agent.name,
            config,
            rule_set,
            redactor,
            services,
            sees_images=self._sees_images(handle),
        )
        tools = await self._tools(desk, agent, copy if agent.writes else None)
        tool_runner = ToolRunner(self.approvals, desk, redactor, agent, handle.name, tools)
        tool_runner.is_flagged = conversation.is_flagged and not agent.converses
        agent = self._with_environment(agent, desk, tool_runner)
        loop = Loop(self.dispatcher, handle, key.partition("/")[0], agent, tool_runner, conversation)
        try:
            async with RunningTimeout(options.turn_seconds):
                outcome = await loop.take_turn(key, task, options.turn_steps)
        except TimeoutError:
            outcome = Outcome("", f"timed out after {options.turn_seconds:g} s", timed_out=True)
            desk.tool_records.append(ToolRecord("timeout", "", has_succeeded=False, is_change=True))  # a call was cut
        finally:
            await desk.stop_background()
        conversation.is_flagged = tool_runner.is_flagged
        return outcome, desk.tool_records if agent.config else None

    @property
    def _command_hosts(self) -> tuple[str, ...]:
        return () if self.options.sensitivity == "local" else self.options.hosts

    def _with_environment(self, agent: Agent, desk: Desk, tool_runner: ToolRunner) -> Agent:
        """Record on the desk whether the agent has the network. Return the agent with instructions that say so."""
        parts, kinds = [], tool_runner.kinds
        desk.has_network = "mcp" in kinds
        if desk.room and "shell_run" in tool_runner.tools:
            desk.has_network |= bool(is_open(desk.room) or self._command_hosts or desk.room.services)
            parts.append(describe_environment(desk.room, self._command_hosts, is_worker=False))
        if desk.rule_set.hosts and not kinds.isdisjoint(("http_get", "http_post")):
            desk.has_network = True
            parts += [prompt("web", hosts=some(desk.rule_set.hosts, 20))] * ("http_get" in tool_runner.tools)
        return replace(agent, instructions="\n\n".join([agent.instructions, *parts])) if parts else agent

    def _sees_images(self, handle: EngineHandle) -> bool:
        """Return whether an engine may be shown images, which cannot be scrubbed."""
        return not handle.is_external or self.options.sensitivity == "low"

    async def _ask_owner(self, handle: EngineHandle, key: str, question: str) -> str:
        asked = ASKS + clip(question, LONGEST_QUESTION)
        return (await self.approvals.ask(f"{key}/question", handle.name, asked)).words

    async def _try_checks(self, agent: Agent, copy: Copy | None, conversation: Conversation, tree: str) -> str:
        from truefleet.agent.quick_gate import quick_gate, try_checks

        assert agent.gate and copy
        if (terms := (copy.start.tree, agent.gate)) not in self._gates:
            self._gates[terms] = quick_gate(self.workspace, copy.start, agent.gate, conversation.messages[0].text)
        return await try_checks(self._gates[terms], tree, self.options)

    def _show_edit(self, path: str, before: bytes, after: bytes) -> None:
        old, new = (self.dispatcher.redactors.for_owner.text(TextFile.of(each).shown) for each in (before, after))
        if "\0" not in old + new:
            self.dispatcher.journal.observe(Edited(path, unified_diff(path, old, new)))

    def _holds_no_secret(self, text: str) -> bool:
        return self.dispatcher.redactors.for_owner.text(text) == text

    async def _tools(self, desk: Desk, agent: Agent, copy: Copy | None) -> Sequence[type[Tool]]:
        servers = self.options.mcp_servers
        if (plugins := desk.config.plugins) is None:
            usual = usual_tools(agent, bool(desk.rule_set.hosts), self.options.tools)
            return usual + await self._server_tools(list(servers), copy) if servers else usual
        from truefleet.tools.plugins import granted, tools_of

        named = {name.lower(): name for name in servers}
        tools: list[type[Tool]] = []
        for name, allowed in plugins.items():
            server = named.get(name.lower())
            tools += granted(await self._server_tools([server], copy) if server else tools_of(name), allowed)
        return tools

    async def _server_tools(self, names: Sequence[str], copy: Copy | None) -> tuple[type[Tool], ...]:
        from truefleet.tools.mcp_tools import Servers

        self._servers = self._servers or Servers(self.workspace, self._report_server)
        return await self._servers.tools(names, copy)

    def _report_server(self, line: str) -> None:
        self.dispatcher.steps.report("mcp", self.dispatcher.redactors.for_owner.text(line), lasting=True)

    async def _delegate(
        self, handle: EngineHandle, config: AgentConfig, copy: Copy | None, key: str, question: str
    ) -> str:
        """Have a sub-agent answer `question`. It takes no slot, since the agent that waits for it holds one."""
        if name := config.helper_engine:
            handle = self._helpers[name] = self._helpers.get(name) or EngineHandle(name, handle.options)
        plugins = config.helper_plugins or {"filesystem": (), "search": ()}
        helper = Agent(
            "sub-agent", prompt("helper"), False, AgentConfig(plugins, config.clearance, read_chars=config.read_chars)
        )
        try:
            asked = await self.admit(f"{key}/helper", handle, helper, question)
            await self.dispatcher.start(handle)
            outcome, _ = await self.take_turn(f"{key}/helper", handle, helper, asked, copy, Conversation())
        except EngineError as error:
            raise ToolError(f"The sub-agent could not work: {error}") from None
        if outcome.unfinished:
            raise ToolError(f"The sub-agent stopped early: {outcome.unfinished}.")
        return clip(outcome.answer, LONGEST_RESULT)

    async def close(self) -> None:
        engines = (handle.engine.close() for handle in self._helpers.values())
        others = filter(None, [self._servers, *self._gates.values()])
        await asyncio.gather(*engines, *(each.close() for each in others))
