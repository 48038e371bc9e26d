"""Cutting a file's content into records, and records into batches."""

import binascii
import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from sluice.config import Framing
from sluice.core.records import Batch, Reject
from sluice.formats.inflate import Content, extend

MAX_RECORD_BYTES = 32 * 2**20
KEPT_BYTES = 64 * 2**10  # How much of a record beyond the limit goes to quarantine.

BATCH_RECORDS = 1000
BATCH_BYTES = 2**20

# A chunk is the run of records whose lines share an object. These two decide the objects' names, so
# a change to either makes a resumed file write some lines twice.
CHUNK_RECORDS = 250_000
CHUNK_BYTES = 128 * 2**20

_LONGEST_PREFIX = 10
TOO_LARGE = f"the record is over the limit of {MAX_RECORD_BYTES >> 20} MiB; only its start is kept here"

Frames = Iterator[bytes | Reject]


def frames(content: Content, framing: Framing) -> Frames:
    if framing == "base64":
        encoded = filled_lines(content, limit=MAX_RECORD_BYTES * 4 // 3 + 8)
        return (line if isinstance(line, Reject) else _from_base64(line.strip()) for line in encoded)
    return _length_prefixed(content, _varint if framing == "varint" else _fixed32)


def batches(records: Iterable[tuple[int, bytes | Reject]]) -> Iterator[Batch]:
    """The cuts depend on the records alone, so every pass over a source makes the same ones."""
    whole: dict[int, bytes] = {}
    rejects: dict[int, Reject] = {}
    size, last = 0, BATCH_RECORDS - 1
    chunk_start = chunk_size = 0
    for position, record in records:
        if isinstance(record, bytes):
            whole[position] = record
            size += len(record)
        else:
            rejects[position] = record
            size += len(record.raw)
        if size >= BATCH_BYTES or position >= last:
            chunk_size += size
            if ends_chunk := chunk_size >= CHUNK_BYTES or position + 1 - chunk_start >= CHUNK_RECORDS:
                chunk_start, chunk_size = position + 1, 0
            yield Batch(whole, rejects, ends_chunk)
            whole, rejects, size, last = {}, {}, 0, position + BATCH_RECORDS
    if whole or rejects:
        yield Batch(whole, rejects)


def lines(content: Content, limit: int = MAX_RECORD_BYTES) -> Frames:
    """Every line, with its end. In damaged content, a last line counts only if it has one."""
    blocks = content.blocks()
    start = extend(b"", BATCH_BYTES, blocks)
    end = b"\r" if b"\r" in start and b"\n" not in start else b"\n"  # Among LFs, a CR is a part of its line.
    pieces = re.compile(rb"[^%b]++%b?|%b" % (end, end, end))
    unended: list[bytes] = []
    size = 0
    for block in chain([start], blocks, [] if content.damage else [end]):
        for piece in (found[0] for found in pieces.finditer(block)):
            if size <= limit:
                unended.append(piece)
                size += len(piece)
            if piece.endswith(end):
                line = b"".join(unended).removeprefix(codecs.BOM_UTF8)
                yield line if size <= limit else Reject(TOO_LARGE, line[:KEPT_BYTES])
                unended, size = [], 0
    if content.damage:
        yield rest_of_file(content.damage, b"".join(unended))


def filled_lines(content: Content, limit: int = MAX_RECORD_BYTES) -> Frames:
    """Every line that is not blank, without its end."""
    for line in lines(content, limit):
        if isinstance(line, Reject):
            yield line
        elif line.strip():
            yield line.rstrip(b"\r\n")


def rest_of_file(reason: str, raw: bytes = b"") -> Reject:
    return Reject(f"{reason}; the file was read no further", raw[:KEPT_BYTES], "rest")


def _from_base64(line: bytes) -> bytes | Reject:
    try:
        return binascii.a2b_base64(line, strict_mode=True)
    except binascii.Error as error:
        return Reject(f"the line is not base64 ({error})", line)


def _length_prefixed(content: Content, read_prefix: Callable[[bytes, int], tuple[int, int]]) -> Frames:
    blocks = content.blocks()
    cut = content.damage or "the file ends inside a record: it is cut short, or the framing setting is wrong"
    data, at = b"", 0
    while True:
        if len(data) - at < _LONGEST_PREFIX:
            data, at = extend(data[at:], _LONGEST_PREFIX, blocks), 0
            if not data:
                break
        size, start = read_prefix(data, at)
        if size <= MAX_RECORD_BYTES and start + size <= len(data):
            at = start + size
            yield data[start:at]
            continue
        prefix = start - at
        data, at = extend(data[at:], prefix + (size if size <= MAX_RECORD_BYTES else KEPT_BYTES), blocks), 0
        held, unread = data, prefix + size
        while unread > len(data) and (block := next(blocks, None)) is not None:
            data, unread = block, unread - len(data)
        if unread > len(data):
            yield rest_of_file(cut, held)
            return
        at = unread
        yield data[prefix:at] if size <= MAX_RECORD_BYTES else Reject(TOO_LARGE, held[prefix:][:KEPT_BYTES])
    if content.damage:
        yield rest_of_file(content.damage)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """A record's size and start. A prefix that never ends gives a size that no file has."""
    if (first := data[at]) >= 0x80 and at + 1 < len(data) and (second := data[at + 1]) < 0x80:
        return first - 0x80 + second * 0x80, at + 2  # Most records: from 128 bytes to 16 KB.
    size = shift = 0
    for byte in data[at : at + _LONGEST_PREFIX]:
        size |= (byte & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if byte < 0x80:
            return size, at
    return 2**64, at


def _fixed32(data: bytes, at: int) -> tuple[int, int]:
    return int.from_bytes(data[at : at + 4]), at + 4
