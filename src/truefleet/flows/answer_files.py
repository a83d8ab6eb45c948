"""Write sub-tasks' full answers to files, in batches, which costs less CPU than writing them one by one."""

import os
from pathlib import Path

from truefleet.core.errors import StorageError

MAX_FILES, MAX_BYTES = 250, 1 << 20  # held in memory at most. The journal has them, so a crash loses none
FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


class Artifacts:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = str(folder)
        self._waiting: dict[str, bytes] = {}
        self._size = 0

    def put(self, name: str, content: bytes) -> str:
        """Queue a file for the next `flush`, and return its path."""
        self._waiting[path := f"{self._folder}/{name}.md"] = content
        self._size += len(content)
        if len(self._waiting) >= MAX_FILES or self._size >= MAX_BYTES:
            self.flush()
        return path

    def flush(self) -> None:
        waiting, self._waiting, self._size = self._waiting, {}, 0
        for path, content in waiting.items():
            file = os.open(path, FLAGS, 0o666)  # a fraction of the cost of `open`
            try:
                if os.write(file, content) < len(content):
                    raise StorageError(f"No space left for {path}.")
            finally:
                os.close(file)
