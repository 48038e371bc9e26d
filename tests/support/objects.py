"""Reading and rewriting gzipped objects in a local folder, as someone who tampers with them would."""

import gzip


def lines_in(path):
    return gzip.decompress(path.read_bytes()).splitlines()


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(b"".join(line + b"\n" for line in lines)))


def alter(path, old=b"production-1", new=b"production-X"):
    assert any(old in line for line in lines_in(path))
    write(path, [line.replace(old, new) for line in lines_in(path)])
