"""With --from and --to, `sluice verify` lists and reads only the part of a bucket that the range needs."""

import json
from datetime import UTC, datetime, timedelta

import boto3
import pytest

from tests.support.bucket import Bucket
from tests.support.deployment import CENTRAL, CONFIG, ENVIRONMENT, WHITELIST
from tests.support.records import activities, source_file
from tests.support.workspace import sluice

KEYS_PER_PAGE = 2


def day_folder(time):
    return f"{time:year=%Y/month=%m/day=%d}"


class Central(Bucket):
    """The central bucket. The range surrounds the present, since moto dates each object by its upload."""

    def __init__(self):
        super().__init__(CENTRAL)
        Bucket(ENVIRONMENT).put(WHITELIST, "ki4g,production")
        self.now = datetime.now(UTC)

    def add(self, name, **fields):
        self.put(key := f"protobuf/{name}", source_file(activities(1, **fields)))
        return key

    def add_dated(self, time, **fields):
        return self.add(f"{day_folder(time)}/a.gz", **fields)

    def verify(self, *flags, expect=0):
        """Gives the report, and every key that was listed or read to make the report."""
        seen = set()

        def note_key(params, **_):
            seen.update([params["Key"]] if "Key" in params else [])

        def shorten_page(params, **_):  # S3 may end a page early, so a few keys can stand for thousands.
            params["MaxKeys"] = KEYS_PER_PAGE

        def note_page(parsed, **_):
            seen.update(item["Key"] for item in parsed.get("Contents", []))

        events = boto3.DEFAULT_SESSION.events
        events.register("before-parameter-build.s3", note_key)
        events.register("before-parameter-build.s3.ListObjectsV2", shorten_page)
        events.register("after-call.s3.ListObjectsV2", note_page)
        words = ["--from", self.start.isoformat(), "--to", self.end.isoformat(), "--config", CONFIG, *flags]
        return json.loads(sluice("verify", *words, "--json", expect=expect).stdout), seen

    @property
    def start(self):
        return self.now - timedelta(hours=1)

    @property
    def end(self):
        return self.now + timedelta(hours=1)


@pytest.fixture
def central(moto):
    return Central()


def add_far_sources(central, direction):
    """Adds sources in ten folders, dated 3 to 12 days before or after the range."""
    edge, step = (central.start, -1) if direction == "before" else (central.end, 1)
    return {central.add_dated(edge + timedelta(days * step)) for days in range(3, 13)}


@pytest.mark.parametrize("direction", ["before", "after"])
def test_the_listing_jumps_over_folders_dated_far_from_the_range(central, direction):
    far = add_far_sources(central, direction)
    _, seen = central.verify(expect=1)
    assert len(seen & far) <= KEYS_PER_PAGE


def test_undated_folders_and_folders_dated_within_two_days_are_listed(central):
    add_far_sources(central, "before")
    add_far_sources(central, "after")
    times = [central.start - timedelta(days=2), central.now, central.end + timedelta(days=2)]
    folders = ["app", *map(day_folder, times), "zone"]  # The undated folders sort first and last.
    near = {central.add(f"{folder}/{n}.gz") for folder in folders for n in range(KEYS_PER_PAGE + 1)}
    report, seen = central.verify(expect=1)
    assert near <= seen
    assert report["unprocessed_files"] >= len(near)


def test_all_folders_finds_sources_in_folders_of_any_date(central):
    far = add_far_sources(central, "before") | add_far_sources(central, "after")
    report, _ = central.verify("--all-folders", expect=1)
    assert report["unprocessed_files"] == len(far)


def test_receipts_and_lines_from_other_days_are_neither_listed_nor_read(central):
    then = datetime(2020, 9, 13, tzinfo=UTC)
    old_source = central.add_dated(then, timestamp=int(then.timestamp() * 1000))
    sluice("filter", "--config", CONFIG)
    central.delete(old_source)
    old = set(central.keys())
    central.add_dated(central.now)
    sluice("filter", "--config", CONFIG)
    report, seen = central.verify()
    assert {key.partition("/")[0] for key in old} >= {"integrated", "receipts"}
    assert (report["delivered"], seen & old) == (1, set())
