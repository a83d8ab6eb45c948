"""A model's conversation. It outlasts a turn: retries, replies and a chat's messages are appended to it."""

from collections.abc import Sequence

from msgspec import Struct

from truefleet.agent.prompts import prompt
from truefleet.core.chat import FRAMING_TOKENS, Message

IMAGE_TOKENS = 50_000  # the most that a provider counts for one image
BYTES_IN_A_TOKEN = 3  # about, in code
LONGEST_HISTORY = 200_000  # characters of history, for an engine whose window we do not know
UNANSWERED = "The turn was stopped during this call, so its outcome is unknown."


class ConversationLink(Struct, frozen=True):
    """A request to keep a turn's conversation, which also names the earlier turn to continue."""

    follows: str = ""  # the key of that earlier turn
    message: str = ""  # replaces the whole task for an engine that still has the conversation


class Transcript(Struct, frozen=True, omit_defaults=True):
    """What one turn added to its conversation."""

    messages: tuple[Message, ...]
    follows: str = ""  # the key of the turn that has the messages before these
    tokens: int = 0  # an upper bound for the whole conversation
    is_flagged: bool = False  # a result held a prompt injection


class Conversation:
    def __init__(self, earlier: Sequence[Transcript] = (), follows: str = "", steers: int = 0) -> None:
        """Start from the transcripts of the `earlier` turns, the last of which has the key `follows`."""
        self.messages = [message for each in earlier for message in each.messages]
        self.tokens = earlier[-1].tokens if earlier else 0  # an upper bound: a token is never shorter than a byte
        self.counted = self.tokens  # the part of `tokens` that a provider has counted
        self.is_flagged = bool(earlier) and earlier[-1].is_flagged
        self.steers = steers  # steering messages delivered so far
        # A worker stores its own messages. These are the key of its earlier turn, and the prompt to send next.
        self.worker_key = self.follow_up = ""
        self._follows = follows
        self._inherited = len(self.messages)

    @property
    def likely_tokens(self) -> int:
        return self.counted + (self.tokens - self.counted) // BYTES_IN_A_TOKEN

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.tokens += most_tokens(message)

    def rewrite(self, messages: Sequence[Message]) -> None:
        self.messages[:] = messages
        self._follows, self._inherited = "", 0

    def answer_open_calls(self) -> None:
        """Give a result to each call of a turn that was cut short, since providers refuse a call without one."""
        answered = set()
        for message in self.messages[::-1]:
            if message.role == "assistant":
                for call in (each for each in message.calls if each.id not in answered):
                    self.add(Message("tool", UNANSWERED, call_id=call.id, is_error=True))
                return
            answered.add(message.call_id)

    def transcript(self) -> Transcript | None:
        """Return what was added, if anything."""
        self.answer_open_calls()
        added = tuple(self.messages[self._inherited :])
        return Transcript(added, self._follows, self.tokens, self.is_flagged) if added else None


def most_tokens(message: Message) -> int:
    tokens = len(message.text.encode()) + len(message.native.encode()) + FRAMING_TOKENS
    for call in message.calls:
        tokens += len(call.arguments.encode()) + FRAMING_TOKENS
    return tokens + IMAGE_TOKENS * len(message.images)


def with_steering(messages: Sequence[str], *texts: str) -> str:
    """Join `texts` with the steering messages so far, for an engine that takes only one prompt."""
    said = "\n\n".join(messages)
    return "\n\n".join(filter(None, [*texts, said and prompt("steered", message=said)]))
