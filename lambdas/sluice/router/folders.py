"""A batch of records to their folders, rendering the template once for all that look alike to it.

Records look alike if they agree in every value that the template reads, and in their time down to the minute.
A rendering is shared only if it got by without the seconds, so sharing never changes a folder.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from itertools import repeat
from typing import Any, NamedTuple

from sluice.core.records import BadRecord, Record
from sluice.router.golang.time import NeedsSeconds, Time
from sluice.router.golang.time_parser import TimeParser
from sluice.router.routing import TOO_DEEP

_MAX_REMEMBERED = 20_000
_LONGEST_LIKENESS = 512

_Likeness = tuple[Any, ...]  # The object's name, the minute, and the values.


class TimeField(NamedTuple):
    key: str
    parser: TimeParser
    zone: tzinfo | None

    def parsed(self, record: Record, *, to_the_minute: bool = False) -> Record:
        if not isinstance(text := record.get(self.key), str):
            return record
        time: Time = self.parser(text)
        if to_the_minute:
            time = replace(time, at=time.at.replace(second=0), fraction=None)
        return record | {self.key: time.in_zone(self.zone)}

    def minutes(self, records: list[Record]) -> list[object]:
        """Equal for times in one minute, and None for what is no time."""
        minute_of, texts = self.parser.minute_of, [record.get(self.key) for record in records]
        return [
            (found := minute_of(text)) and found.groups() if type(text) is str else None for text in texts
        ]


@dataclass(frozen=True)
class Folders:
    folder_of: Callable[[Record, str], str]  # From a record with its time parsed, and the object's name.
    paths: Collection[tuple[str, ...]] | None  # All that it reads besides the time, if that is known.
    time: TimeField | None
    _known: dict[_Likeness | None, str | None] = field(default_factory=dict)  # None: it takes the seconds.

    def __call__(self, records: list[Record], name: str) -> list[str | BadRecord]:
        known = self._known.get
        return [
            folder if (folder := known(likeness)) is not None else self._work_out(record, name, likeness)
            for record, likeness in zip(records, self._likenesses(records, name), strict=False)
        ]

    def _likenesses(self, records: list[Record], name: str) -> Iterable[_Likeness | None]:
        if self.paths is not None:
            with suppress(RecursionError, ValueError):  # A value is too deep or too long to be spelled.
                values = [_spelled(records, path) for path in self.paths]
                minutes = self.time.minutes(records) if self.time else repeat(())
                return zip(repeat(name), minutes, *values, strict=False)
        return repeat(None)

    def _work_out(self, record: Record, name: str, likeness: _Likeness | None) -> str | BadRecord:
        try:
            if likeness and self._is_worth_keeping(likeness):
                if len(self._known) >= _MAX_REMEMBERED:
                    self._known.clear()
                try:
                    folder = self._known[likeness] = self._folder(record, name, to_the_minute=True)
                    return folder
                except NeedsSeconds:
                    self._known[likeness] = None
            return self._folder(record, name, to_the_minute=False)
        except BadRecord as bad:
            return bad
        except RecursionError:
            return BadRecord(TOO_DEEP)

    def _is_worth_keeping(self, likeness: _Likeness) -> bool:
        _, minute, *values = likeness
        is_small = sum(map(len, [*(minute or ()), *values])) <= _LONGEST_LIKENESS
        return minute is not None and is_small and likeness not in self._known

    def _folder(self, record: Record, name: str, *, to_the_minute: bool) -> str:
        parsed = self.time.parsed(record, to_the_minute=to_the_minute) if self.time else record
        return self.folder_of(parsed, name)


def _spelled(records: list[Record], path: tuple[str, ...]) -> list[str]:
    """Each record's value at a path, as text that tells 1 from 1.0, true and "1"."""
    values = [record.get(path[0]) for record in records]
    for name in path[1:]:
        values = [value.get(name) if isinstance(value, dict) else (value,) for value in values]
    return list(map(repr, values))
