"""From a record to its line and folder."""

from collections.abc import Set
from typing import Protocol

from sluice.core.fingerprint import Fingerprint
from sluice.core.records import Batch, PlacedBatch
from sluice.formats.framing import Frames
from sluice.formats.inflate import Content
from sluice.storage import Source


class Routing(Protocol):
    @property
    def settings(self) -> Fingerprint: ...

    def frames(self, content: Content) -> Frames: ...

    def route(self, batch: Batch, source: Source, pairs: Set[str]) -> PlacedBatch: ...
