"""Lines that Firehose accepted and then filed under its error prefix go to their proper folders."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from functools import cache, partial

from msgspec.structs import replace

from sluice.audit.delivered import DeliveredLine
from sluice.core.counts import Tally
from sluice.core.fingerprint import Fingerprint
from sluice.core.records import BadRecord, Batch, Lines, PlacedBatch, Reject
from sluice.formats.firehose_errors import failed_lines
from sluice.formats.framing import Frames
from sluice.formats.inflate import Content
from sluice.formats.protobuf.schema import Schema
from sluice.state.receipts import HEALING, Receipts
from sluice.storage import Source


@dataclass(frozen=True)
class HealingRouting:
    schema: Schema
    receipts: Receipts

    @property
    def settings(self) -> Fingerprint:
        return replace(self.schema.fingerprint, framing=HEALING)

    def frames(self, content: Content) -> Frames:
        return failed_lines(content)

    def route(self, batch: Batch, source: Source, pairs: Set[str]) -> PlacedBatch:
        """Nothing is dropped: each of these lines was forwarded once, or should not be here."""
        partitions: defaultdict[tuple[str, str], Lines] = defaultdict(dict)
        rejects = dict(batch.rejects)
        forwarded_from = cache(partial(_forwarded_pairs, self.receipts))
        for position, raw in batch.records.items():
            try:
                line = DeliveredLine.parse(raw)
                pair, hour = line.partition(self.schema)
                if pair not in pairs and pair not in forwarded_from(line.source_id):
                    raise BadRecord(f"{pair} is not whitelisted, and no receipt says that it was")
            except BadRecord as bad:
                rejects[position] = Reject(str(bad), raw, "record")
            else:
                partitions[pair, hour][position] = raw
        return PlacedBatch.of(batch, partitions, rejects, Tally())


def _forwarded_pairs(receipts: Receipts, source_id: str) -> set[str]:
    """A pair that left the whitelist while its lines were on their way is still owed them."""
    stored = receipts.get(source_id)
    return {*stored.receipt.forwarded, *stored.receipt.pinned} if stored else set()
