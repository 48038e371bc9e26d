"""Short digests of settings, by which a receipt says how its source was read."""

import hashlib

import msgspec
from msgspec import Struct

MIXED = "mixed"  # Stands in for the digest when a source was read under more than one setting.


class Fingerprint(Struct, frozen=True, omit_defaults=True):
    """A job's settings, reduced to what later work on a source must know about them."""

    framing: str  # The format that cuts the source into records, and so gives each its position.
    pairs: str  # A digest of the settings that decide a record's pair.
    lines: str  # A digest of the settings that decide a record's line and folder.

    def mixed_with(self, other: "Fingerprint") -> "Fingerprint":
        """The fingerprint of a source that was read partly under each."""
        pairs = self.pairs if self.pairs == other.pairs else MIXED
        return Fingerprint(self.framing, pairs, self.lines if self.lines == other.lines else MIXED)


def digest(parts: list[object]) -> str:
    """Receipts store these digests, so what goes into one must never be renamed or reordered."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:12]
