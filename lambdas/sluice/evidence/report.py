"""What verification found."""

from msgspec import Struct
from msgspec.structs import asdict

from sluice.core.counts import MAX_DROPPED_PAIRS

MAX_FINDINGS = 100


class PairCounts(Struct):
    """Records of one pair. due = delivered + pending + expired + missing + repaired."""

    due: int = 0
    delivered: int = 0
    pending: int = 0  # Firehose may still hold them.
    expired: int = 0
    missing: int = 0
    repaired: int = 0
    unprocessed: int = 0
    backfilling: int = 0  # Written by a backfill that has not finished, and so not yet due.
    duplicated: int = 0  # Further copies, in the right folder.
    misplaced: int = 0  # Copies in a folder that they are not due in.
    altered: int = 0  # Copies in the right folder that differ from the source.

    def add(self, other: "PairCounts") -> None:
        for name, count in asdict(other).items():
            setattr(self, name, getattr(self, name) + count)


class Report(Struct, kw_only=True):
    """The counts and findings of a verification, or of a part of one."""

    files: int = 0
    unprocessed_files: int = 0
    counted_only: int = 0  # Files whose lines were counted, but could not be compared with their source.
    wrong_receipts: int = 0
    unreadable_receipts: int = 0
    lost_quarantines: int = 0  # Files whose quarantine entries are not all there.
    foreign: int = 0
    dropped: int = 0
    quarantined: int = 0
    pairs: dict[str, PairCounts] = {}
    dropped_pairs: dict[str, int] = {}  # Those that are still not listed, up to a cap.
    backfill_candidates: dict[str, int] = {}
    findings: list[str] = []
    more_findings: int = 0

    @property
    def totals(self) -> PairCounts:
        totals = PairCounts()
        for counts in self.pairs.values():
            totals.add(counts)
        return totals

    @property
    def ok(self) -> bool:
        totals = self.totals
        files = (
            self.unprocessed_files + self.wrong_receipts + self.unreadable_receipts + self.lost_quarantines
        )
        return not (files or totals.missing or totals.misplaced or totals.altered)

    def as_dict(self) -> dict[str, object]:
        return {"ok": self.ok, **asdict(self.totals), **asdict(self)}

    def of(self, pair: str) -> PairCounts:
        if pair not in self.pairs:
            self.pairs[pair] = PairCounts()
        return self.pairs[pair]

    def note(self, finding: str) -> None:
        if len(self.findings) < MAX_FINDINGS:
            self.findings.append(finding)
        else:
            self.more_findings += 1

    def add(self, other: "Report") -> None:
        for name, value in asdict(other).items():
            if isinstance(value, int):
                setattr(self, name, getattr(self, name) + value)
        for pair, counts in other.pairs.items():
            self.of(pair).add(counts)
        for pair, count in other.backfill_candidates.items():
            self.backfill_candidates[pair] = self.backfill_candidates.get(pair, 0) + count
        for pair, count in other.dropped_pairs.items():
            if pair in self.dropped_pairs or len(self.dropped_pairs) < MAX_DROPPED_PAIRS:
                self.dropped_pairs[pair] = self.dropped_pairs.get(pair, 0) + count
        for finding in other.findings:
            self.note(finding)
