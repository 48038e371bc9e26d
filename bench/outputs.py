"""Checking that Sluice and a baseline wrote the same output."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from isal import igzip

from bench.measure import require

_canonical = msgspec.json.Encoder(order="sorted").encode


def filed(out: Path, pattern: str) -> Iterator[tuple[str, bytes]]:
    """Yields the folder and the line, for each line of the matching files."""
    for path in out.glob(pattern):
        folder = path.parent.relative_to(out).as_posix()
        yield from ((folder, line) for line in igzip.decompress(path.read_bytes()).splitlines())


def record_of(line: bytes) -> bytes:
    """Returns a line as canonical JSON, without the keys that Sluice adds."""
    return _canonical({key: value for key, value in msgspec.json.decode(line).items() if key[0] != "_"})


def contents(lines: Iterable[object]) -> Counter[bytes]:
    return Counter(hashlib.blake2b(repr(line).encode(), digest_size=12).digest() for line in lines)


def agree(what: str, ours: Counter[bytes], theirs: Counter[bytes]) -> None:
    require(ours, f"{what}: Sluice wrote nothing")
    lacking, extra = (theirs - ours).total(), (ours - theirs).total()
    require(
        ours == theirs, f"{what}: Sluice lacks {lacking:,} of the baseline's lines, and has {extra:,} more"
    )
