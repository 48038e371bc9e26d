"""The Glue table over integrated/, checked against delivered objects. DuckDB stands in for Athena."""

import base64
import json
import re

import duckdb
import pytest

from sluice.core.layout import PARTS
from tests.support.athena import as_struct, assert_fits
from tests.support.deployment import CENTRAL, Deployment
from tests.support.records import HOUR, TEN_O_CLOCK, activities, activity
from tests.support.workspace import sluice


@pytest.fixture
def table(deployed):
    return deployed.template.one("AWS::Glue::Table")["TableInput"]


def in_duckdb(deployed, table, folder):
    for key, body in deployed.objects("integrated/").items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(body)
    storage = table["StorageDescriptor"]
    names = [column["Name"] for column in storage["Columns"]]
    keys = [storage["SerdeInfo"]["Parameters"].get(f"mapping.{name}", name) for name in names]
    columns = [f"""json ->> '{key}' AS "{name}\"""" for name, key in zip(names, keys, strict=True)]
    columns += [f"{key['Name']}::{key['Type']} AS {key['Name']}" for key in table["PartitionKeys"]]
    database = duckdb.connect()
    objects = f"read_ndjson_objects('{folder}/integrated/**/*.json.gz', hive_partitioning = true)"
    database.sql(f"CREATE VIEW {table['Name']} AS SELECT {', '.join(columns)} FROM {objects}")
    return database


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


def test_the_saved_queries_give_one_tenants_day_with_and_without_duplicates(deployed, table, tmp_path):
    deployed.firehose.fails_call = iter(["timeout", None]).__next__
    deployed.upload(
        [*activities(3), activity("shimz/production"), activity(timestamp=TEN_O_CLOCK + 24 * HOUR)]
    )
    deployed.settle()
    database = in_duckdb(deployed, table, tmp_path)
    counts = {
        query["Name"]: len(
            database.execute(query["QueryString"], ["ki4g", "production", 2026, 3, 9]).fetchall()
        )
        for query in deployed.template.all("AWS::Athena::NamedQuery")
    }
    assert counts == {"One tenant's day": 6, "One tenant's day, without duplicates": 3}


def test_times_finer_than_a_millisecond_are_read_as_text_and_queried_as_timestamps(synth, moto, work):
    proto = work.proto(
        "message Part { int32 string = 1; map<string, string> order = 2; } "
        "message M { string tenant = 1; string landscape = 2; int64 at = 3; repeated Part parts = 4; }"
    )
    deployed = Deployment(
        synth(f'[schema]\nproto = "{proto}"\nmessage = "M"\ntime_field = "at"\ntime_unit = "ns"')
    )
    pair, start = {"tenant": "ki4g", "landscape": "production"}, TEN_O_CLOCK * 10**6
    nanos = (2_123_456_789, 2_000_000_000, 1_123_456_000, 5_000_000)
    deployed.upload(
        [deployed.schema.message_class(**pair, at=start + each).SerializeToString() for each in nanos]
    )
    deployed.settle()
    table, view = (each["TableInput"] for each in deployed.template.all("AWS::Glue::Table"))
    storage = table["StorageDescriptor"]
    columns = as_struct({column["Name"]: column["Type"] for column in storage["Columns"]})
    for line in deployed.lines():
        assert_fits(line, columns, storage["SerdeInfo"]["Parameters"])

    definition = json.loads(base64.b64decode(view["ViewOriginalText"].split()[3]))
    types = {column["name"]: column["type"] for column in definition["columns"]}
    assert types["parts"] == 'array(row("string" integer,"order" map(varchar,varchar)))'
    database = in_duckdb(deployed, table, work.root)
    database.sql("CREATE MACRO from_iso8601_timestamp(text) AS text::timestamp")
    database.sql(f"CREATE VIEW {view['Name']} AS {definition['originalSql']}")
    assert database.sql("FROM integrated").columns == list(types)
    query = (
        """SELECT "at" FROM integrated WHERE "_time" > timestamp '2026-03-09 10:00:01' ORDER BY "_time" """
    )
    assert [int(at) - start for (at,) in database.sql(query).fetchall()] == sorted(nanos)[1:]
    for saved in deployed.template.all("AWS::Athena::NamedQuery"):
        assert len(database.execute(saved["QueryString"], [*pair.values(), 2026, 3, 9]).fetchall()) == 4
