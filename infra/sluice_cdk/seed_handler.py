"""The code of the function that uploads the first whitelist. It goes into the template as text."""

import json
from typing import Any

import boto3
import cfnresponse  # Lambda adds this module to code that a template holds.
from botocore.exceptions import ClientError

ALREADY_THERE = ("PreconditionFailed", "ConditionalRequestConflict")


def handler(event: dict[str, Any], context: object) -> None:
    """Only the resource's creation writes. CloudFormation waits an hour unless it gets an answer."""
    status, reason = cfnresponse.SUCCESS, None
    try:
        if event["RequestType"] == "Create":
            boto3.client("s3").put_object(**json.loads(event["ResourceProperties"]["Create"])["parameters"])
    except Exception as error:
        if not (isinstance(error, ClientError) and error.response["Error"]["Code"] in ALREADY_THERE):
            status, reason = cfnresponse.FAILED, f"The whitelist could not be uploaded: {error}"[:1000]
    cfnresponse.send(event, context, status, {}, event.get("PhysicalResourceId", "whitelist"), reason=reason)
