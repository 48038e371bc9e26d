"""Noticing that a file's name has been reused, as when a log is rotated, so that its old output is kept."""

import hashlib
from contextlib import suppress

import msgspec
from msgspec import Struct

from sluice.core.errors import SluiceError
from sluice.core.layout import FILE_NAMES, RECEIPTS
from sluice.state.receipts import Receipts
from sluice.storage import Conflict, NotFound, Source, Storage, Store, is_s3

_INDEXED = f"{FILE_NAMES}indexed"  # Says that the receipts from before this index have been added to it.


class _LastRead(Struct):
    source: Source
    generation: int
    format: int = 1


class Generations:
    """Numbers the files that have had each URL, from 1. A file that has only grown keeps its number."""

    def __init__(self, storage: Storage, state: Store) -> None:
        self._storage, self._state = storage, state
        self._known: dict[str, int] = {}

    def of(self, source: Source) -> int:
        """The source's number. It is stored at once, so every attempt at the source gets the same."""
        if source.id not in self._known:
            if not self._known:
                self._index_older_receipts()
            last, tag = self._last_read(source.url)
            generation = last.generation + (not self._continues(source, last.source)) if last else 1
            self._state.swap(_key(source.url), msgspec.json.encode(_LastRead(source, generation)), tag)
            self._known[source.id] = generation
        return self._known[source.id]

    def label(self, source: Source) -> str:
        """The source's URL, marked if other files have had that URL before."""
        generation = self.of(source)
        return source.url if generation == 1 else f"{source.url} (file {generation} of that name)"

    def _last_read(self, url: str) -> tuple[_LastRead | None, str | None]:
        try:
            data, tag = self._state.get(_key(url))
            return msgspec.json.decode(data, type=_LastRead), tag
        except NotFound:
            return None, None
        except msgspec.DecodeError as error:
            raise SluiceError(f"{self._state.url(_key(url))} is damaged ({error}); restore it") from None

    def _continues(self, source: Source, earlier: Source) -> bool:
        """Whether the source starts with all the earlier file's bytes. No, if that ETag is not an MD5."""
        if source.etag == earlier.etag or source.size <= earlier.size:
            return source.etag == earlier.etag
        start = hashlib.md5(usedforsecurity=False) if is_s3(source.url) else hashlib.sha256()
        with self._storage.open(source) as file:
            while block := file.read(min(2**20, earlier.size - file.tell())):
                start.update(block)
        return start.hexdigest() == earlier.etag

    def _index_older_receipts(self) -> None:
        """Release 0.1.0 kept no index. The output under a name is that of the last file that it read."""
        with suppress(NotFound):
            self._state.get(_INDEXED)
            return
        for key, _ in sorted(self._state.entries(RECEIPTS), key=lambda entry: entry.modified, reverse=True):
            with suppress(SluiceError):  # The receipt is damaged, or a later file has the name.
                stored = Receipts(self._state).get(key.rpartition("/")[2].removesuffix(".json"))
                if stored and stored.receipt.finished:
                    source = stored.receipt.source
                    self._state.swap(_key(source.url), msgspec.json.encode(_LastRead(source, 1)), None)
        with suppress(Conflict):
            self._state.swap(_INDEXED, b"", None)


def _key(url: str) -> str:
    return f"{FILE_NAMES}{hashlib.sha256(url.encode(errors='surrogateescape')).hexdigest()}.json"
