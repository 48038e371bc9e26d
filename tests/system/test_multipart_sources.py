"""S3 dates a multipart object by when its upload began, so it can appear in an hour that was verified."""

from datetime import timedelta

import pytest

from tests.support.hourly import START, last_report, next_run, results, sealed_records
from tests.support.records import activities, source_file

NEXT_HOUR = START + timedelta(hours=1)
SLOW = source_file(activities(2, "shimz/production"))


@pytest.mark.parametrize("name", [None, "undated.gz"])
def test_a_source_that_appears_after_its_hours_check_is_verified_and_sealed(live, name):
    with live.uploading(SLOW, name):
        next_run(live)
    live.settle()
    next_run(live)
    assert (results(live), results(live, NEXT_HOUR), sealed_records(live)) == (["verified"], ["verified"], 5)
    next_run(live)
    assert last_report(live)["files"] == 0


@pytest.mark.parametrize("name", [None, "undated.gz"])
def test_such_a_source_fails_the_next_hour_until_it_is_processed(live, name):
    with live.uploading(SLOW, name):
        next_run(live)
    live.live.discard()
    next_run(live)
    assert (results(live, NEXT_HOUR), last_report(live)["unprocessed"]) == (["failed"], 2)
    live.run("filter", "--remote")
    live.settle()
    next_run(live)
    assert (results(live, NEXT_HOUR), sealed_records(live)) == (["failed", "verified"], 5)


def test_such_a_source_fails_the_hour_if_it_is_begun_but_not_finished(live):
    with live.uploading(SLOW):
        next_run(live)
    live.firehose.fails_call = lambda: "AccessDeniedException"
    assert live.live.poll()
    for _ in range(2):
        next_run(live)
        assert results(live, NEXT_HOUR) == ["failed"]


def test_an_upload_that_is_under_way_at_the_start_time_is_delivered(live):
    with live.uploading(SLOW):
        live.clock.sleep(120)
        live.overrides["start_time"] = (START + timedelta(minutes=1)).isoformat()
    live.settle()
    assert len(live.delivered("shimz")) == 2
