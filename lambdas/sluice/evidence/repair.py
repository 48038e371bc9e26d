"""Writing lost lines and quarantine entries again, from their sources and stored schemas."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import IO

from sluice.core import layout
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.core.layout import Partition
from sluice.evidence.context import Context
from sluice.evidence.objects import sha256_of
from sluice.evidence.quarantine import rewrite_quarantine
from sluice.evidence.remake import Remaker
from sluice.evidence.scratch import Groups
from sluice.evidence.tasks import Due, FolderResult, Missing, SourceResult, TaskResult
from sluice.formats.framing import CHUNK_RECORDS
from sluice.sinks.objects import ObjectSink
from sluice.state.amendments import add_repair, amend
from sluice.state.receipts import Receipt
from sluice.storage import Store


@dataclass
class Repair:
    """Repairs what a verification found. It deletes nothing, and gives no sealed object other bytes."""

    context: Context
    repaired: Counter[str] = field(default_factory=Counter)  # Records, by pair.
    notes: list[str] = field(default_factory=list)
    has_written: bool = False

    def run(self, results: Iterable[TaskResult]) -> None:
        by_source = Groups(Missing)
        for result in results:
            for due in result.bad_quarantines if isinstance(result, SourceResult) else ():
                self._attempt("the quarantine", due, self._rewrite_quarantine)
            for each in result.missing if isinstance(result, FolderResult) else ():
                by_source.add(each.due.source_id, each)
        for source_id in by_source.keys():  # noqa: SIM118
            missing = by_source.get(source_id)
            self._attempt("lines", missing[0].due, partial(self._write_lines, missing))

    def _attempt(self, what: str, due: Due, work: Callable[[Remaker], None]) -> None:
        if stored := self.context.receipts.get(due.source_id):
            try:
                work(Remaker(self.context, stored.receipt, due.url))
            except SluiceError as why:
                self.notes.append(
                    f"{what} of {stored.receipt.source.url} could not be repaired, because {why}"
                )

    def _rewrite_quarantine(self, remaker: Remaker) -> None:
        rewrite_quarantine(self.context, remaker)
        self.has_written = True
        self.notes.append(f"the quarantine of {remaker.receipt.source.url} was written again")

    def _write_lines(self, missing: list[Missing], remaker: Remaker) -> None:
        """Reads the source twice, so that nothing is written unless all its lines match their digests."""
        if not (missing := [each for each in missing if self._may_repair(Partition.named(each.partition))]):
            return
        digests = {each.partition: each.due.digests or [] for each in missing}
        wanted = {
            Partition.named(each.partition).folder: each.positions and set(each.positions) for each in missing
        }
        for _ in remaker.lines(digests):
            pass
        source_id, counts = remaker.receipt.source.id, Counter[str]()
        sink = _RepairSink(
            self.context.root, source_id, {key: sha for each in missing for key, sha in each.sealed.items()}
        )
        for position, folder, text in remaker.lines(digests):
            if (positions := wanted[folder]) is None or position in positions:
                sink.add(folder, {position: text})
                counts[layout.pair_of_folder(folder) or ""] += 1
                if not counts.total() % CHUNK_RECORDS:
                    sink.flush()
        sink.flush()
        self.has_written = True
        self.repaired += counts

        def note(receipt: Receipt) -> Tally:
            add_repair(receipt, counts, self.context.clock.now())
            return Tally()

        amend(self.context.receipts, source_id, note)

    def _may_repair(self, partition: Partition) -> bool:
        options, days = self.context.options, self.context.options.retention.integrated_days
        if partition.pair not in options.whitelist.pairs:
            why = f"{partition.pair} is no longer whitelisted"
        elif days and partition.hour < f"{self.context.clock.now() - timedelta(days):%Y-%m-%dT%H}":
            why = "that hour is past retention"
        else:
            return True
        self.notes.append(f"{partition.folder} was not repaired, because {why}")
        return False


class _RepairSink(ObjectSink):
    """Takes another name where the usual one is sealed, unless it is putting back the very same bytes."""

    def __init__(self, root: Store, source_id: str, sealed: dict[str, str]) -> None:
        super().__init__(root, source_id)
        self._sealed = sealed

    def key_for(self, usual: str, body: IO[bytes]) -> str:
        sha256, key = sha256_of(body), usual
        while self._sealed.get(key, sha256) != sha256:
            key = key.removesuffix(layout.EXTENSION) + "-repaired" + layout.EXTENSION
        return key
