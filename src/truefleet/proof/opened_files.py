"""Learn which of the project's source files read or load which of its files, from the hooks for Python and Node."""

import functools
import os
import shlex
from pathlib import Path

from truefleet.proof.runners.base import Trace, read
from truefleet.workspace.room import Room

MAX_PAIRS = 10_000
_LOG = "opened"


def script(room: Room, reports: Path) -> str:
    """Return shell code that turns the recording on."""
    root, log = shlex.quote(f"{room.seen_root}{os.sep}"), shlex.quote(str(reports / _LOG))
    return f"export TRUEFLEET_ROOT={root} TRUEFLEET_OPENED={log}\n"


def recorded(trace: Trace) -> tuple[tuple[str, str], ...]:
    """Return pairs of a source file and a file that it read or loaded, both relative to the project's root."""
    paths = read(trace.folder / _LOG).split("\0")
    pairs = list(dict.fromkeys(zip(paths[::2], paths[1::2], strict=False)))[:MAX_PAIRS]
    relative = functools.cache(trace.relative)
    # A user that is linked from outside the project is left out, since an empty one stands for the runner.
    return tuple(sorted((relative(user), relative(path)) for user, path in pairs if relative(user) or not user))
