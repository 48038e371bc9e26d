"""One invocation: which messages are acknowledged, which come back and when, and which are given up."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from sluice.aws.queues import Queue, WorkItem
from sluice.core.clock import Deadline
from sluice.core.concurrency import REQUESTS_AT_ONCE
from sluice.core.errors import SluiceError
from sluice.engine.runner import Paused
from sluice.handlers.dispatch import Dispatcher, ItemResult
from sluice.handlers.events import UnknownEvent, work_items_in
from sluice.handlers.telemetry import Telemetry, explain
from sluice.state.leases import Busy, LeasePolicy, Stalled
from sluice.storage import NotFound
from sluice.tenants.whitelist import NO_WHITELIST, Whitelist

MAX_ATTEMPTS = 5  # Without progress.
MARGIN_SECONDS = 20  # Enough for a Firehose call to time out and the checkpoint to be saved.
SOON_SECONDS = 5
SMALL_BYTES = 8 * 2**20  # Above it, a file's few requests are nothing beside its conversion.


class _NoWhitelist(SluiceError):
    pass


@dataclass(frozen=True)
class QueueHandler:
    worker: Dispatcher
    whitelist_url: str | None
    queue: Queue
    telemetry: Telemetry
    is_thread_safe: bool = True

    def __call__(self, event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
        self.telemetry.logger.append_keys(request_id=getattr(context, "aws_request_id", None))
        try:
            match event:
                case {"Records": [{"receiptHandle": _}, *_]}:
                    invocation = _Invocation(self, context, MAX_ATTEMPTS)
                    if self.is_thread_safe:
                        invocation.run_together(_small_and_new(list(map(SQSRecord, event["Records"]))))
                    processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
                    return dict(process_partial_response(event, invocation.handle_message, processor))
                case _:
                    _Invocation(self, context, None).handle_event(event)
                    return {"batchItemFailures": []}
        finally:
            self.telemetry.flush()


class _Invocation:
    def __init__(self, function: QueueHandler, context: LambdaContext, max_attempts: int | None) -> None:
        self.queue, self.telemetry = function.queue, function.telemetry
        pipeline = function.worker.pipeline
        seconds = context.get_remaining_time_in_millis() / 1000
        end, margin = pipeline.clock.time() + seconds, min(MARGIN_SECONDS, seconds / 5)
        self.half_time = seconds / 2
        self.deadline = Deadline(
            lambda: min(end - pipeline.clock.time(), context.get_remaining_time_in_millis() / 1000) - margin
        )
        terms = LeasePolicy(until=end, max_stalls=max_attempts)
        self.worker = replace(
            function.worker, pipeline=replace(pipeline, deadline=self.deadline, terms=terms)
        )
        self.outcomes: dict[WorkItem, Future[ItemResult]] = {}
        self.whitelist: Whitelist | None = None
        try:
            url = function.whitelist_url
            self.whitelist = Whitelist.read(pipeline.storage, url) if url else NO_WHITELIST
        except Exception as error:
            self.telemetry.failed("WhitelistUnreadable", error)

    def run_together(self, jobs: list[WorkItem]) -> None:
        """So that their requests overlap. Each outcome waits for its message's turn."""
        if len(jobs) > 1:
            with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
                self.outcomes = {job: threads.submit(self._run, job, shares_time=True) for job in jobs}

    def handle_event(self, event: dict[str, Any]) -> None:
        """Invoked without a queue, the function fails, and its caller tries again."""
        if errors := [error for job in work_items_in(event) if (error := self._attempt(job))]:
            raise SluiceError("; ".join(map(explain, errors)))

    def handle_message(self, record: SQSRecord) -> None:
        """Raises unless the message may be deleted."""
        jobs: list[WorkItem] = []
        try:
            jobs = work_items_in(record.body)
            errors = [error for job in jobs if (error := self._attempt(job))]
        except UnknownEvent as error:
            self.telemetry.failed("Failures", error)
            errors = [error]
        if not errors:
            return
        try:
            if all(_is_hopeless(error, _receives(record), jobs) for error in errors):
                self.queue.dead_letters.send([record.body])
                self.telemetry.count("DeadLettered")
                for job in jobs:
                    self.worker.forgive(job)
                return
            if waits := [
                getattr(error, "seconds", 0) for error in errors if isinstance(error, Paused | Busy)
            ]:
                self.queue.retry_in(math.ceil(min(waits)) + SOON_SECONDS, record.receipt_handle)
        except Exception as error:
            self.telemetry.failed("Failures", error)
        raise errors[0]

    def _attempt(self, job: WorkItem) -> Exception | None:
        try:
            outcome = self.outcomes.pop(job, None)
            self.telemetry.done(job, outcome.result() if outcome else self._run(job))
        except _NoWhitelist as error:
            return error
        except (Paused, Busy) as wait:
            self.telemetry.logger.info(str(wait))
            return wait
        except Exception as error:
            self.telemetry.failed("Failures", error, job.url)
            return error
        return None

    def _run(self, job: WorkItem, *, shares_time: bool = False) -> ItemResult:
        if self.whitelist is None:
            raise _NoWhitelist("the whitelist cannot be read; the log says why")
        if (seconds_left := self.deadline.seconds_left()) <= 0:
            raise Paused(f"no time is left to start {job.url}")
        return self.worker.run(job, self.whitelist, late=shares_time or seconds_left < self.half_time)


def _small_and_new(records: list[SQSRecord]) -> list[WorkItem]:
    """One job a file. A message that comes again runs alone, so that none fails twice through another."""
    jobs: dict[str, WorkItem] = {}
    for record in records:
        with suppress(UnknownEvent):
            for job in work_items_in(record.body) if _receives(record) == 1 else ():
                if job.size is not None and job.size <= SMALL_BYTES:
                    jobs.setdefault(job.url, job)
    return list(jobs.values())


def _receives(record: SQSRecord) -> int:
    return int((record.get("attributes") or {}).get("ApproximateReceiveCount", 1))


def _is_hopeless(error: Exception, receives: int, jobs: list[WorkItem]) -> bool:
    """A claim counts its attempts in the receipt. What takes no claim is counted by its receives."""
    if isinstance(error, Paused | Busy | _NoWhitelist):
        return False
    is_unclaimed = isinstance(error, UnknownEvent | NotFound) or any(job.backfill for job in jobs)
    return isinstance(error, Stalled) or (is_unclaimed and receives >= MAX_ATTEMPTS)
