"""Reconciling sources, receipts and delivered lines."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from sluice.core.concurrency import map_concurrently
from sluice.core.errors import SluiceError
from sluice.engine.discovery import Selection, SourceWithReceipt, sources_with_receipts
from sluice.engine.runner import Runner
from sluice.engine.summary import result_or_error
from sluice.evidence.ledger import Ledger
from sluice.evidence.not_forwarded import (
    check_dropped,
    count_pairs,
    quarantined_positions,
    report_lost_quarantine,
)
from sluice.evidence.report import Report
from sluice.evidence.scan import delivered_keys, read_back
from sluice.evidence.shortfall import VerifyOptions
from sluice.evidence.source_check import SourceCheck, note_misplaced
from sluice.formats.protobuf.schema import Schema
from sluice.state.receipts import Receipt
from sluice.storage import NotFound, Source


def verify(
    runner: Runner, schema: Schema, selection: Selection, options: VerifyOptions, jobs: int = 1
) -> Report:
    """Receipts are read before lines, so that on a live system every line that they count is looked for."""
    report, hours = Report(), set[str]()

    def note_unreadable(error: SluiceError) -> None:
        report.unreadable_receipts += 1
        report.note(str(error))

    def cases() -> Iterator[SourceWithReceipt]:
        for case in sources_with_receipts(runner, selection, note_unreadable):
            hours.update(case.receipt.hours if case.receipt else ())
            yield case

    with TemporaryDirectory(prefix="sluice-verify-") as scratch:
        ledger = Ledger(Path(scratch))
        ledger.add_cases(cases())
        keys = delivered_keys(runner.job.root, hours if selection.is_ranged else None)
        ledger.add_copies(read_back(runner, keys, schema, report))
        for found in map_concurrently(partial(_check_case, runner, options, ledger), ledger.cases(), jobs):
            report.files += 1
            report.add(found)
        for found in map_concurrently(partial(_check_other, runner, ledger), ledger.other_sources()):
            report.add(found)
    return report


def _check_case(runner: Runner, options: VerifyOptions, ledger: Ledger, case: SourceWithReceipt) -> Report:
    source, receipt = case
    if receipt and receipt.finished:
        return _check_finished(runner, options, ledger, source, receipt)
    report = _strays(runner, ledger, source.id, receipt)
    report.unprocessed_files = 1
    report.note(f"{source.url} has {'an unfinished' if receipt else 'no'} receipt")
    with suppress(NotFound):
        waiting = count_pairs(runner, source, options.whitelist.pairs, receipt.read if receipt else 0)
        for pair, count in waiting.items():
            report.of(pair).unprocessed = count
    return report


def _check_finished(
    runner: Runner, options: VerifyOptions, ledger: Ledger, source: Source, receipt: Receipt
) -> Report:
    quarantined = quarantined_positions(runner, receipt)
    report = SourceCheck(runner, options, ledger, source, receipt, quarantined or set()).run()
    report.quarantined = receipt.quarantined
    report.add(check_dropped(runner, source, receipt, options.whitelist.pairs))
    days, age = options.retention.quarantine_days, runner.clock.now() - source.arrived
    if quarantined is None and not (days and age > timedelta(days)):
        report.add(report_lost_quarantine(runner, source, receipt, repair=options.repair))
    return report


def _check_other(runner: Runner, ledger: Ledger, source_id: str) -> Report:
    """Lines of a source outside the selection, which share folders with those inside it."""
    stored = result_or_error(partial(runner.receipts.get, source_id), source_id)
    if isinstance(stored, SluiceError):  # It is reported where its source is selected.
        return _strays(runner, ledger, source_id, None)
    report = _strays(runner, ledger, source_id, stored and stored.receipt)
    if not stored:
        report.foreign = sum(1 for _ in ledger.copies(source_id))
        report.note(f"{report.foreign:,} line(s) name the source {source_id}, which has no receipt")
    return report


def _strays(runner: Runner, ledger: Ledger, source_id: str, receipt: Receipt | None) -> Report:
    report = Report()
    if receipt is None or receipt.settings.pairs == runner.job.fingerprint.pairs:
        for copy in ledger.copies(source_id):
            if copy.strays:
                note_misplaced(report, source_id, copy)
    return report
