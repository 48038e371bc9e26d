"""Test inputs, with the output that s3-object-router 0.1.1, sort2file and Go gave for them."""

import json

from tests.support.paths import DATA


def cases(name):
    text = (DATA / f"{name}.jsonl").read_text(encoding="utf-8")
    return [json.loads(line) for line in text.splitlines()]
