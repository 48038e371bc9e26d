"""Writing lines straight to their folders, without Firehose."""

from array import array
from collections import defaultdict
from typing import IO

from sluice.core.concurrency import REQUESTS_AT_ONCE, map_concurrently
from sluice.core.layout import object_name
from sluice.core.records import Lines
from sluice.sinks.spool import Spool, body_of
from sluice.storage import Headers, Store


class ObjectSink:
    """Writes one source's lines as one gzipped object for each folder and chunk."""

    def __init__(self, store: Store, source_id: str, headers: Headers | None = None) -> None:
        self._store, self._source_id, self._headers = store, source_id, headers
        self._positions: defaultdict[str, array[int]] = defaultdict(lambda: array("Q"))
        self._spool = Spool()

    def add(self, folder: str, lines: Lines) -> None:
        self._positions[folder].extend(lines)
        self._spool.append(folder, b"\n".join([*lines.values(), b""]))

    def is_due(self, *, ends_chunk: bool) -> bool:
        return ends_chunk  # What an object holds must not depend on memory or time.

    def flush(self) -> list[str]:
        """Returns the keys written."""
        concurrency = min(len(self._positions), REQUESTS_AT_ONCE)
        keys = list(map_concurrently(self._write, self._positions, concurrency))
        self._positions.clear()
        self._spool.clear()
        return keys

    def key_for(self, usual: str, body: IO[bytes]) -> str:
        """The key to write these bytes under. A subclass may choose another."""
        return usual

    def _write(self, folder: str) -> str:
        key = folder + object_name(self._source_id, self._positions[folder])
        with body_of(self._spool.take(folder), gzip=True) as body:
            self._store.put(key := self.key_for(key, body), body, self._headers)
        return key
