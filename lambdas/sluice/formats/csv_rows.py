"""CSV as people save it. Each row keeps its bytes, and a broken one costs only itself."""

import csv
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from sluice.core.errors import SluiceError, quoted
from sluice.core.records import Reject, TextRow
from sluice.formats.framing import MAX_RECORD_BYTES, Frames, lines, rest_of_file
from sluice.formats.inflate import Content

MAX_LINES_ABOVE_HEADER = 20
MAX_LINES_IN_ROW = 1000

csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))


class Dialect(NamedTuple):
    separators: str = ",;\t|"  # Of several, the header says which.
    quotes: bool = True

    @classmethod
    def of(cls, separator: str | None, quotes: bool) -> "Dialect":
        if separator is None:
            return cls(quotes=quotes)
        character = "\t" if separator.lower() in ("\\t", "tab") else separator
        if len(character) != 1 or character in '"\r\n':
            raise SluiceError(f"the separator {quoted(separator)} must be one character, or \\t")
        return cls(character, quotes)


class _Cells(NamedTuple):
    raw: bytes
    cells: list[str]


def numbered_rows(content: Content, dialect: Dialect) -> Frames:
    """For a file with no header. The fields are named "0", "1" and so on."""
    for row in _rows(lines(content), dialect):
        yield (
            row
            if isinstance(row, Reject)
            else TextRow.of(row.raw, {str(n): cell for n, cell in enumerate(row.cells)})
        )


def named_rows(content: Content, dialect: Dialect, wanted: Collection[str]) -> Frames:
    """The header is the first line that names every wanted column, in any case. Above it are titles."""
    top = [line for line in islice(lines(content), MAX_LINES_ABOVE_HEADER + 1) if isinstance(line, bytes)]
    if not (found := _find_header(top, dialect, wanted)):
        if content.damage or any(line.strip() for line in top):
            listed, separators = ", ".join(map(quoted, sorted(wanted))), quoted(dialect.separators)
            problem = f"no line near the top names the column(s) {listed}, split by one of {separators}"
            yield rest_of_file(content.damage or problem)
        return
    number, dialect = found
    rows = _rows(islice(lines(content), number, None), dialect)
    header = next(rows)
    assert isinstance(header, _Cells)
    folded = _folded(header.cells)
    if twice := [name for name, count in Counter(folded).items() if name and count > 1]:
        yield rest_of_file(f"the header has the column {quoted(twice[0])} twice")
        return
    width = max(at for at, name in enumerate(folded, start=1) if name)
    names = [cell.strip() or f"column_{at}" for at, cell in enumerate(header.cells[:width], start=1)]
    columns = {name: folded.index(name.strip().casefold()) for name in wanted}
    for at in columns.values():
        names[at] = min(name for name in columns if columns[name] == at)
    for line in top[:number]:
        if not _is_a_title(_cells_of(line, dialect), width, columns.values()):
            yield Reject("the row stands above the header", line.rstrip(b"\r\n"))
    for row in rows:
        if isinstance(row, Reject):
            yield row
        elif len(row.cells) < width or any(map(str.strip, row.cells[width:])):
            yield Reject(f"the row has {len(row.cells)} column(s), and the header {width}", row.raw)
        elif row.cells != header.cells:  # As where two files were joined.
            fields = dict(zip(names, row.cells, strict=False))
            yield TextRow.of(
                row.raw, fields | {name: row.cells[at].strip() for name, at in columns.items()}, header.raw
            )


def _find_header(
    top: Sequence[bytes], dialect: Dialect, wanted: Collection[str]
) -> tuple[int, Dialect] | None:
    """Its line's number, and the dialect with the one separator that cuts it finest."""
    for number, line in enumerate(top):
        cuts = {
            each: _folded(_cells_of(line, each))
            for each in (Dialect(one, dialect.quotes) for one in dialect.separators)
        }
        fits = [each for each, cells in cuts.items() if any(cells) and set(_folded(wanted)) <= set(cells)]
        if fits and not line.startswith(b"sep="):  # That is a hint to Excel.
            return number, max(fits, key=lambda each: len(cuts[each]))
    return None


def _is_a_title(cells: list[str], width: int, wanted_columns: Collection[int]) -> bool:
    filled = {at for at, cell in enumerate(cells) if cell.strip()}
    return len(filled) <= 1 or (len(filled) <= width // 2 and filled.isdisjoint(wanted_columns))


def _folded(names: Collection[str]) -> list[str]:
    return [name.strip().casefold() for name in names]


def _cells_of(line: bytes, dialect: Dialect) -> list[str]:
    return next((row.cells for row in _rows(iter([line]), dialect) if isinstance(row, _Cells)), [])


def _rows(source: Frames, dialect: Dialect) -> Iterator[_Cells | Reject]:
    """Every row that has a filled cell."""
    ahead: deque[bytes | Reject] = deque()  # Lines that an open quote has read, and may have to give back.
    while (line := ahead.popleft() if ahead else next(source, None)) is not None:
        if isinstance(line, Reject):
            yield line
        elif not (dialect.quotes and b'"' in line):
            cells = line.rstrip(b"\r\n").decode(errors="surrogateescape").split(dialect.separators)
            if any(map(str.strip, cells)):
                yield _Cells(line.rstrip(b"\r\n"), [cell.lstrip(" ") for cell in cells])
        elif not (row := _quoted_row(line, ahead, source, dialect.separators)):
            yield Reject(
                "the row has a stray quote; if quotes are plain text here, turn quotes off",
                line.rstrip(b"\r\n"),
            )
        elif any(map(str.strip, row.cells)):
            yield row


def _quoted_row(first: bytes, ahead: deque[bytes | Reject], source: Frames, separator: str) -> _Cells | None:
    """Takes from `ahead` the further lines that the row spans, but only if it is sound."""
    spanned = [first]

    def texts() -> Iterator[str]:
        size = 0
        while len(spanned) <= MAX_LINES_IN_ROW and (size := size + len(spanned[-1])) <= MAX_RECORD_BYTES:
            yield spanned[-1].decode(errors="surrogateescape")
            if len(ahead) < len(spanned):
                ahead.extend(islice(source, 1))
            if len(ahead) < len(spanned) or isinstance(line := ahead[len(spanned) - 1], Reject):
                return
            spanned.append(line)

    try:
        cells = next(csv.reader(texts(), delimiter=separator, skipinitialspace=separator != " ", strict=True))
    except csv.Error:
        return None
    for _ in spanned[1:]:
        ahead.popleft()
    return _Cells(b"".join(spanned).rstrip(b"\r\n"), cells)
