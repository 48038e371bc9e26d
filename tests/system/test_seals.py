"""Seals in the stack: who may sign and read them, a change of key, and the locked copies."""

import json
from datetime import UTC, datetime

import pytest
from botocore.exceptions import ClientError

from sluice.testing.iam import permits
from tests.support.deployment import CENTRAL, Deployment
from tests.support.hourly import delete, next_run, sealed_records
from tests.support.records import activities
from tests.support.workspace import sluice

LOCKED = "wap-audit-seals-dev"


@pytest.fixture
def stack(everything, moto, monkeypatch):
    """With a KMS key for the buckets, a second signing key and locked seals."""
    deployed = Deployment(everything)
    deployed.start_at(datetime(2026, 3, 9, 10, tzinfo=UTC), monkeypatch)
    return deployed


def seal_an_hour(deployed, name):
    deployed.upload(activities(2), name)
    deployed.settle()
    deployed.clock.sleep(5400)
    deployed.verify_hours()


def test_only_the_seal_function_may_sign_and_only_with_the_current_key(everything):
    keys = {id: each for id, each in everything.raw.items() if each["Type"] == "AWS::KMS::Key"}
    roles = {
        each["FunctionName"]: each["Role"]
        for each in everything.all("AWS::Lambda::Function")
        if "FunctionName" in each
    }
    allowed = [
        (name, id[:9])
        for name, role in roles.items()
        for id in keys
        if everything.allows(role, "kms:Sign", id)
    ]
    assert allowed == [("wap-audit-lambda-seal-dev", "SealsKey2")]
    for id, key in keys.items():
        (denial,) = [
            each for each in everything.resolved[id]["KeyPolicy"]["Statement"] if each["Effect"] == "Deny"
        ]
        exempt = denial.get("Condition", {}).get("ArnNotEquals", {}).get("aws:PrincipalArn")
        assert exempt == (roles["wap-audit-lambda-seal-dev"] if id.startswith("SealsKey2") else None)
        assert (denial["Action"], key["DeletionPolicy"]) == ("kms:Sign", "Retain")


def test_the_seal_function_reads_no_record_and_the_check_function_changes_no_evidence(everything):
    sealer, checker = (
        everything.one("AWS::Lambda::Function", FunctionName=f"wap-audit-lambda-{name}-dev")["Role"]
        for name in ("seal", "check")
    )
    for folder in ("protobuf", "integrated", "quarantine"):
        assert not everything.allows(sealer, "s3:GetObject", f"arn:aws:s3:::{CENTRAL}/{folder}/a")
    for folder in ("integrated", "quarantine", "receipts", "schemas", "seals", "proof/index"):
        assert not everything.allows(checker, "s3:PutObject", f"arn:aws:s3:::{CENTRAL}/{folder}/a")


@pytest.mark.parametrize(("tenant", "is_allowed"), [("ki4g", True), ("ki4g2", False), ("shimz", False)])
def test_a_reader_gets_the_seals_of_its_own_tenant_alone(everything, tenant, is_allowed):
    policy, reader = everything.bucket_policy(CENTRAL), "arn:aws:iam::777788889999:role/ki4g"
    bucket, folder = f"arn:aws:s3:::{CENTRAL}", f"seals/tenant={tenant}/"
    assert permits(policy, "s3:GetObject", f"{bucket}/{folder}landscape=a/0.jsonl", {}, reader) == is_allowed
    assert permits(policy, "s3:ListBucket", bucket, {"s3:prefix": folder}, reader) == is_allowed


def test_seals_of_an_earlier_key_check_with_the_keys_that_the_command_fetches(stack, tmp_path):
    _, second_key = stack.keys_by_alias
    stack.overrides["seals"] = {"key_version": 1, "lock_days": 400}
    stack.keys_by_alias, real = (
        dict.fromkeys(stack.keys_by_alias, stack.keys_by_alias[second_key]),
        stack.keys_by_alias,
    )
    seal_an_hour(stack, "a.gz")  # As when the first key was the current one.
    del stack.overrides["seals"]
    stack.keys_by_alias = real
    seal_an_hour(stack, "b.gz")
    signers = {
        json.loads(seal.splitlines()[1])["key"] for seal in stack.objects("seals/tenant=ki4g").values()
    }
    stack.run("seal", "key", public := tmp_path / "stack.pub")
    checked = sluice("seal", "check", f"s3://{CENTRAL}", "--public-key", public, "--tenant", "ki4g", "--json")
    assert (len(signers), json.loads(checked.stdout)["records"]) == (2, 4)


def test_the_locked_copy_shows_a_chain_that_was_cut_off_even_behind_a_delete_marker(stack):
    seal_an_hour(stack, "a.gz")
    assert stack.json("seal", "check")["records"] == 2
    last = stack.keys("seals/tenant=ki4g")[-1]
    version = stack.s3.head_object(Bucket=LOCKED, Key=last)["VersionId"]
    with pytest.raises(ClientError, match="AccessDenied"):
        stack.s3.delete_object(Bucket=LOCKED, Key=last, VersionId=version)
    for bucket, key in [(LOCKED, last), (CENTRAL, last), (CENTRAL, stack.keys("integrated/")[0])]:
        stack.s3.delete_object(Bucket=bucket, Key=key)
    assert "is no longer in the chain" in stack.run("seal", "check", expect=1).stdout


def test_with_locked_copies_a_deleted_chain_is_not_begun_again(stack):
    seal_an_hour(stack, "a.gz")
    delete(stack, *stack.keys("seals/tenant=ki4g"), *stack.keys("proof/index/tenant=ki4g"))
    seal_an_hour(stack, "b.gz")
    assert stack.keys("seals/tenant=ki4g") == []


def test_a_stack_without_seals_has_no_key_and_still_verifies(synth, moto, monkeypatch):
    deployed = Deployment(synth("[seals]\nenabled = false"))
    deployed.start_at(datetime(2026, 3, 9, 10, tzinfo=UTC), monkeypatch)
    seal_an_hour(deployed, "a.gz")
    assert (deployed.template.all("AWS::KMS::Key"), deployed.keys("seals/")) == ([], [])
    assert deployed.keys("reports/")[0].endswith("-verified.json")


def test_a_stack_that_is_created_again_goes_on_with_the_chains_of_its_kept_key(live, synth, monkeypatch):
    next_run(live)
    kept = live.kms.describe_key(KeyId="alias/wap-audit-seals-dev-1")["KeyMetadata"]["Arn"]
    again = Deployment(synth(f'[seals]\nkey_version = 2\nkept_keys = ["{kept}"]'))
    assert [each["AliasName"][-2:] for each in again.template.all("AWS::KMS::Alias")] == ["-2"]
    again.start_at(live.clock.now(), monkeypatch)
    again.overrides = live.overrides
    again.upload(activities(2), "later.gz")
    again.settle()
    next_run(again)
    assert sealed_records(again) == 5
