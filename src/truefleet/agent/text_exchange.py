"""Talk to an engine that has none of our tools. The engine may act by itself, and may ask the owner questions."""

import itertools
from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from truefleet.agent.prompts import prompt
from truefleet.agent.tool_runner import ToolRunner
from truefleet.core.chat import FRAMING_TOKENS, Claim, Message, Reply, Request
from truefleet.core.errors import EngineError
from truefleet.core.text import clip
from truefleet.engines.base import Model
from truefleet.journal.approval_files import ASKS, LONGEST_QUESTION

Complete = Callable[[Request, int], Awaitable[Reply]]


async def converse(
    key: str, tool_runner: ToolRunner, model: Model, request: Request, tokens: int, complete: Complete
) -> Reply:
    """Return the first reply that is not a question. Pause the run at a question that nobody answers."""

    async def send(key: str, request: Request, tokens: int) -> Reply:
        if model.is_agent or model.acts_alone:
            begin = partial(tool_runner.steps.begin, key, sync=True)
            if (task := tool_runner.steps.precondition(key)) and await model.still_has(task):
                tool_runner.steps.report(tool_runner.engine, "taking up the task that it already has", lasting=True)
                return await complete(replace(request, claim=Claim(task, begin)), tokens)
            if task is not None:
                request, tokens = await _prepare_resend(key, tool_runner, request), tokens + len(prompt("sent_again"))
            begin()
            request = replace(request, claim=Claim("", begin))
        return await complete(request, tokens)

    reply = await tool_runner.steps.once(key, Reply, partial(send, key, request, tokens), "reply")
    for number in itertools.count(1):
        if not reply.is_question:
            break
        question = ASKS + clip(reply.message.text, LONGEST_QUESTION)
        answer = await tool_runner.approvals.ask(f"{key}/question{number}", tool_runner.engine, question)
        message = Message("user", answer.words)
        request = replace(request, messages=[*request.messages, reply.message, message])
        step, tokens = f"{key}/reply{number}", len(message.text.encode()) + FRAMING_TOKENS
        reply = await tool_runner.steps.once(step, Reply, partial(send, step, request, tokens), "reply")
    return reply


async def _prepare_resend(key: str, tool_runner: ToolRunner, request: Request) -> Request:
    """Prepare to resend an interrupted task. Its effect is unknown, so warn both the agent and the user."""
    warning = "it may have got this task before the run stopped, and may have acted on it"
    if tool_runner.desk.options.hitl:
        answer = await tool_runner.approvals.ask(f"{key}/again", tool_runner.engine, f"{warning}. Send it again?")
        if not answer.is_allowed:
            raise EngineError("rejected", "the owner did not allow its task to be sent again")
    tool_runner.steps.report(tool_runner.engine, f"sending again: {warning}", lasting=True)
    *earlier, last = request.messages
    return replace(request, messages=[*earlier, replace(last, text=f"{prompt('sent_again')}\n\n{last.text}")])
