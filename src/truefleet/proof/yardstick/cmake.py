"""Separate the commands of a `CMakeLists.txt` that declare tests from those that build the product."""

import difflib
import re

_COMMAND_START = re.compile(rb"(?m)^(?=[ \t]*\w+[ \t]*\()")
_CONTROL = re.compile(rb"(?i)\s*(end)?(if|else|elseif|foreach|while|function|macro|option)\s*\(")
_DECLARES = re.compile(rb"(?i)\s*\w*(?<![a-z])g?tests?(?![a-z])\w*\s*\(")  # such as `add_test`, or the project's own
_MENTIONS = re.compile(rb"(?i)[^#]*(?<![a-z])tests?(?![a-z])")


def graft(host: bytes, donor: bytes) -> bytes:
    """Return the host's build with the donor's declarations of tests."""
    ours, theirs = _COMMAND_START.split(host), _COMMAND_START.split(donor)
    kept: list[bytes] = []
    for kind, start, end, other_start, other_end in difflib.SequenceMatcher(None, ours, theirs, False).get_opcodes():
        own, other = ours[start:end], theirs[other_start:other_end]
        # An edit to a test program's sources may only add a file of the product. A whole new program is a test.
        pattern = _DECLARES if kind == "replace" else _MENTIONS
        is_about_tests = all(pattern.match(each) and not _CONTROL.match(each) for each in (*own, *other))
        kept += other if is_about_tests else own
    return b"".join(kept)
