"""Hourly verification."""

from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_lambda as lambda_
from constructs import Construct

from sluice.config import Settings
from sluice_cdk.function import Function

_MINUTE = "30"  # By then the queue is empty, and Firehose's default buffer has had its four intervals.


class Verifier(Function):
    """The function that starts the verification of each closed hour, and its schedule."""

    def __init__(self, scope: Construct, id: str, settings: Settings, code: lambda_.Code) -> None:
        super().__init__(scope, id, settings, "verify", code)
        self.function.configure_async_invoke(retry_attempts=0)  # The next run catches up.
        hourly = events.Schedule.cron(minute=_MINUTE)
        events.Rule(self, "Hourly", schedule=hourly, targets=[targets.LambdaFunction(self.function)])
