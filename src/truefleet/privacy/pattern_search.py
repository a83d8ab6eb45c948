"""Prepare a text for cheap literal searches, and compile the rules' patterns on first use.

A pattern is tried only where a literal is found, and its repeats are bounded or possessive, so time is linear. A
repeated group is made atomic, as `(?>(?:X)*)`, because Python before 3.11.5 matches a possessive group wrongly.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any

Span = tuple[int, int]
Found = tuple[Span, str]  # a span, and the kind of data in it

LONG = 20  # characters: no machine-made token is shorter
_WORTH_AN_IMPORT = 20_000  # characters
_SHAPES = bytes(ord("a" if bytes([byte]).isalnum() or byte in b"_-" else " ") for byte in range(256))
CLASSES = bytes.maketrans(bytes([*range(48, 58), *range(65, 91), *range(97, 123)]), b"0" * 10 + b"A" * 26 + b"a" * 26)


@cache
def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.ASCII)


def places(text: str, *literals: str) -> list[int]:
    found = []
    for literal in filter(text.__contains__, literals):
        at = -len(literal)
        while (at := text.find(literal, at + len(literal))) >= 0:
            found.append(at)
    return found


class Literals:
    """Tells which of many literals an ASCII text holds.

    One pass of RE2 costs a thirtieth of a search for each. It is loaded once enough text has come to repay its import.
    """

    def __init__(self, literals: Iterable[str]) -> None:
        self._literals = tuple(dict.fromkeys(literals))
        self._searched = 0

    def found_in(self, text: str) -> list[str]:
        self._searched += len(text)
        if self._searched < _WORTH_AN_IMPORT:
            return list(filter(text.__contains__, self._literals))
        return [self._literals[index] for index in sorted(self._set.Match(text) or ())]

    @cached_property
    def _set(self) -> Any:
        import re2  # type: ignore[import-untyped]

        literals = re2.Set.SearchSet()
        for literal in self._literals:
            literals.Add(re2.escape(literal))
        literals.Compile()
        return literals


class Scan:
    def __init__(self, text: str) -> None:
        self.text = text
        self.ascii = text.encode("ascii", "replace")  # one byte a character, so that offsets agree
        self.lower = self.ascii.lower().decode()
        self.shapes = self.ascii.translate(_SHAPES)
        # A table has separators, commas with no space after them, or SQL's VALUES. Code and prose usually have none.
        self.may_hold_table = (
            "|" in text or "\t" in text or ";" in text or text.count(",") > text.count(", ") or "values" in self.lower
        )

    def word(self, at: int) -> Span:
        """Return the run of letters, digits, dashes and underscores around `at`, up to 64 characters each way."""
        floor, ceiling = max(at - 64, 0), min(at + 64, len(self.text))
        end = self.shapes.find(b" ", at, ceiling)
        return max(self.shapes.rfind(b" ", floor, at) + 1, floor), end if end >= 0 else ceiling

    def long_words(self) -> Iterator[Span]:
        end = 0
        while (start := self.shapes.find(b"a" * LONG, end)) >= 0:
            end = self.shapes.find(b" ", start)
            end = end if end >= 0 else len(self.text)
            yield start, end

    def before(self, at: int, reach: int) -> str:
        """Return up to `reach` characters of the line before `at`, in lower case."""
        return self.lower[max(at - reach, 0) : at].rpartition("\n")[2]

    def after(self, at: int, reach: int) -> str:
        return self.lower[at : at + reach].partition("\n")[0]
