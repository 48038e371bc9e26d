"""Records that could be neither delivered nor dropped, kept with their bytes and the reason."""

import gzip
import hashlib
import zlib
from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Struct, field

from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.core.records import Reject, RejectKind, line_id
from sluice.sinks.objects import ObjectSink
from sluice.storage import Headers, Source, Store

FORMAT = 1


class QuarantineEntry(Struct, kw_only=True):
    """One line of a quarantine object. docs/formats.md describes the keys."""

    format: int
    id: str = field(name="_id")
    source: str
    position: int
    reason: str
    kind: RejectKind
    raw: bytes


class Quarantine:
    """Takes one source's rejects. Without a store, it only counts them."""

    def __init__(self, source: Source, store: Store | None, folder: str = "", headers: Headers | None = None):
        self._source_id, self._url, self._folder = source.id, source.url, folder
        self._objects = store and ObjectSink(store, self._source_id, headers)
        self._tally, self._hash = Tally(), hashlib.sha256()
        self.first_reason: str | None = None
        self.last_reason: str | None = None

    def add(self, rejects: dict[int, Reject]) -> None:
        if not rejects:
            return
        positions = sorted(rejects)
        if self._objects:
            entries = {at: self._entry(at, rejects[at]) for at in positions}
            self._objects.add(self._folder, entries)
            self._hash.update(b"\n".join([*entries.values(), b""]))
        self.first_reason = self.first_reason or rejects[positions[0]].reason
        self.last_reason = rejects[positions[-1]].reason
        self._tally.read += len(rejects)
        self._tally.quarantined += len(rejects)
        if rejects[positions[-1]].kind == "rest":
            self._tally.stopped_at = positions[-1]

    def flush(self) -> Tally:
        """Stores the rejects that were added since the last flush, and returns their tally."""
        self._tally.quarantine = self._objects.flush() if self._objects else []
        self._tally.quarantine_digests = dict.fromkeys(self._tally.quarantine, self._hash.hexdigest())
        stored, self._tally, self._hash = self._tally, Tally(), hashlib.sha256()
        return stored

    def _entry(self, position: int, reject: Reject) -> bytes:
        entry = QuarantineEntry(
            format=FORMAT,
            id=line_id(self._source_id, position),
            source=self._url,
            position=position,
            reason=reject.reason,
            kind=reject.kind,
            raw=reject.raw,
        )
        return msgspec.json.encode(entry)


def read_quarantine(
    store: Store, keys: Iterable[str], digests: Mapping[str, str] | None = None
) -> Iterator[QuarantineEntry]:
    """Yields the entries. An object that has a digest is checked against it before any entry is trusted."""
    for key in keys:
        with store.open(key) as file, gzip.open(file) as lines:
            try:
                if digests and key in digests:
                    if hashlib.file_digest(lines, "sha256").hexdigest() != digests[key]:
                        raise SluiceError(
                            f"{store.url(key)} was altered; sluice verify --repair writes it again"
                        )
                    lines.seek(0)
                for line in lines:
                    entry = msgspec.json.decode(line, type=QuarantineEntry)
                    if entry.format != FORMAT:
                        raise SluiceError(f"{store.url(key)} has format {entry.format}; upgrade Sluice")
                    yield entry
            except (msgspec.DecodeError, UnicodeError, gzip.BadGzipFile, EOFError, zlib.error) as error:
                raise SluiceError(f"{store.url(key)} is not a quarantine file ({error})") from None
