"""Sample input in the example schema: the same bytes every time."""

import gzip
import io
import random
import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from google.protobuf.proto import serialize_length_prefixed

from sluice.core import layout
from sluice.formats.protobuf.schema import Schema
from sluice.storage import Conflict, Store

WHITELIST_NAME = "whitelist.csv"

_WHITELIST = b"ki4g,production\nshimz,production\n"
_PAIRS = [("ki4g", "production"), ("shimz", "production"), ("ki4g", "staging"), ("trial", "production")]
_SHARES = [4, 3, 2, 1]
_START = datetime(2026, 3, 9, 9, tzinfo=UTC)
_FILE_SPAN = timedelta(minutes=30)


def write_sample(folder: Store, schema: Schema, files: int, records: int) -> None:
    with suppress(Conflict):  # Keep a whitelist that is already there.
        folder.swap(WHITELIST_NAME, _WHITELIST, None)
    for number in range(files):
        rng, start = random.Random(number), _START + number * _FILE_SPAN
        body = io.BytesIO()
        with gzip.GzipFile(fileobj=body, mode="wb", compresslevel=6, mtime=0) as zipped:
            for fields in _activities(rng, start, records):
                serialize_length_prefixed(schema.message_class(**fields), zipped)  # type: ignore[arg-type]
        name = f"111122223333-us-east-1-audit-{start:%Y-%m-%d-%H-%M-%S}-{_uuid(rng)}.gz"
        body.seek(0)
        folder.put(layout.SOURCES + layout.hour_folder(f"{start:%Y-%m-%dT%H}") + name, body)


def _activities(rng: random.Random, start: datetime, count: int) -> Iterator[dict[str, Any]]:
    for number in range(count):
        tenant, landscape = rng.choices(_PAIRS, _SHARES)[0]
        seconds = (start + _FILE_SPAN * number / count).timestamp()
        yield {
            "id": _uuid(rng),
            "userOperationId": _uuid(rng),
            "sequenceNo": number,
            "timestamp": int(seconds * 1000),
            "timeZone": "Asia/Tokyo",
            "tenant": tenant,
            "landscape": landscape,
            "actor": {
                "userId": f"user-{rng.randrange(500)}",
                "ipAddress": f"192.0.2.{rng.randrange(256)}",
                "roles": rng.sample(["admin", "approver", "auditor", "employee"], 2),
                "signedInAt": {"seconds": int(seconds) - rng.randrange(7200)},
            },
            "action": rng.choice(["VIEW", "CREATE", "UPDATE", "DELETE", "EXPORT"]),
            "resource": f"/expenses/reports/{rng.randrange(10**6)}",
            "changes": [
                {"field": name, "before": str(rng.randrange(10**5)), "after": str(rng.randrange(10**5))}
                for name in rng.sample(["amount", "costCenter", "taxRate"], rng.randrange(4))
            ],
            "labels": {"client": rng.choice(["web", "mobile"])},  # One key, as a map's order can vary.
            "signature": rng.randbytes(32),
        }


def _uuid(rng: random.Random) -> str:
    return str(uuid.UUID(int=rng.getrandbits(128), version=4))
