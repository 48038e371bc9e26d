"""Router mode, in which the filter function writes to S3 without Firehose."""

from tests.support.deployment import ENVIRONMENT, WHITELIST, Deployment
from tests.support.records import activities, ids_of


def test_router_mode_has_no_firehose(stacks):
    text = stacks("router").path.read_text()
    assert "AWS::KinesisFirehose" not in text
    assert "firehose:PutRecordBatch" not in text


def test_lines_lost_with_the_stream_on_a_switch_to_router_mode_are_repaired(stacks, moto):
    before = Deployment(stacks("firehose"))
    before.upload(buffered := activities(3), "a.gz")
    before.live.drain()
    before.s3.delete_object(Bucket=ENVIRONMENT, Key=WHITELIST)  # The second deployment seeds it again.
    after = Deployment(stacks("router"))
    after.upload(later := activities(2, "shimz/production"), "b.gz")
    after.settle()
    assert after.json("verify", "--grace", 0, "--repair")["repaired"] == 3
    assert after.ids() == ids_of(buffered, later)
