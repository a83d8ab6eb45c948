"""Enforce timeouts that do not count time spent suspended, by Ctrl-Z or by a sleeping machine."""

import asyncio
import contextlib
from functools import lru_cache
from typing import Any

TICK_SECONDS = 1.0


class _Ticker:
    """Counts down an event loop's timeouts with one timer, which costs less than a timer for each."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._next_tick: float | None = None
        self.left: dict[asyncio.Timeout, float] = {}  # seconds, as of the next tick

    def add(self, timeout: asyncio.Timeout, seconds: float) -> None:
        now = self._loop.time()
        if self._next_tick is None:
            self._next_tick = now + TICK_SECONDS
            self._loop.call_at(self._next_tick, self._tick)
        until_tick = max(self._next_tick - now, 0)
        if seconds > until_tick:
            self.left[timeout] = seconds - until_tick
        else:
            timeout.reschedule(now + seconds)

    def _tick(self) -> None:
        left, self.left, self._next_tick = self.left, {}, None
        for timeout, seconds in left.items():
            self.add(timeout, seconds)


_ticker_of = lru_cache(1)(_Ticker)


class RunningTimeout:
    """Times out like `asyncio.timeout`, but counts ticks, so that a long suspension costs at most one tick."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._timeout = asyncio.Timeout(None)
        self._ticker = _ticker_of(asyncio.get_running_loop())

    async def __aenter__(self) -> None:
        await self._timeout.__aenter__()
        if self._seconds is not None:
            self._ticker.add(self._timeout, self._seconds)

    async def __aexit__(self, *error: Any) -> None:
        self._ticker.left.pop(self._timeout, None)
        await self._timeout.__aexit__(*error)


async def ends_within(future: "asyncio.Future[None]", seconds: float | None) -> bool:
    """Wait for `future` without cancelling it, and return whether it ended in time."""
    with contextlib.suppress(TimeoutError):
        async with RunningTimeout(seconds):
            await asyncio.wait([future])
    return future.done()
