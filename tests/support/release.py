"""What release 0.1.0 stored and offered. tests/release/record.py made these fixtures."""

import json
from pathlib import Path

RELEASE = Path(__file__).parents[1] / "data/release-0.1.0"


def recorded(name):
    return json.loads((RELEASE / f"{name}.json").read_text())


def restore(s3, folder, bucket):
    """Uploads a recorded bucket. The ETags, and so the source ids, come out the same."""
    for path in sorted((RELEASE / folder).rglob("*")):
        if path.is_file():
            key = path.relative_to(RELEASE / folder).as_posix()
            s3.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())
