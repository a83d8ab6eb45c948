"""Store claims about a project, and work out whether each is still valid."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Literal

from msgspec import Struct

from truefleet.core.errors import UsageError
from truefleet.core.home import state_dir
from truefleet.core.options import Tier
from truefleet.core.text import printable
from truefleet.journal.hash_chain import Chain
from truefleet.journal.reader import Reader
from truefleet.knowledge.location import Location
from truefleet.knowledge.memory import Claim, Memory, Source, id_of
from truefleet.knowledge.text_search import search

Status = Literal[
    "verified",  # the journal holds its evidence, and its files are as they were
    "inferred",  # likewise, but long ago
    "asserted",  # a person says so
    "pending",  # it depends on a change that has not been applied
    "stale",  # a file that it depends on has changed
    "candidate",  # no run has confirmed it for too long
    "archived",
    "unverified",  # its record is gone from the journal, or was altered
]
ON_RECORD: tuple[Status, ...] = ("verified", "inferred")
USABLE: tuple[Status, ...] = (*ON_RECORD, "asserted")


class ClaimStatus(Struct, frozen=True):
    claim: Claim
    status: Status


def is_on_record(source: Source) -> bool:
    """Return whether the journal holds the claim's evidence, in a record that is intact as a whole."""
    with Reader(state_dir()) as reader:
        rows = reader.rows(source.run)
    if source.event >= len(rows) or Chain(state_dir(), source.run).damage(rows):
        return False
    return rows[source.event].mac.hex() == source.signature


class Claims:
    def __init__(self, place: Location) -> None:
        self.place = place
        self.memory = Memory(place)

    def all(self, query: str = "") -> list[ClaimStatus]:
        claims = self.memory.all(Claim)
        if query:
            claims = [claims[match.at] for match in search(query, [("", claim.text) for claim in claims])]
        return list(self.weigh(claims))

    def weigh(self, claims: Iterable[Claim]) -> Iterator[ClaimStatus]:
        blob, is_recorded = cache(self.place.blob), cache(is_on_record)

        def status(claim: Claim) -> Status:
            if claim.shelf in ("candidate", "archived"):
                return "candidate" if claim.shelf == "candidate" else "archived"
            if (now := {path: blob(path) for path in claim.files}) != claim.files:
                return "pending" if now == claim.before else "stale"
            if not claim.source:
                return "asserted"
            return "unverified" if not is_recorded(claim.source) else "inferred" if claim.shelf else "verified"

        return (ClaimStatus(claim, status(claim)) for claim in claims)

    def note(self, text: str, files: Sequence[str] = (), sensitivity: Tier = "high") -> Claim:
        """Store a person's own claim. It depends on `files`, which are paths from the project's root."""
        if not (text := " ".join(printable(text).split())):
            raise UsageError("The note is empty. Say what agents should know.")
        blobs = {path: self.place.blob(path) for path in files}
        if missing := [path for path, blob in blobs.items() if not blob]:
            raise UsageError(f"{missing[0]} is not a file of the project. Check its path.")
        claim = Claim(id=id_of(text), tier=sensitivity, time=time.time(), kind="note", text=text, files=blobs)
        self.memory.put(claim)
        return claim

    def forget(self, name: str) -> None:
        if not (found := [claim for claim in self.memory.all(Claim) if claim.id == name]):
            raise UsageError(f"There is no claim {name!r}. `truefleet knowledge claims` lists them.")
        self.memory.drop(*found)
