"""Read the numbers in the summary of a runner whose results we cannot read one by one."""

import re
from collections import Counter

SKIPPED = r"skip(?:s|ped)?|ignored|pending|omissions|omitted|disabled|excluded|incomplete"
_RAN = r"tests?|examples?|runs|specs?|cases?|scenarios?|passed|passing|successes"
_FAILED = r"failed|failures?|failing"
_EXPECTED = re.compile(r"(?i)\b(expected|known|allowed) fail\w*|\bfail\w* as expected")
_LAST_LINES = 5  # earlier numbers may be what the tests themselves printed


def counts(output: str) -> Counter[str]:
    """Return the numbers of tests that ran or were skipped, by the runner's word for them."""
    return _counts(output, f"{_RAN}|{SKIPPED}")


def failures(output: str) -> int:
    """Return the number of failures in the last line that counts any, or none, at the end of `output`."""
    lines = [_EXPECTED.sub("", line) for line in output.splitlines() if line.strip()][-_LAST_LINES:]
    for line in reversed(lines):
        found = _counts(line, f"{_RAN}|{SKIPPED}|{_FAILED}")
        if numbers := [number for word, number in found.items() if re.fullmatch(_FAILED, word)]:
            return max(numbers)
    return 0


def _counts(output: str, words: str) -> Counter[str]:
    found: Counter[str] = Counter()
    for pattern in (
        rf"(?i)\b(?P<word>{words})(?: run)? *[:=] *(?P<number>\d+)\b",
        rf"(?i)(?<![\w.#/-])(?P<number>\d+) (?P<word>{words})\b(?! *[:=] *\d)",
    ):
        for each in re.finditer(pattern, output):
            word = each["word"].lower()
            plural = f"{word}s" if word in ("test", "example", "spec", "case", "scenario") else word
            found[plural] += int(each["number"])
        output = re.sub(pattern, "", output)
    return found
