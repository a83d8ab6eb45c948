import asyncio
import time

import pytest

from truefleet.core import clock


async def test_time_during_which_we_do_not_run_is_not_counted(monkeypatch):
    monkeypatch.setattr(clock, "TICK_SECONDS", 0.001)
    async with clock.RunningTimeout(0.2):
        time.sleep(0.3)  # as if stopped
        await asyncio.sleep(0.001)
    with pytest.raises(TimeoutError):
        async with clock.RunningTimeout(0.01):
            await asyncio.sleep(60)


async def test_timeouts_that_share_the_ticker_end_in_the_order_of_their_limits(monkeypatch):
    monkeypatch.setattr(clock, "TICK_SECONDS", 0.01)
    ended = []

    async def wait(seconds):
        assert not await clock.ends_within(asyncio.Future(), seconds)
        ended.append(seconds)

    await asyncio.gather(*map(wait, (0.085, 0, 0.035)))
    assert ended == [0, 0.035, 0.085]
