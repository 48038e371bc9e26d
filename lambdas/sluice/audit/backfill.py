"""Delivering the history of pairs that were dropped before they were whitelisted."""

from collections.abc import Iterable, Iterator, Set
from functools import partial

from msgspec.structs import replace

from sluice.audit.recount import recount_dropped
from sluice.core.concurrency import map_concurrently
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError, quoted
from sluice.engine.discovery import SourceWithReceipt
from sluice.engine.runner import Pipeline
from sluice.engine.summary import Summary, result_or_error
from sluice.state.amendments import amend
from sluice.state.receipts import Receipt
from sluice.storage import Source
from sluice.tenants.names import landscape_of, tenant_of
from sluice.tenants.whitelist import Whitelist


def pairs_to_backfill(whitelist: Whitelist, tenant: str, landscape: str | None) -> frozenset[str]:
    name = f"{tenant}/{landscape}" if landscape else tenant
    pairs = {pair for pair in whitelist.pairs if tenant_of(pair) == tenant.lower() and name.isascii()}
    if landscape:
        pairs = {pair for pair in pairs if landscape_of(pair) == landscape.lower()}
    if not pairs:
        raise SluiceError(f"{quoted(name)} is not in the whitelist; add it first, then backfill")
    return frozenset(pairs)


def candidates(
    pipeline: Pipeline, pairs: Set[str], cases: Iterable[SourceWithReceipt], summary: Summary
) -> Iterator[SourceWithReceipt]:
    """The sources in which these pairs were dropped, may have been, or are being dropped right now."""
    unprocessed = forbidden = 0
    for source, receipt in cases:
        if receipt is None:
            unprocessed += 1
        elif _owed(pipeline, receipt, pairs) if receipt.finished else pairs - set(receipt.pinned):
            yield SourceWithReceipt(source, receipt)
        else:
            summary.skipped += 1
            forbidden += not receipt.dropped.keys().isdisjoint(pairs)
    if forbidden:
        summary.warnings.append(
            f"{forbidden:,} file(s) were left out: their account may not speak for this tenant"
        )
    if unprocessed:
        summary.warnings.append(f"{unprocessed:,} file(s) have no receipt yet; those are sluice filter's job")


def backfill(
    pipeline: Pipeline, pairs: Set[str], cases: Iterable[SourceWithReceipt], jobs: int, dry_run: bool
) -> Summary:
    def work(case: SourceWithReceipt) -> tuple[int, Tally]:
        if dry_run and case.receipt:
            return case.source.size, _preview(pipeline, case.source, case.receipt, pairs)
        return case.source.size, backfill_source(pipeline, case.source, pairs)

    summary = Summary()
    chosen = candidates(pipeline, pairs, cases, summary)
    for result in map_concurrently(
        lambda case: result_or_error(partial(work, case), case.source.url), chosen, jobs
    ):
        if isinstance(result, SluiceError):
            summary.failures.append(str(result))
        elif result[1].read:
            summary.count(*result)
        else:
            summary.skipped += 1
    return summary


def backfill_source(pipeline: Pipeline, source: Source, pairs: Set[str]) -> Tally:
    """The receipt is told first, so that it explains the lines of a backfill that never finishes."""

    def announce(receipt: Receipt) -> Tally:
        receipt.backfilling = tuple(sorted({*receipt.backfilling, *_owed(pipeline, receipt, pairs)}))
        return Tally()

    def deliver(receipt: Receipt) -> Tally:
        receipt.backfilling = tuple(pair for pair in receipt.backfilling if pair not in pairs)
        return _deliver(pipeline, source, pairs, receipt)

    amend(pipeline.receipts, source.id, announce)
    return amend(pipeline.receipts, source.id, deliver)


def _owed(pipeline: Pipeline, receipt: Receipt, pairs: Set[str]) -> set[str]:
    is_sure = receipt.names_all_dropped(pipeline.routing.settings)
    pairs = pipeline.producer_permissions.allowed(
        receipt.source, pairs
    )  # A list that came later still guards history.
    return {pair for pair in pairs if pair in receipt.dropped or not (is_sure or pair in receipt.forwarded)}


def _preview(pipeline: Pipeline, source: Source, receipt: Receipt, pairs: Set[str]) -> Tally:
    owed = _owed(pipeline, receipt, pairs)
    if receipt.names_all_dropped(pipeline.routing.settings):
        return _own_part(Tally(forwarded={pair: receipt.dropped[pair] for pair in owed}))
    return _own_part(recount_dropped(pipeline, source, receipt, owed, write=False))


def _deliver(pipeline: Pipeline, source: Source, pairs: Set[str], receipt: Receipt) -> Tally:
    settings, source = pipeline.routing.settings, source.as_first_read(receipt.source)
    if not (owed := _owed(pipeline, receipt, pairs)):
        return Tally()
    # Under other settings, make sure that the counts will add up before anything is written.
    if (
        receipt.settings != settings
        and not recount_dropped(pipeline, source, receipt, owed, write=False).forwarded
    ):
        return Tally()
    recount = recount_dropped(pipeline, source, receipt, owed, write=True)
    if recount.forwarded:
        receipt.add_backfill(recount, settings, pipeline.clock.now())
    return _own_part(recount)


def _own_part(recount: Tally) -> Tally:
    return replace(recount, read=recount.total_forwarded + recount.quarantined, dropped={}, dropped_unnamed=0)
