"""Parsing times with Go layouts."""

import re
from datetime import UTC, date, datetime, timedelta, timezone
from functools import lru_cache

from sluice.core.errors import SluiceError, quoted
from sluice.core.records import BadRecord
from sluice.router.golang.time import DAYS, ELEMENT, MONTHS, Time

_TWO, _ONE_OR_TWO = "[0-9]{2}", "[0-9]{1,2}+"
_ANY_FRACTION = "(?:[.,]([0-9]++))?+"

# For each element: which part of the time it gives, and its pattern.
_READERS = {
    "2006": ("year", "([0-9]{4})"),
    "06": ("short year", f"({_TWO})"),
    "January": ("month name", f"((?i:{'|'.join(MONTHS)}))"),
    "Jan": ("month name", f"((?i:{'|'.join(month[:3] for month in MONTHS)}))"),
    "01": ("month", f"({_TWO})"),
    "1": ("month", f"({_ONE_OR_TWO})"),
    "Monday": ("weekday", f"((?i:{'|'.join(DAYS)}))"),
    "Mon": ("weekday", f"((?i:{'|'.join(day[:3] for day in DAYS)}))"),
    "02": ("day", f"({_TWO})"),
    "_2": ("day", f" ?({_ONE_OR_TWO})"),
    "2": ("day", f"({_ONE_OR_TWO})"),
    "002": ("day of year", "([0-9]{3})"),
    "__2": ("day of year", " {0,2}([0-9]{1,3}+)"),
    "15": ("hour", f"({_ONE_OR_TWO})"),
    "03": ("hour", "(0[0-9]|1[0-2])"),
    "3": ("hour", "(0?[0-9]|1[0-2])(?![0-9])"),
    "04": ("minute", f"({_TWO})"),
    "4": ("minute", f"({_ONE_OR_TWO})"),
    "05": ("second", f"({_TWO})"),
    "5": ("second", f"({_ONE_OR_TWO})"),
    "PM": ("half", "([AP]M)"),
    "pm": ("half", "([ap]m)"),
    "MST": ("zone", "(ChST|MeST|WITA|[A-Z]{3,4}T|[A-Z]{3}|[-+][0-9]{2})"),
}
_MONTH_NUMBERS = {month[:3].lower(): number for number, month in enumerate(MONTHS, start=1)}


class TimeParser:
    """Parses times that are written in one Go layout."""

    def __init__(self, layout: str) -> None:
        self._layout = layout
        self._parts: list[str] = []
        pieces = ELEMENT.split(layout)
        if len(pieces) == 1 or re.search("%[YymdH]|YYYY|yyyy", layout):
            raise SluiceError(
                f"{quoted(layout)} is not a Go time layout; write out the time 2006-01-02T15:04:05Z07:00 as "
                "your records would"
            )
        pattern = around_seconds = _literal_pattern(pieces[0])
        for at in range(1, len(pieces), 2):
            element, following = pieces[at], "".join(pieces[at + 2 : at + 3])
            part, reader = _READERS.get(element) or _fraction_or_offset_reader(element)
            self._parts.append(part)
            if part == "second" and not following.startswith((".", ",")):
                self._parts.append("fraction")  # Go accepts a fraction here even if the layout has none.
                reader += _ANY_FRACTION
            pattern += reader + _literal_pattern(pieces[at + 1])
            around_seconds += _minute_pattern(part, reader) + _literal_pattern(pieces[at + 1])
        self._match = re.compile(pattern, re.ASCII).fullmatch
        # The groups of a match are the text around the seconds, so they are equal within one minute.
        self.minute_of = re.compile(f"({around_seconds})", re.ASCII).fullmatch

    def __call__(self, text: str) -> Time:
        """Parses a time. A time with no offset is in UTC."""
        try:
            if found := self._match(text):
                return _time(dict(zip(self._parts, found.groups(), strict=True)))
        except ValueError:
            raise BadRecord("the time has a part that is out of range") from None
        raise BadRecord(f"the time does not match the layout {quoted(self._layout)}")


def _literal_pattern(text: str) -> str:
    return " ++".join(map(re.escape, re.split(" +", text)))


def _minute_pattern(part: str, reader: str) -> str:
    """Returns an element's part of `minute_of`: it captures nothing, and seconds fall between two groups."""
    plain = re.sub(r"\((?!\?)", "(?:", reader)
    in_range = "(?![6-9][0-9])" if part == "second" else ""
    return f"){in_range}{plain}(" if part in ("second", "fraction") else plain


def _fraction_or_offset_reader(element: str) -> tuple[str, str]:
    if element[0] in ".,":
        return "fraction", _ANY_FRACTION if element[1] == "9" else f"[.,]([0-9]{{{len(element) - 1}}})"
    numeric = "[-+]" + re.sub("[0-9]", "[0-9]", element[1:])
    return "offset", f"(Z|{numeric})" if element[0] == "Z" else f"({numeric})"


def _time(parts: dict[str, str]) -> Time:
    get = parts.get
    year = int(get("year", 0))
    if short := get("short year"):
        year = int(short) + (1900 if short >= "69" else 2000)
    years_ahead = 400 if year < 400 else -400 if year > 9600 else 0
    year += years_ahead
    name = get("month name")
    month, day = _MONTH_NUMBERS[name[:3].lower()] if name else int(get("month", 1)), int(get("day", 1))
    if number := get("day of year"):
        dated = date(year, 1, 1) + timedelta(int(number) - 1)
        if dated.year != year or ("day" in parts and (month, day) != (dated.month, dated.day)):
            raise ValueError
        month, day = dated.month, dated.day
    hour = int(get("hour", 0))
    if (half := get("half")) and hour <= 12:
        hour = hour % 12 + (12 if half in ("PM", "pm") else 0)
    zone = _zone(get("offset", "Z"), get("zone"))
    at = datetime(year, month, day, hour, int(get("minute", 0)), int(get("second", 0)), tzinfo=zone)
    return Time(at, int((get("fraction") or "")[:9].ljust(9, "0")), years_ahead)


@lru_cache(maxsize=256)
def _zone(offset: str, name: str | None) -> timezone:
    """As in Go, an abbreviation names the zone but does not move the time: PST is read as UTC."""
    if offset == "Z" and not name:
        return UTC
    digits = offset[1:].replace(":", "").ljust(6, "0")
    hours, minutes, seconds = int(digits[:2]), int(digits[2:4]), int(digits[4:])
    if max(minutes, seconds) > 60:
        raise ValueError
    span = timedelta(hours=hours, minutes=minutes, seconds=seconds)
    return timezone(-span if offset[0] == "-" else span, name or "")
