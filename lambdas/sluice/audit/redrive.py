"""Trying quarantined records again, as after a fix to the schema."""

from collections.abc import Iterator, Set
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import groupby

from sluice.audit.recount import refuse_other_pairs
from sluice.core import layout
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.core.records import Lines, PlacedBatch, Reject
from sluice.engine.discovery import Selection, sources
from sluice.engine.job import Routing
from sluice.engine.runner import Pipeline, count_only, up_to_quarantine_limit
from sluice.engine.summary import Summary, result_or_error
from sluice.formats.framing import batches
from sluice.sinks.quarantine import read_quarantine
from sluice.state.amendments import amend
from sluice.state.receipts import HEALING, Receipt
from sluice.storage import Entry, Source, is_s3
from sluice.storage.base import SOURCE_ID
from sluice.tenants.whitelist import Whitelist

# A quarantine object that no receipt names was left by an interrupted run, unless a run is still going.
_LEFT_OVER_AFTER = timedelta(hours=1)


def redrive_quarantine(
    pipeline: Pipeline, healing: Routing, whitelist: Whitelist, selection: Selection
) -> Summary:
    # A local file may have moved since its receipt was written.
    on_disk = replace(selection, locations=tuple(where for where in selection.locations if not is_s3(where)))
    moved = {source.id: source for source in sources(pipeline.storage, pipeline.dest, on_disk)}
    summary = Summary()

    def redrive(source_id: str, entries: list[Entry]) -> None:
        if not (stored := pipeline.receipts.get(source_id)):
            raise SluiceError(f"{pipeline.dest.url(entries[0].key)} has no receipt; run sluice filter first")
        receipt = stored.receipt
        source = moved.get(source_id, receipt.source).as_first_read(receipt.source)
        is_healing = receipt.settings.framing == HEALING
        if not (selection.in_range if is_healing or not selection.locations else selection.holds)(source):
            return
        reader = replace(pipeline, routing=healing) if is_healing else pipeline
        done = amend(pipeline.receipts, source_id, partial(_retry, reader, source, whitelist.pairs))
        _delete_spent(pipeline, source_id, entries, set(receipt.quarantine))
        if done.read:
            summary.count(source.size, done)

    for source_id, entries in groupby(pipeline.dest.entries(layout.QUARANTINE), _source_id):
        if source_id and (
            failure := result_or_error(partial(redrive, source_id, list(entries)), f"source {source_id}")
        ):
            summary.failures.append(str(failure))
    if listed := sorted(whitelist.pairs.intersection(summary.tally.dropped)):
        names = ", ".join(listed)
        summary.warnings.append(f"{names} was dropped from these files before; see sluice backfill")
    return summary


def _source_id(entry: Entry) -> str | None:
    found = SOURCE_ID.match(entry.key.rpartition("/")[2])
    return found and found[0]


def _retry(pipeline: Pipeline, source: Source, listed: Set[str], receipt: Receipt) -> Tally:
    if not receipt.quarantined:
        return Tally()
    receipt.source = pipeline.producer_permissions.widened(receipt.source)
    source = source.as_first_read(receipt.source)
    stream: Iterator[PlacedBatch]
    if receipt.settings.framing == pipeline.routing.settings.framing:
        refuse_other_pairs(pipeline, source, receipt)
        # A pair stays wholly forwarded or wholly dropped, or a later backfill would send half of it twice.
        pairs = {pair for pair in listed if not receipt.may_have_dropped(pair)}
        pairs |= {pair for pair, count in receipt.forwarded.items() if count}
        stream = (
            _hold_back_unlisted(each, listed) for each in _routed_again(pipeline, source, receipt, pairs)
        )
    else:
        _refuse_worse_framing(pipeline, source, receipt)
        receipt.forget_dropped()
        stream = pipeline.route(source, listed)
    retried = pipeline.store_all(source, up_to_quarantine_limit(stream))
    receipt.add_redrive(retried, pipeline.routing.settings, pipeline.clock.now())
    return retried


def _refuse_worse_framing(pipeline: Pipeline, source: Source, receipt: Receipt) -> None:
    was_read = f"{source.url} was read as {receipt.settings.framing}"
    if receipt.total_forwarded:
        receipt_url = pipeline.dest.url(layout.receipt_key(source.id))
        raise SluiceError(f"{was_read} and partly delivered; give that framing, or delete {receipt_url}")
    decoded = count_only(up_to_quarantine_limit(pipeline.route(source, frozenset()))).total_dropped
    if decoded <= receipt.total_dropped:
        raise SluiceError(f"{was_read}, and this framing decodes no more of it; give the right one")


def _routed_again(
    pipeline: Pipeline, source: Source, receipt: Receipt, pairs: Set[str]
) -> Iterator[PlacedBatch]:
    """From the quarantine alone, unless one of its entries stands for the rest of the source."""
    entries = read_quarantine(pipeline.dest, receipt.quarantine)
    if (end := receipt.stopped_at) is not None:
        positions = {entry.position for entry in entries}
        return pipeline.route(source, pairs, lambda position: position >= end or position in positions)
    records = (
        (e.position, e.raw if e.kind == "record" else Reject(e.reason, e.raw, e.kind)) for e in entries
    )
    return (pipeline.routing.route(batch, source, pairs) for batch in batches(records))


def _hold_back_unlisted(routed: PlacedBatch, listed: Set[str]) -> PlacedBatch:
    partitions: dict[tuple[str, str], Lines] = {}
    for folder, lines in routed.folders.items():
        partition = layout.Partition.of(folder)
        assert partition
        if partition.pair in listed:
            partitions[partition] = lines
            continue
        reason = f"{partition.pair} is no longer whitelisted"
        routed.rejects |= {at: Reject(reason, routed.batch.records[at], "record") for at in lines}
    return PlacedBatch.of(routed.batch, partitions, routed.rejects, routed.tally)


def _delete_spent(pipeline: Pipeline, source_id: str, entries: list[Entry], retried: set[str]) -> None:
    if not (stored := pipeline.receipts.get(source_id)):
        return
    for key, modified in entries:
        is_spent = key in retried or modified < pipeline.clock.now() - _LEFT_OVER_AFTER
        if is_spent and key not in stored.receipt.quarantine:
            pipeline.dest.delete(key)
