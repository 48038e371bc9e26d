"""The interface of every destination for lines."""

from typing import Protocol

from sluice.core.records import Lines


class Sink(Protocol):
    """Takes one source's lines. They count as stored only once `flush` has returned."""

    def add(self, folder: str, lines: Lines) -> None: ...

    def is_due(self, *, ends_chunk: bool) -> bool:
        """Whether to flush after this batch. A sink is always flushed at the end of the source."""

    def flush(self) -> object: ...
