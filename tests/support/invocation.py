"""One run of the real handler. Each AWS call is checked against the role, and a test can intercept it."""

from dataclasses import dataclass, field

import boto3
import msgspec

from sluice.config import Settings
from sluice.handlers.wiring import build_function

_ACTIONS = {
    "head_object": "GetObject",
    "upload_fileobj": "PutObject",
    "send_message_batch": "SendMessage",
}


class Killed(BaseException):
    """Simulates the death of the function's process. Every later AWS call of that invocation fails too."""


@dataclass
class Call:
    """One AWS request that a function made."""

    invocation: "Invocation"
    service: str
    operation: str
    arguments: dict

    @property
    def key(self):
        return self.arguments.get("Key", "")

    @property
    def permission(self):
        action = _ACTIONS.get(self.operation) or self.operation.title().replace("_", "")
        if self.operation == "list_objects_v2":
            return (
                "s3:ListBucket",
                f"arn:aws:s3:::{self.arguments['Bucket']}",
                {"s3:prefix": self.arguments["Prefix"]},
            )
        if self.service == "s3":
            action += "Version" * ("VersionId" in self.arguments)
            return f"s3:{action}", f"arn:aws:s3:::{self.arguments['Bucket']}/{self.key}"
        if self.service == "kms":
            return f"kms:{action}", self.invocation.deployment.keys_by_alias[self.arguments["KeyId"]]
        if self.service == "glue":
            database = self.arguments.get("DatabaseName") or self.arguments["DatabaseInput"]["Name"]
            return f"glue:{action}", f"arn:aws:glue:us-east-1:123456789012:database/{database}"
        name = self.arguments.get("QueueName") or self.arguments.get("QueueUrl", "").rpartition("/")[2]
        name = name or f"deliverystream/{self.arguments['DeliveryStreamName']}"
        return f"{self.service}:{action}", f"arn:aws:{self.service}:us-east-1:123456789012:{name}"

    def kill(self):
        self.invocation.is_dead = True
        raise Killed


@dataclass
class Invocation:
    """One run of a function, which ends at `end`. The handler gets this object as its Lambda context."""

    deployment: object
    function: dict
    end: float
    is_dead: bool = False
    denied: list = field(default_factory=list)
    aws_request_id = "request"

    def get_remaining_time_in_millis(self):
        return int((self.end - self.deployment.clock.time()) * 1000)

    def run(self, event):
        deployment, variables = self.deployment, self.function["Environment"]["Variables"]
        handler = build_function(
            msgspec.convert(
                msgspec.json.decode(variables["SLUICE_SETTINGS"]) | deployment.overrides, Settings
            ),
            variables["SLUICE_ROLE"],
            deployment.template.asset(self.function),
            s3=lambda: _Watched(self, "s3", deployment.s3),
            sqs=lambda: _Watched(self, "sqs", deployment.sqs),
            firehose=lambda: _Watched(self, "firehose", deployment.firehose),
            glue=lambda: _Watched(self, "glue", boto3.client("glue")),
            clock=deployment.clock,
            kms=lambda: _Watched(self, "kms", deployment.kms),
        )
        reply = handler(event, self)
        assert not self.denied, "the function made calls that its role does not allow"
        return reply


@dataclass
class _Watched:
    """Wraps a client, so that each call is checked against the role, logged and intercepted."""

    invocation: Invocation
    service: str
    client: object

    def __getattr__(self, operation):
        invocation, deployment = self.invocation, self.invocation.deployment

        def watched(**arguments):
            call = Call(invocation, self.service, operation, arguments)
            if invocation.is_dead:
                raise Killed
            if not deployment.template.allows(invocation.function["Role"], *call.permission):
                invocation.denied.append(call.permission)
            key = arguments.get("SSEKMSKeyId")
            if key and not deployment.template.allows(
                invocation.function["Role"], "kms:GenerateDataKey", key
            ):
                invocation.denied.append(key)
            deployment.calls.append(call)
            return deployment.intercept(call, lambda: getattr(self.client, operation)(**arguments))

        return watched
