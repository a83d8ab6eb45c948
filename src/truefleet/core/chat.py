"""A conversation with a model, in no provider's format."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import astuple

FRAMING_TOKENS = 50  # the most tokens that a provider adds around one message


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema of an object


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # as the model wrote them, so perhaps not valid JSON


class Message(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""  # of the call that a tool message answers
    is_error: bool = False
    native: str = ""  # provider-specific JSON that must be sent back unchanged, such as signed thinking
    images: tuple[str, ...] = ()  # of a user message, by their names in `core.images`


class Tuning(Struct, frozen=True, omit_defaults=True):
    temperature: float | None = None
    effort: str = ""  # of reasoning, in the provider's own words
    must_call: bool = False  # the reply has to call a tool


class Claim(Struct, frozen=True):
    """Lets a resumed run find the task that it started at a remote agent."""

    task: str  # the id of a task to wait for instead of sending the request
    keep: Callable[[str], None]  # called with the id of a newly started task


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    max_tokens: int = 8192
    tuning: Tuning | None = None
    claim: Claim | None = None
    only_asks: bool = False  # tells a remote agent that this is a question, and no change is wanted


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens by the rate that they are billed at. The four counts never overlap."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))

    def beyond(self, other: "Usage") -> "Usage":
        """Return how far each count exceeds that of `other`, or 0."""
        return Usage(*(max(own - theirs, 0) for own, theirs in zip(astuple(self), astuple(other), strict=True)))


class Reply(Struct, frozen=True, omit_defaults=True):
    message: Message
    usage: Usage | None = None  # None where the server reported none
    truncated: bool = False  # cut off by the token limit
    cost_usd: float | None = None  # set if the provider reports the cost
    markup: float = 1  # a multiplier on the listed price, as for a region that costs more
    is_question: bool = False  # a remote agent waits for the owner's answer
    model: str = ""  # the model that answered, if the engine's name does not say (as with an Azure deployment)
