"""Decode a file and encode it again. An edit preserves the encoding, the line ends and all other lines."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

from msgspec import Struct

from truefleet.core.errors import ToolError

UNKNOWN = "\ufffd"  # shown for a byte that the encoding cannot decode
BOM = "\ufeff"
MAX_COMPARED = 5000  # lines
LONGEST_HINT = 4000


class TextFile(Struct, frozen=True):
    content: bytes
    encoding: str
    text: str  # with its own line ends and byte order mark, and stray bytes as surrogates

    @classmethod
    def of(cls, content: bytes) -> Self:
        encoding = "utf-8" if content.isascii() else _encoding(content)
        try:
            return cls(content, encoding, content.decode(encoding, "surrogateescape"))
        except UnicodeDecodeError:
            raise ToolError(f"The file is in {encoding}, and is damaged. Use the shell.") from None

    @property
    def shown(self) -> str:
        """The text as a model reads it."""
        return _shown(self.text.removeprefix(BOM))

    def find(self, old: str) -> list[re.Match[str]]:
        """Return each occurrence of `old`, whichever line ends the file has there."""
        return list(re.finditer(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))), self.text))

    def replaced(self, spans: Sequence[tuple[int, int]], new: str) -> bytes:
        """Return the file's content with each of `spans` replaced by `new`."""
        parts, done = [], 0
        for start, end in spans:
            near = self.text[start : self.text.find("\n", end) + 1 or None]
            parts += [self.text[done:start], _with_line_ends(new, near if "\n" in near else self.text)]
            done = end
        return self._encoded("".join(parts) + self.text[done:])

    def rewritten(self, new: str) -> bytes:
        """Return the file's content for a whole new text. Each unchanged line keeps its bytes."""
        from difflib import SequenceMatcher

        mark = BOM if self.text.startswith(BOM) else ""
        old, given = _lines(self.text.removeprefix(BOM)), _lines(new.removeprefix(mark))
        lines = []
        for change, start, end, at, to in SequenceMatcher(None, [_shown(line) for line in old], given).get_opcodes():
            was = "".join(old[start:end])
            lines.append(was if change == "equal" else _with_line_ends("".join(given[at:to]), was or self.text))
        return self._encoded(mark + "".join(lines))

    def _encoded(self, text: str) -> bytes:
        if text.count(UNKNOWN) > self.text.count(UNKNOWN) and UNKNOWN in self.shown:
            raise ToolError(f"The file has bytes that are shown as {UNKNOWN}, and would be lost. Patch around them.")
        try:
            if self.text.encode(self.encoding, "surrogateescape") != self.content:
                raise ToolError(f"The file is in {self.encoding}, and cannot be written back exactly. Use the shell.")
            return text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            problem = f"The file is in {self.encoding}, which cannot hold {error.object[error.start]!r}"
            raise ToolError(f"{problem}. Write that as an escape, or leave it out.") from None


def nearest(text: str, wanted: str) -> str:
    """Describe the lines of `text` that are closest to `wanted`, for when there is no exact match."""
    from difflib import get_close_matches

    lines, sought = text.split("\n"), wanted.strip("\n").split("\n")
    bare, sought_bare = (["".join(line.split())[:200] for line in each] for each in (lines, sought))
    places: dict[str, list[int]] = {}
    for at, line in enumerate(bare):
        places.setdefault(line, []).append(at)
    longest = max(sought_bare, key=len)
    closest = {longest: "".join(get_close_matches(longest, bare[:MAX_COMPARED], 1))} if longest not in places else {}
    votes = Counter[int]()  # for each first line, how much of the text would match
    for offset, line in enumerate(closest.get(each, each) for each in sought_bare):
        votes.update({max(at - offset, 0): len(line) for at in places.get(line, ())[:100] if line})
    if not votes:
        return "Nothing like it is there. Read the file, and copy the text exactly."
    ((start, _),) = votes.most_common(1)
    end = start + len(sought)
    lead = "It differs only in white space from" if bare[start:end] == sought_bare else "The nearest is"
    return f"{lead} this, from line {start + 1}:\n" + "\n".join(lines[start:end])[:LONGEST_HINT]


def _encoding(content: bytes) -> str:
    """Return the name of a codec that leaves a byte order mark in the text, so that it is written back as it was."""
    import chardet

    order = "le" if content.startswith(b"\xff\xfe") else "be"
    name = chardet.detect(content)["encoding"] or "ascii"
    return {"ascii": "utf-8", "UTF-8-SIG": "utf-8", "UTF-16": f"utf-16-{order}", "UTF-32": f"utf-32-{order}"}.get(
        name, name
    )


def _shown(text: str) -> str:
    return (text if text.isascii() else re.sub("[\udc80-\udcff]", UNKNOWN, text)).replace("\r\n", "\n")


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _with_line_ends(text: str, sample: str) -> str:
    """Return `text` with CRLF, if most lines of `sample` end in that."""
    return re.sub(r"\r?\n", "\r\n", text) if 2 * sample.count("\r\n") > sample.count("\n") else text
