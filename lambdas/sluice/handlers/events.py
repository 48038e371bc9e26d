"""The objects that an event is about, through whichever services it came."""

import json
from typing import Any
from urllib.parse import unquote_plus

import msgspec

from sluice.aws.queues import Job
from sluice.core.errors import SluiceError


class UnknownEvent(SluiceError):
    pass


def jobs_in(event: str | dict[str, Any]) -> list[Job]:
    try:
        return _jobs(event)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnknownEvent("the message is not an S3, SNS or EventBridge event about an object") from None


def _jobs(event: Any) -> list[Job]:
    match event:
        case str():
            return _jobs(dict(json.loads(event)))
        case {"sluice": _}:
            return [msgspec.convert(event, Job)]
        case {"Event": "s3:TestEvent"}:
            return []
        case {"Type": "Notification", "Message": message} | {"Sns": {"Message": message}}:
            return _jobs(message)
        case {"Records": list(records)}:
            return [job for record in records for job in _jobs(record)]
        case {"s3": {"bucket": {"name": bucket}, "object": item}}:
            if not event.get("eventName", "ObjectCreated").removeprefix("s3:").startswith("ObjectCreated"):
                return []
            # A notification's key is form-encoded. EventBridge's, below, is not.
            return _job(bucket, unquote_plus(item["key"]), item, "eTag", "versionId")
        case {"detail-type": kind, "detail": {"bucket": {"name": bucket}, "object": item}}:
            created = kind == "Object Created"
            return _job(bucket, item["key"], item, "etag", "version-id") if created else []
    raise ValueError


def _job(bucket: str, key: str, item: dict[str, Any], etag_key: str, version_key: str) -> list[Job]:
    etag, version, size = item.get(etag_key), item.get(version_key), item.get("size")
    return [
        Job(
            url=f"s3://{bucket}/{key}",
            etag=etag and etag.strip('"'),
            version=None if version == "null" else version,  # The "null" version can be overwritten.
            size=size if isinstance(size, int) else None,
        )
    ]
