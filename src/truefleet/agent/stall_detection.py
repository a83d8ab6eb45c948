"""Detect a model that makes no progress, so that its turn ends within a few calls."""

import re
from collections.abc import Sequence

from truefleet.core.chat import ToolCall

WARNING_REPEATS = 2
MAX_REPEATS = 4
MAX_REFUSED = 3
MAX_CUT_OFF = 3
VARYING = r"\d+\.\d+ ?m?s\b|\d\d:\d\d:\d\d|0x[\da-f]{6,}|with id [\da-f]{8}"  # durations, times, addresses and our ids


class Progress:
    def __init__(self) -> None:
        self._seen: dict[int, int] = {}  # each call with its result, and its latest place among the results
        self._results = 0
        self._repeats = 0  # replies in a row whose calls and results were all seen before in this turn
        self._refused = 0  # replies in a row whose calls were all refused
        self._cut_off = 0

    def note(self, calls: Sequence[ToolCall], results: Sequence[str], *, is_refused: bool, is_cut_off: bool) -> None:
        self._refused = self._refused + 1 if is_refused else 0
        self._cut_off += is_cut_off
        if not calls:
            self._repeats = 0
            return
        if any(call.name == "shell_output" and "waitSeconds" in call.arguments for call in calls):
            self._repeats = -1  # waiting for a quiet command is not a repeat
        steps = {
            hash((call.name, call.arguments, _without_varying(call, result))): place
            for place, (call, result) in enumerate(zip(calls, results, strict=True), self._results)
        }
        self._repeats = self._repeats + 1 if steps.keys() <= self._seen.keys() else 0
        self._seen |= steps
        self._results += len(calls)

    def keep_latest(self, count: int) -> None:
        """Forget the results that the model no longer sees. Asking for one of those again is not a repeat."""
        self._seen = {step: place for step, place in self._seen.items() if place >= self._results - count}

    @property
    def needs_warning(self) -> bool:
        return self._repeats == WARNING_REPEATS

    @property
    def why_stuck(self) -> str:
        if self._refused >= MAX_REFUSED:
            return f"it is stuck: the calls of {self._refused} replies in a row were all refused"
        if self._repeats >= MAX_REPEATS:
            return f"it is going round in circles: {self._repeats} replies in a row only repeated earlier calls"
        if self._cut_off >= MAX_CUT_OFF:
            return f"{self._cut_off} of its replies were cut off at the length limit"
        return ""


def _without_varying(call: ToolCall, result: str) -> str:
    """Return a command's output without what differs on each run."""
    return re.sub(VARYING, "", result) if '"command"' in call.arguments else result
