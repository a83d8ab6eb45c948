"""Provide what all model APIs share: settings from the environment, making a call, and errors with a remedy."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from ipaddress import ip_address
from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec

from truefleet.core.chat import Message, Reply, Request
from truefleet.core.errors import EngineError, Fault, MissingKey, UsageError
from truefleet.core.memo import Memo
from truefleet.core.options import EngineOptions
from truefleet.engines.base import Charged, Listener, Model
from truefleet.engines.http import Endpoint
from truefleet.engines.unsupported_params import UnsupportedParams

Json = dict[str, Any]
T = TypeVar("T")

REMEDIES: dict[Fault, str] = {
    "auth": "Check {key}, and that it may use this model.",
    "billing": "Add credit or raise the spend limit with the provider, or use another engine.",
    "rate_limit": "Wait, or make fewer calls at once.",
    "outage": "Try again later. If it lasts, check the network and {url}.",
    "overflow": "Shorten the task, or use a model with a larger window.",
    "no_tools": "Use a model that can call tools.",
    "rejected": "Check the model's name and {url}, or use another engine.",
}
LONGEST_DETAIL = 400
TOKEN_BYTES = 600  # at most, in a stream that gives each token an event of its own
SPARE_BYTES = 12 << 20  # for reasoning that a provider does not count against the limit
LARGEST_CATALOGUE = 64 << 20
CACHED_MESSAGES = 4096
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError)


class ReplyReader(ABC):
    """Builds one reply from a format's events."""

    def __init__(self, on_text: Listener) -> None:
        self.on_text = on_text

    @abstractmethod
    def feed(self, data: bytes) -> bool:
        """Consume one event, and return whether it was the last."""

    @abstractmethod
    def reply(self) -> Reply | None:
        """Return the reply, or None if the stream stopped before its end."""


class ApiModel(Model):
    """A model behind an HTTP API. Each format has a subclass, and each provider sets a few attributes on that."""

    billing: Literal["free", "plan", "metered"] = "metered"
    key_names: tuple[str, ...] = ()  # of variables; the first that is set counts
    url_names: tuple[str, ...] = ()
    base_url = ""  # the default, if no variable or setting gives one
    example = "NAME:MODEL"  # an engine name, for the message that asks for one
    needs_key = False
    read_timeout = 600.0  # a model that reasons can be silent for minutes
    path: str
    reader: type[ReplyReader]

    def __init__(self, argument: str, options: EngineOptions) -> None:
        super().__init__(argument, options)
        self.key_name, self.url_name = "its `key_env` setting", "its `url` setting"  # where they came from
        self.url, self.key = self.settings()
        self.successor: ApiModel | None = None  # the same model in another API format, which takes over all calls
        self._endpoint: Endpoint | None = None
        self._unsupported = UnsupportedParams()
        # The whole history is sent on every turn, so each message is encoded only once.
        self._encoded = Memo(self._encode, CACHED_MESSAGES)
        self.encoded = self._encoded.__getitem__

    @property
    def left_out(self) -> Collection[str]:
        return self.successor.left_out if self.successor else self._unsupported.left_out

    def settings(self) -> tuple[str, str]:
        """Return the base URL and the key. No error quotes either, as both may be secret."""
        self.check_model()
        key_names = (self.options.key_env,) if self.options.key_env else self.key_names
        self.key_name, key = _variable(key_names, self.key_name)
        if not key and (self.needs_key or self.options.key_env):
            raise MissingKey(self.key_name)
        if not re.fullmatch(r"[!-~]*", key):
            raise UsageError(
                f"{self.key_name} holds a space, a line break or a character outside ASCII. Copy it again."
            )
        name, url = _variable(self.url_names, self.url_name)
        if url or not self.options.url:
            self.url_name = name
        if not (url := url or (self.options.url or self.base_url).strip()):
            raise UsageError(f"{name} is not set. Set it to the API's base URL, or use another engine.")
        with suppress(ValueError):
            if _is_http_url(url := self.api_root(url)):
                return url, key
        raise UsageError(f"The value of {self.url_name} is not a valid http:// or https:// URL. Correct it.")

    def check_model(self) -> None:
        if not self.argument.strip():
            raise UsageError(f"This engine needs a model's name after a colon, as in {self.example}.")

    def api_root(self, url: str) -> str:
        """Turn the URL that the user gave into the one that `path` is appended to."""
        return url

    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    async def signature(self, path: str, body: bytes | None) -> dict[str, str]:
        """Return the headers that differ from call to call, such as a cloud's request signature."""
        return {}

    @abstractmethod
    def parts(self, message: Message) -> list[Json]:
        """Encode one message in the API's format."""

    def _encode(self, message: Message) -> tuple[msgspec.Raw, ...]:
        return tuple(map(_raw, self.parts(message)))

    @abstractmethod
    def body(self, request: Request) -> Json: ...

    def remedy(self, fault: Fault) -> str:
        return REMEDIES[fault].format(key=self.key_name, url=self.url_name)

    def adapt(self, sent: Request, body: Json, refusal: str) -> bool:
        """Adjust to an unbilled refusal, and return whether a retry would change the part that was refused."""
        return self._unsupported.learn(sent, refusal)

    async def complete(self, request: Request, on_text: Listener | None) -> Reply:
        while not self.successor:
            body = self.body(sent := self._unsupported.applied(request))
            reader = self.reader(on_text or (lambda _: None))
            try:
                await self._ask(self.path, body, reader.feed, limit=SPARE_BYTES + TOKEN_BYTES * request.max_tokens)
                if reply := reader.reply():
                    return reply
                raise EngineError("outage", "the reply stopped before its end", unbilled=False)
            except EngineError as error:
                is_refusal = error.unbilled and error.fault in ("rejected", "no_tools")
                if not (is_refusal and self.adapt(sent, body, str(error))):
                    raise self._with_remedy(error) from None
            except UNREADABLE as error:
                raise self._with_remedy(error) from None
        return await self.successor.complete(request, on_text)

    async def fetch(self, path: str, kind: type[T], body: Json | None = None) -> T:
        """Call another endpoint of the API, and decode its answer."""
        events: list[bytes] = []
        try:
            await self._ask(path, body, events.append)
            return msgspec.json.decode(b"".join(events), type=kind)
        except (EngineError, *UNREADABLE) as error:
            raise self._with_remedy(error) from None

    async def close(self) -> None:
        self._encoded.clear()
        endpoint, self._endpoint = self._endpoint, None
        if endpoint:
            await endpoint.close()
        if self.successor:
            await self.successor.close()

    async def _ask(
        self, path: str, body: Json | None, on_event: Callable[[bytes], object], *, limit: int = LARGEST_CATALOGUE
    ) -> None:
        self._endpoint = self._endpoint or Endpoint(self.url, self.headers(), self.read_timeout)
        encoded = msgspec.json.encode(body) if body else None
        await self._endpoint.ask(path, encoded, on_event, limit=limit, headers=await self.signature(path, encoded))

    def _with_remedy(self, cause: Exception) -> EngineError:
        unreadable = EngineError("outage", f"the reply cannot be read: {cause}", unbilled=False)
        error = cause if isinstance(cause, EngineError) else unreadable
        error.args = (f"{self._safe(str(error))}. {self.remedy(error.fault)}",)
        return error

    def _safe(self, detail: str) -> str:
        """Return a server's message as one short line, without the key, which some servers echo."""
        if len(self.key) > 3:  # a shorter key is a placeholder, and occurs in many words
            detail = detail.replace(self.key, "[key]")
        return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", detail).split())[:LONGEST_DETAIL].rstrip(".: ")


def arguments_of(text: str) -> Json | None:
    """Decode a tool call's arguments, or return None if they are not a JSON object.

    Servers refuse a history that contains such a call.
    """
    try:
        arguments = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def read_native(provider: str, message: Message) -> Any:
    """Return what the provider's reader stored in `native`, or None if another engine wrote the message."""
    return msgspec.json.decode(message.native).get(provider) if message.native else None


def encode_native(provider: str, value: object) -> str:
    return msgspec.json.encode({provider: value}).decode() if value else ""


def given(fields: Json) -> Json:
    """Drop the fields that are None, as some APIs refuse a null."""
    return {name: value for name, value in fields.items() if value is not None}


def new_call_id() -> str:
    return f"call_{os.urandom(8).hex()}"


def declined(why: str, bill: Reply) -> EngineError:
    """Build the error for a model's refusal, which must not be mistaken for an answer."""
    return Charged("rejected", f"the model declined to answer: {why}", bill)


def _variable(names: tuple[str, ...], otherwise: str) -> tuple[str, str]:
    """Return the name and value of the first of these variables that is set."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            return name, value
    return next(iter(names), otherwise), ""


def _raw(part: Json) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(part))


def _is_http_url(url: str) -> bool:
    """Return whether `url` is a valid HTTP(S) URL. Some invalid ones raise `ValueError` instead."""
    parts = urlsplit(url)
    host, port = parts.hostname or "", parts.port
    if ":" in host or host.rstrip(".").rpartition(".")[2].isdigit():
        ip_address(host)
    is_host = re.fullmatch(r"[\w.:-]+", host)
    return parts.scheme in ("http", "https") and bool(is_host) and port != 0 and not re.search(r"\s", url)
