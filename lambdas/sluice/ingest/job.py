"""Loading sources into tables by rules, as swarm does."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from sluice.core import layout
from sluice.core.counts import Tally
from sluice.core.records import PlacedBatch
from sluice.engine.discovery import Selection, sources
from sluice.engine.runner import Pipeline, count_only, up_to_quarantine_limit
from sluice.engine.summary import Summary, result_or_error
from sluice.ingest.routing import RuleRouting
from sluice.sinks.objects import ObjectSink
from sluice.sinks.quarantine import Quarantine, read_quarantine
from sluice.state.amendments import amend
from sluice.state.receipts import Receipt
from sluice.storage import Source, Storage, Store, is_s3, url_of
from sluice.storage.s3 import split_url
from sluice.tenants.whitelist import NO_WHITELIST


def ingest_pipeline(storage: Storage, state: Store, routing: RuleRouting) -> Pipeline:
    """`state` holds the receipts and the quarantine."""

    def outlets(source: Source) -> tuple[ObjectSink, Quarantine]:
        quarantine = Quarantine(source, state, layout.quarantine_folder(source.id))
        return ObjectSink(routing.catalog.store, source.id), quarantine

    return Pipeline(storage, state, routing, outlets=outlets)


def places(locations: Iterable[str] = (), bucket: str | None = None) -> Callable[[Source], tuple[str, str]]:
    """To an event rule, a local SOURCE folder is a bucket of the same name."""
    roots = [Path(url_of(location)) for location in locations if not is_s3(location)]

    def place_of(source: Source) -> tuple[str, str]:
        if is_s3(source.url):
            own_bucket, key = split_url(source.url)
            return bucket or own_bucket, key
        path = Path(source.url)
        root = next((root for root in roots if root in path.parents), path.parent)
        return bucket or root.name, path.relative_to(root).as_posix()

    return place_of


@dataclass
class Ingest:
    storage: Storage
    state: Store
    routing: RuleRouting
    summary: Summary = field(default_factory=Summary)
    unmatched: int = 0
    destinations: Counter[str] = field(default_factory=Counter)  # Rows by folder, in a dry run.

    def run(self, selection: Selection) -> Summary:
        tables = self.routing.catalog.store.url(layout.TABLES)
        for source in list(sources(self.storage, self.state, selection)):
            if source.url.startswith(tables):
                continue
            if failure := result_or_error(partial(self._load, source), source.url):
                self.summary.failures.append(str(failure))
        return self.summary

    def _load(self, source: Source) -> None:
        if not self.routing.schemas_for(source):
            self.unmatched += 1
            return
        pipeline = ingest_pipeline(self.storage, self.state, self.routing)
        stored = pipeline.receipts.get(source.id)
        if self._is_dry and not (stored and stored.receipt.finished):
            self.summary.count(source.size, self._pass(source, self.routing))
            return
        receipt, skipped = (
            (stored.receipt, True)
            if stored and stored.receipt.finished
            else pipeline.process(source, NO_WHITELIST)
        )
        if not skipped:
            self.summary.count(source.size, receipt)
            return
        again = partial(self._load_fresh_tables, source.as_first_read(receipt.source))
        before = list(receipt.quarantine)
        tally = again(receipt) if self._is_dry else amend(pipeline.receipts, source.id, again)
        if tally.read and not self._is_dry:
            for spent in set(before) - set(tally.quarantine):
                self.state.delete(spent)
        if tally.tables or tally.quarantined > receipt.quarantined:
            self.summary.count(source.size, tally)
        else:
            self.summary.skipped += 1
            self.summary.quarantined_before += tally.quarantined

    def _load_fresh_tables(self, source: Source, receipt: Receipt) -> Tally:
        """A table takes a source's rows once. One that is new since, or was made anew, has not had them.

        A receipt does not name the tables that its quarantined records were for, so those are always tried.
        """
        catalog = self.routing.catalog
        loaded = {
            name
            for name, load in receipt.tables.items()
            if (table := catalog.table(name)) and table.id == load.table_id
        }
        if (
            receipt.settings == self.routing.settings
            and loaded == receipt.tables.keys()
            and not receipt.quarantined
        ):
            return Tally()
        held = {
            entry.position: entry.reason
            for entry in read_quarantine(self.state, receipt.quarantine if loaded else [])
        }
        tally = self._pass(source, replace(self.routing, already_loaded=loaded, missed_them=held))
        if not self._is_dry:
            receipt.replace_counts(tally, self.routing.settings, kept_tables=loaded)
        return tally

    def _pass(self, source: Source, routing: RuleRouting) -> Tally:
        pipeline = ingest_pipeline(self.storage, self.state, routing)
        stream = up_to_quarantine_limit(pipeline.route(source, frozenset()))
        return count_only(self._noted(stream)) if self._is_dry else pipeline.store_all(source, stream)

    def _noted(self, stream: Iterator[PlacedBatch]) -> Iterator[PlacedBatch]:
        for routed in stream:
            for folder, lines in routed.folders.items():
                self.destinations[folder] += sum(line.count(b"\n") + 1 for line in lines.values())
            yield routed

    @property
    def _is_dry(self) -> bool:
        return self.routing.catalog.dry_run
