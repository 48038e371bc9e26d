"""Records that were not found: which are a fault, which have an excuse, and delivering the rest again."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from sluice.core.layout import Partition
from sluice.engine.runner import Runner
from sluice.evidence.context import VerifyOptions
from sluice.evidence.report import Report
from sluice.state.receipts import Receipt
from sluice.storage import Source

# A line may wait 1.5 buffer intervals, land under the error prefix after as long again, and then be healed.
_BUFFERS_OF_GRACE = 4


@dataclass(frozen=True)
class Shortfall:
    """Counts one source's absent records as pending, expired, repaired or missing."""

    runner: Runner
    options: VerifyOptions
    source: Source
    receipt: Receipt
    report: Report

    def of_positions(self, absent: Mapping[Partition, list[int]]) -> None:
        wanted: set[int] = set()
        for partition, positions in absent.items():
            if self._is_excused(partition.pair, len(positions), partition.folder):
                continue
            if self.options.repair and not self._bar_to_repair(partition):
                wanted.update(positions)
            else:
                self._missing(
                    partition.pair, len(positions), partition.folder, self._bar_to_repair(partition)
                )
        if wanted:
            placed = self.runner.read(self.source, self.receipt.forwarded.keys(), wanted.__contains__)
            for pair, count in self.runner.write_all(self.source, placed).forwarded.items():
                self.report.of(pair).repaired += count

    def of_count(self, pair: str, count: int, why_not_compared: str) -> None:
        if not self._is_excused(pair, count, pair):
            self._missing(pair, count, pair, why_not_compared)

    def _is_excused(self, pair: str, count: int, place: str) -> bool:
        """Counts them as pending or expired, if they are."""
        options, buffer = self.options, self.receipt.buffer_seconds
        age = self.runner.clock.now() - self.receipt.last_write(pair).at
        grace = timedelta(seconds=_BUFFERS_OF_GRACE * buffer) if options.grace is None else options.grace
        if buffer and grace and age < grace and pair not in self.receipt.written_later:
            self.report.of(pair).pending += count
            return True
        if (days := options.retention.integrated_days) and age > timedelta(days):
            self.report.of(pair).expired += count
            if options.repair:
                self.report.note(f"{place}: {count:,} record(s) of {self.source.url} are past retention")
            return True
        return False

    def _missing(self, pair: str, count: int, place: str, bar_to_repair: str | None) -> None:
        self.report.of(pair).missing += count
        reason = f"; not repaired, because {bar_to_repair}" if self.options.repair else ""
        self.report.note(f"{place} lacks {count:,} record(s) of {self.source.url}{reason}")

    def _bar_to_repair(self, partition: Partition) -> str | None:
        if partition.pair not in self.options.whitelist.pairs:
            return f"{partition.pair} is no longer whitelisted"
        days = self.options.retention.integrated_days
        if days and partition.hour < f"{self.runner.clock.now() - timedelta(days):%Y-%m-%dT%H}":
            return "that hour is past retention"
        return None
