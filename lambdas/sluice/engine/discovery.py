"""Finding the sources that a command is about, and their receipts."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from sluice.core import layout
from sluice.core.concurrency import map_concurrently
from sluice.core.errors import SluiceError
from sluice.engine.runner import Runner
from sluice.engine.summary import result_or_error
from sluice.state.receipts import Receipt, Receipts, StoredReceipt
from sluice.storage import NotFound, Source, Storage, Store, is_s3, url_of
from sluice.storage.base import SOURCE_ID

# How far the date in a source's folder may be from its arrival. A producer's Firehose retries for a day,
# and may name its folders in any time zone.
FOLDER_SLACK = timedelta(days=2)

_OWN_FOLDERS = (
    *(layout.INTEGRATED, layout.QUARANTINE, layout.RECEIPTS, layout.ERRORS, layout.REPORTS),
    *(layout.SCHEMAS, layout.SEALS, layout.PROOF),
)
_NOTE_AS_OUT_OF_RANGE = "INSERT OR IGNORE INTO listed VALUES (?, ?)"
_NOTE_AS_SELECTED = """
    INSERT INTO listed VALUES (?, NULL)
    ON CONFLICT (id) DO UPDATE SET out_of_range_arrival = NULL WHERE out_of_range_arrival IS NOT NULL
"""


@dataclass(frozen=True)
class Selection:
    """Which sources a command is about: those in some files or folders that arrived in a range of time."""

    locations: tuple[str, ...]
    start: datetime | None = None
    end: datetime | None = None  # Exclusive.
    all_folders: bool = False  # Also list S3 folders whose date is outside the range.
    may_be_empty: bool = False
    whitelist: str | None = None  # The whitelist's location, since it may sit among the sources.
    history_ends: datetime | None = None  # An older source in S3 counts only if it has a receipt.
    recursive: bool = True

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
        """The key after which a listing that has reached `key` should go on, to jump over distant days."""
        if not (dated := layout.SOURCE_DAY.search(key)):
            return key
        first, last = map(layout.day_folder, self.days)
        parent, past_every_year = key[: dated.start()], "year=:"  # ":" sorts after the digits.
        return parent + first if dated[0] < first else parent + past_every_year if dated[0] > last else key


class SourceWithReceipt(NamedTuple):
    source: Source
    receipt: Receipt | None


def find_sources(storage: Storage, selection: Selection, root: Store | None = None) -> Iterator[Source]:
    """The selected files, except empty ones and what Sluice itself keeps in `root`."""
    return filter(selection.in_range, _listed(storage, selection, root))


def _listed(storage: Storage, selection: Selection, root: Store | None) -> Iterator[Source]:
    own = tuple(map(root.url, _OWN_FOLDERS)) if root else ()
    whitelist = selection.whitelist and url_of(selection.whitelist)
    for location in selection.locations:
        exists = selection.may_be_empty or (not is_s3(location) and Path(location).is_dir())
        for source in storage.sources(location, selection.skip, recursive=selection.recursive):
            exists = True
            is_input = source.size and source.url != whitelist and not source.url.startswith(own)
            if is_input and not selection.is_history(source):
                yield source
        if not exists:
            raise NotFound(f"there is nothing at {location}")


def sources_with_receipts(
    runner: Runner, selection: Selection, on_unreadable: Callable[[SluiceError], None] | None = None
) -> Iterator[SourceWithReceipt]:
    """Each selected source once, and then the deleted or overwritten ones that only a receipt remembers.

    A receipt that cannot be read is passed to `on_unreadable` and costs only its own source, or else raises.
    """

    def with_receipt(source: Source) -> SourceWithReceipt | SluiceError | None:
        stored = result_or_error(partial(runner.receipts.get, source.id), source.url)
        if isinstance(stored, StoredReceipt):
            return SourceWithReceipt(source.as_first_read(stored.receipt.source), stored.receipt)
        return stored or SourceWithReceipt(source, None)

    def from_receipt(source_id: str) -> SourceWithReceipt | SluiceError | None:
        stored = result_or_error(partial(Receipts(runner.job.root).get, source_id), source_id)
        if not isinstance(stored, StoredReceipt):
            return stored
        is_selected = stored.receipt.job == runner.job.kind and selection.holds(stored.receipt.source)
        return SourceWithReceipt(stored.receipt.source, stored.receipt) if is_selected else None

    with closing(sqlite3.connect("")) as db:  # On disk, since a bucket may hold millions of sources.
        db.execute("CREATE TABLE listed (id PRIMARY KEY, out_of_range_arrival) WITHOUT ROWID")
        listed = map_concurrently(with_receipt, _selected_once(db, runner, selection))
        others = map_concurrently(from_receipt, _other_receipts(db, runner, selection))
        for found in filter(None, chain(listed, others)):
            if isinstance(found, SourceWithReceipt):
                yield found
            elif on_unreadable:
                on_unreadable(found)
            else:
                raise found


def _selected_once(db: sqlite3.Connection, runner: Runner, selection: Selection) -> Iterator[Source]:
    for source in _listed(runner.storage, selection, runner.job.root):
        runner.deadline.check()
        if not selection.in_range(source):
            db.execute(_NOTE_AS_OUT_OF_RANGE, (source.id, source.arrived.timestamp()))
        elif db.execute(_NOTE_AS_SELECTED, (source.id,)).rowcount:
            yield source


def _other_receipts(db: sqlite3.Connection, runner: Runner, selection: Selection) -> Iterator[str]:
    """The ids of sources that were not listed, or were uploaded again after their receipt was written."""
    for source_id, modified in receipt_entries(runner.job.root, selection):
        runner.deadline.check()
        row = db.execute("SELECT out_of_range_arrival FROM listed WHERE id = ?", (source_id,)).fetchone()
        if row is None or (row[0] and modified.timestamp() < row[0]):
            yield source_id


def receipt_entries(dest: Store, selection: Selection) -> Iterator[tuple[str, datetime]]:
    """The source id and the time of the last change of each receipt that could be in the range."""
    first, last = (f"{layout.RECEIPTS}{day.isoformat()}/" for day in selection.days)
    for folder in dest.folders(layout.RECEIPTS):
        if first <= folder <= last or folder == f"{layout.RECEIPTS}{layout.UNDATED}/":
            for key, modified in dest.entries(folder):
                source_id = key.removeprefix(folder).removesuffix(".json")
                if SOURCE_ID.fullmatch(source_id) and not (selection.start and modified < selection.start):
                    yield source_id, modified
