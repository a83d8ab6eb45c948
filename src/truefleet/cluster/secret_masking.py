"""Find secrets in what is about to be sent, and keep a worker's own secrets from reaching the run."""

import re
from collections.abc import Mapping
from typing import TypeVar

import msgspec
from msgspec import Struct

from truefleet.privacy.env_secrets import given_values
from truefleet.workspace.diff import Diff
from truefleet.workspace.object_store import Store

S = TypeVar("S", bound=Struct)
_TOKEN_FIELD = r"(?i)(token|key|^access|^refresh)$"


def secrets_in_message(message: object, secrets: Mapping[str, str]) -> dict[str, str]:
    encoded = msgspec.msgpack.encode(message)
    return {value: name for value, name in secrets.items() if _bytes(value) in encoded}


def secrets_in_tree(store: Store, tree: str, secrets: Mapping[str, str]) -> dict[str, str]:
    """Return the secrets that a file of `tree` holds."""
    lines = {value: _bytes(max(value.splitlines(), key=len)) for value in secrets}
    if not lines:
        return {}
    search = ("grep", "--no-color", "--text", "-h", "-F", "-f", "-", tree)
    found = store.git().attempt(*search, stdin=b"\n".join(lines.values())).stdout
    return {value: secrets[value] for value, text in lines.items() if text in found}


def written(store: Store, before: str | None, after: str | None, secrets: Mapping[str, str]) -> list[str]:
    """Return the names of secrets newly written to a file. A coding CLI holds its key, and could write it."""
    if not (before and after and secrets) or after == before:
        return []
    change = Diff(store, before, after)
    found = secrets_in_message(list(change.read(each.after for each in change.changes).values()), secrets)
    return sorted(found[value] for value in found.keys() - secrets_in_tree(store, before, found).keys())


def tokens_in(login: bytes) -> dict[str, str]:
    """Map the secrets in a coding CLI's login, which is JSON, to their names."""
    fields = re.findall(r'"(\w+)"\s*:\s*"([^"\\]+)"', login.decode(errors="replace"))
    return given_values(("TOKEN" if re.search(_TOKEN_FIELD, name) else name, value) for name, value in fields)


def masked(message: S, secrets: Mapping[str, str]) -> S:
    """Mask the secrets in a message. Each mask is as long as its secret, as the encoding requires."""
    if not (found := secrets_in_message(message, secrets)):
        return message
    encoded = msgspec.msgpack.encode(message)
    for value in sorted(found, key=len, reverse=True):
        secret, mask = _bytes(value), f"[[{found[value]}]]".encode("ascii", "replace")
        encoded = encoded.replace(secret, mask.ljust(len(secret), b"*")[: len(secret)])
    return msgspec.msgpack.decode(encoded, type=type(message))


def _bytes(value: str) -> bytes:
    return value.encode(errors="surrogateescape")
