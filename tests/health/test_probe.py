"""The record that `sluice status --probe` sends."""

import boto3
import pytest

from sluice.audit.routing import TenantRouting
from sluice.config import SchemaSettings
from sluice.engine.runner import Pipeline
from sluice.formats.protobuf.compiler import load_schema
from sluice.health.probe import Probe
from sluice.storage import Storage
from sluice.tenants.whitelist import Whitelist


@pytest.mark.parametrize(("framing", "time"), [("fixed32", "at"), ("base64", "text"), ("varint", None)])
def test_a_probe_fits_the_users_own_schema(work, moto, framing, time):
    proto = work.proto(
        'import "google/protobuf/timestamp.proto"; enum S { NO = 0; Live = 1; } '
        "message O { optional uint64 org = 1; optional S stage = 2; } "
        "message M { optional O o = 1; optional google.protobuf.Timestamp at = 2; optional string text = 3; "
        "required int32 n = 4; }",
        syntax='syntax = "proto2";',
    )
    fields = {"message": "M", "tenant_field": "o.org", "landscape_field": "o.stage", "time_field": time}
    schema = load_schema(SchemaSettings(proto=str(proto), framing=framing, **fields))
    (s3 := boto3.client("s3")).create_bucket(Bucket="bucket")
    storage = Storage(lambda: s3)
    pipeline = Pipeline(storage, storage.folder("s3://bucket"), TenantRouting(schema))
    receipt = pipeline.process(Probe(pipeline, schema, "7/live", 0).send(), Whitelist({"7/live"})).receipt
    assert (receipt.forwarded, receipt.time_fallbacks, receipt.unknown_fields) == ({"7/live": 1}, not time, 0)
