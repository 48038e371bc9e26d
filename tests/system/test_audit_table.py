"""The Glue table over integrated/, checked against delivered objects. DuckDB stands in for Athena."""

import re

import duckdb
import pytest

from sluice.core.layout import PARTS
from tests.support.athena import as_struct, assert_fits
from tests.support.deployment import CENTRAL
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
