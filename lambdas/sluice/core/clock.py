"""The clock and the deadline, which are passed as arguments so that tests can control them."""

import time as system
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from sluice.core.errors import SluiceError


class OutOfTime(SluiceError):
    """The invocation is about to end. The work so far is kept."""


@dataclass(frozen=True)
class Clock:
    """Tells the time, and sleeps."""

    time: Callable[[], float] = system.time
    sleep: Callable[[float], None] = system.sleep

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time(), UTC)


@dataclass(frozen=True)
class Deadline:
    """The time left in an invocation. `check` raises OutOfTime unless more than `needed` seconds remain."""

    seconds_left: Callable[[], float] = lambda: float("inf")

    def check(self, needed: float = 0) -> None:
        if self.seconds_left() <= needed:
            raise OutOfTime("the invocation's deadline is near")


NO_DEADLINE = Deadline()
