"""Telling a router's sources apart where names mislead: equal files in two folders, and rotated logs."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sluice.core.errors import SluiceError
from sluice.core.layout import FILE_NAMES, RECEIPTS
from sluice.formats.inflate import inflate
from sluice.state.outputs import read_index
from sluice.state.receipts import Receipts
from sluice.storage import Conflict, NotFound, Source, Storage, Store, is_s3

_INDEXED = f"{FILE_NAMES}indexed"  # Says that the receipts from before this index have been added to it.


class _LastRead(Struct):
    """The last file that was read at a URL. Its content is unknown if the entry was made from a receipt."""

    source: Source
    content_size: int = 0
    content_sha256: str = ""
    format: int = 1


class Identities:
    """Works out, from a state folder, each source's `by_path` and `suffix`."""

    def __init__(self, storage: Storage, state: Store, *, path_matters: bool = False) -> None:
        self._storage, self._state, self._path_matters = storage, state, path_matters
        self._receipts, self._is_indexed = Receipts(state), False

    def resolve(self, source: Source) -> Source:
        stored = self._receipts.get(source.id)
        if stored and (first := stored.receipt.source).url != source.url:
            if not (self._path_matters or _is_still_there(first)):
                return source  # The first file has moved here.
            stored = self._receipts.get((source := replace(source, by_path=True)).id)
        return replace(source, suffix=stored.receipt.source.suffix) if stored else self._register(source)

    def _register(self, source: Source) -> Source:
        """A file that has only grown takes over the suffix of what it grew from. Any other gets its own."""
        self._index_older_receipts()
        last, tag = read_index(self._state, _key(source.url), _LastRead)
        with self._storage.open(source) as file:
            content = inflate(file)
            whole = _start_digest(content.blocks(), content.size)
            if last and last.content_sha256:
                has_grown = _start_digest(content.blocks(), last.content_size) == last.content_sha256
            elif last:  # Only its ETag is known, which in S3 is an MD5 unless it was uploaded in parts.
                file.seek(0)
                blocks, algorithm = (
                    iter(partial(file.read, 2**20), b""),
                    "md5" if is_s3(source.url) else "sha256",
                )
                has_grown = _start_digest(blocks, last.source.size, algorithm) == last.source.etag
        if last:
            is_same = has_grown or last.source.etag == source.etag
            source = replace(source, suffix=last.source.suffix if is_same else f"-{source.id}")
        self._state.swap(_key(source.url), msgspec.json.encode(_LastRead(source, content.size, whole)), tag)
        return source

    def _index_older_receipts(self) -> None:
        """Builds the index from the receipts, if it is absent. Release 0.1.0 kept none."""
        with suppress(NotFound):
            self._is_indexed = self._is_indexed or bool(self._state.get(_INDEXED))
        if self._is_indexed:
            return
        finished = []
        for key, _ in self._state.entries(RECEIPTS):
            with suppress(SluiceError):  # A damaged receipt fails its own source.
                stored = self._receipts.get(key.rpartition("/")[2].removesuffix(".json"))
                if stored and stored.receipt.finished:
                    finished.append((stored.receipt.finished, stored.receipt.source))
        for _, source in sorted(finished, key=lambda each: each[0], reverse=True):
            with suppress(Conflict):  # A later file has had the URL.
                self._state.swap(_key(source.url), msgspec.json.encode(_LastRead(source)), None)
        with suppress(Conflict):
            self._state.swap(_INDEXED, b"", None)


def label(source: Source) -> str:
    """How the index of outputs names a source. A file and what it grows into have the same label."""
    return f"{source.url} ({source.suffix[1:]})" if source.suffix else source.url


def _is_still_there(source: Source) -> bool:
    with suppress(OSError), Path(source.url).open("rb") as file:
        return _start_digest(iter(partial(file.read, 2**20), b""), source.size) == source.etag
    return False


def _start_digest(blocks: Iterable[bytes], size: int, algorithm: str = "sha256") -> str:
    """The digest of the first `size` bytes."""
    start = hashlib.new(algorithm, usedforsecurity=False)
    for block in blocks:
        start.update(block[:size])
        if (size := size - len(block)) <= 0:
            break
    return start.hexdigest()


def _key(url: str) -> str:
    return f"{FILE_NAMES}{hashlib.sha256(url.encode(errors='surrogateescape')).hexdigest()}.json"
