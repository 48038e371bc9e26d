"""The manual's examples for producers and for tests, against a deployment."""

import json
import re

import boto3

from sluice.testing.iam import permits
from tests.support.deployment import Deployment
from tests.support.paths import DATA, ROOT

PRODUCER = "arn:aws:iam::111122223333:role/audit"


def example(page, language):
    (found,) = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return found


def test_the_producers_writer_is_allowed_by_both_policies_and_its_records_arrive(everything, moto):
    deployed, names = Deployment(everything), {}
    exec(example("producers.md", "python"), names)
    records = [deployed.record("ki4g/production", id=id) for id in "abc"]
    with deployed.caller(everything.bucket_policy(deployed.central), PRODUCER).acting() as producer:
        names["send"](boto3.client("s3"), deployed.central, "111122223333", records)
    own_policy = json.loads(example("producers.md", "json"))["Statement"]
    assert [permits(own_policy, *each) for each in producer.used] == [True]
    deployed.settle()
    assert [line["id"] for line in deployed.delivered("ki4g")] == list("abc")


def test_the_example_test_passes(sluice_deploy, monkeypatch):
    monkeypatch.chdir(DATA)
    exec(example("testing.md", "python"), names := {})
    (test,) = [value for name, value in names.items() if name.startswith("test_")]
    test(sluice_deploy)
