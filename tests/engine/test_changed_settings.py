"""An attempt fails before its first checkpoint, and the next attempt has other settings."""

import gzip

import pytest

from tests.support.records import activities

OTHER_SETTINGS = ["--raw", "always"]


def fail_at(work, folder):
    """Runs the filter while a file stands where that folder must be made."""
    (obstacle := work.out / folder).parent.mkdir(parents=True)
    obstacle.touch()
    work.run("filter", expect=1)
    obstacle.unlink()


@pytest.fixture(autouse=True)
def source(work):
    work.allow("ki4g/production", "shimz/production")
    work.add([*activities(3), *activities(2, "shimz/production")])


def test_a_first_attempt_that_wrote_nothing_does_not_keep_the_lines_from_being_compared(work):
    fail_at(work, "integrated")
    work.run("filter", *OTHER_SETTINGS)
    assert "mixed" not in work.receipt()["settings"].values()
    assert work.json("verify", *OTHER_SETTINGS)["counted_only"] == 0

    path = work.paths()[0]
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes()).replace(b"production-1", b"forged")))
    assert work.json("verify", *OTHER_SETTINGS, expect=1)["altered"] == 1


def test_an_altered_copy_is_a_fault_even_beside_the_true_line(work):
    fail_at(work, "integrated")
    work.run("filter", *OTHER_SETTINGS)
    path = work.paths()[0]
    forged = gzip.decompress(path.read_bytes()).replace(b"production-1", b"forged")
    path.with_name("more.json.gz").write_bytes(gzip.compress(forged))
    assert work.json("verify", *OTHER_SETTINGS, expect=1)["altered"] == 1


def test_lines_that_the_first_attempt_left_are_compared_under_its_own_schema(work):
    fail_at(work, "integrated/tenant=shimz")
    (left,) = work.paths()
    left.rename(left.with_name("as-firehose-would-name-it.json.gz"))
    work.run("filter", *OTHER_SETTINGS)
    report = work.json("verify")
    assert (report["result"], report["delivered"], report["duplicated"]) == ("verified", 5, 3)
