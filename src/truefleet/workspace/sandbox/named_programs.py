"""Find the programs that the user's own command names by absolute path, so that the sandbox can allow them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from truefleet.workspace.sandbox.toolchains import installation

# The word after one of these is a program too. Any other argument is data, and is not made readable.
LAUNCHER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl|env|exec|time|timeout|nice|then|else|do|\.|source")
SKIPPED_WORD = re.compile(r"-.*|\w+=.*|[\d.]+[smh]?")  # flags, assignments and durations


def named_programs(command: str, never: Sequence[Path] = ()) -> list[Path]:
    """Return the existing programs that `command` names, with what they need to run, except under `never`."""
    files = (Path(word) for word in _programs(command) if word.startswith("/") and os.path.isfile(word))  # noqa: PTH113
    allowed = [file for file in files if not any(file.resolve().is_relative_to(folder) for folder in never)]
    return [path for file in allowed for path in (file, *(installation(file) if os.access(file, os.X_OK) else ()))]


def _programs(command: str) -> Iterator[str]:
    words = shlex.shlex(command, posix=True, punctuation_chars=";|&()\n")
    words.whitespace, words.whitespace_split, words.commenters = " \t", True, ""
    is_program = True
    try:
        for word in words:
            if not word.strip(words.punctuation_chars):
                is_program = True
            elif is_program and not SKIPPED_WORD.fullmatch(word):
                yield word
                is_program = bool(LAUNCHER.fullmatch(word.rpartition("/")[2]))
    except ValueError:
        return  # a here-document may hold a lone quote
