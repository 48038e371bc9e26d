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

cpu, wall = time.process_time(), time.monotonic()
for event in json.loads(Path(events).read_bytes()):
    if any((failures := handler(event, context)).values()):
        sys.exit(f"the handler answered {failures}")
print(json.dumps({"cpu": time.process_time() - cpu, "wall": time.monotonic() - wall}))
