"""The objects that an event is about, through whichever services it came."""

import json
from typing import Any
from urllib.parse import unquote_plus

import msgspec

from sluice.aws.queues import WorkItem
from sluice.core.errors import SluiceError


class UnknownEvent(SluiceError):
    pass


def work_items_in(event: str | dict[str, Any]) -> list[WorkItem]:
    try:
        return _jobs(event)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnknownEvent("the message is not an S3, SNS or EventBridge event about an object") from None


def _jobs(event: Any) -> list[WorkItem]:
    match event:
        case str():
            return _jobs(dict(json.loads(event)))
        case {"sluice": _}:
            return [msgspec.convert(event, WorkItem)]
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


def _job(bucket: str, key: str, item: dict[str, Any], etag_key: str, version_key: str) -> list[WorkItem]:
    etag, version, size = item.get(etag_key), item.get(version_key), item.get("size")
    return [
        WorkItem(
            url=f"s3://{bucket}/{key}",
            etag=etag and etag.strip('"'),
            version=None if version == "null" else version,  # The "null" version can be overwritten.
            size=size if isinstance(size, int) else None,
        )
    ]
