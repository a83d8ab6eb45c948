"""The sub-tasks of a `fuse`, and the order that their dependencies allow."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from truefleet.core.errors import UsageError
from truefleet.core.options import Text

MAX_PARTS = 20_000


class SubtaskInput(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    task: Text
    agent: str | None = None  # a persona; if None, one is matched to the task
    id: str | int | None = None  # by default its number, from 1
    after: str | int | tuple[str | int, ...] | None = None


class Subtask(Struct, frozen=True, array_like=True):
    """A validated sub-task."""

    index: int
    id: str
    task: str
    agent: str
    after: tuple[int, ...]  # indexes

    @property
    def lane(self) -> str:
        return f"part{self.index + 1}"


class FuseShape(Struct, frozen=True, omit_defaults=True):
    mode: Literal["fuse", "fanout", "verify-loop"] = "fuse"
    parts: tuple[Subtask, ...] = ()  # none means that a planner makes them
    items: int = 0
    writes: bool = False


def checked(given: object) -> tuple[Subtask, ...]:
    """Validate a list of sub-tasks, each given as a mapping, a `SubtaskInput` or a string."""
    if isinstance(given, Sequence) and len(given) > MAX_PARTS:
        raise UsageError(f"There are {len(given):,} sub-tasks, and the limit is {MAX_PARTS:,}. Split them into runs.")
    try:
        listed = msgspec.convert(given, list[SubtaskInput | Text], from_attributes=True)
    except msgspec.ValidationError as error:
        form = 'Give a JSON list of {"task", "agent"?, "id"?, "after"?}'
        raise UsageError(f"The sub-tasks are malformed: {error}. {form}.") from None
    subtasks = [SubtaskInput(each) if isinstance(each, str) else each for each in listed]
    if not subtasks:
        raise UsageError("The list of sub-tasks is empty. Give at least one.")
    indexes: dict[str, int] = {}
    for index, each in enumerate(subtasks):
        if indexes.setdefault(name := str(index + 1 if each.id is None else each.id), index) != index:
            raise UsageError(f"Two sub-tasks have the id {name!r}. Give each its own.")
    parts = []
    for (name, index), each in zip(indexes.items(), subtasks, strict=True):
        after = map(str, each.after if isinstance(each.after, tuple) else () if each.after is None else (each.after,))
        try:
            parts.append(
                Subtask(index, name, each.task, each.agent or "", tuple({indexes[other]: 0 for other in after}))
            )
        except KeyError as error:
            raise UsageError(f"Sub-task {name!r} comes after {error}, which is no sub-task's id.") from None
    waves(parts)
    return tuple(parts)


def waves(parts: Sequence[Subtask]) -> list[list[Subtask]]:
    """Group sub-tasks into waves, each of which depends only on earlier waves."""
    if not any(part.after for part in parts):
        return [list(parts)]
    import graphlib

    order = graphlib.TopologicalSorter({part.index: part.after for part in parts})
    try:
        order.prepare()
    except graphlib.CycleError as error:
        cycle = " -> ".join(parts[index].id for index in error.args[1][:10])
        raise UsageError(f"The sub-tasks wait for each other in a cycle: {cycle}. Take one `after` out.") from None
    found = []
    while ready := sorted(order.get_ready()):
        found.append([parts[index] for index in ready])
        order.done(*ready)
    return found
