"""The rolling check: each hour it rereads a stretch of sealed history, and looks for objects added since.

It judges nothing itself. It marks what looks wrong, and that hour's verification then checks it in full.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

import msgspec
from msgspec import Struct

from sluice.core import layout
from sluice.core.clock import OutOfTime
from sluice.core.concurrency import map_concurrently
from sluice.core.errors import SluiceError
from sluice.evidence.context import Context
from sluice.evidence.objects import Unreadable, downloads_at_once
from sluice.evidence.planning import REQUEST_WEIGHT
from sluice.evidence.seals.chain import SealedObject, pairs_below, read_chain
from sluice.evidence.seals.check import stored_digest
from sluice.evidence.seals.index import SealIndex, folder_of
from sluice.state import changes
from sluice.state.outputs import read_index
from sluice.storage import Conflict

_SEALED_WITHIN = timedelta(hours=3)  # An object is usually sealed by the run after its hour closes.


class Cursor(Struct):
    """Where the rolling check goes on. If it is deleted, the check starts again."""

    since: datetime  # An older object that is not sealed is history, which only `sluice seal write` takes up.
    pair: str = ""
    sequence: int = 0
    previous: str | None = None
    entry: int = 0  # Within that seal.
    listed_up_to: str = ""
    last_round_ended: datetime | None = None
    format: int = 1


@dataclass
class Recheck:
    """One stretch. An object or a seal costs its bytes from the budget, and at least a request's weight."""

    context: Context
    budget: int

    def run(self) -> None:
        root, self._sealed_in = self.context.root, lru_cache(16)(self._load_sealed)
        stored, tag = read_index(root, layout.RECHECK, Cursor)
        cursor = stored or Cursor(self.context.clock.now())
        with suppress(OutOfTime):
            self._look_for_additions(cursor)
            self._reread(cursor)
        with suppress(Conflict):  # The schedule fired twice.
            root.swap(layout.RECHECK, msgspec.json.encode(cursor), tag)

    def _look_for_additions(self, cursor: Cursor) -> None:
        """Lists as many keys as the budget has requests."""
        most, newest = max(self.budget // REQUEST_WEIGHT, 1), self.context.clock.now() - _SEALED_WITHIN
        listed, marked = (
            list(islice(self.context.root.listing(layout.INTEGRATED, after=cursor.listed_up_to), most)),
            set(),
        )
        for key, modified, _ in listed:
            self.context.deadline.check()
            place = folder_of(key) if layout.Partition.of(key) else key
            if cursor.since <= modified < newest and place not in marked and not self._is_sealed(key):
                marked.add(place)
                self._mark("object", key)
            cursor.listed_up_to = key
        if len(listed) < most:
            cursor.listed_up_to = ""

    def _reread(self, cursor: Cursor) -> None:
        root = self.context.root
        for pair in sorted(pairs_below(root, layout.SEALS) | pairs_below(root, layout.SEAL_INDEX)):
            if pair < cursor.pair:
                continue
            if pair > cursor.pair:
                cursor.pair, cursor.sequence, cursor.previous, cursor.entry = pair, 0, None, 0
            try:
                if not self._reread_chain(cursor):
                    return
            except OutOfTime:
                raise
            except SluiceError:
                self._mark("chain", pair)
        cursor.pair, cursor.last_round_ended = "", self.context.clock.now()

    def _reread_chain(self, cursor: Cursor) -> bool:
        """Returns whether it reached the chain's end within the budget."""
        root, top = self.context.root, layout.pair_folder(cursor.pair)
        for link in read_chain(
            root, cursor.pair, self.context.options.public_keys, cursor.sequence, cursor.previous
        ):
            entries = list(self._within_budget(link.seal.added[cursor.entry :]))
            at_once = downloads_at_once(each.bytes for each in entries)
            digests = map_concurrently(lambda each: stored_digest(root, top + each.key), entries, at_once)
            for entry, found in zip(entries, digests, strict=True):
                is_archived = isinstance(found, Unreadable) and found.is_archived
                if found != entry.sha256 and not is_archived and self._is_sealed(top + entry.key):
                    self._mark("object", top + entry.key)
                cursor.entry += 1
                self.context.deadline.check()
            if cursor.entry < len(link.seal.added):
                return False
            cursor.sequence, cursor.previous, cursor.entry = cursor.sequence + 1, link.digest, 0
            self.budget -= max(len(link.data), REQUEST_WEIGHT)
            if self.budget <= 0:
                return False
        next(SealIndex(root, cursor.pair).links_from_head(), None)  # It raises if the end was cut off.
        return True

    def _within_budget(self, entries: list[SealedObject]) -> Iterator[SealedObject]:
        for entry in entries:
            if self.budget <= 0:
                return
            self.budget -= max(entry.bytes, REQUEST_WEIGHT)
            yield entry

    def _is_sealed(self, key: str) -> bool:
        """By the index, and so not if a later seal has removed it."""
        if not (partition := layout.Partition.of(key)):
            return False
        return key.removeprefix(layout.pair_folder(partition.pair)) in self._sealed_in(partition)

    def _load_sealed(self, partition: layout.Partition) -> dict[str, SealedObject]:
        with suppress(SluiceError):  # With a damaged index, the objects are marked, and verify reports it.
            return SealIndex(self.context.root, partition.pair).sealed_in(layout.hour_folder(partition.hour))
        return {}

    def _mark(self, kind: changes.Kind, name: str) -> None:
        changes.mark(self.context.root, self.context.clock.now(), kind, name)
