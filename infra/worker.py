"""A function, the queue that feeds it, and the queue for what it gives up on."""

from aws_cdk import Duration
from aws_cdk import aws_lambda as lambda_
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from infra.function import Function
from sluice.aws.queues import dead_letter_queue
from sluice.config import Role, Settings

_KEPT = Duration.days(14)  # The longest that SQS allows.

# The function counts a file's failed attempts itself, so the queue's own count only ends a long wait.
# A message that the queue dead-letters keeps its age, so this leaves a week to redrive it.
_LONGEST_WAIT = Duration.days(7)

_VISIBILITY_PER_TIMEOUT = 6  # As AWS advises, so that Lambda can retry a throttled batch.
MESSAGES_AT_ONCE = 5


class QueueFunction(Function):
    def __init__(self, scope: Construct, id: str, settings: Settings, role: Role, code: lambda_.Code) -> None:
        super().__init__(scope, id, settings, role, code)
        limits, queue_name = settings.function, settings.queue_name(role)
        concurrency = limits.backfill_concurrency if role == "backfill" else limits.max_concurrency
        visibility = _VISIBILITY_PER_TIMEOUT * self.timeout
        self.dead_letters = self._queue("DeadLetters", dead_letter_queue(queue_name), 60)
        self.queue = self._queue(
            "Queue",
            queue_name,
            visibility,
            sqs.DeadLetterQueue(
                queue=self.dead_letters, max_receive_count=_LONGEST_WAIT.to_seconds() // visibility
            ),
        )
        self.function.add_event_source_mapping(
            "Messages",
            event_source_arn=self.queue.queue_arn,
            batch_size=MESSAGES_AT_ONCE,
            max_concurrency=concurrency,
            report_batch_item_failures=True,
        )

    def _queue(
        self, id: str, name: str, visibility: int, then: sqs.DeadLetterQueue | None = None
    ) -> sqs.Queue:
        return sqs.Queue(
            self,
            id,
            queue_name=name,
            retention_period=_KEPT,
            visibility_timeout=Duration.seconds(visibility),
            encryption=sqs.QueueEncryption.SQS_MANAGED,  # S3 cannot send to a queue under aws/sqs.
            enforce_ssl=True,
            dead_letter_queue=then,
        )
