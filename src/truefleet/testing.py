"""A scripted engine, so that a pipeline or an extension can be tested with no model.

with Script(Planner=[...], Developer=[call("write_file", path="a.py", content="x = 1"), "Done."]) as script:
    result = await truefleet.run("Fix it", config="pipeline.yaml", engines=[script.engine])
"""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable
from typing import Self

import msgspec
from msgspec.structs import replace

from truefleet.core import registry
from truefleet.core.chat import Message, Reply, Request, ToolCall, Usage
from truefleet.core.errors import EngineError, UsageError
from truefleet.core.options import EngineOptions
from truefleet.engines.base import Listener, Model

__all__ = ["Script", "ScriptError", "Step", "UnexpectedCall", "UnusedSteps", "call", "handoff"]

Step = str | ToolCall | tuple[str | ToolCall, ...] | EngineError | Callable[[Request], "Step"]
OTHER_AGENTS = "any other agent"

_scripts: dict[str, "Script"] = {}
_numbers = itertools.count(1)


class ScriptError(AssertionError):
    """The run did not go as it was scripted."""


class UnexpectedCall(ScriptError):
    pass


class UnusedSteps(ScriptError):
    pass


def call(tool: str, /, **arguments: object) -> ToolCall:
    return ToolCall("", tool, msgspec.json.encode(arguments).decode())


def handoff(keyword: str) -> ToolCall:
    return call("handoff", route_keyword=keyword)


class Script:
    """Each model call takes the next step of its agent, or of `steps` if that agent is not named.

    A step is a text, a tool call, a tuple of those in one reply, an `EngineError` to raise, or a function of the
    request that returns a step. Leaving the block raises `UnexpectedCall` or `UnusedSteps`.
    """

    def __init__(self, steps: Iterable[Step] = (), /, **by_agent: Iterable[Step]) -> None:
        if any(isinstance(each, str) for each in (steps, *by_agent.values())):
            raise UsageError('Give the steps as a list, as in Script(["Done."]).')
        self.engine = f"scripted:{next(_numbers)}"
        self.requests: dict[str, list[Request]] = {
            name: [] for name in (*by_agent, OTHER_AGENTS)
        }  # as each agent got them
        self._steps = {name: deque(each) for name, each in (by_agent | {OTHER_AGENTS: steps}).items()}
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        registry.BUILT_IN["engines"]["scripted"] = f"{__name__}:Scripted"
        _scripts[self.engine] = self
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        del _scripts[self.engine]
        if not _scripts:
            del registry.BUILT_IN["engines"]["scripted"]
        if self._failure:  # the root cause of any other error
            raise self._failure
        unused = [f"{len(steps)} of {name}, from {steps[0]!r}" for name, steps in self._steps.items() if steps]
        if unused and not kind:
            raise UnusedSteps(f"Steps were left over: {'; '.join(unused)}")

    def reply(self, request: Request) -> Message:
        try:
            step = self._next(request)
        except EngineError:
            raise
        except Exception as error:  # let the run end cleanly; the test fails on leaving the `with` block
            self._failure = self._failure or error
            raise EngineError("rejected", str(error) or repr(error)) from None
        calls = [replace(each, id=f"call_{next(_numbers)}") for each in step if isinstance(each, ToolCall)]
        return Message("assistant", "\n".join(each for each in step if isinstance(each, str)), tuple(calls))

    def _next(self, request: Request) -> tuple[str | ToolCall, ...]:
        named = (name for name in self._steps if re.search(rf"(?m)^You are {re.escape(name)}(?![\w-])", request.system))
        agent = max(named, key=len, default=OTHER_AGENTS)
        self.requests[agent].append(replace(request, messages=tuple(request.messages)))
        if not self._steps[agent]:
            asked = f"{request.system[:80]!r} and {request.messages[-1].text[:300]!r}"
            raise UnexpectedCall(f"There is no step for call {len(self.requests[agent])} of {agent}, which got {asked}")
        step = self._steps[agent].popleft()
        while callable(step):
            step = step(request)
        if isinstance(step, EngineError):
            raise step
        if not isinstance(step, str | ToolCall | tuple):
            raise ScriptError(f"{step!r} is no step. Give a text, a call, or a tuple of those.")
        return step if isinstance(step, tuple) else (step,)


class Scripted(Model):
    billing = "free"
    tier = "local"

    def __init__(self, argument: str, options: EngineOptions) -> None:
        super().__init__(argument, options)
        if (script := _scripts.get(f"scripted:{argument}")) is None:
            raise UsageError(f"The script {argument} is not open. Use its engine inside its `with` block.")
        self.script = script

    async def complete(self, request: Request, on_text: Listener | None) -> Reply:
        message = self.script.reply(request)
        if on_text and message.text:
            on_text(message.text)
        sent = len(request.system) + sum(len(each.text) for each in request.messages)
        return Reply(message, Usage(sent // 4, len(message.text) // 4))  # about four characters make a token
