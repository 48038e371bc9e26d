"""What the runner guarantees for any job, whatever the job's own parts forget."""

import gzip
from dataclasses import replace

import pytest

from sluice import aws
from sluice.core.counts import ANY_PAIR, Tally
from sluice.core.errors import SluiceError
from sluice.core.fingerprint import Fingerprint
from sluice.core.records import PlacedBatch
from sluice.engine.job import Job
from sluice.engine.runner import Runner
from sluice.sinks.objects import ObjectSink
from sluice.storage import Storage

STORAGE = Storage(aws.s3)


def copy_all(batch, source, pairs):
    count = len(batch.records)
    folders = {"copied/": batch.records} if count else {}
    return PlacedBatch(batch, folders, batch.rejects, Tally(read=count, forwarded={ANY_PAIR: count}))


def run(work, **changes):
    root = STORAGE.folder(str(work.out))
    job = Job(
        kind="copy",
        format=lambda content: iter(b"".join(content.blocks()).split()),
        routing=copy_all,
        sink=lambda attempt: ObjectSink(root, attempt.source.id),
        fingerprint=Fingerprint("words", "", "first"),
        root=root,
    )
    return Runner(replace(job, **changes), STORAGE).run(next(STORAGE.sources(str(work.sources))))


def test_damage_is_quarantined_even_if_the_format_does_not_look_for_it(work):
    work.add(gzip.compress(b"1 2 3")[:-4])
    run(work)
    assert [(entry["kind"], entry["position"]) for entry in work.quarantine()] == [("rest", 3)]


def test_a_routing_that_loses_a_record_fails_its_source(work):
    work.add(b"1 2 3")
    with pytest.raises(SluiceError, match="did not account for every record"):
        run(work, routing=lambda batch, *rest: copy_all(batch.only(bool), *rest))
    assert not work.receipt()["finished"]


@pytest.mark.parametrize(("rerun", "status"), [("skip", "skipped"), ("replace", "done")])
def test_the_job_says_what_a_rerun_under_other_settings_does(work, rerun, status):
    work.add(b"1 2 3")
    run(work)
    assert run(work, rerun=rerun).status == "skipped"
    assert run(work, rerun=rerun, fingerprint=Fingerprint("words", "", "second")).status == status
