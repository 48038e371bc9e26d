"""Which fields look like the tenant, the landscape and the time, by their names and their values."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from statistics import median_low
from typing import Any, NamedTuple, get_args

from google.protobuf.descriptor import Descriptor

from sluice.config import TimeUnit
from sluice.core.times import rfc3339
from sluice.formats.protobuf.convert import GOOGLE
from sluice.formats.protobuf.fields import INTEGERS, FieldPath, SchemaError, name_speller
from sluice.formats.protobuf.schema import YEARS_2000_TO_2100, instant_reader
from sluice.tenants.names import is_name

# Words of a field's path, the most telling first.
_TENANT_WORDS = (
    "tenant",
    "org",
    "organization",
    "organisation",
    "customer",
    "company",
    "workspace",
    "account",
)
_LANDSCAPE_WORDS = ("landscape", "environment", "env", "stage", "tier", "deployment")
_TIME_WORDS = ("timestamp", "occurred", "happened", "event", "time", "ts", "created", "at", "date")

_LANDSCAPE_VALUE = re.compile(
    r"(.*_)?(prod(uction)?|prd|live|stag(e|ing)|stg|dev(elopment)?|test|qa|sandbox)", re.I
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PLAIN_WORDS = {"id", "code", "key", "name"}
_DAY = 86_400
_MOSTLY = 0.8
_MAX_DEPTH = 6
_MAX_PATHS = 5000


class Candidate(NamedTuple):
    path: str
    examples: list[str]
    is_likely: bool = True  # Or else its values could serve, and nothing more speaks for it.
    unit: TimeUnit | None = None


class Roles(NamedTuple):
    """Each in order of likelihood."""

    tenant: list[Candidate]
    landscape: list[Candidate]
    time: list[Candidate]


def roles(descriptor: Descriptor, messages: list[Any], arrived: datetime) -> Roles:
    names: dict[str, Counter[str]] = {}
    times: list[tuple[Candidate, int]] = []
    for dotted in islice(_paths(descriptor, messages), _MAX_PATHS):
        with suppress(SchemaError):
            path = FieldPath.find(descriptor, "", dotted)
            if time := _as_time(path, messages):
                times.append(time)
            spelled = Counter(map(name_speller(path), map(path.getter(), messages)))
            if sum(count for name, count in spelled.items() if is_name(name)) >= _MOSTLY * len(messages):
                names[dotted] = spelled
    stages = {path for path, spelled in names.items() if any(map(_LANDSCAPE_VALUE.fullmatch, spelled))}
    return Roles(
        _ranked(names, _TENANT_WORDS, set()),
        _ranked(names, _LANDSCAPE_WORDS, stages),
        _ranked_times(times, int(arrived.timestamp())),
    )


def _paths(descriptor: Descriptor, messages: list[Any], depth: int = 1) -> Iterator[str]:
    """The singular fields, as far down as these records go."""
    for field in descriptor.fields:
        if field.is_repeated:
            continue
        if not field.message_type or field.message_type.full_name.startswith(GOOGLE):
            yield field.name
            continue
        inner = [value for message in messages for own, value in message.ListFields() if own is field]
        if inner and depth < _MAX_DEPTH:
            yield from (f"{field.name}.{path}" for path in _paths(field.message_type, inner, depth + 1))


def _as_time(path: FieldPath, messages: list[Any]) -> tuple[Candidate, int] | None:
    """Also gives its median. The years 2000 to 2100 are other numbers in each unit, so only one fits."""
    for unit in get_args(TimeUnit) if path.leaf.cpp_type in INTEGERS else [None]:
        with suppress(SchemaError):
            instants = map(instant_reader(path, unit), messages)
            seconds = [each // 10**9 for each in instants if each and each in YEARS_2000_TO_2100]
            if len(seconds) >= _MOSTLY * len(messages):
                span = [rfc3339(min(seconds)), rfc3339(max(seconds))]
                return Candidate(".".join(path.names), span, unit=unit), median_low(seconds)
    return None


def _ranked(names: dict[str, Counter[str]], words: tuple[str, ...], by_values: set[str]) -> list[Candidate]:
    def is_likely(path: str) -> bool:
        is_one_for_each_record = len(names[path]) == names[path].total() > 20
        return (path in by_values or _rank(path, words) < len(words)) and not is_one_for_each_record

    def order(path: str) -> tuple[object, ...]:
        """A further word, as in target_tenant_id or org_unit, most often makes it something else."""
        own = _words(path.rpartition(".")[2])
        further = len(own - {*words, *_PLAIN_WORDS})
        is_constant = len(names[path]) == 1
        return (
            not is_likely(path),
            path not in by_values,
            further,
            _rank(path, words),
            path.count("."),
            is_constant,
        )

    return [
        Candidate(path, [name for name, _ in names[path].most_common(3)], is_likely(path))
        for path in sorted(names, key=order)
    ]


def _ranked_times(times: list[tuple[Candidate, int]], arrived: int) -> list[Candidate]:
    """A record's own time is among its latest, and is not after its file arrived."""
    latest = max((median for _, median in times if median < arrived + _DAY), default=arrived)

    def order(time: tuple[Candidate, int]) -> tuple[object, ...]:
        path, median = time[0].path, time[1]
        return median > latest, (latest - median) // _DAY, _rank(path, _TIME_WORDS), path.count(".")

    return [candidate for candidate, _ in sorted(times, key=order)]


def _rank(path: str, words: tuple[str, ...]) -> int:
    return next((rank for rank, word in enumerate(words) if word in _words(path)), len(words))


def _words(path: str) -> set[str]:
    return {word.lower() for word in _WORD.findall(path)}
