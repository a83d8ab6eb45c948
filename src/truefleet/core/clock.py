"""Enforce timeouts that do not count time spent suspended, by Ctrl-Z or by a sleeping machine."""

import asyncio
import contextlib
from typing import Any

TICK_SECONDS = 1.0


class RunningTimeout:
    """Times out like `asyncio.timeout`, but counts ticks, so that a long suspension costs at most one tick."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._timeout = asyncio.Timeout(None)
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        if self._seconds is not None:
            self._tick(self._seconds)

    async def __aexit__(self, *error: Any) -> None:
        if self._timer:
            self._timer.cancel()
        await self._timeout.__aexit__(*error)

    def _tick(self, left: float) -> None:
        loop = asyncio.get_running_loop()
        if left > 0:
            step = min(left, TICK_SECONDS)
            self._timer = loop.call_later(step, self._tick, left - step)
        else:
            self._timeout.reschedule(loop.time())


async def ends_within(future: "asyncio.Future[None]", seconds: float | None) -> bool:
    """Wait for `future` without cancelling it, and return whether it ended in time."""
    with contextlib.suppress(TimeoutError):
        async with RunningTimeout(seconds):
            await asyncio.wait([future])
    return future.done()
