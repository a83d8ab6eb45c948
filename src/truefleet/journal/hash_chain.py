"""Sign a run's events with a keyed hash chain. The head is stored separately, so that truncation shows."""

import hashlib
import hmac
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

PRUNED = "pruned: its record was deleted with `runs prune`"
_pack = struct.Struct(">qd32s16s").pack


class Row(NamedTuple):
    seq: int
    time: float
    kind: str
    body: bytes
    mac: bytes


class Chain:
    def __init__(self, home: Path, run: str) -> None:
        self.run = run
        self.head = home / "heads" / run
        self._draft = self.head.with_name(f".{run}")
        self._keyed = hashlib.blake2b(f"{run}\n".encode(), key=_key(home), digest_size=32)

    def link(self, previous: bytes, seq: int, time: float, kind: str, body: bytes) -> bytes:
        mac = self._keyed.copy()
        mac.update(_pack(seq, time, previous, kind.encode()) + body)
        return mac.digest()

    def seal(self, count: int, mac: bytes) -> None:
        """Store the chain's head. Sync the events first, or a power cut would look like tampering."""
        self.head.parent.mkdir(mode=0o700, exist_ok=True)
        self._replace_head(self._head_content(count, mac), sync=count > 0)

    def mark_pruned(self) -> None:
        """Mark the run as pruned, so that its deletion does not look like tampering."""
        self._replace_head(self._head_content(0, b"pruned"), sync=False)

    def _replace_head(self, seal: bytes, *, sync: bool) -> None:
        """Replace the head atomically. The run's lease is held, so one draft name suffices and drafts never pile up."""
        _write(self._draft, seal, sync=sync)
        self._draft.replace(self.head)

    def forget(self) -> None:
        """Remove the head of a run that was killed, or hit a full disk, before its first event was stored."""
        self._draft.unlink(missing_ok=True)
        if self.is_blank:
            self.head.unlink()

    @property
    def is_blank(self) -> bool:
        """Whether the head is still the one written just before the first event."""
        return self.head.exists() and self.head.read_bytes() == self._head_content(0, b"")

    @property
    def is_pruned(self) -> bool:
        return self.head.exists() and self.head.read_bytes() == self._head_content(0, b"pruned")

    def _head_content(self, count: int, mac: bytes) -> bytes:
        return f"{count} {self.link(mac, count, 0, 'head', b'').hex()}\n".encode()

    def damage(self, rows: Sequence[Row]) -> str | None:
        """Return what is wrong with the record, or None if it is intact."""
        if self.is_pruned:
            return PRUNED
        if not rows:
            return "deleted: the journal holds none of its events"
        macs = [b""]
        for seq, row in enumerate(rows):
            if row.seq != seq:
                return f"deleted: event {seq} is missing"
            if row.mac != self.link(macs[-1], *row[:4]):
                return f"altered: event {seq} ({row.kind}) does not match its signature"
            macs.append(row.mac)
        if not self.head.exists():
            return "deleted: its head is missing, so a cut tail would not show"
        head = self.head.read_bytes()
        count = int(digits) if (digits := head.partition(b" ")[0]).isdigit() else 0
        if count > len(rows):
            return f"truncated: {count} events were sealed and {len(rows)} are left"
        if head != self._head_content(count, macs[count]):
            return "altered: its head does not match its events"
        return None


def derived_key(home: Path, purpose: str) -> bytes:
    return hmac.digest(_key(home), f"for {purpose}".encode(), "sha256")


def _key(home: Path) -> bytes:
    if not (path := home / "journal.key").exists():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            _write(draft, os.urandom(32), sync=True)
            path.hardlink_to(draft)  # if two processes race, the first key wins
        except FileExistsError:
            pass
        finally:
            draft.unlink(missing_ok=True)
    return path.read_bytes()


def _write(draft: Path, content: bytes, *, sync: bool) -> None:
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        if sync:
            file.flush()
            os.fsync(file.fileno())
