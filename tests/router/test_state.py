"""What `route --state` and `sort --state` take for the same source, and for the same options."""

import json
import shutil

import pytest

from sluice.api import RouteOptions, route, sort


def line(n):
    return b'{"d": "2025-06-01T03:04:05Z", "n": %d}\n' % n


def routed(work, **options):
    return route(work.sources, work.out, RouteOptions(state=str(work.root / "state"), **options))


def sorted_(work, name="all.gz"):
    return sort(f"{work.sources}?date-field=d&dest-template={work.out}/{name}", state=work.root / "state")


def records(work):
    return [record for _, record in work.placed("")]


@pytest.mark.parametrize("source_key", ["file", None])
def test_equal_files_in_two_folders_are_two_sources_and_each_is_routed_once(work, source_key):
    paths = [work.add(line(1), f"{host}/app.log") for host in ("h1", "h2")]
    summaries = [routed(work, source_key=source_key) for _ in range(2)]
    assert [(each.files, each.skipped) for each in summaries] == [(2, 0), (0, 2)]
    assert sorted(each.get("file", "") for each in records(work)) == [
        str(p) * bool(source_key) for p in paths
    ]


def test_with_a_source_key_an_equal_file_is_routed_even_after_the_first_has_gone(work):
    first = work.add(line(1), "h1/app.log")
    routed(work, source_key="file")
    first.unlink()
    work.add(line(1), "h2/app.log")
    assert routed(work, source_key="file").files == 1


def test_a_folder_that_was_moved_is_not_routed_again(work):
    work.add(line(1), "app.log")
    routed(work)
    work.sources = shutil.move(work.sources, work.root / "moved")
    assert (routed(work).skipped, len(records(work))) == (1, 1)


@pytest.mark.parametrize("run", [routed, sorted_])
def test_an_empty_file_gets_no_receipt(work, run):
    work.add(b"", "empty.log")
    work.add(line(1), "app.log")
    run(work)
    (receipt,) = (work.root / "state/receipts").rglob("*.json")
    assert json.loads(receipt.read_text())["source"]["url"].endswith("app.log")
