"""One receipt for each source. While the source is being read, it is also the claim and the checkpoint."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.core.fingerprint import MIXED, Fingerprint
from sluice.core.layout import receipt_key
from sluice.storage import Conflict, NotFound, Source, Store

FORMAT = 1
HEALING = "firehose-errors"  # The framing of a source that is one of Firehose's error objects.


class LeaseHolder(Struct, frozen=True, omit_defaults=True):
    """Who holds a claim. The token makes each attempt's receipt, and so its ETag, unlike any other."""

    token: str
    until: datetime
    host: str | None = None
    pid: int | None = None


class LaterWrite(Struct, frozen=True):
    """Under which settings a pair's lines were made, and when the last was written."""

    lines: str
    at: datetime


class Receipt(Tally, kw_only=True):
    """In an unfinished receipt, `read` is the position to go on from."""

    format: int = FORMAT
    source: Source
    settings: Fingerprint
    whitelist: str  # The version that the first attempt read.
    buffer_seconds: int = 0  # How long Firehose may hold the lines; 0 if they were written directly.
    finished: datetime | None = None
    holder: LeaseHolder | None = None
    stalls: int = 0  # Attempts since the checkpoint last moved.
    pinned: tuple[str, ...] = ()  # That whitelist's pairs, kept until the end so that every attempt agrees.
    backfilling: tuple[str, ...] = ()  # Dropped pairs whose lines a backfill may have begun to write.
    written_later: dict[str, LaterWrite] = {}  # noqa: RUF012 (msgspec copies it). By a backfill or a redrive.

    def writing_of(self, pair: str) -> LaterWrite:
        return self.written_later.get(pair) or LaterWrite(
            self.settings.lines, self.finished or self.source.arrived
        )

    def names_all_dropped(self, settings: Fingerprint) -> bool:
        """Whether `dropped` can be trusted to say who is absent, as these settings name the pairs."""
        return not self.total_dropped or (not self.dropped_unnamed and self.settings.pairs == settings.pairs)

    def add_backfill(self, recount: Tally, settings: Fingerprint, now: datetime) -> None:
        """`recount` is of all the records that were dropped until now."""
        self.dropped, self.dropped_unnamed = {}, 0
        self.settings = replace(self.settings, pairs=settings.pairs)
        self._add_later(replace(recount, read=0), settings, now)

    def add_redrive(self, retried: Tally, settings: Fingerprint, now: datetime) -> None:
        """`retried` is of all the records that were quarantined until now."""
        self.read -= self.quarantined
        self.quarantined, self.quarantine, self.stopped_at = 0, [], None
        self.forwarded = {pair: count for pair, count in self.forwarded.items() if count}
        if not self.read:
            self.settings = settings
        elif retried.read > retried.quarantined:
            self.settings = replace(self.settings, pairs=self.settings.mixed_with(settings).pairs)
        self._add_later(retried, settings, now)

    def replace_counts(self, again: Tally, settings: Fingerprint, kept_tables: set[str]) -> None:
        """`again` is of the whole source, ingested once more for the tables that had not had it."""
        tables = {name: self.tables[name] for name in kept_tables} | again.tables
        for name, value in asdict(again).items():
            setattr(self, name, value)
        self.settings, self.tables = settings, tables

    def forget_dropped(self) -> None:
        """Before a source that delivered nothing is read anew from its start."""
        self.read -= self.total_dropped
        self.dropped, self.dropped_unnamed = {}, 0

    def _add_later(self, tally: Tally, settings: Fingerprint, now: datetime) -> None:
        for pair in (pair for pair, count in tally.forwarded.items() if count):
            is_mixed = self.forwarded.get(pair) and self.writing_of(pair).lines != settings.lines
            self.written_later[pair] = LaterWrite(MIXED if is_mixed else settings.lines, now)
        self.add(tally)

    def may_have_dropped(self, pair: str) -> bool:
        """Beyond the cap, any pair that was not forwarded may be among the dropped."""
        return pair in self.dropped or (self.dropped_unnamed > 0 and pair not in self.forwarded)


class StoredReceipt(NamedTuple):
    receipt: Receipt
    tag: str


class _Format(Struct):
    format: int


class Receipts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, source_id: str) -> StoredReceipt | None:
        key = receipt_key(source_id)
        try:
            data, tag = self._store.get(key)
            if (version := msgspec.json.decode(data, type=_Format).format) != FORMAT:
                raise SluiceError(f"{self._store.url(key)} has format {version}; upgrade Sluice to read it")
            return StoredReceipt(msgspec.json.decode(data, type=Receipt), tag)
        except NotFound:
            return None
        except msgspec.DecodeError as error:
            raise SluiceError(
                f"{self._store.url(key)} is not a receipt ({error}); restore it, or delete it to have its "
                "source read again"
            ) from None

    def put(self, receipt: Receipt, tag: str | None) -> str:
        """Raises Conflict unless the stored receipt still has `tag` (None: there is none)."""
        data = msgspec.json.encode(receipt, order="sorted") + b"\n"
        try:
            return self._store.swap(receipt_key(receipt.source.id), data, tag)
        except Conflict:
            # When a reply is lost, the SDK's second try fails against its own first.
            if (stored := self.get(receipt.source.id)) and stored.receipt == receipt:
                return stored.tag
            raise
