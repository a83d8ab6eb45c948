"""Compute the geometry of the timeline and the charts, in percent of their frame."""

import math
from collections.abc import Sequence

from msgspec import Struct

from truefleet.records.timeline import Span, Timeline

MIN_PERCENT = 0.3  # percent
MAX_TRACKS = 60


class Bar(Struct):
    start: float
    width: float
    span: Span
    seconds: float
    count: int = 1  # how many spans, too thin to tell apart, this bar merges


class TimelinePlot(Struct, frozen=True):
    tracks: dict[str, list[Bar]]
    left_out: int  # tracks
    ticks: list[tuple[float, float]]  # position and seconds


class Bars(Struct, frozen=True):
    top: float
    bars: list[tuple[float, float]]  # value and height


def timeline(timeline: Timeline, started: float, now: float) -> TimelinePlot:
    """Place the spans on an axis that leaves out the run's pauses."""

    def clock(moment: float) -> float:
        return moment - started - sum(max(min(end, moment) - start, 0) for start, end in timeline.pauses)

    seconds = max([0.001, *(clock(span.end or now) for span in timeline.spans)])
    scale = 100 / seconds
    tracks: dict[str, list[Bar]] = {}
    latest: dict[tuple[str, str, str], Bar] = {}
    for span in timeline.spans:
        lasted = max(clock(span.end or now) - clock(span.start), 0)
        start, width = min(clock(span.start) * scale, 100 - MIN_PERCENT), max(lasted * scale, MIN_PERCENT)
        name = timeline.parts.get(span.actor, span.actor)
        before = latest.get(sort := (name, span.kind, span.outcome))
        if before and span.end and width == MIN_PERCENT and start < before.start + before.width:
            before.width = max(before.width, start + width - before.start)
            before.seconds, before.count = before.seconds + lasted, before.count + 1
        else:
            latest[sort] = Bar(start, width, span, lasted)
            tracks.setdefault(name, []).append(latest[sort])
    step = _round_up(seconds / 5) if seconds < 200 else 60 * _round_up(seconds / 300)
    ticks = [(each * step * scale, each * step) for each in range(6) if each * step * scale < 92]
    return TimelinePlot(dict(list(tracks.items())[:MAX_TRACKS]), max(len(tracks) - MAX_TRACKS, 0), ticks)


def bars(values: Sequence[float]) -> Bars:
    top = 2 * _round_up(max(values) / 2)
    return Bars(top, [(value, max(100 * value / top, bool(value))) for value in values])


def curve(scores: Sequence[float | None]) -> list[tuple[float, float]]:
    """Return the points of a curve through values from 0 to 1."""
    return [(100 * at / (len(scores) - 1), 100 - 100 * each) for at, each in enumerate(scores) if each is not None]


def _round_up(value: float) -> float:
    """Round up to 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(max(value, 0.0001)))
    return next(each * power for each in (1, 2, 5, 10) if each * power >= value)
