"""A stand-in for Lambda's runtime. It calls an asset's handler for each event, and prints the time taken."""

import importlib
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

asset, name, events = sys.argv[1:]
sys.path[:0] = [asset, str(Path(__file__).parents[1])]
handler = importlib.import_module(name.removesuffix(".handler")).handler
context = SimpleNamespace(aws_request_id="bench", get_remaining_time_in_millis=lambda: 900_000)

cpu, times = time.process_time(), []
for event in json.loads(Path(events).read_bytes()):
    start = time.monotonic()
    if failures := handler(event, context).get("batchItemFailures"):
        sys.exit(f"the handler failed {failures}")
    times.append(time.monotonic() - start)
print(json.dumps({"cpu": time.process_time() - cpu, "wall": sum(times), "longest": max(times, default=0)}))
