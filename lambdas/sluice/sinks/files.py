"""Lines gathered into objects under names that the user chooses, as the router's commands write them."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from sluice.core.concurrency import REQUESTS_AT_ONCE, map_concurrently
from sluice.core.errors import SluiceError
from sluice.core.records import Lines, TextRow
from sluice.sinks.spool import Spool, body_of
from sluice.storage import Headers, Store

MAX_PARTITIONS = 50_000

_FULL_BATCHES_HELD = 200


class Written(NamedTuple):
    """An output object, as it is reported to `on_written`."""

    url: str
    lines: int
    size: int  # As stored.
    checksum: str  # The MD5 of what is stored.


@dataclass(slots=True)
class _Batch:
    folder: str
    number: int  # Within its folder, from 0.
    header: bytes
    lines: int = 0

    @property
    def name(self) -> str:
        return f"{self.number} {self.folder}"


@dataclass
class FileSink:
    """Writes one object for each folder, or for each `batch_size` lines of a folder."""

    store: Store
    key_of: Callable[[str, int], str]  # Takes a folder and a batch's number.
    on_written: Callable[[Written], None]
    gzip: bool
    headers: Headers | None = None
    batch_size: int | None = None
    separator: bytes = b"\n"  # Written after every line.
    rewrite: Callable[[bytes], bytes] | None = None  # Transforms all of a batch's lines at once.
    max_uploads: int = REQUESTS_AT_ONCE
    put: bool = True  # If False, objects are reported but not stored.
    _open: dict[str, _Batch] = field(default_factory=dict)
    _full: list[_Batch] = field(default_factory=list)
    _spool: Spool = field(default_factory=Spool)

    def add(self, folder: str, lines: Lines) -> None:
        rest = iter(lines.values())
        while part := list(islice(rest, self._room_in(folder))):
            batch = self._batch(folder, part[0].header if isinstance(part[0], TextRow) else b"")
            batch.lines += len(part)
            self._spool.append(batch.name, self.separator.join([*part, b""]))
            if batch.lines == self.batch_size:
                self._full.append(batch)
                self._open[folder] = _Batch(folder, batch.number + 1, batch.header)
            if len(self._full) >= _FULL_BATCHES_HELD:
                self._write_full()

    def is_due(self, *, ends_chunk: bool) -> bool:
        return False  # A second write to the same key would replace the first, so write only at the end.

    def flush(self) -> None:
        self._full += [batch for batch in self._open.values() if batch.lines]
        self._write_full()
        self._open.clear()
        self._spool.clear()

    def _room_in(self, folder: str) -> int | None:
        return self.batch_size and self.batch_size - (self._open[folder].lines if folder in self._open else 0)

    def _batch(self, folder: str, header: bytes) -> _Batch:
        if folder not in self._open:
            if len(self._open) == MAX_PARTITIONS:
                raise SluiceError(
                    f"the template gives more than the limit of {MAX_PARTITIONS:,} partitions; take out "
                    "of it whatever differs for most records, such as an id or the seconds of a time"
                )
            self._open[folder] = _Batch(folder, 0, header)
        if self._open[folder].header != header:
            problem = "files with different headers would share an output"
            raise SluiceError(problem + "; put {SRC_FILE} in the template")
        return self._open[folder]

    def _write_full(self) -> None:
        named = [(self.key_of(batch.folder, batch.number), batch) for batch in self._full]
        for written in map_concurrently(self._write, named, min(len(named), self.max_uploads)):
            self.on_written(written)
        self._full.clear()

    def _write(self, named: tuple[str, _Batch]) -> Written:
        key, batch = named
        with body_of(self._parts(batch), gzip=self.gzip) as body:
            checksum = hashlib.md5(usedforsecurity=False)
            while block := body.read(2**20):
                checksum.update(block)
            size = body.tell()
            if self.put:
                body.seek(0)
                self.store.put(key, body, self.headers)
        return Written(self.store.url(key), batch.lines, size, checksum.hexdigest())

    def _parts(self, batch: _Batch) -> Iterable[bytes]:
        if batch.header:
            yield batch.header + self.separator
        parts = self._spool.take(batch.name)
        yield from [self.rewrite(b"".join(parts))] if self.rewrite else parts
