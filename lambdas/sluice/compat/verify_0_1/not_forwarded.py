"""The records of a source that were not forwarded: those dropped, and those in quarantine."""

from collections import Counter
from collections.abc import Iterator, Set
from contextlib import suppress

from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.core.records import PlacedBatch
from sluice.engine.runner import Runner, up_to_quarantine_limit
from sluice.evidence.report import Report
from sluice.sinks.quarantine import read_quarantine
from sluice.state.amendments import amend
from sluice.state.receipts import Receipt
from sluice.storage import NotFound, Source


def count_pairs(runner: Runner, source: Source, pairs: Set[str], start: int = 0) -> Counter[str]:
    """How many records each of these pairs has, from a position on."""
    counts = Counter[str]()
    for placed in runner.read(source, frozenset(), lambda position: position >= start):
        counts.update({pair: count for pair, count in placed.tally.dropped.items() if pair in pairs})
    return counts


def check_dropped(runner: Runner, source: Source, receipt: Receipt, listed: Set[str]) -> Report:
    report = Report(dropped=receipt.total_dropped)
    for pair, count in receipt.dropped.items():
        (report.backfill_candidates if pair in listed else report.dropped_pairs)[pair] = count
    if not receipt.names_all_dropped(runner.job.fingerprint):
        with suppress(NotFound):
            found = count_pairs(runner, source, listed - receipt.forwarded.keys())
            report.backfill_candidates |= found
    candidates = report.backfill_candidates
    report.backfill_candidates = {
        pair: candidates[pair] for pair in runner.job.producer_permissions.allowed(source, candidates)
    }
    for pair in receipt.backfilling:
        report.note(f"a backfill of {pair} from {source.url} has not finished")
    return report


def quarantined_positions(runner: Runner, receipt: Receipt) -> set[int] | None:
    """The quarantined positions, or None if an entry that the receipt counts is gone."""
    with suppress(SluiceError):
        positions = {entry.position for entry in read_quarantine(runner.job.root, receipt.quarantine)}
        if len(positions) == receipt.quarantined:
            return positions
    return None


def report_lost_quarantine(runner: Runner, source: Source, receipt: Receipt, *, repair: bool) -> Report:
    report, lost = Report(), f"not all {receipt.quarantined:,} quarantine entries of {source.url} are there"
    try:
        if repair:
            amend(runner.receipts, source.id, lambda current: _rebuild_quarantine(runner, source, current))
            report.note(f"{lost}; they were written again")
            return report
    except SluiceError as error:
        lost += f"; not repaired, because {error}"
    report.lost_quarantines = 1
    report.note(lost)
    return report


def _rebuild_quarantine(runner: Runner, source: Source, receipt: Receipt) -> Tally:
    def rejects() -> Iterator[PlacedBatch]:
        for placed in up_to_quarantine_limit(runner.read(source, receipt.forwarded.keys())):
            yield PlacedBatch(placed.batch, {}, placed.rejects, Tally())

    if sum(len(placed.rejects) for placed in rejects()) != receipt.quarantined:
        raise SluiceError("these settings do not quarantine the same records")
    stored = runner.write_all(source, rejects())
    receipt.quarantine, receipt.quarantine_digests = stored.quarantine, stored.quarantine_digests
    return stored
