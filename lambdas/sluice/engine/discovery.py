"""Finding the sources that a command is about, and their receipts."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from sluice.core import layout
from sluice.core.concurrency import map_concurrently
from sluice.engine.runner import Pipeline
from sluice.state.receipts import HEALING, Receipt
from sluice.storage import NotFound, Source, Storage, Store, is_s3, url_of
from sluice.storage.base import SOURCE_ID

# How far a source's dated folder is taken to be from its arrival. A producer's Firehose retries for a day,
# and may name its folders in any time zone.
FOLDER_SLACK = timedelta(days=2)

_OWN_FOLDERS = (layout.INTEGRATED, layout.QUARANTINE, layout.RECEIPTS, layout.ERRORS, layout.REPORTS)
_MARK_AS_SELECTED = """
    INSERT INTO seen VALUES (?, NULL)
    ON CONFLICT (id) DO UPDATE SET out_of_range_since = NULL WHERE out_of_range_since IS NOT NULL
"""


@dataclass(frozen=True)
class Selection:
    locations: tuple[str, ...]
    start: datetime | None = None
    end: datetime | None = None  # Exclusive.
    all_folders: bool = False  # Also list dated S3 folders that lie outside the range.
    may_be_empty: bool = False
    whitelist: str | None = None  # It may sit among the sources without being one.
    history_ends: datetime | None = None  # A source in S3 that is older counts only if it has a receipt.

    @property
    def is_ranged(self) -> bool:
        return bool(self.start or self.end)

    @property
    def skips_folders(self) -> bool:
        return self.is_ranged and not self.all_folders and any(map(is_s3, self.locations))

    @property
    def days(self) -> tuple[date, date]:
        """The first and last dated folder to list."""
        first = (self.start - FOLDER_SLACK).date() if self.start and self.skips_folders else date.min
        return first, (self.end + FOLDER_SLACK).date() if self.end and self.skips_folders else date.max

    def in_range(self, source: Source) -> bool:
        return not ((self.start and source.arrived < self.start) or (self.end and source.arrived >= self.end))

    def is_history(self, source: Source) -> bool:
        return bool(self.history_ends and source.arrived < self.history_ends and is_s3(source.url))

    def holds(self, source: Source) -> bool:
        roots = (url_of(location).rstrip("/") for location in self.locations)
        return self.in_range(source) and any(f"{source.url}/".startswith(f"{root}/") for root in roots)

    def skip(self, key: str) -> str:
        """Where a listing that has reached `key` should go on."""
        if not (dated := layout.SOURCE_DAY.search(key)):
            return key
        first, last = map(layout.day_folder, self.days)
        parent = key[: dated.start()]
        return parent + first if dated[0] < first else parent + "year=:" if dated[0] > last else key


class SourceWithReceipt(NamedTuple):
    source: Source
    receipt: Receipt | None


def sources(storage: Storage, dest: Store, selection: Selection) -> Iterator[Source]:
    return filter(selection.in_range, _listed(storage, dest, selection))


def _listed(storage: Storage, dest: Store, selection: Selection) -> Iterator[Source]:
    own = tuple(dest.url(folder) for folder in _OWN_FOLDERS)
    whitelist = selection.whitelist and url_of(selection.whitelist)
    for location in selection.locations:
        source = None
        for source in storage.sources(location, selection.skip):
            is_input = source.size and source.url != whitelist and not source.url.startswith(own)
            if is_input and not selection.is_history(source):
                yield source
        if (
            source is None
            and not selection.may_be_empty
            and not (not is_s3(location) and Path(location).is_dir())
        ):
            raise NotFound(f"there is nothing at {location}")


def sources_with_receipts(pipeline: Pipeline, selection: Selection) -> Iterator[SourceWithReceipt]:
    """Each selected source once, and then those that only a receipt remembers: deleted or overwritten."""

    def case_of(source: Source) -> SourceWithReceipt:
        if not (stored := pipeline.receipts.get(source.id)):
            return SourceWithReceipt(source, None)
        return SourceWithReceipt(source.as_first_read(stored.receipt.source), stored.receipt)

    with closing(sqlite3.connect("")) as seen:  # On disk, since a bucket may hold millions.
        seen.execute("CREATE TABLE seen (id PRIMARY KEY, out_of_range_since) WITHOUT ROWID")

        def selected() -> Iterator[Source]:
            for source in _listed(pipeline.storage, pipeline.dest, selection):
                pipeline.deadline.check()
                if not selection.in_range(source):
                    seen.execute(
                        "INSERT OR IGNORE INTO seen VALUES (?, ?)", (source.id, source.arrived.timestamp())
                    )
                elif seen.execute(_MARK_AS_SELECTED, (source.id,)).rowcount:
                    yield source

        def others() -> Iterator[str]:
            """A receipt that is older than its listed source may have pinned an earlier arrival."""
            for source_id, modified in receipt_entries(pipeline.dest, selection):
                pipeline.deadline.check()
                row = seen.execute(
                    "SELECT out_of_range_since FROM seen WHERE id = ?", (source_id,)
                ).fetchone()
                if row is None or (row[0] and modified.timestamp() < row[0]):
                    yield source_id

        yield from map_concurrently(case_of, selected())
        for stored in map_concurrently(pipeline.receipts.get, others()):
            if (
                stored
                and stored.receipt.settings.framing != HEALING
                and selection.holds(stored.receipt.source)
            ):
                yield SourceWithReceipt(stored.receipt.source, stored.receipt)


def receipt_entries(dest: Store, selection: Selection) -> Iterator[tuple[str, datetime]]:
    """The source id and last change of each receipt that could be in the range."""
    first, last = (f"{layout.RECEIPTS}{day.isoformat()}/" for day in selection.days)
    for folder in dest.folders(layout.RECEIPTS):
        if first <= folder <= last or folder == f"{layout.RECEIPTS}{layout.UNDATED}/":
            for key, modified in dest.entries(folder):
                source_id = key.removeprefix(folder).removesuffix(".json")
                if SOURCE_ID.fullmatch(source_id) and not (selection.start and modified < selection.start):
                    yield source_id, modified
