"""Splitting JSON into values: one per line, back to back, or pretty-printed. A broken value fails alone."""

import codecs
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec

from sluice.core.records import Reject
from sluice.formats.framing import KEPT_BYTES, MAX_RECORD_BYTES, TOO_LARGE, Frames, rest_of_file
from sluice.formats.inflate import Content, extend

_LOOK_AHEAD = 64 * 2**10
_FIRST_SLICE = 2**10
_LONGEST_TOKEN = 12  # An error this near the end of a slice may only mean that the slice cut a token.

_SPACE = re.compile(rb"[ \t\r\n]*")
_AFTER_VALUE = re.compile(rb"[ \t]*(?:[\r\n{]|\Z)")
_LINE_END_OR_NEXT_OBJECT = re.compile(rb'[\r\n]|(?<=\})\{"')
_LINE_END = re.compile(rb"[\r\n]")

_validate = msgspec.json.Decoder(msgspec.Raw).decode
# Used only to find where a value ends. The `len` hooks avoid building numbers and objects.
_find_end = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len).raw_decode


def json_values(content: Content) -> Frames:
    """Yields each value as one line. A value alone on its line is unchanged; a multi-line one is joined."""
    return chain.from_iterable(_runs(content))


def _runs(content: Content) -> Iterator[Iterable[bytes | Reject]]:
    window = _Window(content.blocks())
    if window.fill(3) and window.data.startswith(codecs.BOM_UTF8):
        window.at = len(codecs.BOM_UTF8)
    while window.fill(_LOOK_AHEAD):
        yield from window.whole_lines()
        if window.fill(_LOOK_AHEAD) and (value := window.next_value()):
            yield [value]
    if content.damage:
        yield [rest_of_file(content.damage)]


def _lines_if_all_json(text: bytes) -> list[bytes] | None:
    lines = text.split(b"\n")
    lines = list(filter(None, [line.rstrip(b"\r") for line in lines] if b"\r" in text else lines))
    try:
        deque(map(_validate, lines), maxlen=0)
    except (msgspec.DecodeError, RecursionError):
        return None
    return lines


class _Window:
    """A buffer over the content. `at` is the read position in `data`."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks: Iterator[bytes] | None = blocks
        self.data, self.at = b"", 0

    def fill(self, size: int) -> int:
        """Buffers at least `size` unread bytes, if that many are left. Returns how many are buffered."""
        if self._blocks and len(self.data) - self.at < size:
            self.data, self.at = extend(self.data[self.at :], 2 * size, self._blocks), 0
            self._blocks = self._blocks if len(self.data) >= 2 * size else None
        return len(self.data) - self.at

    def whole_lines(self) -> Iterator[list[bytes]]:
        """The fast path: yields ever longer runs of lines, for as long as each line is one JSON value."""
        run_bytes = 0
        while self.fill(_LOOK_AHEAD):
            end = self.data.find(b"\n", self.at + run_bytes, self.at + _LOOK_AHEAD)
            if end >= 0 and (lines := _lines_if_all_json(self.data[self.at : end])) is not None:
                yield lines
                run_bytes, self.at = min(2 * (end - self.at), _LOOK_AHEAD // 2), end + 1
            elif run_bytes:
                run_bytes = 0
            else:
                return

    def next_value(self) -> bytes | Reject | None:
        space = self._take(self._match(_SPACE, 0) or 0)
        if not self.fill(1) or self.data[self.at] in b" \t\r\n":
            return None
        try:
            value = self._take(self._size_of_value())
        except ValueError as error:
            return self._reject_broken_value(str(error), indent=len(re.split(rb"[\r\n]", space)[-1]))
        if self.fill(2) and self.data.startswith((b"\n", b"\r\n"), self.at):
            self.at = self.data.index(b"\n", self.at) + 1
        if not _LINE_END.search(value):
            return value
        try:
            return msgspec.json.format(value, indent=-1)
        except (msgspec.DecodeError, RecursionError):
            return Reject("the record is not JSON", value)

    def _size_of_value(self) -> int:
        size = _FIRST_SLICE
        while True:
            has_more = self.fill(size + _FIRST_SLICE) > size
            try:
                _, end = _find_end(self.data[self.at : self.at + size].decode("latin-1"))
            except RecursionError:
                raise ValueError("the record is nested too deeply") from None
            except json.JSONDecodeError as error:
                ran_out = error.pos >= size - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (has_more and ran_out):
                    raise ValueError("the record is not JSON") from None
                if size == MAX_RECORD_BYTES:
                    raise ValueError(TOO_LARGE) from None
                size = min(8 * size, MAX_RECORD_BYTES)
            else:
                if self._match(_AFTER_VALUE, end) is None:
                    raise ValueError("the record is not JSON: other text follows it")
                return end

    def _reject_broken_value(self, reason: str, indent: int) -> Reject:
        """Consumes and rejects the rest of the line, stopping early at the start of another object.

        A pretty-printed value's inner lines are consumed too, or objects among them would pass for records.
        """
        raw = bytearray()
        self._take_until(_LINE_END_OR_NEXT_OBJECT, raw)
        if raw.rstrip().endswith((b"{", b"[")):
            inner = re.compile(rb"[\r\n]+(?:[ \t]{%d,}+[^\r\n]|[ \t]*[}\]])" % (indent + 1))
            while self.fill(_LOOK_AHEAD) and (size := self._match(inner, 0)):
                raw += self._take(size - 1)[: max(MAX_RECORD_BYTES - len(raw), 0)]
                self._take_until(_LINE_END_OR_NEXT_OBJECT, raw)
        return Reject(reason, bytes(raw[:KEPT_BYTES] if len(raw) >= MAX_RECORD_BYTES else raw))

    def _take_until(self, stop: re.Pattern[bytes], raw: bytearray) -> None:
        while buffered := self.fill(_LOOK_AHEAD):
            found = stop.search(self.data, self.at + 1)
            held_back = 3 if self._blocks else 0  # The last bytes may begin a match that the next block ends.
            taken = self._take(found.start() - self.at if found else buffered - held_back)
            raw += taken[: max(MAX_RECORD_BYTES - len(raw), 0)]
            if found:
                return

    def _match(self, pattern: re.Pattern[bytes], offset: int) -> int | None:
        found = pattern.match(self.data, self.at + offset)
        return found.end() - self.at if found else None

    def _take(self, size: int) -> bytes:
        self.at += size
        return self.data[self.at - size : self.at]
