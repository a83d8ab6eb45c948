"""Pass steering messages to a live run from another process. The run reads them at its next step."""

import os
import time
from pathlib import Path

from truefleet.core.atomic_write import replace_file

CACHE_SECONDS = 0.01
STOP_FILE = "stop"  # in the run's folder; the run stops once it is there


def write(run_folder: Path, text: str) -> None:
    replace_file(run_folder / "steering" / f"{time.time_ns()}.txt", text.encode())


class SteeringReader:
    """Reads steering messages through a short cache, because many turns ask at every step."""

    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder
        self._messages: list[str] = []
        self._cached_until = 0.0

    def messages(self) -> list[str]:
        if (now := time.monotonic()) > self._cached_until:
            self._messages, self._cached_until = read(self._folder), now + CACHE_SECONDS
        return self._messages


def read(run_folder: Path) -> list[str]:
    """Return all steering messages so far, oldest first."""
    if not os.access(folder := f"{run_folder}/steering", os.F_OK):  # the usual case, and `glob` costs ten times more
        return []
    return [file.read_text(encoding="utf-8") for file in sorted(Path(folder).glob("*.txt"))]
