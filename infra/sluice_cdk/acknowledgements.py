"""Where the stack departs from cdk-nag's AwsSolutions pack, and why."""

import re

from aws_cdk import Acknowledgment, Stack, Validations
from constructs import IConstruct

_REASONS = {
    "S1": "Access logs need a further bucket, and are best effort. Use CloudTrail data events instead.",
    "L1": "The asset's native wheels are locked for one version of Python, which AWS supports until 2029.",
}
_CDK_HANDLER = "BucketNotificationsHandler"


def acknowledge(stack: Stack) -> None:
    for rule, reason in _REASONS.items():
        _acknowledge(stack, rule, reason)
    for handler in (child for child in stack.node.children if child.node.id.startswith(_CDK_HANDLER)):
        _acknowledge(
            handler,
            "IAM4[Policy::arn:<AWS::Partition>:iam::aws:policy/service-role/AWSLambdaBasicExecutionRole]",
            "The CDK's own function turns on an existing bucket's events. This policy lets it log.",
        )


def acknowledge_families(role: IConstruct, resources: list[str]) -> None:
    """Accepts a wildcard only where it ends a folder, or the prefix of an environment's databases."""
    for resource in resources:
        if resource.endswith(("/*", "__*")):
            nag_name = re.sub(r"\$\{Token\[AWS\.(\w+)\.\d+\]\}", r"<AWS::\1>", resource)
            reason = "The names of objects and tables are made at run time, below this role's own prefix."
            _acknowledge(role, f"IAM5[Resource::{nag_name}]", reason)


def _acknowledge(scope: IConstruct, rule: str, reason: str) -> None:
    Validations.of(scope).acknowledge(Acknowledgment(id=f"AwsSolutions::AwsSolutions-{rule}", reason=reason))
