"""`backfill --remote` and `filter --remote`, which queue their work for the backfill function."""

import json

from tests.support.deployment import CENTRAL
from tests.support.records import activities, ids_of

OLD, NEW = activities(3), activities(4, "new/production")
OTHER = activities(2, "other/production")


def test_remote_work_uses_its_own_queue_and_never_firehose(deployed):
    deployed.upload(NEW, "with.gz")
    deployed.upload(OTHER, "without.gz")
    deployed.settle()
    deployed.allow("new/production")
    assert deployed.json("backfill", "--tenant", "new", "--remote")["queued"] == 1
    assert deployed.lines() == deployed.live.messages() == []
    deployed.settle()
    assert (deployed.ids(), deployed.firehose.calls) == (ids_of(NEW), [])


def test_a_pair_removed_while_its_backfill_is_queued_gets_nothing(deployed):
    deployed.upload(NEW)
    deployed.settle()
    deployed.allow("new/production")
    deployed.run("backfill", "--tenant", "new", "--remote")
    deployed.allow("ki4g/production")
    deployed.settle()
    assert deployed.lines() == []


def test_a_remote_backfill_that_keeps_failing_is_dead_lettered(deployed):
    deployed.upload(NEW)
    deployed.settle()
    deployed.allow("new/production")
    deployed.run("backfill", "--tenant", "new", "--remote")
    deployed.intercept = lambda call, proceed: 1 / 0 if call.key.startswith("integrated/") else proceed()
    (message,) = deployed.backfill.messages()
    deployed.settle()
    assert (message.receives, deployed.backfill.dead_letters()) == (5, [message.body])


def test_filter_remote_queues_the_sources_that_have_no_receipt(deployed):
    deployed.upload(OLD[:1], "seen.gz")
    deployed.settle()
    deployed.upload(OLD[1:], "missed.gz")
    deployed.live.poll(run=lambda event: {"batchItemFailures": []})
    deployed.run("filter", "--remote")
    assert [json.loads(m.body)["url"] for m in deployed.backfill.messages()] == [
        f"s3://{CENTRAL}/protobuf/missed.gz"
    ]
    deployed.settle()
    assert deployed.ids() == ids_of(OLD)
