"""Using a bucket that the stack did not make."""

import json
from pathlib import Path

from aws_cdk import Annotations, CfnResource, Stack, Stage, Token
from aws_cdk import aws_events as events
from aws_cdk import aws_events_targets as targets
from aws_cdk import aws_iam as iam
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from aws_cdk.region_info import RegionInfo
from constructs import Construct

from sluice.config import Settings
from sluice_cdk.acknowledgements import acknowledge_notifications_handler
from sluice_cdk.buckets import Bucket
from sluice_cdk.retention import Rule


class ExistingBucket(Bucket):
    """A bucket whose policy, lifecycle and notifications stay under its owner's control."""

    def __init__(self, scope: Construct, id: str, name: str, settings: Settings) -> None:
        # The ARNs go into a plain file, where CloudFormation cannot resolve the partition or the account.
        stack = Stack.of(scope)
        account, region = (
            None if Token.is_unresolved(each) else each for each in (stack.account, stack.region)
        )
        super().__init__(
            scope, id, name, RegionInfo.get(region or "us-east-1").partition or "aws", account or "*"
        )
        self._statements: list[object] = []
        self._rules: list[object] = []
        self._file_name = f"{settings.name('sluice')}.bucket-additions.json"
        self.bucket = s3.Bucket.from_bucket_name(self, "Bucket", name)

    def govern(self, statements: list[iam.PolicyStatement], lifecycle: list[Rule]) -> None:
        """Writes the policy and lifecycle to a file for the owner. Setting them would erase the owner's."""
        stage = Stage.of(self)
        assert stage
        path, is_first = Path(stage.outdir, self._file_name), not self._statements
        self._statements += Stack.of(self).resolve([each.to_statement_json() for each in statements])
        self._rules += [rule.as_s3_takes_it() for rule in lifecycle]
        # The policy's older version has no variables.
        additions = {"Version": "2012-10-17", "Statement": self._statements, "Rules": self._rules}
        path.write_text(json.dumps(additions, indent=2) + "\n")
        if is_first:
            Annotations.of(self).add_warning_v2(
                "sluice:existingBucket",
                f"The stack does not change the policy or lifecycle of {self.name}. Producers, readers, "
                f"retention and the guard on errors/ apply only once its owner has added what is in {path}",
            )

    def notify(self, queue: sqs.Queue, *prefixes: str) -> None:
        """Notifies through EventBridge, since S3 refuses a notification that overlaps an existing one."""
        stack = Stack.of(self)
        hosts_own = {child.node.id for child in stack.node.children}
        self.bucket.enable_event_bridge_notification()
        # Otherwise S3 tests each of the owner's destinations, and one that is stale fails the deploy.
        notifications = self.bucket.node.find_child("Notifications").node.default_child
        assert isinstance(notifications, CfnResource)
        notifications.add_property_override("SkipDestinationValidation", True)
        for child in stack.node.children:  # The CDK has one function for all of a stack's notifications.
            if child.node.id not in hosts_own:
                acknowledge_notifications_handler(child)
        detail = {"bucket": {"name": [self.name]}, "object": {"key": [{"prefix": each} for each in prefixes]}}
        pattern = events.EventPattern(source=["aws.s3"], detail_type=["Object Created"], detail=detail)
        events.Rule(queue, "NewObjects", event_pattern=pattern, targets=[targets.SqsQueue(queue)])
