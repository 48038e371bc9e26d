"""A route with rules: its function, its asset, and the Glue tables that it keeps."""

import json

import boto3
import pytest
from botocore.exceptions import ClientError

from sluice.core.errors import SluiceError
from sluice_cdk.bundle import build_asset
from sluice_cdk.native import IN_LAMBDA, needed_by
from tests.support.deployment import CENTRAL, Deployment
from tests.support.records import EXAMPLE
from tests.support.rules import SCHEMA, as_lines, write_rules
from tests.support.runtime import run_from_asset
from tests.support.workspace import sluice


def settings(rules):
    return f"[[routes]]\nname = 'app'\nsource = 'raw/'\nrules = '{rules}'\n"


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    return write_rules(tmp_path_factory.mktemp("rules"))


@pytest.fixture(scope="module")
def stack(synth, rules):
    return synth(settings(rules))


@pytest.fixture
def lake(stack, rules, moto):
    return Deployment(stack)


def upload(deployed, name, *rows):
    deployed.s3.put_object(Bucket=CENTRAL, Key=f"raw/{name}", Body=as_lines(*rows))


def glue_table(endpoint=None):
    return boto3.client("glue", endpoint_url=endpoint).get_table(
        DatabaseName="wap_audit_dev__logs", Name="app"
    )["Table"]


def data_type(endpoint=None):
    return glue_table(endpoint)["StorageDescriptor"]["Columns"][-1]["Type"]


def test_an_upload_makes_and_then_grows_a_table_that_points_at_its_rows(lake):
    upload(lake, "a.json", {"userId": 1})
    upload(lake, "unmatched.txt", {"other": 1})
    lake.settle()
    assert data_type() == "struct<userid:bigint>"
    upload(lake, "b.json", {"data": {"tags": ["x"]}, "timestamp": 1_600_000_000})
    lake.settle()
    parameters = glue_table()["Parameters"]
    assert (data_type(), parameters["projection.year.range"]) == (
        "struct<userid:bigint,tags:array<string>>",
        "2020,2026",
    )
    location = parameters["storage.location.template"].replace("$", "").format(year=2020, month="09", day=13)
    assert len(lake.placed(location.removeprefix(f"s3://{CENTRAL}/"))) == 1


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("moment", ["_schema.json", "get_table", "create_table", "update_table"])
def test_two_workers_that_change_one_table_at_once_keep_both_changes(lake, moment, exists):
    if exists:
        upload(lake, "first.json", {"n": 0})
        lake.settle()
    upload(lake, "a.json", {"n": 1, "a": 1}, {"clash": 1})
    upload(lake, "b.json", {"n": 1, "b": 1}, {"clash": "x"})
    (first, second), waiting = lake.routes[0].messages(), [True]

    def intercept(call, proceed):
        if waiting and (
            call.operation == moment or (call.operation == "put_object" and call.key.endswith(moment))
        ):
            waiting.clear()
            lake.routes[0].poll([second])
        # moto takes any VersionId. Glue refuses one that is out of date.
        if call.operation == "update_table" and call.arguments["VersionId"] != glue_table()["VersionId"]:
            raise ClientError({"Error": {"Code": "ConcurrentModificationException"}}, "UpdateTable")
        return proceed()

    lake.intercept = intercept
    assert lake.routes[0].poll([first]) == []
    lake.settle()
    assert {column.partition(":")[0] for column in data_type()[7:-1].split(",")} == {"n", "a", "b", "clash"}
    assert len(lake.placed("routes/app/quarantine/")) == 1


def test_a_retry_updates_glue_after_a_worker_is_killed_between_the_schema_file_and_glue(lake):
    upload(lake, "a.json", {"a": 1})
    lake.intercept = lambda call, proceed: call.kill() if call.service == "glue" else proceed()
    assert lake.routes[0].poll()
    lake.intercept = lambda call, proceed: proceed()
    lake.settle()
    assert data_type() == "struct<a:bigint>"


def test_the_command_line_rebuilds_a_deployed_table(lake, rules, tmp_path):
    upload(lake, "a.json", {"a": 1})
    lake.settle()
    rows = lake.keys("tables/logs/app/")
    for key in rows:
        lake.s3.delete_object(Bucket=CENTRAL, Key=key)
    boto3.client("glue").delete_table(DatabaseName="wap_audit_dev__logs", Name="app")
    (config := tmp_path / "dev.toml").write_text(settings(rules))
    assert json.loads(sluice("ingest", "--config", config, "--route", "app", "--json").stdout)["rows"] == 1
    assert (lake.keys("tables/logs/app/"), data_type()) == (rows, "struct<a:bigint>")


def test_only_the_function_with_rules_carries_the_rego_engine_and_all_its_libraries(stack):
    functions = [each for each in stack.all("AWS::Lambda::Function") if "FunctionName" in each]
    assets = {each["FunctionName"]: stack.asset(each) for each in functions}
    assert [name for name, asset in assets.items() if (asset / "regopy").exists()] == [
        "wap-audit-lambda-route-app-dev"
    ]
    libraries = {path.name: path for path in assets["wap-audit-lambda-route-app-dev"].rglob("*.so*")}
    needed = {name for path in libraries.values() for name in needed_by(path)}
    assert {name for name in needed - libraries.keys() if not name.startswith(IN_LAMBDA)} == set()
    assert "librego_shared.so" in libraries


def test_the_function_runs_from_its_asset(stack, rules, endpoint, tmp_path):
    deployed = Deployment(stack, endpoint)
    asset = build_asset(tmp_path / "asset", EXAMPLE.descriptors, platform=(), rules=rules)
    upload(deployed, "a.json", {"a": 1})
    (route,) = deployed.routes
    assert (
        route.poll(run=lambda event: run_from_asset(asset, route.function, event, AWS_ENDPOINT_URL=endpoint))
        == []
    )
    assert data_type(endpoint) == "struct<a:bigint>"


def test_a_rule_that_does_not_compile_fails_at_synth(synth, tmp_path):
    with pytest.raises(SluiceError, match=r"schema\.rego, line 6"):
        synth(settings(write_rules(tmp_path, schema=SCHEMA + "x := {")))


def test_rules_that_read_their_own_tables_are_refused(synth, rules):
    with pytest.raises(SluiceError, match="in a circle"):
        synth(settings(rules).replace("raw/", "tables/logs/"))
