"""Work that is done once for a batch gives what it would give for each record alone."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.audit.routing import TenantRouting
from sluice.config import SchemaSettings
from sluice.core.records import Batch
from sluice.formats.protobuf.compiler import load_schema
from sluice.storage import Source
from tests.support.paths import DATA
from tests.support.records import varint

NESTED = load_schema(SchemaSettings(proto=str(DATA / "nested.proto"), message="test.Nested"))
SOURCE = Source(url="in", etag="e", version=None, size=1, arrived=datetime(2026, 3, 9, tzinfo=UTC))
UNKNOWN = varint(999 << 3) + b"\x01"


def field(number, content):
    return varint(number << 3 | 2) + varint(len(content)) + content


PAIR = field(1, b"a") + field(2, b"b")
HOLDERS = [
    lambda inner: field(3, inner),
    lambda inner: field(4, inner),
    lambda inner: field(5, field(1, b"key") + field(2, inner)),
    lambda inner: field(6, inner),
    lambda inner: field(7, inner),
]
messages = st.recursive(
    st.sampled_from([b"", b"", field(8, b"text"), varint(9 << 3) + b"\x05", UNKNOWN, field(9, b"no number")]),
    lambda inner: st.builds(
        lambda hold, first, rest: hold(first) + rest, st.sampled_from(HOLDERS), inner, inner
    ),
    max_leaves=4,
)


def lines_with_raw(records):
    routed = TenantRouting(NESTED).route(Batch(dict(enumerate(records))), SOURCE, {"a/b"})
    (lines,) = routed.folders.values()
    with_raw = [position for position, line in lines.items() if "_raw" in json.loads(line)]
    assert routed.tally.unknown_fields == len(with_raw)
    return with_raw


@given(st.lists(messages, min_size=1, max_size=5))
def test_unknown_fields_are_found_in_a_batch_as_in_each_record(tails):
    records = [PAIR] * 25 + [PAIR + tail for tail in tails]  # Past the first look.
    alone = [at for at, raw in enumerate(records) if NESTED.line(NESTED.parse(raw), raw, "", "")[1]]
    assert lines_with_raw(records) == alone


@pytest.mark.parametrize("hold", HOLDERS)
def test_a_later_record_does_not_hide_an_unknown_field(hold):
    clean = [PAIR + other(b"") for other in HOLDERS] * 5
    assert NESTED.all_known(clean)
    assert lines_with_raw([*clean, PAIR + hold(UNKNOWN), *clean]) == [len(clean)]


def test_a_group_on_a_maps_number_is_unknown_where_messages_are_delimited(work):
    (proto := work.sources.parent / "delimited.proto").write_text(
        'edition = "2023"; option features.message_encoding = DELIMITED;'
        "message M { string tenant = 1; string landscape = 2; map<int32, int32> counts = 3; }"
    )
    work.add([b"\x0a\x04ki4g\x12\x0aproduction\x1b\x08\x01\x10\x02\x1c"])
    work.run("filter", "--proto", proto)
    assert ["_raw" in line for line in work.lines()] == [True]
