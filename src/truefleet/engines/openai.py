"""OpenAI's chat completions, as OpenAI and the many compatible servers speak them."""

import os
import re
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
from msgspec import Struct

from truefleet.core.chat import Message, Reply, Request, ToolCall, ToolSpec, Usage
from truefleet.core.images import data_urls
from truefleet.engines.api_errors import failure
from truefleet.engines.api_model import (
    ApiModel,
    Json,
    ReplyReader,
    arguments_of,
    declined,
    encode_native,
    given,
    new_call_id,
    read_native,
)
from truefleet.engines.base import Listener
from truefleet.engines.http import host_of
from truefleet.engines.openai_parts import function_of, usage_of

# How OpenAI and Azure say that a model takes tools, or any request, only in the Responses format.
NEEDS_RESPONSES = r"v1/responses|not a chat model|chatCompletion operation does not work"
# A project's own settings could have every prompt stored, or billed at twice the listed price.
AT_OPENAI = {"store": False, "service_tier": "default"}
ACCOUNT_HEADERS = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}


class _Function(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None  # where Gemini signs a call


class _Part(Struct):
    type: str = "text"
    text: Any = None


class _Delta(Struct):
    content: str | list[_Part | str] | None = None  # Mistral's reasoning models send parts
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    error: Any = None


class Account(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: Json | None = None
    # Not in the standard format, so each is read only from providers known to send it.
    cost: Any = None
    cost_in_usd_ticks: Any = None
    cost_details: Any = None
    is_byok: Any = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: Account | None = None
    error: Any = None
    model: Any = None


class _Draft(Struct):
    index: int | None
    id: str
    name: str
    arguments: list[str]
    extra: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


class ChatReader(ReplyReader):
    thought_field = "reasoning_content"  # a model that reasons between its tool calls must get this back

    def __init__(self, on_text: Listener) -> None:
        super().__init__(on_text)
        self._text: list[str] = []
        self._calls: list[_Draft] = []
        self._refusal = ""
        self.model = ""
        self._finish = ""
        self._usage: Usage | None = None
        self._cost: float | None = None
        self._thought: list[str] = []

    def cost(self, account: Account) -> float | None:
        """Return the cost in US dollars, if the provider reports it."""
        return None

    def feed(self, data: bytes) -> bool:
        if data.strip() == b"[DONE]":
            if self._text or self._calls:
                self._finish = self._finish or "stop"
            return True
        chunk = _decode(data)
        if chunk.error:
            raise failure(msgspec.json.encode(chunk.error))
        self.model = str(chunk.model or self.model)
        if chunk.usage:
            self._usage = _usage(chunk.usage) or self._usage
            if (cost := self.cost(chunk.usage)) is not None:
                self._cost = cost
        if chunk.choices:
            self._add_choice(chunk.choices[0])
        return False

    def reply(self) -> Reply | None:
        if self._refusal or self._finish == "content_filter":
            bill = Reply(Message("assistant"), self._usage, cost_usd=self._cost)
            raise declined(self._refusal or "the provider's content filter stopped it", bill)
        if not self._finish:
            return None
        calls: dict[str, ToolCall] = {}
        kept: Json = {self.thought_field: "".join(self._thought)} if self._thought and self._calls else {}
        for draft in self._calls:
            call_id = draft.id if draft.id and draft.id not in calls else new_call_id()
            calls[call_id] = ToolCall(call_id, draft.name, "".join(draft.arguments) or "{}")
            if draft.extra:
                kept.setdefault("extras", []).append([len(calls) - 1, draft.extra])
        message = Message("assistant", "".join(self._text), tuple(calls.values()), native=encode_native("chat", kept))
        return Reply(message, self._usage, truncated=self._finish == "length", cost_usd=self._cost)

    def _add_choice(self, choice: _Choice) -> None:
        if choice.error or choice.finish_reason == "error":
            raise failure(msgspec.json.encode(choice.error or "the provider failed in mid-reply"))
        self._finish = choice.finish_reason or self._finish
        if not (delta := choice.delta or choice.message):
            return
        if not choice.delta:
            self._finish = self._finish or "stop"
        if text := _text_of(delta.content) if isinstance(delta.content, list) else delta.content:
            self._text.append(text)
            self.on_text(text)
        if isinstance(thought := getattr(delta, self.thought_field), str):
            self._thought.append(thought)
        self._refusal += delta.refusal or ""
        for call in delta.tool_calls or ():
            self._extend(call)

    def _extend(self, call: _Call) -> None:
        """Add a piece of a tool call. Servers may omit the index or id, repeat the name, or reuse one index."""
        function = call.function or _Function()
        draft = next((draft for draft in reversed(self._calls) if _continues(call, draft)), None)
        if draft is None or (function.name and draft.name and _starts_new_call(function, draft)):
            draft = _Draft(call.index, "", "", [])
            self._calls.append(draft)
        draft.id = draft.id or call.id or ""
        draft.name = draft.name or function.name or ""
        draft.extra = draft.extra or call.extra_content
        if isinstance(function.arguments, dict):
            draft.arguments.append(msgspec.json.encode(function.arguments).decode())
        elif function.arguments:
            draft.arguments.append(function.arguments)


def amount(value: object) -> float | None:
    """Return `value` as an amount of money, or None if it cannot be one."""
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) and value >= 0 else None


def _text_of(parts: list[_Part | str]) -> str:
    """Join the text parts. The others, such as thinking, are not part of the answer."""
    texts = (part if isinstance(part, str) else part.text if part.type == "text" else "" for part in parts)
    return "".join(text for text in texts if isinstance(text, str))


def _continues(call: _Call, draft: _Draft) -> bool:
    if call.index is not None and call.index != draft.index:
        return False
    if not call.id or not draft.id or call.id == draft.id:
        return True
    return call.index is not None and not (call.function and call.function.name)  # a new id for each piece


def _starts_new_call(function: _Function, draft: _Draft) -> bool:
    if function.name != draft.name:
        return True
    return bool(function.arguments) and arguments_of("".join(draft.arguments)) is not None


def _usage(usage: Account) -> Usage | None:
    if not usage.prompt_tokens:  # a server that does not count sends zeros
        return None
    # Some providers count reasoning only in the total, and bill it as output.
    output = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - usage.prompt_tokens)
    return usage_of(usage.prompt_tokens, output, usage.prompt_tokens_details or {})


class ChatEndpoint(ApiModel):
    """Any server that speaks this format."""

    path = "/chat/completions"
    reader = ChatReader
    limit_field = "max_tokens"  # the older name, and the only one that some servers read
    has_responses = True  # a model that requires the Responses format may be switched to it
    _last_tools: tuple[tuple[ToolSpec, ...], msgspec.Raw] | None = None

    @cached_property
    def fields(self) -> Json:
        """The fields that are added to every request."""
        return AT_OPENAI if f".{host_of(self.url)}".endswith(".api.openai.com") else {}

    def parts(self, message: Message) -> list[Json]:
        if message.role == "tool":
            return [{"role": "tool", "tool_call_id": message.call_id, "content": message.text}]
        if message.images and (urls := data_urls(message.images)):
            shown = ({"type": "image_url", "image_url": {"url": url}} for url in urls)
            return [{"role": "user", "content": [{"type": "text", "text": message.text}, *shown]}]
        if not message.calls:
            return [{"role": message.role, "content": message.text}]
        calls, kept = [*map(_call, message.calls)], read_native("chat", message) or {}
        for index, extra in kept.pop("extras", ()):
            calls[index]["extra_content"] = extra
        return [{"role": "assistant", "content": message.text or None, "tool_calls": calls, **kept}]

    def body(self, request: Request) -> Json:
        messages = [{"role": "system", "content": request.system}] if request.system else []
        body = {
            "model": self.argument,
            "stream": True,
            "stream_options": {"include_usage": True},
            self.limit_field: request.max_tokens,
            "messages": [*messages, *chain.from_iterable(map(self.encoded, request.messages))],
            **self.fields,
        }
        if request.tools:
            body["tools"] = self._encoded_tools(tuple(request.tools))
        if tuning := request.tuning:
            choice = "required" if tuning.must_call and request.tools else None
            effort = tuning.effort or None
            body |= given({"temperature": tuning.temperature, "reasoning_effort": effort, "tool_choice": choice})
        return body

    def _encoded_tools(self, tools: tuple[ToolSpec, ...]) -> msgspec.Raw:
        """Encode the tools' schemas, which most requests share with the one before."""
        if not self._last_tools or self._last_tools[0] != tools:
            functions = [{"type": "function", "function": tool} for tool in tools]
            self._last_tools = tools, msgspec.Raw(msgspec.json.encode(functions))
        return self._last_tools[1]

    def adapt(self, sent: Request, body: Json, refusal: str) -> bool:
        if self.has_responses and re.search(NEEDS_RESPONSES, refusal):
            from truefleet.engines.openai_responses import Responses

            self.successor = self.successor or Responses(self, self.fields)
            return True
        if "max_tokens" in body and "max_completion_tokens" in refusal:
            self.limit_field = "max_completion_tokens"
            return True
        return super().adapt(sent, body, refusal)


class Vendor(ChatEndpoint):
    """The API of a model's own maker or host."""

    tier = "high"
    needs_key = True
    limit_field = "max_completion_tokens"  # reasoning models refuse `max_tokens`


class OpenAI(Vendor):
    provider = "openai"
    key_names = ("OPENAI_API_KEY",)
    url_names = ("OPENAI_BASE_URL",)
    base_url = "https://api.openai.com/v1"
    example = "openai:gpt-6-sol"

    def headers(self) -> dict[str, str]:
        """Add the account to be billed, for a key that serves several."""
        chosen = {name: os.environ.get(variable, "").strip() for name, variable in ACCOUNT_HEADERS.items()}
        return super().headers() | {name: each for name, each in chosen.items() if re.fullmatch(r"[!-~]+", each)}


def _call(call: ToolCall) -> Json:
    return {"id": call.id, "type": "function", "function": function_of(call)}
