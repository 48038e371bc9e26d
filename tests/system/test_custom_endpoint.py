"""Routing to an S3 endpoint other than AWS's."""

import boto3

from sluice.api import RouteOptions, route


def test_region_endpoint_and_encryption_reach_the_request(endpoint, work):
    s3 = boto3.client("s3", endpoint_url=endpoint)
    s3.create_bucket(Bucket="own")
    signatures = []
    boto3.DEFAULT_SESSION.events.register(
        "before-send.s3.PutObject",
        lambda request, **_: signatures.append(request.headers["Authorization"]),
        "spy",
    )
    options = RouteOptions(
        keep_original_name=True, endpoint_url=endpoint, region="eu-west-3", encryption="aes256"
    )
    route(work.add(b"{}", "in.json"), "s3://own", options)
    boto3.DEFAULT_SESSION.events.unregister("before-send.s3.PutObject", unique_id="spy")
    assert s3.head_object(Bucket="own", Key="in.json.gz")["ServerSideEncryption"] == "AES256"
    assert b"/eu-west-3/s3/" in signatures[0]
