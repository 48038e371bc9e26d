"""Reconciling sources, receipts and delivered lines, and repairing what is missing."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.objects import lines_in, write
from tests.support.records import GARBAGE, HOUR, TEN_O_CLOCK, activities, activity, folder_for, ids_of

KI4G, SHIMZ = activities(5), activities(3, "shimz/production")
FAULTS = ("missing", "unprocessed", "duplicated", "misplaced", "altered", "foreign")
OTHER_SETTINGS = ["--raw", "always"]
# Under other schema settings than a source was read with, verify can only count lines, not compare them.
compared_or_counted = pytest.mark.parametrize(
    "flags", [[], OTHER_SETTINGS], ids=["same settings", "other settings"]
)


@pytest.fixture
def filtered(work):
    """A workspace after a clean run of `sluice filter`."""
    work.allow("ki4g/production", "shimz/production")
    work.add([*KI4G, *SHIMZ, activity("trial/production")])
    work.run("filter")
    return work


def faults(report):
    return {name: report[name] for name in FAULTS if report[name]}


@compared_or_counted
def test_a_clean_run_has_no_faults(filtered, flags):
    report = filtered.json("verify", *flags)
    assert (report["ok"], faults(report), report["delivered"], report["dropped"]) == (True, {}, 8, 1)


@compared_or_counted
def test_a_missing_line_is_found_even_when_a_duplicate_makes_up_the_count(filtered, flags):
    path = filtered.paths()[0]
    write(path, [*lines_in(path)[1:], lines_in(path)[1]])
    report = filtered.json("verify", *flags, expect=1)
    assert faults(report) == {"missing": 1, "duplicated": 1}
    assert (
        report["pairs"]["ki4g/production"]["missing"],
        report["pairs"]["shimz/production"]["missing"],
    ) == (1, 0)


def test_a_duplicate_is_no_fault_however_its_json_is_formatted(filtered):
    path = filtered.paths()[0]
    write(
        path.with_name("copy.json.gz"), [json.dumps(json.loads(lines_in(path)[0]), sort_keys=True).encode()]
    )
    assert faults(filtered.json("verify")) == {"duplicated": 1}


@compared_or_counted
@pytest.mark.parametrize(
    "folder",
    [
        folder_for("shimz/production"),
        folder_for("unheard/of"),
        folder_for("ki4g/production", TEN_O_CLOCK + HOUR),
        "integrated/",
    ],
)
def test_a_copy_in_any_other_folder_is_misplaced(filtered, flags, folder):
    write(filtered.out / folder / "stray.json.gz", lines_in(filtered.paths()[0])[:1])
    report = filtered.json("verify", *flags, expect=1)
    assert faults(report) == {"misplaced": 1}
    assert report["pairs"]["ki4g/production"]["misplaced"] == 1
    assert "stray.json.gz" in report["findings"][0]


@compared_or_counted
@pytest.mark.parametrize(("pair", "position"), [("trial/production", 8), ("ki4g/production", 99)])
def test_a_line_that_was_dropped_or_never_sent_is_misplaced(filtered, flags, pair, position):
    line = json.loads(lines_in(filtered.paths()[0])[0])
    line |= {"tenant": pair.partition("/")[0], "_id": line["_id"][:-1] + str(position)}
    write(filtered.out / folder_for(pair) / "extra.json.gz", [json.dumps(line).encode()])
    assert faults(filtered.json("verify", *flags, expect=1)) == {"misplaced": 1}


def test_an_edited_line_is_altered_and_its_record_missing(filtered):
    path = filtered.paths()[0]
    write(path, [line.replace(b"production-2", b"production-X") for line in lines_in(path)])
    assert faults(filtered.json("verify", expect=1)) == {"altered": 1, "missing": 1}


def test_lines_that_no_receipt_accounts_for_are_a_fault_unless_they_are_allowed(filtered):
    foreign_lines = [b'{"a": 1}', b"not JSON", b'{"_id": 7}', b'{"_id": "aaaaaaaaaaaaaaaa-1"}']
    write(filtered.paths()[0].with_name("theirs.json.gz"), foreign_lines)
    assert faults(filtered.json("verify", expect=1)) == {"foreign": 4}
    assert faults(filtered.json("verify", "--allow-foreign")) == {"foreign": 4}


def test_a_damaged_object_is_named_and_its_records_missing(filtered):
    path = filtered.paths()[0]
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    report = filtered.json("verify", expect=1)
    assert faults(report) == {"missing": 5}
    assert "is damaged" in report["findings"][0]


def test_a_source_without_a_receipt_is_unprocessed(filtered):
    filtered.add([*activities(2), activity("trial/production")], "new.gz")
    report = filtered.json("verify", expect=1)
    assert (faults(report), report["unprocessed_files"]) == ({"unprocessed": 2}, 1)


def test_a_receipt_edited_to_hide_a_loss_is_a_fault(filtered):
    filtered.paths()[1].unlink()
    edit = {"forwarded": {"ki4g/production": 5}, "read": 6}
    filtered.paths("receipts/")[0].write_text(json.dumps(filtered.receipt() | edit))
    assert filtered.json("verify", expect=1)["wrong_receipts"] == 1


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:12] + b"\xff" * 9)]
)
def test_a_lost_quarantine_is_a_fault_that_repair_fixes(work, damage):
    work.add([*KI4G, b""])
    work.run("filter", expect=3)
    entries = work.quarantine()
    damage(work.paths("quarantine/")[0])
    assert work.json("verify", expect=1)["lost_quarantines"] == 1
    work.run("verify", "--repair")
    assert work.quarantine() == entries


def test_a_deleted_source_is_still_checked_by_its_receipt(filtered):
    (filtered.sources / "a.gz").unlink()
    assert filtered.json("verify")["result"] == "verified"
    filtered.paths()[0].unlink()
    assert "the source no longer exists" in filtered.run("verify", "--repair", expect=1).stdout


def test_sources_and_output_can_be_moved(filtered):
    filtered.sources = shutil.move(filtered.sources, filtered.root / "elsewhere")
    filtered.out = shutil.move(filtered.out, filtered.root / "archive")
    assert filtered.json("verify").items() >= {"files": 1, "delivered": 8, "counted_only": 0}.items()


def test_repair_delivers_exactly_what_is_missing(filtered):
    ki4g, shimz = filtered.paths()
    write(ki4g, lines_in(ki4g)[::2])
    shimz.unlink()
    report = filtered.json("verify", "--repair")
    assert (report["repaired"], report["missing"]) == (5, 0)
    assert filtered.ids() == ids_of(KI4G, SHIMZ)
    assert faults(filtered.json("verify")) == {}


@pytest.mark.parametrize("reason", ["no longer whitelisted", "past retention", "which are not stored"])
def test_repair_says_why_a_missing_record_must_not_be_delivered(work, reason):
    work.add(activities(2, timestamp=1_600_000_000_000))
    work.run("filter", *OTHER_SETTINGS)
    work.paths()[0].unlink()
    (config := work.root / "dev.toml").write_text("[retention]\nintegrated_days = 30")
    if reason == "no longer whitelisted":
        work.allow("shimz/production")
    elif reason == "which are not stored":
        shutil.rmtree(work.out / "schemas")
    flags = ["--config", config] if reason == "past retention" else []
    assert reason in work.run("verify", "--repair", *flags, expect=1).stdout
    assert work.lines() == []


@pytest.mark.parametrize(("is_source_old", "expired", "repaired"), [(True, 5, 0), (False, 0, 5)])
def test_records_expire_by_their_receipt_but_not_before_their_source_is_that_old(
    filtered, is_source_old, expired, repaired
):
    filtered.paths()[0].unlink()
    receipt = filtered.receipt() | {"finished": "2000-01-01T00:00:00Z"}
    if is_source_old:
        receipt["source"]["arrived"] = receipt["finished"]
    filtered.paths("receipts/")[0].write_text(json.dumps(receipt))
    (config := filtered.root / "dev.toml").write_text("[retention]\nintegrated_days = 3650")
    report = filtered.json("verify", "--repair", "--config", config)
    assert (report["expired"], report["repaired"]) == (expired, repaired)


def test_a_range_checks_only_its_own_sources(filtered):
    os.utime(filtered.add(activities(2, resource="old"), "old.gz"), (86400, 86400))
    filtered.run("filter")
    max(filtered.paths(), key=lambda path: len(lines_in(path))).unlink()
    report = filtered.json("verify", "--to", "1970-01-03")
    assert (report["files"], report["delivered"], faults(report)) == (1, 2, {})
    assert filtered.json("verify", "--from", "1970-01-03", expect=1)["missing"] == 5


def test_expired_quarantine_is_no_fault(work):
    (config := work.root / "dev.toml").write_text("[retention]\nquarantine_days = 30")
    old = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    os.utime(work.add([*activities(1), GARBAGE]), (old, old))
    work.run("filter", expect=3)
    work.paths("quarantine/")[0].unlink()
    work.run("verify", expect=1)
    work.run("verify", "--config", config)
