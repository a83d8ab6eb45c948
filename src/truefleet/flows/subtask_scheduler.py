"""Run sub-tasks concurrently, each as soon as those that it depends on have finished."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Sequence

from truefleet.core.errors import Paused
from truefleet.core.subtasks import Subtask


async def run_concurrently(parts: Sequence[Subtask], work: Callable[[Subtask], Awaitable[None]], width: int) -> None:
    """Run `work` on each part, `width` at a time.

    A part that pauses blocks only those that depend on it. The pause is raised once the rest have finished.
    """
    present = {part.index for part in parts}
    waiting = {part.index: len(present.intersection(part.after)) for part in parts}
    followers = defaultdict(list)
    for part in parts:
        for index in part.after:
            followers[index].append(part)
    ready = deque(part for part in parts if not waiting[part.index])
    pauses: list[Paused] = []
    busy = 0

    def start_workers() -> None:
        nonlocal busy
        while ready and busy < width:
            busy += 1
            group.create_task(run_ready_parts(ready.popleft()))

    async def run_ready_parts(part: Subtask | None) -> None:
        nonlocal busy
        while part:
            try:
                await work(part)
            except Paused as pause:
                pauses.append(pause)
            else:
                for follower in followers.pop(part.index, ()):
                    waiting[follower.index] -= 1
                    ready.extend([] if waiting[follower.index] else [follower])
            part = ready.popleft() if ready else None
            start_workers()
        busy -= 1

    try:
        async with asyncio.TaskGroup() as group:
            start_workers()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if pauses:
        raise Paused(*list(dict.fromkeys(reason for pause in pauses for reason in pause.args))[:5])
