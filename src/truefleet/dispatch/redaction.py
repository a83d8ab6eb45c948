"""Redact everything that is sent to an engine, and restore what may safely be restored on this machine."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from truefleet.core.chat import Message, Request
from truefleet.core.errors import EngineError
from truefleet.core.memo import Memo
from truefleet.core.text import mapped
from truefleet.privacy.scrubber import Blocked, Scrubber, placeholders

CACHED_MESSAGES = 8192


class Redactor:
    """Redacts text for one class of engine. Without a scrubber, as under `--no-redact`, it changes nothing."""

    def __init__(self, scrubber: Scrubber | None, task: str, *, is_full: bool = False) -> None:
        self._scrubber = scrubber
        self._task = task
        self.is_full = is_full
        self._message = Memo(self._scrubbed, CACHED_MESSAGES).__getitem__  # so that only new text is scanned

    def text(self, text: str) -> str:
        try:
            return self._scrubber.scrub(text) if self._scrubber and text else text
        except Blocked as error:
            raise EngineError("rejected", str(error)) from None

    def request(self, request: Request) -> Request:
        return replace(request, system=self.text(request.system), messages=list(map(self._message, request.messages)))

    def restore(self, text: str, source: str = "") -> str:
        """Restore placeholders: personal data always, and a secret only if `source` or the user's task holds it."""
        if not self._scrubber or not placeholders(text):
            return text
        return self._scrubber.restore(self._scrubber.restore_personal(text), f"{source}\n{self._task}")

    def _scrubbed(self, message: Message) -> Message:
        calls = tuple([replace(call, arguments=self._json(call.arguments)) for call in message.calls])
        # A vendor's signed thinking must go back unchanged. But an external pool may pass it to another host, so there
        # it is scrubbed.
        native = self._json(message.native) if self.is_full and message.native else message.native
        return replace(message, text=self.text(message.text), calls=calls, native=native)

    def _json(self, encoded: str) -> str:
        """Redact the decoded strings of a JSON text, so that no escape can hide a value."""
        try:
            value = msgspec.json.decode(encoded)
        except (msgspec.DecodeError, RecursionError):
            return self.text(encoded)
        scrubbed = mapped(value, self.text)
        return encoded if scrubbed == value else msgspec.json.encode(scrubbed).decode()


class Redactors:
    def __init__(self, known: Mapping[str, str], salt: bytes, task: str, *, no_redact: bool) -> None:
        self.for_owner = Redactor(Scrubber(known, salt, full=False), task)  # what we record and publish
        self.first_party = Redactor(None, task) if no_redact else self.for_owner
        self.external = Redactor(Scrubber(known, salt, full=True), task, is_full=True)
