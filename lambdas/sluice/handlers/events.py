"""From an event to the objects that it is about, whether it came from S3, SNS, EventBridge or Sluice."""

import json
from typing import Any
from urllib.parse import unquote_plus

import msgspec

from sluice.aws.queues import WorkItem
from sluice.core.errors import SluiceError


class UnknownEvent(SluiceError):
    """A message that names no object."""


def work_items_in(event: str | dict[str, Any]) -> list[WorkItem]:
    try:
        return _items(event)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UnknownEvent("the message is not an S3, SNS or EventBridge event about an object") from None


def _items(event: Any) -> list[WorkItem]:
    match event:
        case str():
            return _items(dict(json.loads(event)))
        case {"sluice": _}:
            return [msgspec.convert(event, WorkItem)]
        case {"Event": "s3:TestEvent"}:
            return []
        case {"Type": "Notification", "Message": message} | {"Sns": {"Message": message}}:
            return _items(message)
        case {"Records": list(records)}:
            return [item for record in records for item in _items(record)]
        case {"s3": {"bucket": {"name": bucket}, "object": details}}:
            if not event.get("eventName", "ObjectCreated").removeprefix("s3:").startswith("ObjectCreated"):
                return []
            # A notification's key is form-encoded. EventBridge's, below, is not.
            return _item(bucket, unquote_plus(details["key"]), details, "eTag", "versionId")
        case {"detail-type": kind, "detail": {"bucket": {"name": bucket}, "object": details}}:
            created = kind == "Object Created"
            return _item(bucket, details["key"], details, "etag", "version-id") if created else []
    raise ValueError


def _item(bucket: str, key: str, details: dict[str, Any], etag_key: str, version_key: str) -> list[WorkItem]:
    etag, version, size = details.get(etag_key), details.get(version_key), details.get("size")
    return [
        WorkItem(
            url=f"s3://{bucket}/{key}",
            etag=etag and etag.strip('"'),
            version=None if version == "null" else version,  # The "null" version can be overwritten.
            size=size if isinstance(size, int) else None,
        )
    ]
