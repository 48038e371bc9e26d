"""Taking a source, keeping its place, and giving it back, each by one conditional write of its receipt."""

import os
import socket
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sluice.core.clock import Clock
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.state.receipts import LeaseHolder, Receipt, Receipts, StoredReceipt
from sluice.storage import Conflict

SAVE_EVERY_SECONDS = 30
LEASE_DURATION = timedelta(minutes=5)  # For a worker with no fixed end. Each save renews it.


class Busy(SluiceError):
    """Another worker has the source."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class Stalled(SluiceError):
    """Attempt after attempt has left the checkpoint where it was."""


@dataclass(frozen=True)
class LeasePolicy:
    """How a worker holds its claims. The defaults suit a command that a person runs."""

    until: float | None = None  # When the worker is sure to have ended.
    max_stalls: int | None = None


class Lease:
    def __init__(
        self, receipts: Receipts, clock: Clock, terms: LeasePolicy, receipt: Receipt, tag: str | None
    ):
        self._receipts, self._clock, self._terms = receipts, clock, terms
        self._token = uuid.uuid4().hex
        self._tag = tag
        self.receipt = receipt
        self.progressed = False
        receipt.stalls += 1  # Counted ahead, since a worker that is killed cannot count it afterwards.
        self._save()

    @classmethod
    def take(cls, receipts: Receipts, clock: Clock, terms: LeasePolicy, blank: Receipt) -> "Lease | Receipt":
        """A claim on `blank`'s source, or its receipt if it is finished."""
        try:
            return cls(receipts, clock, terms, replace(blank), None)  # Most sources are new.
        except Busy:
            if not (stored := receipts.get(blank.source.id)):
                raise
        receipt, url = stored.receipt, blank.source.url
        if receipt.finished:
            return receipt
        if receipt.holder and (wait := _seconds_held(receipt.holder, clock)) > 0:
            raise Busy(f"{url} is claimed by another worker for {wait:.0f} more seconds", wait)
        if terms.max_stalls and receipt.stalls >= terms.max_stalls:
            raise Stalled(f"{url} made no progress in {receipt.stalls} attempts")
        if receipt.settings.framing != blank.settings.framing:
            receipt = replace(blank, source=receipt.source)  # The checkpoint counts something else.
        receipt.settings = receipt.settings.mixed_with(blank.settings)
        receipt.buffer_seconds = max(receipt.buffer_seconds, blank.buffer_seconds)
        return cls(receipts, clock, terms, receipt, stored.tag)

    def advance(self, stored: Tally) -> None:
        """Moves the checkpoint past records whose lines and quarantine entries are all stored."""
        self.receipt.add(stored)
        self.receipt.stalls, self.progressed = 0, True
        if self._clock.time() - self._saved_at >= SAVE_EVERY_SECONDS:
            self._save()

    def finish(self) -> Receipt:
        finished = replace(self.receipt, finished=self._clock.now(), holder=None, stalls=0, pinned=())
        self._put(finished)
        return finished

    def release(self, *, counts: bool) -> None:
        """Saves the checkpoint for the next attempt. One that had no fair chance is not counted."""
        stalls = self.receipt.stalls if counts else max(self.receipt.stalls - 1, 0)
        self._put(replace(self.receipt, holder=None, stalls=stalls))

    def _save(self) -> None:
        if self._terms.until:
            holder = LeaseHolder(self._token, datetime.fromtimestamp(self._terms.until, UTC))
        else:  # Name the process, so that a rerun need not wait out the lease of a dead one.
            holder = LeaseHolder(
                self._token, self._clock.now() + LEASE_DURATION, socket.gethostname(), os.getpid()
            )
        self._put(replace(self.receipt, holder=holder))
        self._saved_at = self._clock.time()

    def _put(self, receipt: Receipt) -> None:
        try:
            self._tag = self._receipts.put(receipt, self._tag)
        except Conflict:
            raise Busy(f"{receipt.source.url} was taken by another worker") from None


def reset_attempts(receipts: Receipts, source_id: str) -> None:
    """Gives a dead-lettered source its attempts back, for when its message returns."""
    match receipts.get(source_id):
        case StoredReceipt(receipt, tag) if receipt.stalls:
            receipts.put(replace(receipt, stalls=0), tag)


def _seconds_held(holder: LeaseHolder, clock: Clock) -> float:
    if holder.pid and holder.host == socket.gethostname():
        try:
            os.kill(holder.pid, 0)  # Signal 0 only asks whether the process exists.
        except ProcessLookupError:
            return 0
        except PermissionError:
            pass
    return (holder.until - clock.now()).total_seconds()
