"""Buckets fit for audit records, and the notifications that start the work."""

from urllib.parse import quote

from aws_cdk import Aws, Duration, RemovalPolicy
from aws_cdk import aws_iam as iam
from aws_cdk import aws_kms as kms
from aws_cdk import aws_s3 as s3
from aws_cdk import aws_sqs as sqs
from constructs import Construct

from sluice_cdk.retention import Rule
from sluice_cdk.validation import refuse_at_synth


class Bucket(Construct):
    """What the rest of the stack needs of a bucket, whether or not the stack makes it."""

    bucket: s3.IBucket

    def __init__(self, scope: Construct, id: str, name: str, partition: str, account: str) -> None:
        super().__init__(scope, id)
        self.name, self.partition, self.account = name, partition, account
        # Built from the name, since the queue's policy names the bucket but must be created before it.
        self.arn = f"arn:{partition}:s3:::{name}"

    def objects(self, *prefixes: str) -> list[str]:
        return [f"{self.arn}/{prefix}*" for prefix in prefixes]

    def govern(self, statements: list[iam.PolicyStatement], lifecycle: list[Rule]) -> None:
        """Adds statements to the bucket's policy, and rules to its lifecycle."""
        raise NotImplementedError

    def notify(self, queue: sqs.Queue, *prefixes: str) -> None:
        raise NotImplementedError


class AuditBucket(Bucket):
    """A new bucket: private, encrypted, TLS only, versioned, and kept when the stack is deleted."""

    bucket: s3.Bucket

    def __init__(
        self,
        scope: Construct,
        id: str,
        name: str,
        key: kms.IKey | None,
        lock: s3.ObjectLockRetention | None = None,
    ) -> None:
        super().__init__(scope, id, name, Aws.PARTITION, Aws.ACCOUNT_ID)
        self._notifications: list[object] = []
        self.bucket = s3.Bucket(
            self,
            "Bucket",
            bucket_name=name,
            block_public_access=s3.BlockPublicAccess.BLOCK_ALL,
            encryption=s3.BucketEncryption.KMS if key else s3.BucketEncryption.S3_MANAGED,
            encryption_key=key,
            bucket_key_enabled=True if key else None,
            enforce_ssl=True,
            object_ownership=s3.ObjectOwnership.BUCKET_OWNER_ENFORCED,
            versioned=True,
            object_lock_default_retention=lock,
            removal_policy=RemovalPolicy.RETAIN,
            lifecycle_rules=[s3.LifecycleRule(abort_incomplete_multipart_upload_after=Duration.days(7))],
        )
        # Without its policy a kept bucket would take plain HTTP, and refuse the producers' files.
        assert self.bucket.policy
        self.bucket.policy.apply_removal_policy(RemovalPolicy.RETAIN)
        # The CDK's `add_event_notification` replaces all of a bucket's notifications, Sluice's too.
        refuse_at_synth(
            self,
            lambda: self._notifications and self.bucket.node.try_find_child("Notifications"),
            f"A further notification on {name} would replace Sluice's own. "
            "Make the bucket yourself, and name it under [buckets]",
        )

    def govern(self, statements: list[iam.PolicyStatement], lifecycle: list[Rule]) -> None:
        for statement in statements:
            self.bucket.add_to_resource_policy(statement)
        for prefix, days, old_version_days in lifecycle:
            self.bucket.add_lifecycle_rule(
                prefix=prefix,
                expiration=Duration.days(days) if days else None,
                noncurrent_version_expiration=Duration.days(old_version_days),
            )

    def notify(self, queue: sqs.Queue, *prefixes: str) -> None:
        """Sets notifications on the bucket resource. The CDK's way adds a function that can change it."""
        queue.add_to_resource_policy(
            iam.PolicyStatement(
                principals=[iam.ServicePrincipal("s3.amazonaws.com")],
                actions=["sqs:SendMessage"],
                resources=[queue.queue_arn],
                conditions={
                    "ArnEquals": {"aws:SourceArn": self.arn},
                    "StringEquals": {"aws:SourceAccount": Aws.ACCOUNT_ID},
                },
            )
        )
        self._notifications += [
            {
                "Event": "s3:ObjectCreated:*",
                "Queue": queue.queue_arn,
                "Filter": {"S3Key": {"Rules": [{"Name": "prefix", "Value": quote(prefix)}]}},
            }
            for prefix in prefixes
        ]
        resource = self.bucket.node.default_child
        assert isinstance(resource, s3.CfnBucket)
        resource.add_property_override("NotificationConfiguration.QueueConfigurations", self._notifications)
        resource.node.add_dependency(queue.node.find_child("Policy"))  # S3 checks that it may send.
