"""Where ingest's rows go."""

from collections import Counter
from dataclasses import dataclass

from sluice.core.records import Lines


@dataclass(frozen=True)
class RowCounter:
    """A dry run's sink: it counts the rows for each folder, and writes nothing."""

    rows: Counter[str]

    def add(self, folder: str, lines: Lines) -> None:
        self.rows[folder] += sum(line.count(b"\n") + 1 for line in lines.values())

    def is_due(self, *, ends_chunk: bool) -> bool:
        return ends_chunk

    def flush(self) -> None:
        pass
