"""Short digests of settings, by which a receipt says how its source was read."""

import hashlib

import msgspec
from msgspec import Struct

MIXED = "mixed"  # In place of a digest, and equal to none.


class Fingerprint(Struct, frozen=True):
    """The schema and layout settings, reduced to what later work on a source must know of them."""

    framing: str  # Under one framing, a position always means the same bytes.
    pairs: str  # A digest. Under one, a record always has the same pair.
    lines: str  # A digest. Under one, a record always gives the same line and folder.

    def mixed_with(self, other: "Fingerprint") -> "Fingerprint":
        """For a source read partly under each."""
        return Fingerprint(
            self.framing,
            self.pairs if self.pairs == other.pairs else MIXED,
            self.lines if self.lines == other.lines else MIXED,
        )


def digest(parts: list[object]) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:12]
