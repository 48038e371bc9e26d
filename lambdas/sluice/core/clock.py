"""Time as an argument, so that tests can move it."""

import time as system
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from sluice.core.errors import SluiceError


class OutOfTime(SluiceError):
    """The invocation is about to end. The work so far is kept."""


@dataclass(frozen=True)
class Clock:
    time: Callable[[], float] = system.time
    sleep: Callable[[float], None] = system.sleep

    def now(self) -> datetime:
        return datetime.fromtimestamp(self.time(), UTC)


@dataclass(frozen=True)
class Deadline:
    seconds_left: Callable[[], float] = lambda: float("inf")

    def check(self, needed: float = 0) -> None:
        if self.seconds_left() <= needed:
            raise OutOfTime("the invocation's deadline is near")


NO_DEADLINE = Deadline()
