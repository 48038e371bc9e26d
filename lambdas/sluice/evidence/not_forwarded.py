"""The records of a source that were not forwarded: those dropped, and those in quarantine."""

from collections import Counter
from collections.abc import Iterator, Set
from contextlib import suppress

from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.core.records import PlacedBatch
from sluice.engine.runner import Pipeline, up_to_quarantine_limit
from sluice.evidence.report import Report
from sluice.sinks.quarantine import read_quarantine
from sluice.state.amendments import amend
from sluice.state.receipts import Receipt
from sluice.storage import NotFound, Source


def count_pairs(pipeline: Pipeline, source: Source, pairs: Set[str], start: int = 0) -> Counter[str]:
    """How many records each of these pairs has, from a position on."""
    counts = Counter[str]()
    for routed in pipeline.route(source, frozenset(), lambda position: position >= start):
        counts.update({pair: count for pair, count in routed.tally.dropped.items() if pair in pairs})
    return counts


def check_dropped(pipeline: Pipeline, source: Source, receipt: Receipt, listed: Set[str]) -> Report:
    report = Report(dropped=receipt.total_dropped)
    for pair, count in receipt.dropped.items():
        (report.backfill_candidates if pair in listed else report.dropped_pairs)[pair] = count
    if not receipt.names_all_dropped(pipeline.routing.settings):
        with suppress(NotFound):
            found = count_pairs(pipeline, source, listed - receipt.forwarded.keys())
            report.backfill_candidates |= found
    candidates = report.backfill_candidates
    report.backfill_candidates = {
        pair: candidates[pair] for pair in pipeline.producer_permissions.allowed(source, candidates)
    }
    for pair in receipt.backfilling:
        report.note(f"a backfill of {pair} from {source.url} has not finished")
    return report


def quarantined_positions(pipeline: Pipeline, receipt: Receipt) -> set[int] | None:
    """None unless every entry that the receipt counts is there."""
    with suppress(SluiceError):
        positions = {entry.position for entry in read_quarantine(pipeline.dest, receipt.quarantine)}
        if len(positions) == receipt.quarantined:
            return positions
    return None


def report_lost_quarantine(pipeline: Pipeline, source: Source, receipt: Receipt, *, repair: bool) -> Report:
    report, lost = Report(), f"not all {receipt.quarantined:,} quarantine entries of {source.url} are there"
    try:
        if repair:
            amend(
                pipeline.receipts, source.id, lambda current: _rebuild_quarantine(pipeline, source, current)
            )
            report.note(f"{lost}; they were written again")
            return report
    except SluiceError as error:
        lost += f"; not repaired, because {error}"
    report.lost_quarantines = 1
    report.note(lost)
    return report


def _rebuild_quarantine(pipeline: Pipeline, source: Source, receipt: Receipt) -> Tally:
    def rejects() -> Iterator[PlacedBatch]:
        for routed in up_to_quarantine_limit(pipeline.route(source, receipt.forwarded.keys())):
            yield PlacedBatch(routed.batch, {}, routed.rejects, Tally())

    if sum(len(routed.rejects) for routed in rejects()) != receipt.quarantined:
        raise SluiceError("these settings do not quarantine the same records")
    stored = pipeline.store_all(source, rejects())
    receipt.quarantine = stored.quarantine
    return stored
