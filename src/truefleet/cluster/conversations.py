"""Send a conversation with the job that continues it, and bring back what the job adds.

A model's conversation is in the run's journal. A coding CLI's is a folder of its own files, which the run stores as one
file without reading it. An ACP agent's is not sent: it is the agent's whole home folder, which can hold credentials
that we do not know of.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from truefleet.agent.conversation import Transcript
from truefleet.agent.prompts import prompt
from truefleet.cluster import secret_masking
from truefleet.core import images
from truefleet.core.atomic_write import replace_file
from truefleet.engines.acp.home import regular_files
from truefleet.engines.cli_sessions import Session, folder_of
from truefleet.engines.coding_cli import CodingCli
from truefleet.flows.context import RunContext, Turn
from truefleet.workspace.copy import discard

LARGEST_SESSION = 64 << 20  # bytes; after a larger one, the next turn starts a new conversation


class PackedSession(Struct, frozen=True):
    """A coding CLI's conversation."""

    key: str  # of the turn on its engine, which names the folder
    cwd: str  # where the CLI worked
    files: dict[bytes, bytes]  # by relative path
    is_external: bool  # so its prompts were scrubbed in full


def earlier_turn(run: RunContext, engine: str, follows: str) -> Turn | None:
    """Return the turn `follows` with its whole conversation, if a job on `engine` may continue it.

    A conversation that took place on this machine stays here, since it can quote ignored files.
    """
    turn = run.earlier_turn(follows) if follows else None
    if not (turn and turn.is_remote and turn.engine == engine):
        return None
    whole = run.conversation(engine, follows)
    transcript = Transcript(tuple(whole.messages), "", whole.tokens, whole.is_flagged) if whole.messages else None
    return Turn(engine, "", "", None, 0, transcript=transcript, steers=turn.steers, worker_key=turn.worker_key)


def images_in(message: Struct, known: Mapping[str, bytes] = {}) -> dict[str, bytes]:
    """Return the stored images that a message names, except the `known` ones."""
    names = images.named_in(msgspec.msgpack.encode(message)) - known.keys()
    return {name: content for name in sorted(names) if (content := images.content_of(name))}


def keep_images(sent: Mapping[str, bytes]) -> None:
    for content in sent.values():
        with suppress(ValueError):  # a model is then sent the message without the image
            images.keep(content)


def save_session(run_folder: Path, key: str, session: PackedSession | None) -> None:
    """Store the conversation that the latest job for the turn `key` left."""
    if session:
        replace_file(_file(run_folder, key), msgspec.msgpack.encode(session))
    else:
        _file(run_folder, key).unlink(missing_ok=True)


def saved_sessions(run_folder: Path, keys: list[str]) -> tuple[PackedSession, ...]:
    found = []
    for key in keys:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            found.append(msgspec.msgpack.decode(_file(run_folder, key).read_bytes(), type=PackedSession))
    return tuple(found)


def _file(run_folder: Path, key: str) -> Path:
    return folder_of(run_folder, key).with_suffix(".packed")


class CliSessions:
    """Packs and unpacks a coding CLI's conversations for one job on a worker."""

    def __init__(self, cli: CodingCli, run_folder: Path, cwd: Path, *, is_external: bool) -> None:
        self.cli = cli
        self.run_folder = run_folder
        self.cwd = str(cwd)
        self.is_external = is_external

    def pack(self, key: str) -> PackedSession | None:
        """Pack the conversation of the turn `key`, with the worker's login masked in it.

        Return None if there is no conversation, or if it is unreadable or too large.
        """
        folder = folder_of(self.run_folder, key)
        try:
            Session(folder).note.unlink(missing_ok=True)  # it holds for this worker only
            names = list(regular_files(folder))
            if Path("id") not in names or sum((folder / name).stat().st_size for name in names) > LARGEST_SESSION:
                return None
            files = {bytes(name): (folder / name).read_bytes() for name in names}
        except OSError:
            return None
        login = self.cli.login_store().read() if self.cli.login else None
        session = PackedSession(key, self.cwd, files, self.is_external)
        return secret_masking.masked(session, secret_masking.tokens_in(login or b""))

    def unpack(self, session: PackedSession) -> None:
        """Put a conversation where its turn would have left it. If that fails, the CLI starts a new one."""
        if self.is_external and not session.is_external:  # we cannot scrub a CLI's own files
            return
        folder = folder_of(self.run_folder, session.key).resolve()
        try:
            for name, content in session.files.items():
                if (path := (folder / os.fsdecode(name)).resolve()).is_relative_to(folder):
                    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    path.write_bytes(content)
            if session.cwd != self.cwd:
                self.cli.move_session(Session(folder).files, session.cwd, self.cwd)
                Session(folder).note.write_text(f"\n\n{prompt('moved')}", encoding="utf-8")
        except OSError:
            discard(folder)
