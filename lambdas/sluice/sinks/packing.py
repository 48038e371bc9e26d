"""Packing lines into Firehose records, and those into calls, within every limit and at the least cost."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

MAX_RECORD_BYTES = 1_024_000
MAX_RECORD_LINES = 500  # Above this the put succeeds, and the whole record goes to the error prefix.
MAX_CALL_RECORDS = 500
MAX_CALL_BYTES = 4_000_000
BILLING_STEP = 5120  # Each record is billed rounded up to this.

_CUTS_TRIED = 64


def fits(line: bytes) -> bool:
    return len(line) < MAX_RECORD_BYTES  # Its newline takes a byte.


def pack(lines: Sequence[bytes]) -> Iterator[bytes]:
    """Yields full Firehose records, each a few lines short if it then ends closer below a billing step."""
    ends = [0, *accumulate(len(line) + 1 for line in lines)]
    start = 0
    while start < len(lines):
        stop = min(start + MAX_RECORD_LINES, bisect_right(ends, ends[start] + MAX_RECORD_BYTES) - 1)
        if stop < len(lines):
            cuts = range(stop, max(stop - _CUTS_TRIED, (start + stop) // 2), -1)
            waste = [(ends[start] - ends[cut]) % BILLING_STEP for cut in cuts]
            stop = cuts[waste.index(min(waste))]
        yield b"\n".join([*lines[start:stop], b""])
        start = stop


def calls(records: Iterable[bytes]) -> Iterator[list[bytes]]:
    call: list[bytes] = []
    size = 0
    for record in records:
        if len(call) == MAX_CALL_RECORDS or size + len(record) > MAX_CALL_BYTES:
            yield call
            call, size = [], 0
        call.append(record)
        size += len(record)
    if call:
        yield call
