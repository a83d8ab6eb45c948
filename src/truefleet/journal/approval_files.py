"""Pass a person's answer to a run from another process, through a file."""

import hashlib
from pathlib import Path

import msgspec

from truefleet.core.atomic_write import replace_file

ASKS = "it asks (give your answer as the note): "  # prefixes a question that needs text, not a yes or a no
LONGEST_QUESTION = 2000


class Answer(msgspec.Struct, frozen=True):
    is_allowed: bool
    note: str = ""  # the agent is told this

    @property
    def words(self) -> str:
        return self.note or ("Yes." if self.is_allowed else "No.")


def answer_file(run_folder: Path, key: str) -> Path:
    return run_folder / "answers" / hashlib.sha256(key.encode()).hexdigest()[:16]


def write(run_folder: Path, key: str, answer: Answer) -> None:
    replace_file(answer_file(run_folder, key), msgspec.json.encode(answer))


def read(run_folder: Path, key: str) -> Answer | None:
    file = answer_file(run_folder, key)
    return msgspec.json.decode(file.read_bytes(), type=Answer) if file.exists() else None
