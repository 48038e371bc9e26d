"""Sluice's own AWS clients, compared with boto3's."""

import json

import boto3
import pytest

from sluice import aws


def test_the_firehose_client_sends_the_same_request_as_boto3s():
    def request_of(client):
        def stop(request, **_):
            raise InterruptedError(request)

        client.meta.events.register("before-send", stop)
        records = [{"Data": bytes(range(256))[:size]} for size in (1, 2, 3, 256)]
        with pytest.raises(InterruptedError) as stopped:
            client.put_record_batch(DeliveryStreamName="stream", Records=records)
        request = stopped.value.args[0]
        assert int(request.headers["Content-Length"]) == len(request.body)
        return (
            request.url,
            request.headers["X-Amz-Target"],
            request.headers["Content-Type"],
            json.loads(request.body),
        )

    assert request_of(aws.firehose("us-east-1")) == request_of(boto3.client("firehose", "us-east-1"))
