"""Format text for people and models."""

import re
from collections.abc import Callable, Sequence
from typing import Any

# Control characters other than tab and newline, and the marks that reorder text.
UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
MENTION = r"""(?<![^\s(])@(?:"([^"\n]+)"|(\S*[^\s.,;:!?)]))"""  # @path or @"a path", in a chat


def clip(text: str, limit: int) -> str:
    """Shorten text by cutting out its middle. More of the end is kept, since conclusions come last."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[... {len(text) - limit} characters left out ...]\n{text[head - limit :]}"


def fence(text: str, language: str) -> str:
    """Wrap text in a Markdown code block that nothing in the text can close."""
    marks = max(re.findall(r"`{2,}", text), key=len, default="``") + "`"
    return f"{marks}{language}\n{text}\n{marks}"


def unified_diff(path: str, before: str, after: str) -> str:
    from difflib import unified_diff as compared

    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    return "\n".join(compared(old, new, f"a/{path}", f"b/{path}", lineterm=""))


def some(names: Sequence[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: str) -> str:
    """Replace surrogates, which come from file names that are not UTF-8 and which JSON cannot hold."""
    return text.encode(errors="replace").decode()


def mapped(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to every string in a decoded JSON value."""
    if isinstance(value, dict):
        return {change(key): mapped(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [mapped(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def safe(text: str) -> str:
    if text.isprintable():
        return text
    text = printable(text).replace("\r\n", "\n")
    return re.sub(UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text)


def line(text: str, width: int = 200) -> str:
    flat = safe(" ".join(text.split()))
    return flat if len(flat) <= width else f"{flat[: width - 3]}..."


def markdown(text: str, width: int = 1000) -> str:
    """Return text as one line of Markdown, escaped so that it forms no link, image, mention or markup."""
    escaped = re.sub(r"[\\`*_\[\]<>|&#~!$]", r"\\\g<0>", line(text, width))
    return escaped.replace("@", "@\u200b").replace("://", ":\u200b//")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def money(usd: float | None) -> str:
    return "unknown" if usd is None else f"${usd:.2f}" if usd >= 1 or not usd else f"${usd:.4f}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f}s" if seconds < 60 else f"{seconds // 60:.0f}m {seconds % 60:02.0f}s"
