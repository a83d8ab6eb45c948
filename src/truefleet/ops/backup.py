"""Back up and restore the fleet's files and our own state.

A backup is a folder with the same location and layout as Fleet's, so Fleet's backups can be restored too.
"""

import contextlib
import json
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from truefleet.app.secrets_to_scrub import known_secrets, redactors
from truefleet.config import settings, variables
from truefleet.core import fleet_config
from truefleet.core.atomic_write import replace_file
from truefleet.core.errors import EngineError, UsageError
from truefleet.core.home import config_dir, state_dir
from truefleet.journal import run_totals
from truefleet.journal.reader import Reader
from truefleet.ops import openclaw
from truefleet.ops.backup_secrets import with_live_secrets, without_secrets
from truefleet.privacy.scrubber import placeholders
from truefleet.workspace.project import Project

T = TypeVar("T")
FORMAT = 1
MANIFEST, HISTORY, JOURNAL = "manifest.json", "truefleet/history.json", "truefleet/journal.db"
AUTH_FILE = "auth-profiles.json"


class BackupLocation(NamedTuple):
    """A file to back up. On restore a `config` is merged, and a `log` never overwritten. A `secret` is opt-in."""

    name: str  # in the backup
    live: Path
    kind: Literal["config", "text", "log", "secret", "auth", "journal"]


class Backup(Struct, frozen=True):
    path: str
    files: list[str]
    holds_secrets: bool
    notes: list[str]


class RestoreStep(Struct, frozen=True):
    name: str
    path: str
    action: Literal["create", "replace", "merge", "same", "keep"]
    note: str = ""


class Restore(Struct, frozen=True):
    backup: str
    steps: list[RestoreStep]
    applied: bool


def backups() -> list[Path]:
    """Return the backups, oldest first."""
    return sorted(filter(Path.is_dir, _folder().glob("[0-9]*")))


def backup(*, include_secrets: bool = False, include_auth: bool = False) -> Backup:
    options = settings.resolve(None, {})
    scrub = redactors(known_secrets(Project.find(Path()), options), options).for_owner.text
    wanted = {"secret": include_secrets, "journal": include_secrets, "auth": include_auth}
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    files, notes = [HISTORY], []
    with tempfile.TemporaryDirectory(dir=_folder(), prefix=".") as name, Reader(state_dir()) as reader:
        draft = Path(name, "draft")
        draft.mkdir(mode=0o700)
        replace_file(draft / HISTORY, msgspec.json.encode(run_totals.export(reader.db)))
        for place in _locations(None):
            if place.live.is_file() and wanted.get(place.kind, True):
                try:
                    content = _journal(reader, Path(name)) if place.name == JOURNAL else place.live.read_bytes()
                    keeps_secrets = include_secrets or place.kind == "auth"
                    replace_file(draft / place.name, content if keeps_secrets else _cleaned(place, content, scrub))
                    files.append(place.name)
                except (ValueError, EngineError):
                    notes.append(
                        f"{place.live} is left out: its secrets cannot be told apart. --include-secrets saves it."
                    )
        replace_file(draft / MANIFEST, msgspec.json.encode({"format": FORMAT}))
        for folder in filter(Path.is_dir, draft.rglob("*")):
            folder.chmod(0o700)
        while (final := _folder() / time.strftime("%Y%m%d-%H%M%S")).exists():
            time.sleep(0.1)
        draft.rename(final)
    return Backup(str(final), files, include_secrets or include_auth, notes)


def restore(name: str | None = None, *, apply: bool = False) -> Restore:
    """Plan the restore of a backup, by default the latest. With `apply`, carry it out.

    A file that is replaced is first kept beside it, as NAME.before-restore.
    """
    variables.load_env_files()
    folder = _find_backup(name)
    places = [place for place in _locations(folder) if (folder / place.name).is_file()]
    planned = [(place, *_plan(place, (folder / place.name).read_bytes())) for place in places]
    steps, history = [step for _, step, _ in planned], None
    if (folder / HISTORY).is_file():
        history = _read(folder / HISTORY, run_totals.Export)
        steps.append(RestoreStep(HISTORY, str(state_dir()), "merge", "The log, trust and spend gain what they lack"))
    for place, step, content in planned if apply else ():
        if step.action == "replace":
            replace_file(place.live.with_name(f"{place.live.name}.before-restore"), place.live.read_bytes(), 0o600)
        if step.action in ("create", "replace"):
            replace_file(place.live, content)
    if history and apply:
        with Reader(state_dir()) as reader:
            run_totals.restore(reader.db, history)
    return Restore(str(folder), steps, apply)


def _folder() -> Path:
    return Path.home() / ".fleet/backups"


def _locations(saved: Path | None) -> Iterator[BackupLocation]:
    """Yield the files to back up. Those with variable names are looked up in the backup `saved`, if it is given."""

    def found(within: str, live: Path, pattern: str) -> Iterator[tuple[str, Path]]:
        root = saved / within if saved else live
        for file in sorted(root.glob(pattern)):
            yield f"{within}/{file.relative_to(root)}", live / file.relative_to(root)

    yield BackupLocation("fleet-config.json", fleet_config.place("FLEET_CONFIG"), "config")
    yield BackupLocation("log.jsonl", fleet_config.place("FLEET_LOG"), "log")
    yield BackupLocation("state/sitrep.json", fleet_config.place("FLEET_STATE_DIR") / "sitrep.json", "log")
    yield from (
        BackupLocation(*each, "text") for each in found("adapters", fleet_config.place("FLEET_ADAPTERS_DIR"), "*.sh")
    )
    for name in ("openclaw.json", "cron/jobs.json"):
        yield BackupLocation(name, openclaw.home() / name, "config")
        yield from (BackupLocation(*each, "config") for each in found("profiles", Path.home(), f".openclaw-*/{name}"))
    for within, root, pattern in (
        ("auth", openclaw.home(), "agents/*/agent"),
        ("profiles", Path.home(), ".openclaw-*/agents/*/agent"),
    ):
        yield from (BackupLocation(*each, "auth") for each in found(within, root, f"{pattern}/{AUTH_FILE}"))
    for name in (settings.SETTINGS, settings.GOVERNANCE):
        yield BackupLocation(f"truefleet/{name}", config_dir() / name, "text")
    yield BackupLocation("truefleet/env", config_dir() / "env", "secret")
    yield from (BackupLocation(*each, "journal") for each in found("truefleet", state_dir(), "heads/[!.]*"))
    yield BackupLocation("truefleet/journal.key", state_dir() / "journal.key", "journal")
    yield BackupLocation(JOURNAL, state_dir() / "journal.db", "journal")


def _journal(reader: Reader, scratch: Path) -> bytes:
    """Return a consistent snapshot of the journal, even while it is being written."""
    with contextlib.closing(sqlite3.connect(scratch / "journal.db")) as copy:
        reader.db.backup(copy)
    return (scratch / "journal.db").read_bytes()


def _cleaned(place: BackupLocation, content: bytes, scrub: Callable[[str], str]) -> bytes:
    if place.kind == "config":
        return _encoded(without_secrets(openclaw.parse(content), scrub))
    lines = content.decode(errors="replace").splitlines(keepends=True)
    return "".join(scrub("".join(lines[at : at + 1000])) for at in range(0, len(lines), 1000)).encode()


def _plan(place: BackupLocation, saved: bytes) -> tuple[RestoreStep, bytes]:
    live = place.live.read_bytes() if place.live.is_file() else None
    content, missing, skip_reason = saved, list[str](), ""
    if place.kind == "config":
        try:
            saved_config = openclaw.parse(saved)
        except ValueError as error:
            raise UsageError(f"{place.name} in this backup is damaged ({error}). Restore another.") from None
        try:
            live_config = None if live is None else openclaw.parse(live)
        except ValueError:
            live_config = None  # treat a broken config as missing; its tokens stay in the .before-restore copy
        merged = with_live_secrets(saved_config, live_config, missing)
        content = live if live and merged == live_config else saved if merged == saved_config else _encoded(merged)
    elif place.kind == "journal" and (state_dir() / "journal.db").exists():
        skip_reason = "This machine has a journal of its own"
    elif place.kind in ("log", "secret", "auth") and live is not None:
        skip_reason = "The live one is newer"
    elif place.kind == "text" and placeholders(saved.decode(errors="replace")):
        skip_reason = "" if live is None else "The backup lacks secrets that the live one may hold"
        missing.append("the values marked [[...]]")
    if content == live:
        return RestoreStep(place.name, str(place.live), "same"), content
    if skip_reason:
        return RestoreStep(place.name, str(place.live), "keep", skip_reason), content
    note = f"Not in the backup, so fill in: {', '.join(missing)}" if missing else ""
    return RestoreStep(place.name, str(place.live), "create" if live is None else "replace", note), content


def _find_backup(name: str | None) -> Path:
    made = backups()
    candidates = [_folder() / name, Path(name)] if name else made[-1:]
    if not (folder := next(filter(Path.is_dir, candidates), None)):
        remedy = (
            f"The latest are {', '.join(each.name for each in made[-5:])}" if made else "`truefleet backup` makes one"
        )
        raise UsageError(f"There is no backup {f'{name!r} ' * bool(name)}in {_folder()}. {remedy}.")
    if (folder / MANIFEST).is_file() and _read(folder / MANIFEST, dict[str, int]).get("format", 0) > FORMAT:
        raise UsageError(f"{folder} was made by a newer truefleet. Upgrade this one.")
    return folder


def _read(file: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(file.read_bytes(), type=kind)
    except ValueError as error:
        raise UsageError(f"{file} is damaged ({error}). Restore another backup.") from None


def _encoded(config: object) -> bytes:
    return (json.dumps(config, indent=2) + "\n").encode()
