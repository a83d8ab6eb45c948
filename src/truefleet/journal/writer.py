"""Write one run's events."""

import contextlib
import hmac
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Self

import msgspec

from truefleet.core.errors import StorageError, UsageError
from truefleet.core.result import Result
from truefleet.core.text import printable
from truefleet.journal import database, file_lock, run_totals
from truefleet.journal.bill import Bill
from truefleet.journal.events import Billed, Closed, Event, Opened
from truefleet.journal.hash_chain import Chain, derived_key
from truefleet.journal.pass_rate import PassRate
from truefleet.journal.reader import Reader, decode

Observer = Callable[[Event], None]
on_behalf_of: ContextVar[object] = ContextVar("on_behalf_of")  # the task for which another task is adding events
INSERT = "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)"
_encode = msgspec.json.Encoder().encode


class Journal:
    """Writes one run's events, and holds its lease until closed. `history` holds earlier writers' events.

    The values of `secrets` are never stored. Each is replaced by a marker, which a later writer that knows the value
    turns back into it.
    """

    def __init__(self, reader: Reader, run: str, observer: Observer | None, secrets: Iterable[str]) -> None:
        self.run = run
        self.folder = reader.folder(run)
        self.observe: Observer = observer or (lambda _: None)
        self.history: list[Event] = []
        self.bill = Bill()
        self.reader = reader
        self._pass_rate = PassRate()
        self._pending: list[Event] = []
        self._rows: list[tuple[str, int, float, str, bytearray, bytearray]] = []
        self._count, self._mac = 0, b""
        with database.stored(reader.home):
            self._chain = Chain(reader.home, run)
            key = derived_key(reader.home, "markers")
            values = sorted((msgspec.json.encode(printable(value))[1:-1] for value in secrets), key=len, reverse=True)
            self._markers = {
                value: b"[[KEPT_%s]]" % hmac.digest(key, value, "sha256")[:8].hex().encode() for value in values
            }
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            held = file_lock.take(self.folder / "lease")
        if held is None:
            raise UsageError(f"Run {run} is still going. Follow it with `truefleet watch {run}`, or `kill` it.")
        self._lease = held

    @classmethod
    def create(
        cls,
        reader: Reader,
        opened: Opened,
        observer: Observer | None = None,
        secrets: Iterable[str] = (),
        *,
        first_result: Callable[[str], Result] | None = None,
    ) -> Self:
        """Record a new run. `first_result` maps the run's id to a result, which is stored with the first event."""
        while (reader.home / "heads" / (run := os.urandom(4).hex())).exists():
            pass
        journal = cls(reader, run, observer, secrets)
        with journal.exclusive():
            journal.add(msgspec.structs.replace(opened, run=run, previous="".join(reader.ids(limit=1))))
            if first_result:
                journal.add(Closed(first_result(run)))
            reader.db.execute("INSERT INTO runs (id, project) VALUES (?, ?)", [run, opened.project])
            journal._chain.seal(0, b"")
        return journal

    @classmethod
    def reopen(cls, reader: Reader, run: str, observer: Observer | None = None, secrets: Iterable[str] = ()) -> Self:
        journal = cls(reader, run, observer, secrets)
        rows = reader.rows(run)
        if damage := journal._chain.damage(rows):
            journal._lease.close()
            raise StorageError(f"The record of run {run} cannot be trusted ({damage}). Start a new run.")
        journal.history = [decode(row._replace(body=journal._unmasked(row.body))) for row in rows]
        for event in journal.history:
            journal._pass_rate.add(event)
        journal.bill = Bill(journal.history)
        journal._count, journal._mac = len(rows), rows[-1].mac
        for call in list(journal.bill.open.elements()):  # the last writer died before these were answered
            journal.add(Billed.lost(call))
        journal.commit()
        return journal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lease.close()

    @property
    def head(self) -> str:
        return f"{self._count}:{self._mac.hex()}"

    def add(self, event: Event) -> None:
        """Queue an event, to be stored by the next `commit`."""
        now, kind, body = time.time(), type(event).__name__.lower(), _encode(event)
        stored = event
        if self._markers and body != (body := self.masked(body)):
            with contextlib.suppress(msgspec.DecodeError):  # the sums across runs must hold no key either
                stored = msgspec.json.decode(body, type=type(event))
        self._mac = self._chain.link(self._mac, self._count, now, kind, body)
        self._pending.append(stored)
        # sqlite3 looks for an adapter for each `bytes`, and not for a `bytearray`.
        self._rows.append((self.run, self._count, now, kind, bytearray(body), bytearray(self._mac)))
        self._count += 1
        self.bill.add(event)
        self.observe(event)
        if alert := self._pass_rate.add(event):
            self.add(alert)

    def masked(self, content: bytes) -> bytes:
        for value, marker in self._markers.items():
            content = content.replace(value, marker)
        return content

    def _unmasked(self, body: bytes) -> bytes:
        for value, marker in self._markers.items():
            body = body.replace(marker, value)
        return body

    def commit(self, *events: Event, sync: bool = False) -> None:
        """Store the pending events and `events`. They survive `kill -9`, and with `sync` also a power cut."""
        for event in events:
            self.add(event)
        if not sync:
            if self._pending:
                with self.exclusive():
                    pass
            return
        db = self.reader.db
        with database.stored(self.reader.home):
            db.execute("PRAGMA synchronous = FULL")
            with self.exclusive():
                pass
            db.execute("PRAGMA synchronous = NORMAL")
            self._chain.seal(self._count, self._mac)

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        """Open a transaction that excludes other writers, and store the pending events at its end."""
        db = self.reader.db
        try:
            db.execute("BEGIN IMMEDIATE")
            with db:
                yield
                db.executemany(INSERT, self._rows)
                run_totals.update(db, self.run, time.time(), self._pending)
        except (sqlite3.Error, OSError) as error:
            raise database.failure(self.reader.home, error) from error
        self._pending, self._rows = [], []
