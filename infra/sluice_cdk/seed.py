"""Uploading the first whitelist."""

from aws_cdk import aws_iam as iam
from aws_cdk import custom_resources
from constructs import Construct

from sluice.config import Settings
from sluice.tenants.whitelist import Whitelist
from sluice_cdk.buckets import Bucket
from sluice_cdk.function import log_group


class WhitelistSeed(Construct):
    """Writes the whitelist once, and only if it is absent, so that a deploy never undoes an upload."""

    def __init__(
        self, scope: Construct, id: str, settings: Settings, bucket: Bucket, whitelist: Whitelist
    ) -> None:
        super().__init__(scope, id)
        self.logs = log_group(self, settings)
        self.role = iam.Role(self, "Role", assumed_by=iam.ServicePrincipal("lambda.amazonaws.com"))
        upload = custom_resources.AwsCustomResource(
            self,
            "Upload",
            on_create=custom_resources.AwsSdkCall(
                service="S3",
                action="putObject",
                parameters={
                    "Bucket": bucket.name,
                    "Key": settings.whitelist_key,
                    "Body": whitelist.text,
                    "ContentType": "text/csv",
                    "IfNoneMatch": "*",
                    **settings.encryption,
                },
                physical_resource_id=custom_resources.PhysicalResourceId.of(settings.whitelist_key),
                ignore_error_codes_matching="PreconditionFailed|ConditionalRequestConflict",
            ),
            role=self.role,
            log_group=self.logs,
            install_latest_aws_sdk=False,
        )
        upload.node.add_dependency(bucket, self.role)
