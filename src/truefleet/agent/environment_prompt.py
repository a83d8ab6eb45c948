"""Describe the command environment to an agent: the system, the programs and the network."""

import os
import shutil
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from truefleet.agent.prompts import prompt
from truefleet.core.text import some

if TYPE_CHECKING:  # a question needs no sandbox, and the import takes time
    from truefleet.workspace.room import Room

# The programs that models most often try. An agent can find any other with `command -v`.
PROGRAMS = (
    "python python3 pytest uv poetry pdm tox node npm pnpm yarn bun deno go cargo java mvn gradle ruby bundle php "
    "dotnet make cmake gcc clang git rg jq curl"
)


def is_open(room: "Room") -> bool:
    """Return whether commands have unrestricted network access."""
    return room.network or room.sandbox.name == "none"


@lru_cache(16)
def _programs(path: str, _copy: Path) -> list[str]:
    """Return the usual programs on `path`. They are looked for once for each copy."""
    return [name for name in PROGRAMS.split() if shutil.which(name, path=path)]


def describe_environment(room: "Room", hosts: tuple[str, ...], *, is_worker: bool) -> str:
    """Describe the room. `hosts` are those that the owner has allowed."""
    programs = _programs(room.env.get("PATH", os.defpath), room.root)
    reached = [
        *["your vendor and the package registries"] * is_worker,
        *hosts,
        *(f"localhost:{port}" for port in room.services),
    ]
    if is_open(room):
        network = "They have the network."
    elif reached:
        network = f"They have no network, except for {some(reached, 20)}."
    else:
        network = "They have no network, so they can download nothing."
    return prompt("environment", system=os.uname().sysname, programs=", ".join(programs) or "none", network=network)
