"""Driving a deployed stack's hourly runs, and reading what they stored."""

import gzip
import json
from datetime import UTC, datetime

from tests.support.deployment import CENTRAL

START = datetime(2026, 3, 9, 10, tzinfo=UTC)


def next_run(deployed):
    """Waits until half past the next hour, and runs the verification."""
    deployed.clock.sleep(3600 - deployed.clock.time() % 3600 + 1800)
    deployed.verify_hours()


def results(deployed, hour=START):
    reports = deployed.objects(f"reports/{hour:year=%Y/month=%m/day=%d/hour=%H}/").values()
    return [json.loads(report)["result"] for report in reports]


def last_report(deployed):
    return json.loads([*deployed.objects("reports/").values()][-1])


def put(deployed, key, lines):
    deployed.s3.put_object(Bucket=CENTRAL, Key=key, Body=gzip.compress(lines))


def sealed_records(deployed, expect=0):
    return deployed.json("seal", "check", expect=expect)["records"]


def skip_ahead(deployed, hours):
    """Lets time pass, but spares the test the runs of the hours in between."""
    deployed.clock.sleep(hours * 3600)
    deployed.overrides["start_time"] = deployed.clock.now().replace(microsecond=0).isoformat()


def delete(deployed, *keys):
    for key in keys:
        deployed.s3.delete_object(Bucket=CENTRAL, Key=key)
