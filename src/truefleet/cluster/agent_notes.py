"""Send agents' notes with a job, and bring back what the job adds to them."""

from collections.abc import Mapping
from pathlib import Path

from truefleet.tools.notes import REMOTE_SCRATCHPAD, NoteBoard


def read(run_folder: Path, scratchpad: NoteBoard | None = None) -> dict[str, bytes]:
    found = {file.stem: file for file in run_folder.glob("notes/*.jsonl")}
    found |= {REMOTE_SCRATCHPAD: scratchpad.file} if scratchpad else {}
    return {name: file.read_bytes() if file.exists() else b"" for name, file in found.items()}


def added(run_folder: Path, given: Mapping[str, bytes]) -> dict[str, bytes]:
    return {name: new for name, notes in read(run_folder).items() if (new := notes[len(given.get(name, b"")) :])}


def extend(run_folder: Path, boards: Mapping[str, bytes], scratchpad: NoteBoard | None = None) -> None:
    """Append notes to the boards. Adding the same notes twice changes nothing."""
    for name, notes in boards.items():
        board = (
            scratchpad if scratchpad and name == REMOTE_SCRATCHPAD else NoteBoard.of_run(run_folder, Path(name).name)
        )
        board.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with board.file.open("ab") as file:
            file.write(notes)
