"""One source object: read, route, store, and write the receipt."""

import threading
from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from sluice.core.clock import NO_DEADLINE, Clock, Deadline, OutOfTime
from sluice.core.concurrency import read_ahead
from sluice.core.counts import Tally
from sluice.core.layout import quarantine_folder
from sluice.core.records import PlacedBatch
from sluice.engine.job import Routing
from sluice.formats.framing import batches, rest_of_file
from sluice.formats.inflate import inflate
from sluice.sinks import Sink
from sluice.sinks.firehose import FirehoseSink, Stream
from sluice.sinks.objects import ObjectSink
from sluice.sinks.quarantine import Quarantine
from sluice.state.leases import Busy, Lease, LeasePolicy
from sluice.state.receipts import Receipt, Receipts
from sluice.storage import Source, Storage, Store
from sluice.tenants.producers import UNRESTRICTED, ProducerPermissions
from sluice.tenants.whitelist import Whitelist

MAX_QUARANTINED = 1_000_000  # For one source. A few kilobytes of gzip can hold a billion empty records.
_READ_AHEAD_BYTES = 4 * 2**20
_LIGHT_BYTES = 2 * 2**20  # Inflated. Heavier sources take turns, or threads would multiply the peak memory.


class Paused(OutOfTime):
    """The attempt ran out of time through no fault of the source, and can go on at once."""


class Outcome(NamedTuple):
    receipt: Receipt
    skipped: bool  # It was finished before.


@dataclass(frozen=True)
class Pipeline:
    storage: Storage
    dest: Store
    routing: Routing
    stream: Stream | None = None  # Without one, lines are written straight to `dest`.
    clock: Clock = field(default_factory=Clock)
    deadline: Deadline = NO_DEADLINE
    terms: LeasePolicy = field(default_factory=LeasePolicy)
    outlets: Callable[[Source], tuple[Sink, Quarantine]] | None = None  # In place of the tenants' folders.
    producer_permissions: ProducerPermissions = UNRESTRICTED
    heavy_turn: AbstractContextManager[object] = field(default_factory=threading.Lock)

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.dest)

    def process(self, source: Source, whitelist: Whitelist, *, late: bool = False) -> Outcome:
        """Returns only once the receipt is finished. A `late` attempt starts with little time left."""
        claim = Lease.take(self.receipts, self.clock, self.terms, self._blank_receipt(source, whitelist))
        if isinstance(claim, Receipt):
            return Outcome(claim, skipped=True)
        receipt, start = claim.receipt, claim.receipt.read
        source = source.as_first_read(receipt.source)
        try:
            with ExitStack() as until_stored:
                keep = (lambda position: position >= start) if start else None
                routed = self.route(source, set(receipt.pinned), keep, until_stored)
                if self.stream:  # It is called all along, where objects are written once a chunk.
                    routed = read_ahead(routed, lambda each: each.batch.size, _READ_AHEAD_BYTES)
                for stored in self.store(source, up_to_quarantine_limit(routed, receipt.quarantined)):
                    claim.advance(stored)
            return Outcome(claim.finish(), skipped=False)
        except Busy:
            raise
        except BaseException as error:
            paused = isinstance(error, OutOfTime) and (late or claim.progressed)
            with suppress(Exception):  # If the claim cannot be given back, it expires.
                claim.release(counts=not paused)
            if paused:
                raise Paused(f"{source.url} will go on from record {receipt.read}") from None
            raise

    def route(
        self,
        source: Source,
        pairs: Set[str],
        keep: Callable[[int], bool] | None = None,
        turn: ExitStack | None = None,
    ) -> Iterator[PlacedBatch]:
        """The source's records, or those whose position `keep` accepts, batch by batch.

        With `turn`, a heavy source waits for any other, and the next waits until `turn` is closed.
        """
        with self.storage.open(source) as file:
            content = inflate(file)
            if turn and content.size > _LIGHT_BYTES:
                turn.enter_context(self.heavy_turn)
            for batch in batches(enumerate(self.routing.frames(content))):
                self.deadline.check()
                yield self.routing.route(batch.only(keep) if keep else batch, source, pairs)

    def store(self, source: Source, stream: Iterable[PlacedBatch]) -> Iterator[Tally]:
        """Yields a tally of the records since the last one, each time that all of them are stored."""
        (sink, quarantine), tally = (self.outlets or self._tenant_outlets)(source), Tally()

        def flush() -> Iterator[Tally]:
            sink.flush()
            tally.add(quarantine.flush())
            if tally.read:
                yield tally

        for routed in stream:
            for folder, lines in routed.folders.items():
                sink.add(folder, lines)
            quarantine.add(routed.rejects)
            tally.add(routed.tally)
            if sink.is_due(ends_chunk=routed.batch.ends_chunk):
                yield from flush()
                tally = Tally()
        yield from flush()

    def store_all(self, source: Source, stream: Iterable[PlacedBatch]) -> Tally:
        """For work that keeps no checkpoint."""
        total = Tally()
        for stored in self.store(source, stream):
            total.add(stored)
        return total

    def _tenant_outlets(self, source: Source) -> tuple[Sink, Quarantine]:
        objects = ObjectSink(self.dest, source.id)
        sink = FirehoseSink(self.stream, objects, self.deadline, self.clock) if self.stream else objects
        return sink, Quarantine(source, self.dest, quarantine_folder(source.id))

    def _blank_receipt(self, source: Source, whitelist: Whitelist) -> Receipt:
        return Receipt(
            source=self.producer_permissions.applied_to(source),
            settings=self.routing.settings,
            whitelist=whitelist.version,
            pinned=tuple(sorted(whitelist.pairs)),
            buffer_seconds=self.stream.buffer_seconds if self.stream else 0,
        )


def up_to_quarantine_limit(stream: Iterable[PlacedBatch], quarantined: int = 0) -> Iterator[PlacedBatch]:
    for routed in stream:
        if quarantined >= MAX_QUARANTINED and (positions := [*routed.batch.records, *routed.batch.rejects]):
            note = rest_of_file(f"the limit of {MAX_QUARANTINED:,} quarantined records was reached")
            yield PlacedBatch(routed.batch, {}, {min(positions): note}, Tally())
            return
        quarantined += len(routed.rejects)
        yield routed


def count_only(stream: Iterator[PlacedBatch]) -> Tally:
    """What storing it would count."""
    total = Tally()
    for routed in stream:
        total.add(
            replace(
                routed.tally, read=routed.tally.read + len(routed.rejects), quarantined=len(routed.rejects)
            )
        )
    return total
