"""What a command did to a set of sources."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from botocore.exceptions import ClientError

from sluice.aws.errors import describe_error
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError

R = TypeVar("R")


@dataclass
class Summary:
    files: int = 0
    bytes: int = 0  # Of those files, as stored.
    skipped: int = 0
    objects: int = 0  # Written by a route.
    tally: Tally = field(default_factory=Tally)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    quarantined_before: int = 0  # In the skipped files.

    def count(self, size: int, tally: Tally) -> None:
        self.files += 1
        self.bytes += size
        self.tally.add(tally)
        self.tally.quarantine, self.tally.hours = [], []  # Both would grow with the number of files.


def result_or_error(work: Callable[[], R], place: str) -> R | SluiceError:
    """One source's trouble, such as being archived or forbidden, does not stop the others."""
    try:
        return work()
    except (SluiceError, ClientError, OSError) as error:
        if isinstance(error, SluiceError) and place in str(error):
            return error
        return SluiceError(f"{place}: {describe_error(error)}")
