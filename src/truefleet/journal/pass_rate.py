"""Track how often agents' actions pass our checks, and how fast the failures burn the error budget."""

from collections import deque

from truefleet.journal.events import Alerted, Blocked, Decided, Event, Gated, Scored

COUNTED = frozenset((Blocked, Decided, Scored, Gated))
OBJECTIVE = 0.95
WINDOW, MIN_CHECKS = 20, 10  # checks
ALERTS = (5, 2)  # times the failure rate that the objective allows


class PassRate:
    def __init__(self) -> None:
        self.passed = self.total = 0
        self._recent: deque[bool] = deque(maxlen=WINDOW)
        self._level = 0

    def add(self, event: Event) -> Alerted | None:
        """Count an event, and return an alert if the burn rate has just reached a higher level."""
        if type(event) not in COUNTED:  # most are not, and every event comes here
            return None
        if type(event) is Blocked and self._recent:  # its call was counted as passed
            self.passed -= 1
            self._recent[-1] = False
            return None
        if type(event) is Decided:
            has_passed = event.action != "deny"
        elif type(event) is Scored:
            has_passed = event.outcome == "success"
        elif type(event) is Gated:
            has_passed = not event.problems
        else:
            return None
        self.passed += has_passed
        self.total += 1
        self._recent.append(has_passed)
        if len(self._recent) < MIN_CHECKS or self.passed == self.total:
            return None
        rate = sum(self._recent) / len(self._recent)
        burn = round((1 - rate) / (1 - OBJECTIVE), 6)
        before, self._level = self._level, next((at for at in ALERTS if burn >= at), 0)
        return Alerted(self._level, rate) if self._level > before else None
