"""Build the audit view of a run's record."""

import hmac
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from truefleet.journal.event_text import governed, is_refusal
from truefleet.journal.events import Blocked, Decided, Event
from truefleet.journal.hash_chain import derived_key
from truefleet.journal.pass_rate import PassRate
from truefleet.journal.reader import Reader, decode
from truefleet.records.record import look_up
from truefleet.records.verify import Verification, verifications
from truefleet.workspace.project import Folder

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
ED25519_PUBLIC = b"\xed\x01"  # its multicodec prefix


class AuditEntry(Struct, frozen=True):
    run: str
    seq: int
    time: float
    did: str | None  # of the agent that the event is about
    data: Event
    mac: str
    is_blocked: bool = False  # the rules allowed the call, but a boundary then stopped it

    @property
    def text(self) -> str:
        """The entry as one line, or "" if it is not audited. A blocked call is described by the event after it."""
        return "" if self.is_blocked else governed(self.data)

    @property
    def is_refusal(self) -> bool:
        return is_refusal(self.data)


class Audit(Struct, frozen=True):
    run: str
    entries: list[AuditEntry]
    damage: str | None  # what `verify` finds
    passed: int  # how many tool calls and attempts passed, out of `checked`
    checked: int


def audit(run: str | None = None, *, cwd: Folder = None) -> Audit:
    with look_up(run, cwd) as (reader, record):
        return audit_of(reader, verifications(reader, [record])[0])


def audit_of(reader: Reader, verification: Verification) -> Audit:
    run = verification.run
    key, rate, entries = derived_key(reader.home, "identities"), PassRate(), []
    for row in reader.rows(run):
        event = decode(row)
        rate.add(event)
        agent, engine = getattr(event, "agent", None), getattr(event, "engine", None)
        did = identity(key, f"{agent} on {engine}") if agent and engine else None
        entries.append(AuditEntry(run, row.seq, row.time, did, event, row.mac.hex()))
        if isinstance(event, Blocked):
            _mark_blocked(entries, event)
    return Audit(run, entries, "; ".join(verification.problems) or None, rate.passed, rate.total)


def _mark_blocked(entries: list[AuditEntry], blocked: Blocked) -> None:
    """Mark the matching call's entry as blocked, so that it is not shown as allowed."""
    call = (blocked.agent, blocked.engine, blocked.tool, blocked.subject)
    for at in reversed(range(len(entries))):
        event = entries[at].data
        if isinstance(event, Decided) and (event.agent, event.engine, event.tool, event.subject) == call:
            entries[at] = replace(entries[at], is_blocked=True)
            return


@cache
def identity(key: bytes, name: str) -> str:
    """Return a `did:key` that is stable across this installation's runs. Only the journal's key is stored."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    private = Ed25519PrivateKey.from_private_bytes(hmac.digest(key, name.encode(), "sha256"))
    number, digits = int.from_bytes(ED25519_PUBLIC + private.public_key().public_bytes_raw()), ""
    while number:
        number, digit = divmod(number, 58)
        digits = BASE58[digit] + digits
    return f"did:key:z{digits}"
