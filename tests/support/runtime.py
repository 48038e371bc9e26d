"""A stand-in for Lambda's runtime: a new Python that can import only the asset and the standard library."""

import json
import os
import subprocess
import sys

_BOOTSTRAP = """
import importlib, json, sys, types
asset, handler = sys.argv[1:]
sys.path.insert(0, asset)
module, _, name = handler.rpartition(".")
context = types.SimpleNamespace(aws_request_id="request", get_remaining_time_in_millis=lambda: 300_000)
print(json.dumps(getattr(importlib.import_module(module), name)(json.load(sys.stdin), context)))
"""


def run_from_asset(asset, function, event, **variables):
    printed = subprocess.check_output(
        [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, asset, function["Handler"]],
        input=json.dumps(event).encode(),
        env=os.environ | function["Environment"]["Variables"] | variables,
    )
    return json.loads(printed.splitlines()[-1])
