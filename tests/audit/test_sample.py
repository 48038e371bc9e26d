"""`sluice sample` makes records for any schema."""

import json

import pytest

from tests.support.workspace import sluice

IMPORTS = "".join(
    f'import "google/protobuf/{name}.proto";'
    for name in ("any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
)
EVERY_KIND = f"""{IMPORTS}
enum Stage {{ UNSET = 0; LIVE = 1; TEST = 2; }}
message Meta {{ uint64 org = 1; Stage stage = 2; google.protobuf.Timestamp at = 3; }}
message M {{
  oneof body {{ Meta meta = 1; string other = 2; }}
  repeated M children = 3; map<bool, M> by_flag = 4; map<sint32, bytes> by_number = 5; float f = 6;
  google.protobuf.Any any = 7; google.protobuf.Duration took = 8; google.protobuf.Empty none = 9;
  google.protobuf.FieldMask mask = 10; google.protobuf.Struct details = 11; google.protobuf.Value value = 12;
  repeated google.protobuf.BoolValue flags = 13; optional string from = 14;
  google.protobuf.NullValue nil = 15;
}}"""
REQUIRED = """
message D { required int32 n = 1; } message C { required D d = 1; } message B { required C c = 1; }
message A { required B b = 1; }
message M { required string tenant = 1; required string landscape = 2; required A a = 3;
  optional int64 t = 4; }"""
WIDE = "message M { string tenant = 1; " + "".join(f"repeated M f{n} = {n};" for n in range(2, 300)) + "}"


def delivered(work, *flags):
    sluice("sample", work.root, "--files", 2, "--records", 40, *flags)
    places = [work.root / "protobuf", "--whitelist", work.whitelist, "--out", work.out]
    return json.loads(sluice("filter", *places, *flags, "--json").stdout)


@pytest.mark.parametrize(
    ("body", "syntax", "flags", "listed"),
    [
        (
            EVERY_KIND,
            "proto3",
            "--tenant-field meta.org --landscape-field meta.stage --time-field meta.at --framing base64",
            "101,live\n102,live\n",
        ),
        (
            REQUIRED,
            "proto2",
            "--time-field t --time-unit us --framing fixed32",
            "ki4g,production\nshimz,production\n",
        ),
        (WIDE, "proto3", "--landscape-field tenant", "ki4g,ki4g\nshimz,shimz\n"),
    ],
    ids=["every kind of field", "required fields", "wide and recursive"],
)
def test_the_sample_is_delivered_or_dropped_whole(work, body, syntax, flags, listed):
    proto = work.proto(body, syntax=f'syntax = "{syntax}";')
    work.whitelist.unlink()
    totals = delivered(work, "--proto", proto, "--message", "M", *flags.split())
    assert work.whitelist.read_text() == listed
    assert (totals["read"], totals["quarantined"], totals["unknown_fields"]) == (80, 0, 0)
    assert 0 < totals["dropped"] < totals["forwarded"]
    assert max(len(json.dumps(line)) for line in work.lines()) < 20_000
    if "--time-field" in flags:
        assert {line["_time"][:13] for line in work.lines()} == {"2026-03-09T09"}
    if syntax == "proto2":
        assert all("n" in line["a"]["b"]["c"]["d"] for line in work.lines())


def test_a_schema_whose_records_cannot_name_a_pair_is_refused(work):
    proto = work.proto("message M { oneof name { string tenant = 1; string landscape = 2; } }")
    assert "share a oneof" in sluice("sample", work.root, "--proto", proto, expect=1).stderr
