"""The Lambda asset and the wheel work outside the checkout."""

import json
import os
import shlex
import subprocess
import sys
import zipfile

from sluice_cdk.bundle import build_asset
from tests.support.deployment import Deployment
from tests.support.firehose import serving
from tests.support.paths import ROOT
from tests.support.records import GARBAGE, HOUR, TEN_O_CLOCK, activities, activity, folder_for, ids_of
from tests.support.runtime import run_from_asset


def test_an_upload_reaches_its_partitions_through_the_queue_and_the_built_asset(synth, endpoint, tmp_path):
    deployed = Deployment(synth(), endpoint)
    function = deployed.live.function
    shipped = deployed.template.asset(function)
    # The same lock and package, but this machine's wheels: the shipped wheels load only on arm64.
    asset = build_asset(tmp_path / "asset", (shipped / "schema.binpb").read_bytes(), platform=())
    ki4g, shimz = activities(700), activities(5, "shimz/production", timestamp=TEN_O_CLOCK + HOUR)
    deployed.upload([*ki4g, activity("trial/production"), GARBAGE, *shimz])

    with serving(deployed.firehose) as firehose:
        endpoints = {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_FIREHOSE": firehose}

        assert deployed.live.poll(run=lambda event: run_from_asset(asset, function, event, **endpoints)) == []
    deployed.firehose.deliver()

    assert deployed.ids() == ids_of(ki4g, shimz)
    assert {(folder, line["tenant"]) for folder, line in deployed.placed()} == {
        (folder_for("ki4g/production"), "ki4g"),
        (folder_for("shimz/production", TEN_O_CLOCK + HOUR), "shimz"),
    }
    assert all(key.endswith(".json.gz") for key in deployed.keys("integrated/"))
    assert (len(deployed.quarantine()), deployed.keys("errors/")) == (1, [])


def test_the_wheel_works_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        assert {name.partition("/")[0].partition("-")[0] for name in wheel.namelist()} == {
            "sluice",
            "sluice_cdk",
            "tenant_sluice",
        }

    def run(command):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *shlex.split(command)], cwd=tmp_path, env=environment)

    assert run("-c 'import sluice; print(sluice.__file__)'").startswith(bytes(tmp_path))
    run("-m sluice sample demo --records 10")
    assert (
        json.loads(run("-m sluice filter demo/protobuf --whitelist demo/whitelist.csv --out demo --json"))[
            "read"
        ]
        == 60
    )
