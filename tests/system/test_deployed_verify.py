"""Verifying a deployed environment: the hourly verifier, its reports, and lines still in Firehose."""

import json
from datetime import datetime

import pytest

from sluice.tenants.whitelist import WhitelistError
from tests.support.deployment import CENTRAL
from tests.support.records import activities, ids_of

KI4G = activities(5)
PASSED = {"HoursFailed": 0, "HoursUnverified": 0}


@pytest.fixture
def hour(deployed):
    """Delivers a file, and waits until its hour has closed. Gives the folder of that hour's reports."""
    deployed.upload([*activities(3), *activities(1, "trial/production")], "a.gz")
    deployed.settle()
    deployed.clock.sleep(5400)
    arrived = datetime.fromisoformat(deployed.receipt()["source"]["arrived"])
    return f"reports/{arrived:year=%Y/month=%m/day=%d/hour=%H}/"


def reports(deployed, folder):
    return [json.loads(body) for body in deployed.objects(folder).values()]


def test_each_closed_hour_gets_one_report(deployed, hour):
    assert [deployed.run_verifier(), deployed.run_verifier()] == [PASSED, PASSED]
    (report,) = reports(deployed, hour)
    assert (
        report.items() >= {"format": 1, "result": "verified", "due": 3, "delivered": 3, "dropped": 1}.items()
    )
    assert len(deployed.keys("reports/")) == 72
    deployed.clock.sleep(3 * 3600)  # Two runs were missed.
    deployed.run_verifier()
    assert len(deployed.keys("reports/")) == 75


def test_a_failed_hour_is_checked_until_repaired_and_both_reports_stay(deployed, hour):
    deployed.s3.delete_object(Bucket=CENTRAL, Key=deployed.keys("integrated/")[0])
    for _ in range(2):
        assert deployed.run_verifier() == PASSED | {"HoursFailed": 1}
        deployed.clock.sleep(3600)
    deployed.run("verify", "--repair", "--grace", 0)
    assert deployed.run_verifier() == PASSED
    assert [(each["result"], each["missing"]) for each in reports(deployed, hour)] == [
        ("failed", 3),
        ("verified", 0),
    ]


def test_an_hour_whose_lines_firehose_may_still_hold_is_checked_again(deployed):
    deployed.upload(activities(3), "a.gz")
    deployed.clock.sleep(3700)
    deployed.live.drain()
    assert deployed.run_verifier() == PASSED
    deployed.firehose.deliver()
    deployed.clock.sleep(60)
    deployed.run_verifier()
    assert [each["result"] for each in reports(deployed, "reports/") if each["files"]] == [
        "pending",
        "verified",
    ]


def test_a_run_that_cannot_finish_counts_the_hours_left_unverified(deployed, hour):
    assert deployed.run_verifier(seconds=1) == PASSED | {"HoursUnverified": 72}
    deployed.allow("broken")
    with pytest.raises(WhitelistError):
        deployed.run_verifier()
    assert deployed.keys("reports/") == []


def test_catching_up_reads_each_receipt_once(deployed, hour):
    deployed.calls.clear()
    deployed.run_verifier()
    assert [call.key for call in deployed.calls if call.key.startswith("receipts/")] == deployed.keys(
        "receipts/"
    )


def test_an_operator_can_store_the_report_of_a_missed_hour(deployed):
    deployed.run("verify", "--from", "2026-03-09T10:00", "--to", "2026-03-09T10:30", "--report", expect=2)
    deployed.run("verify", "--from", "2026-03-09T10:00", "--to", "2026-03-09T11:00", "--report")
    (report,) = reports(deployed, "reports/year=2026/month=03/day=09/hour=10/")
    assert (report["result"], report["all_folders"]) == ("verified", False)


def test_lines_that_firehose_may_still_hold_are_pending_and_not_repaired(deployed):
    deployed.upload(KI4G)
    deployed.live.drain()
    report = deployed.json("verify", "--repair")
    assert (report["pending"], report["repaired"]) == (5, 0)
    assert deployed.json("verify", "--grace", 0, "--repair")["repaired"] == 5
    assert deployed.ids() == ids_of(KI4G)
