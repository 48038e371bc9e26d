"""A folder that is too large for one task is split by source, and the verdict is that of the whole."""

import random

import pytest

from sluice.evidence import planning
from tests.support.objects import alter, lines_in, write
from tests.support.records import activities
from tests.support.workspace import sluice


@pytest.fixture(params=["as Firehose mixes them", "one object a source"])
def large(request, work, monkeypatch):
    monkeypatch.setattr(planning, "REQUEST_WEIGHT", planning.TASK_WEIGHT // 3)  # Three objects fill a task.
    for number in range(9):
        work.add(activities(6), f"{number}.gz")
    work.run("filter")
    if request.param == "as Firehose mixes them":
        paths = work.paths()
        lines = [line for path in paths for line in lines_in(path)]
        lines += random.Random(0).sample(lines, 4)
        for number, path in enumerate(paths):
            path.unlink()
            write(path.with_name(f"stream-{number}.json.gz"), lines[7 * number : 7 * number + 7])
    return work


def test_every_line_is_counted_once_and_every_object_is_sealed(large):
    sluice("seal", "key", key := large.root / "key")
    report = large.json("verify", "--jobs", 1)
    assert (report["delivered"], report["objects"]) == (54, 9)
    assert "Sealed 9 object(s)" in sluice("seal", *large.words("write", "--key", key, "--jobs", 1)).stdout
    assert large.json("verify", "--jobs", 1) == report


@pytest.mark.parametrize("fault", ["altered", "missing", "unaccounted", "damaged_objects"])
def test_a_fault_is_found_and_counted_once(large, fault):
    path = large.paths()[3]
    if fault == "altered":
        write(path, [lines_in(path)[0].replace(b"ki4g/production-", b"forged-"), *lines_in(path)[1:]])
    elif fault == "missing":
        write(path, lines_in(path)[1:])
    elif fault == "unaccounted":
        write(path, [*lines_in(path), b"{}"])
    else:
        path.write_bytes(path.read_bytes()[:-3])
    assert large.json("verify", "--jobs", 1, expect=1)[fault] == 1


def test_two_processes_give_the_report_that_one_does(work):
    work.allow(*(f"t{number}/production" for number in range(150)))
    work.add([record for number in range(150) for record in activities(2, f"t{number}/production")])
    work.run("filter")
    alter(work.paths()[70])
    assert work.json("verify", "--jobs", 2, expect=1) == work.json("verify", "--jobs", 1, expect=1)
