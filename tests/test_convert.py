"""A line equals what json_format gives, for every kind of field."""

import base64
import json

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given, settings
from hypothesis import strategies as st

from sluice.config import SchemaSettings
from sluice.core.records import BadRecord
from sluice.formats.protobuf.compiler import load_schema
from tests.support.paths import DATA
from tests.support.records import oracle, own_fields, varint

SCHEMA = load_schema(SchemaSettings(proto=str(DATA / "everything.proto"), message="test.Everything"))
Everything = SCHEMA.message_class
POOL = Everything.DESCRIPTOR.file.pool
UNKNOWN = varint(999 << 3) + b"\x01"

SCALARS = {
    Field.CPPTYPE_INT32: st.integers(-(2**31), 2**31 - 1),
    Field.CPPTYPE_INT64: st.integers(-(2**63), 2**63 - 1),
    Field.CPPTYPE_UINT32: st.integers(0, 2**32 - 1),
    Field.CPPTYPE_UINT64: st.integers(0, 2**64 - 1),
    Field.CPPTYPE_DOUBLE: st.floats(),
    Field.CPPTYPE_FLOAT: st.floats(width=32),
    Field.CPPTYPE_BOOL: st.booleans(),
    Field.CPPTYPE_STRING: st.text(max_size=6),
}
# Values that have a JSON form, where most of a field's range has none.
VALID = {
    "Timestamp.seconds": st.integers(-62_135_596_800, 253_402_300_799),
    "Timestamp.nanos": st.sampled_from([0, 1, 1000, 10**6, 120_000_000, 999_999_999]),
    "Duration.seconds": st.integers(0, 10**9),
    "Duration.nanos": st.integers(0, 10**9 - 1),
    "FieldMask.paths": st.sampled_from(["a", "a_b.c"]),
    "Value.number_value": st.floats(allow_nan=False, allow_infinity=False),
}


def scalar(field):
    if field.enum_type:
        return st.sampled_from(
            [*field.enum_type.values_by_number, *([] if field.enum_type.is_closed else [77])]
        )
    default = st.binary(max_size=6) if field.type == Field.TYPE_BYTES else SCALARS[field.cpp_type]
    return VALID.get(field.full_name.removeprefix("google.protobuf."), default)


def fill(draw, message, depth):
    name = message.DESCRIPTOR.full_name
    if name == "google.protobuf.Any":
        held = GetMessageClass(
            POOL.FindMessageTypeByName(draw(st.sampled_from(["test.Scalars", "test.Known"])))
        )()
        fill(draw, held, depth + 1)
        message.type_url, message.value = f"x/{held.DESCRIPTOR.full_name}", held.SerializePartialToString()
        return
    if name == "test.Awkward":
        message.MergeFromString(b"\x0a\x01x\x10\x05")
        return
    if name == "test.Extended":
        message.Extensions[POOL.FindExtensionByName("test.extra")] = "more"
    for field in message.DESCRIPTOR.fields:
        if (field.message_type and depth > 3) or draw(st.integers(0, depth + 1)):
            continue
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key_field, value_field = field.message_type.fields
            for key in draw(st.lists(scalar(key_field), max_size=2)):
                if value_field.message_type:
                    fill(draw, value[key], depth + 1)
                else:
                    value[key] = draw(scalar(value_field))
        elif field.is_repeated and field.message_type:
            fill(draw, value.add(), depth + 1)
        elif field.is_repeated:
            value.extend(draw(st.lists(scalar(field), max_size=3)))
        elif field.message_type:
            value.SetInParent()
            fill(draw, value, depth + 1)
        else:
            setattr(message, field.name, draw(scalar(field)))


def line_of(message, suffix=b""):
    message.tenant = message.landscape = "a"
    raw = message.SerializePartialToString() + suffix
    line, _ = SCHEMA.line(SCHEMA.decode(raw)[0], raw, "id", "time")
    assert b"\n" not in line
    assert not (SCHEMA.all_known([raw]) and b"_raw" in line)
    return json.loads(line), raw


@settings(max_examples=250)
@given(st.data())
def test_a_line_equals_json_format(data):
    message = Everything()
    fill(data.draw, message, 0)
    line, _ = line_of(message)
    # As text, since 1 == 1.0 == True and 0.0 == -0.0.
    assert json.dumps(own_fields(line), sort_keys=True) == json.dumps(oracle(message), sort_keys=True)
    assert "_raw" not in line


@pytest.mark.parametrize(
    "place",
    [
        lambda m: m,
        lambda m: m.child.child.scalars,
        lambda m: m.children.add().lists,
        lambda m: m.maps.messages[3],
        lambda m: m.known.time,
    ],
)
def test_an_unknown_field_at_any_depth_keeps_the_raw_bytes(place):
    message = Everything()
    place(message).MergeFromString(UNKNOWN)
    line, raw = line_of(message)
    assert base64.b64decode(line["_raw"]) == raw
    assert own_fields(line) == oracle(message)


def test_an_unknown_field_inside_an_any_keeps_the_raw_bytes():
    line, _ = line_of(Everything(known={"any": {"type_url": "x/test.Scalars", "value": UNKNOWN}}))
    assert "_raw" in line


def test_an_unknown_value_of_a_closed_enum_keeps_the_raw_bytes():
    line, _ = line_of(Everything(), suffix=b"\x42\x02\x10\x09")
    assert "closed" not in line["legacy"]
    assert "_raw" in line


def test_a_field_sent_twice_is_not_taken_for_an_unknown_one():
    line, _ = line_of(Everything(), suffix=b"\x0a\x01a")
    assert "_raw" not in line


def nested_any(levels):
    payload = Everything().known.any
    for _ in range(levels):
        payload = type(payload)(type_url="x/google.protobuf.Any", value=payload.SerializeToString())
    return payload


@pytest.mark.parametrize(
    ("known", "reason"),
    [
        ({"time": {"seconds": 10**15}}, "no JSON form"),
        ({"time": {"nanos": -1}}, "no JSON form"),
        ({"any": {"type_url": "x/absent.Type"}}, "does not import"),
        ({"any": {"type_url": "x/test.Scalars", "value": b"\xff"}}, "no JSON form"),
        ({"any": nested_any(50)}, "beyond the limit"),
    ],
)
def test_a_record_with_no_json_form_is_rejected(known, reason):
    with pytest.raises(BadRecord, match=reason):
        line_of(Everything(known=known))


@pytest.mark.parametrize(("levels", "decodes"), [(95, True), (10_000, False)])
def test_nesting_has_a_limit(levels, decodes):
    nested = b""
    for _ in range(levels):
        nested = b"\x5a" + varint(len(nested)) + nested
    if decodes:
        assert json.dumps(line_of(Everything(), nested)[0]).count('"child"') == levels
    else:
        with pytest.raises(BadRecord, match="cannot be decoded"):
            line_of(Everything(), nested)
