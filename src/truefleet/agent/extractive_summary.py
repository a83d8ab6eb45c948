"""Shorten an answer without a model, by choosing which of its passages to keep. The conclusion has priority."""

import re
from array import array
from bisect import bisect_right

from truefleet.core.code_fences import FENCE, fence_lines

Span = tuple[int, int]

# Compiled on first use. Every repeat is bounded or possessive, which keeps a scan linear.
LABEL = (
    r"[^a-z\n|+\"']{0,12}+(?:(?:executive|final|overall|in|my|our|key|short|the) )?"
    r"(?:(?P<ruling>conclusions?|verdict|recommend(?:ations?|ed)|tl;?dr|bottom line|decision)"
    r"|summary|answer|takeaways?)"
)
# A heading need only begin with a label. Elsewhere a label is set off by a colon or the like, or has a line to itself.
LABEL_END = r"(?(hashes)\b|(?:(?<=dr)\b|[*_ ]{0,3}+(?:[:,\u2014]|- |\r?$)))"
HEADING = rf"(?mi)^ {{0,3}}+(?:(?P<hashes>#{{1,6}}+)[ \t])?(?:(?P<label>{LABEL}{LABEL_END})|(?(hashes)|(?!)))"
MAX_HEADINGS = 40
SHORTEST_FOR_COUNTS = 400  # below this limit, a gap's marker omits the character count


def summarise(text: str, limit: int) -> str:
    """Return at most `limit` characters of `text`, in their original order, with each gap marked."""
    if len(text) <= limit:
        return text
    excerpt = _Excerpt(text.rstrip(), limit)
    whole = (0, len(excerpt.text))
    conclusions, headings = _outline(excerpt)
    for start, end in conclusions:
        share = limit * 3 // 4 // len(conclusions)
        if end - start > share:
            excerpt.keep((start, end), share * 2 // 3)
            excerpt.keep((start, end), share // 3, from_end=True)
        else:
            excerpt.keep((start, end), share)
    if not conclusions:
        excerpt.keep(whole, limit // 2, from_end=True)
    for span in conclusions:
        excerpt.keep(span, limit, is_all_or_none=True)
    excerpt.keep(whole, limit // 6)
    excerpt.keep(whole, limit // 8, from_end=True)
    for span in headings:
        excerpt.keep(span, limit // 4, is_all_or_none=True)
    for span in conclusions:
        excerpt.keep(span, limit)
    excerpt.keep(whole, limit, from_end=True)
    return excerpt.shown or "…"[: max(limit, 0)]


class _Excerpt:
    """The passages kept so far. With gap marks and closed fences, they never exceed the limit."""

    def __init__(self, text: str, limit: int) -> None:
        self.text = text
        self.limit = limit
        self.shown = ""
        self._kept: list[Span] = []
        self._fences = array("q", (line.start() for line in fence_lines(text)))

    def fence_at(self, position: int) -> str:
        """Return the opening fence of the code block that contains `position`, or an empty string."""
        before = bisect_right(self._fences, position - 1)
        line = re.compile(FENCE).match(self.text, self._fences[before - 1]) if before % 2 else None
        return line[1] if line else ""

    def keep(self, span: Span, most: int, *, from_end: bool = False, is_all_or_none: bool = False) -> None:
        """Add as much of `span` as fits, up to `most` characters."""
        length = span[1] - span[0]
        size = min(most, length)
        while size > 0 and (size == length or not is_all_or_none):
            kept = self._with(span if size == length else self._cut(span, size, from_end))
            shown = self._render(kept)
            if len(shown) <= self.limit:
                self._kept, self.shown = kept, shown
                return
            size -= max(min(len(shown) - self.limit, size // 2), size // 16, 1)

    def _cut(self, span: Span, size: int, from_end: bool) -> Span:
        """Take one end of `span`, cut at the strongest break that loses less than half of `size`."""
        start, end = (span[1] - size, span[1]) if from_end else (span[0], span[0] + size)
        middle = start + size // 2
        for stop in ("\n\n", "\n", ". ", " "):
            at = self.text.find(stop, start, middle) if from_end else self.text.rfind(stop, middle + 1, end)
            if at >= 0:
                return (at + len(stop), end) if from_end else (start, at + len(stop.rstrip()))
        return start, end

    def _with(self, new: Span) -> list[Span]:
        """Return the kept spans plus `new`, joined wherever a gap would be shorter than its mark."""
        merged: list[Span] = []
        for start, end in sorted([*self._kept, new]):
            if merged and start - merged[-1][1] <= len(self._gap(0)):
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return merged

    def _render(self, kept: list[Span]) -> str:
        parts, last = [], 0
        for start, end in kept:
            if start > last:
                parts.append(self._gap(start - last))
            parts.append(self._passage(start, end))
            last = end
        if last < len(self.text):
            parts.append(self._gap(len(self.text) - last))
        return "\n".join(parts)

    def _passage(self, start: int, end: int) -> str:
        passage = self.text[start:end].strip("\n")
        if marks := self.fence_at(start):
            passage = f"{marks}\n{passage}"
        fences = list(fence_lines(passage))
        return f"{passage}\n{fences[-1][1]}" if len(fences) % 2 else passage

    def _gap(self, size: int) -> str:
        return f"[... {size} characters left out ...]" if self.limit >= SHORTEST_FOR_COUNTS else "[…]"


def _outline(excerpt: _Excerpt) -> tuple[list[Span], list[Span]]:
    """Find the first and last ruling, the first and last summary, and the first headings, outside code blocks.

    A conclusion under a heading runs to the next heading of its rank, and one after a mere label to any heading.
    """
    text = excerpt.text
    first: dict[bool, Span] = {}
    last: dict[bool, Span] = {}
    headings: list[Span] = []
    start, rank, is_ruling = 0, 0, False  # of the conclusion that is being read, if it has a rank

    def close(end: int) -> None:
        last[is_ruling] = (start, end)
        first.setdefault(is_ruling, (start, end))

    for mark in re.finditer(HEADING, text):
        at, level = mark.start(), len(mark["hashes"] or "")
        if excerpt.fence_at(at):
            continue
        if rank and (mark["label"] or level <= rank):
            close(at)
            rank = 0
        if mark["label"]:
            start, rank, is_ruling = at, level or 6, bool(mark["ruling"])
        elif len(headings) < MAX_HEADINGS:
            end = text.find("\n", at)
            headings.append((at, end if end >= 0 else len(text)))
    if rank:
        close(len(text))
    return sorted({*first.values(), *last.values()}), headings
