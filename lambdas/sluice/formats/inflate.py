"""Decompressing gzip. Checksums are checked first, as damaged gzip can give altered records that parse."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

from isal import isal_zlib

MAX_BYTES = 4 * 2**30  # Of a source, as stored and once inflated.
MAX_LAYERS = 4

_MAGIC = b"\x1f\x8b\x08"
_GZIP = 31  # zlib's `wbits` value for the gzip format.
_SLICE = 16 * 2**10  # Deflate expands at most 1,032 times, so a slice gives at most 16 MiB.
_PADDING = b"\0\r\n"
_SIZE_SLACK = 2**16  # A trailer's size field is plausible if it is this near to 0 or to the inflated size.


class Content(NamedTuple):
    """A source's trustworthy bytes, readable any number of times. `damage` says why they end early."""

    blocks: Callable[[], Iterator[bytes]]
    damage: str | None = None
    size: int = 0


def inflate(file: IO[bytes]) -> Content:
    """Returns a file's content, with every layer of gzip removed."""
    if (size := file.seek(0, 2)) > MAX_BYTES:
        return _refused(f"the file is larger than the limit of {MAX_BYTES >> 30} GiB")
    content = Content(partial(_file_blocks, file), size=size)
    layers = 0
    while extend(b"", len(_MAGIC), content.blocks()).startswith(_MAGIC):
        if (layers := layers + 1) > MAX_LAYERS:
            return _refused(f"the file has more than the limit of {MAX_LAYERS} layers of gzip")
        inner = _check_layer(content, isal_zlib)
        if inner.damage and inner.blocks is not _nothing:
            inner = _check_layer(content, zlib)  # Slower than isal, but recovers every byte before a cut.
        content = inner._replace(damage=content.damage or inner.damage)
    return content


def extend(data: bytes, size: int, blocks: Iterator[bytes]) -> bytes:
    """Returns `data` plus enough blocks to reach `size` bytes, or plus all blocks if there are too few."""
    parts, held = [data], len(data)
    while held < size and (block := next(blocks, None)) is not None:
        parts.append(block)
        held += len(block)
    return b"".join(parts)


def _check_layer(outer: Content, engine: Any) -> Content:
    """Inflates one layer to check it, and returns a Content that re-inflates only the trustworthy bytes."""
    inflated = checked = 0
    damage = None
    try:
        for block, ends_member in _inflate_members(outer.blocks(), engine):
            inflated += len(block)
            checked = inflated if ends_member else checked
            if inflated > MAX_BYTES:
                return _refused(f"the file inflates to more than the limit of {MAX_BYTES >> 30} GiB")
    except engine.error as error:
        damage = f"a gzip member is corrupt ({error})"
    except _UnfinishedMember as end:
        if _looks_like_trailer(end.last_bytes, inflated - checked):
            damage = "a gzip member is corrupt (its data runs over its checksum)"
        else:
            damage, checked = "the gzip data is cut short", inflated
    return Content(partial(_first_bytes, checked, outer, engine), damage, checked)


def _looks_like_trailer(last_bytes: bytes, inflated: int) -> bool:
    """Whether a gzip member that never ends was corrupted rather than truncated.

    A flipped bit can hide a member's end mark, but the file then still ends with the trailer's size field.
    A truncated file ends with bytes that are effectively random.
    """
    sizes = (int.from_bytes(last_bytes[at : at + 4], "little") for at in range(len(last_bytes) - 3))
    return inflated > 0 and any(min(size, abs(size - inflated)) < _SIZE_SLACK for size in sizes)


def _last_bytes(data: bytes) -> bytes:
    """Returns the four bytes before any padding and the next four, as a size field can end like padding."""
    end = len(data.rstrip(_PADDING))
    return data[max(end - 4, 0) : end + 4]


class _UnfinishedMember(Exception):
    def __init__(self, last_bytes: bytes) -> None:
        self.last_bytes = last_bytes


def _inflate_members(blocks: Iterator[bytes], engine: Any) -> Iterator[tuple[bytes, bool]]:
    """Yields inflated blocks, each with whether it ends a gzip member whose checksum passed."""
    member, last_bytes = None, b""
    slices = ((block[at : at + _SLICE] for at in range(0, len(block), _SLICE)) for block in blocks)
    for data in chain.from_iterable(slices):
        last_bytes = _last_bytes(last_bytes + data)
        while data := data if member else data.lstrip(_PADDING):
            member = member or engine.decompressobj(_GZIP)
            yield member.decompress(data), member.eof
            data, member = (member.unused_data, None) if member.eof else (b"", member)
    if member:
        raise _UnfinishedMember(last_bytes)


def _first_bytes(count: int, outer: Content, engine: Any) -> Iterator[bytes]:
    members = _inflate_members(outer.blocks(), engine)
    while count > 0:
        block, _ = next(members)
        yield block[:count]
        count -= len(block)


def _file_blocks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, 16 * _SLICE), b"")


def _refused(reason: str) -> Content:
    return Content(_nothing, reason)


def _nothing() -> Iterator[bytes]:
    return iter(())
