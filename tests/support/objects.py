"""Reading and rewriting gzipped objects in a local folder, as someone who tampers with them would."""

import gzip
import hashlib
import json

from sluice.core.layout import Partition, receipt_key


def lines_in(path):
    return gzip.decompress(path.read_bytes()).splitlines()


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(b"".join(line + b"\n" for line in lines)))


def alter(path, old=b"production-1", new=b"production-X"):
    assert any(old in line for line in lines_in(path))
    write(path, [line.replace(old, new) for line in lines_in(path)])


def forge(work, path):
    """Replaces an object by one of another name with an altered line, and makes its receipt agree."""
    alter(path, b'"tenant"', b'"note":"forged","tenant"')
    text = b"".join(line + b"\n" for line in lines_in(path))
    partition, source_id = Partition.of(path.relative_to(work.out).as_posix()), path.name.partition("-")[0]
    path.rename(path.with_name(f"x{path.name}"))
    receipt = json.loads((stored := work.out / receipt_key(source_id)).read_text())
    for digest in receipt["digests"].get(partition.name, []):
        digest.update(sha256=hashlib.sha256(text).hexdigest(), bytes=len(text))
    stored.write_text(json.dumps(receipt))
