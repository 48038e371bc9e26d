"""The speed ceiling: only inflating and parsing, as fast as Python can. No filter in Python can beat it."""

import sys
from pathlib import Path

from isal import igzip

from bench.baselines.plain import message_class

descriptors, source = sys.argv[1:]
parse, data = message_class(descriptors).FromString, igzip.decompress(Path(source).read_bytes())
at = count = 0
while at < len(data):
    start = at + 2  # Every record of the workload has a two-byte length prefix.
    at = start + data[at] - 0x80 + data[at + 1] * 0x80
    parse(data[start:at])
    count += 1
print(count)
