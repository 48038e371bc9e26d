"""The Glue table over integrated/, against really delivered objects. DuckDB stands in for Athena."""

import json
import re

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infra.audit_columns import AuditColumns
from sluice.config import SchemaSettings
from sluice.core.layout import PARTS
from sluice.formats.protobuf.compiler import load_messages
from tests.support.athena import as_struct, assert_fits
from tests.support.deployment import CENTRAL
from tests.support.messages import Everything, fill, line_of
from tests.support.paths import ROOT
from tests.support.records import HOUR, TEN_O_CLOCK, activities, activity
from tests.support.workspace import sluice


@pytest.fixture
def table(deployed):
    return deployed.template.one("AWS::Glue::Table")["TableInput"]


def test_projection_finds_each_delivered_object_and_the_columns_hold_its_lines(deployed, table, work):
    sluice("sample", work.root, "--files", 1, "--records", 50)
    deployed.upload(next((work.root / "protobuf").rglob("*.gz")).read_bytes())
    deployed.settle()
    projection, storage = table["Parameters"], table["StorageDescriptor"]
    columns = {column["Name"]: column["Type"] for column in storage["Columns"]}
    assert [key["Name"] for key in table["PartitionKeys"]] == list(PARTS)
    assert columns.keys().isdisjoint(PARTS)
    assert projection["projection.tenant.type"] == projection["projection.landscape.type"] == "injected"
    assert len(deployed.placed()) > 20
    for folder, line in deployed.placed():
        values = {"tenant": line["tenant"], "landscape": line["landscape"]}
        for key, number in zip(PARTS[2:], map(int, re.split("[-T:]", line["_time"])[:4]), strict=True):
            low, high = map(int, projection[f"projection.{key}.range"].split(","))
            assert low <= number <= high
            values[key] = str(number).zfill(int(projection[f"projection.{key}.digits"]))
        assert (
            projection["storage.location.template"].replace("$", "").format(**values)
            == f"s3://{CENTRAL}/{folder}"
        )
        assert_fits(line, as_struct(columns), storage["SerdeInfo"]["Parameters"])


EVERYTHING = AuditColumns(Everything.DESCRIPTOR, PARTS)


@settings(max_examples=40)
@given(st.data())
def test_the_columns_hold_every_kind_of_field(data):
    message = Everything()
    fill(data.draw, message, 0)
    assert_fits(line_of(message)[0], as_struct(EVERYTHING.types), EVERYTHING.serde)


def columns_of(work, body):
    messages = load_messages(SchemaSettings(proto=str(work.proto(body)), message="M"))
    return AuditColumns(messages.message_class.DESCRIPTOR, PARTS)


def test_recursion_is_cut_off_and_64_bit_integers_are_strings(work):
    types = columns_of(work, "message M { M next = 1; uint64 n = 2; map<int32, float> m = 3; }").types
    assert types["next"] == "struct<next:string,n:string,m:map<string,double>>"


def test_no_column_clashes_with_a_partition_or_with_another(work):
    body = "message I { int32 userid = 1; }"
    body += "message M { int32 Year = 1; int32 record_year = 2; int32 userId = 3; I i = 4; }"
    columns = columns_of(work, body)
    assert columns.types.keys().isdisjoint(PARTS)
    assert_fits(
        {"Year": 1, "record_year": 1, "userId": 1, "i": {"userid": 1}},
        as_struct(columns.types),
        columns.serde,
    )


def test_a_schema_that_branches_widely_still_fits_in_glue(work):
    level = "message {} {{ " + " ".join(f"L{{1}} f{n} = {n + 1};" for n in range(12)) + " }}"
    body = (
        "".join(level.replace("{}", "{0}").format(f"L{n}" if n else "M", n + 1) for n in range(9))
        + "message L9 {}"
    )
    assert 10_000 < len(json.dumps(columns_of(work, body).types)) < 131_072


def test_the_saved_queries_give_one_tenants_day_with_and_without_duplicates(deployed, table, tmp_path):
    deployed.firehose.fails_call = iter(["timeout", None]).__next__
    deployed.upload(
        [*activities(3), activity("shimz/production"), activity(timestamp=TEN_O_CLOCK + 24 * HOUR)]
    )
    deployed.settle()
    for key, body in deployed.objects("integrated/").items():
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(body)
    storage = table["StorageDescriptor"]
    names = [column["Name"] for column in storage["Columns"]]
    keys = [storage["SerdeInfo"]["Parameters"].get(f"mapping.{name}", name) for name in names]
    columns = [f"""json ->> '{key}' AS "{name}\"""" for name, key in zip(names, keys, strict=True)]
    columns += [f"{key['Name']}::{key['Type']} AS {key['Name']}" for key in table["PartitionKeys"]]
    database = duckdb.connect()
    objects = f"read_ndjson_objects('{tmp_path}/integrated/**/*.json.gz', hive_partitioning = true)"
    database.sql(f"CREATE VIEW {table['Name']} AS SELECT {', '.join(columns)} FROM {objects}")
    counts = {
        query["Name"]: len(
            database.execute(query["QueryString"], ["ki4g", "production", 2026, 3, 9]).fetchall()
        )
        for query in deployed.template.all("AWS::Athena::NamedQuery")
    }
    assert counts == {"One tenant's day": 6, "One tenant's day, without duplicates": 3}


def test_the_duckdb_query_in_the_manual_reads_local_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sluice("sample", "in")
    sluice("filter", "in/protobuf", "--whitelist", "in/whitelist.csv", "--out", "out")
    query = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/tables.md").read_text(), re.DOTALL)[-1]
    assert len(duckdb.sql(query).fetchall()) == 2411
