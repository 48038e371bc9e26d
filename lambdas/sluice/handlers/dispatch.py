"""What the function does with one job."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from sluice.audit.backfill import backfill_source
from sluice.aws.queues import WorkItem
from sluice.core import layout
from sluice.core.clock import OutOfTime
from sluice.core.counts import Tally
from sluice.core.errors import SluiceError
from sluice.engine.job import Routing
from sluice.engine.runner import Paused, Pipeline
from sluice.state.leases import reset_attempts
from sluice.storage import NotFound, Source, source_id
from sluice.tenants.whitelist import Whitelist


class ItemResult(NamedTuple):
    what: Literal["filtered", "healed", "backfilled", "repeated", "ignored"]
    tally: Tally = Tally()


@dataclass(frozen=True)
class Dispatcher:
    pipeline: Pipeline
    central: str  # The bucket's URL.
    sources: str  # The URL of the folder in it that this worker reads.
    healing: Routing | None = None
    wants: Callable[[Source], object] = lambda source: True
    history_ends: datetime | None = None

    def run(self, job: WorkItem, whitelist: Whitelist, *, late: bool) -> ItemResult:
        """Returns only when nothing is left to do for the job."""
        pipeline, direct = self.pipeline, replace(self.pipeline, stream=None)
        healing = self.healing if job.url.startswith(self.central + layout.ERRORS) else None
        if job.url.startswith(self.central) and not (healing or job.url.startswith(self.sources)):
            return ItemResult("ignored")  # A rule that covers the whole bucket also reports our own output.
        if not (source := self._identify(job)):
            return ItemResult("repeated")
        is_history = self.history_ends and source.arrived < self.history_ends
        if is_history or not (source.size and self.wants(source)):
            return ItemResult("ignored")
        if job.backfill:
            try:
                return ItemResult(
                    "backfilled", backfill_source(direct, source, whitelist.pairs & set(job.backfill))
                )
            except OutOfTime as error:
                raise Paused(f"{job.url} will be backfilled from its start") if late else error from None
        if healing:
            pipeline = replace(direct, routing=healing)
        receipt, skipped = pipeline.process(source, whitelist, late=late)
        return ItemResult("repeated") if skipped else ItemResult("healed" if healing else "filtered", receipt)

    def forgive(self, job: WorkItem) -> None:
        try:
            reset_attempts(
                self.pipeline.receipts, self.pipeline.storage.identify(job.url, job.etag, job.version).id
            )
        except SluiceError:
            return  # It is gone, or another worker is at it.

    def _identify(self, job: WorkItem) -> Source | None:
        """None for a source that has gone, but was finished before it went."""
        try:
            return self.pipeline.storage.identify(job.url, job.etag, job.version)
        except NotFound:
            stored = (
                job.etag and not job.backfill and self.pipeline.receipts.get(source_id(job.url, job.etag))
            )
            if stored and stored.receipt.finished:
                return None
            raise
