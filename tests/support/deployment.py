"""The synthesized stack, set up on moto. This module plays Lambda, under a clock that tests move."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import unquote

import boto3

from sluice.config import load_settings
from sluice.core.clock import Clock
from tests.support.firehose import FirehoseStandIn
from tests.support.invocation import Invocation, Killed
from tests.support.paths import DATA
from tests.support.records import Output, source_file
from tests.support.workspace import sluice

CENTRAL = "wap-audit-central-dev"
ENVIRONMENT = "wap-audit-environment-dev"
WHITELIST = "conf/wap-audit-tenant-whitelist-dev.csv"
CONFIG = DATA / "conf/dev.toml"


@dataclass(eq=False)
class Message:
    """An SQS message, with its visibility by the test's clock."""

    id: str
    body: str
    handle: str
    visible_at: float = 0
    receives: int = 0


class Poller:
    """An event source mapping, from a queue to its function.

    moto's own mapping would delete messages without running the function.
    """

    def __init__(self, deployment, mapping):
        self.deployment, self.mapping, self.sqs = deployment, mapping, deployment.sqs
        self.function = deployment.template.resolved[mapping["FunctionName"]]
        name = mapping["EventSourceArn"].rpartition(":")[2]
        self.queue = deployment.template.one("AWS::SQS::Queue", QueueName=name)
        self.url = self.sqs.get_queue_url(QueueName=name)["QueueUrl"]
        dead_letters = self.queue["RedrivePolicy"]["deadLetterTargetArn"].rpartition(":")[2]
        self.dead_letter_url = self.sqs.get_queue_url(QueueName=dead_letters)["QueueUrl"]
        self._held = {}

    def messages(self):
        """Every message not yet deleted. Their visibility follows the test's clock, not moto's."""
        while found := self.sqs.receive_message(QueueUrl=self.url, MaxNumberOfMessages=10).get("Messages"):
            for each in found:
                id, handle = each["MessageId"], each["ReceiptHandle"]
                self._held.setdefault(id, Message(id, each["Body"], handle))
        return list(self._held.values())

    def visible(self):
        return [message for message in self.messages() if message.visible_at <= self.deployment.clock.time()]

    def send(self, body):
        self.sqs.send_message(
            QueueUrl=self.url, MessageBody=body if isinstance(body, str) else json.dumps(body)
        )

    def dead_letters(self):
        reply = self.sqs.receive_message(
            QueueUrl=self.dead_letter_url, MaxNumberOfMessages=10, VisibilityTimeout=0
        )
        return [message["Body"] for message in reply.get("Messages", [])]

    def poll(self, batch=None, run=None):
        """Invokes the function once. Returns the messages that the function did not acknowledge."""
        batch, clock = batch or self.visible()[: self.mapping["BatchSize"]], self.deployment.clock
        for message in batch:
            message.receives += 1
            message.visible_at = clock.time() + self.queue["VisibilityTimeout"]
            assert message.receives <= self.queue["RedrivePolicy"]["maxReceiveCount"]
        event, first_call = {"Records": list(map(self._record, batch))}, len(self.deployment.calls)
        try:
            reply = (run or self.invoke)(event)
            failed = {failure["itemIdentifier"] for failure in reply["batchItemFailures"]}
        except Killed:
            failed = {message.id for message in batch}
        for message in batch:
            for call in self.deployment.calls[first_call:]:
                if call.arguments.get("ReceiptHandle") == message.handle:
                    message.visible_at = clock.time() + call.arguments["VisibilityTimeout"]
            if message.id not in failed and self._held.pop(message.id, None):
                self.sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message.handle)
        return [message for message in batch if message.id in failed]

    def invoke(self, event):
        end = self.deployment.clock.time() + self.function["Timeout"]
        return Invocation(self.deployment, self.function, end).run(event)

    def wait(self):
        """Moves the clock on until the next message is visible."""
        clock = self.deployment.clock
        clock.sleep(max(0, min(message.visible_at for message in self.messages()) - clock.time()) + 0.001)

    def drain(self):
        for _ in range(100):
            if not self.messages():
                return
            self.wait()
            # The proof's functions get one message at a time, but building a handler for each is slow.
            self.poll(self.visible()[:20] if self.mapping["BatchSize"] == 1 else None)
        raise AssertionError("the queue never empties")

    def _record(self, message):
        return {
            "messageId": message.id,
            "receiptHandle": message.handle,
            "body": message.body,
            "attributes": {"ApproximateReceiveCount": str(message.receives)},
            "eventSource": "aws:sqs",
            "eventSourceARN": self.mapping["EventSourceArn"],
        }


class Deployment(Output):
    """A template's buckets, queues, stream and functions, running on moto.

    `calls` logs the functions' AWS calls. Set `intercept(call, proceed)` to watch, delay or fail them.
    """

    def __init__(self, template, endpoint=None):
        self.template, self.central = template, load_settings(template.config).central_bucket
        self.s3, self.sqs = (boto3.client(service, endpoint_url=endpoint) for service in ("s3", "sqs"))
        self._now = float(int(time.time()))
        self.clock = Clock(lambda: self._now, self._sleep)
        self.calls = []
        self.intercept = lambda call, proceed: proceed()
        for queue in self.template.all("AWS::SQS::Queue"):
            self.sqs.create_queue(QueueName=queue["QueueName"], Attributes={"VisibilityTimeout": "3600"})
        for bucket in self.template.all("AWS::S3::Bucket"):
            self._create_bucket(bucket)
        for notifications in self.template.all("Custom::S3BucketNotifications"):
            self._connect_existing_bucket(notifications)
        self.s3.put_object(**json.loads(self.template.one("Custom::AWS")["Create"])["parameters"])
        streams = self.template.all("AWS::KinesisFirehose::DeliveryStream")
        self.firehose = FirehoseStandIn(streams[0], self.s3, self.clock) if streams else None
        self.pollers = [Poller(self, each) for each in self.template.all("AWS::Lambda::EventSourceMapping")]
        by_role = {each.function["Environment"]["Variables"]["SLUICE_ROLE"]: each for each in self.pollers}
        self.live, self.backfill, self.checker = (by_role[role] for role in ("filter", "backfill", "check"))
        self.sealer = by_role.get("seal")
        self.routes = [each for each in self.pollers if "-route-" in each.function["FunctionName"]]
        self.kms, self.keys_by_alias = boto3.client("kms", endpoint_url=endpoint), {}
        self.overrides = {}  # Settings to change in the functions, without another synth.
        for alias in self.template.all("AWS::KMS::Alias"):
            self._create_key(alias)
        for poller in self.pollers:
            for message in poller.messages():  # Discard the test events that S3 sends to a new queue.
                poller.poll([message], run=lambda event: {"batchItemFailures": []})

    def start_at(self, time, monkeypatch):
        """Goes back to `time`, as the stack's start_time. From then on S3 dates objects by this clock too."""
        self._now, self.overrides = time.timestamp(), {"start_time": time.isoformat()}
        monkeypatch.setattr(
            "moto.s3.models.utcnow", lambda: self.clock.now().replace(tzinfo=None, microsecond=0)
        )

    def upload(self, content, name="year=2026/month=03/day=09/hour=10/a.gz"):
        body = content if isinstance(content, bytes) else source_file(content)
        return self.s3.put_object(Bucket=self.central, Key=f"protobuf/{name}", Body=body)

    def allow(self, *pairs):
        self.s3.put_object(Bucket=ENVIRONMENT, Key=WHITELIST, Body="\n".join(pairs).replace("/", ","))

    def settle(self):
        """Runs the functions and Firehose until every queue and buffer is empty."""
        while any(poller.messages() for poller in self.pollers) or (self.firehose and self.firehose.accepted):
            for poller in self.pollers:
                poller.drain()
            if self.firehose:
                self.firehose.deliver()

    @contextmanager
    def running(self):
        """Keeps settling in a background thread, for a command that waits on the deployment."""
        done = threading.Event()

        def keep_settling():
            while not done.wait(0.1):
                self.settle()

        (thread := threading.Thread(target=keep_settling)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def verify_hours(self):
        """The hourly schedule fires, and the functions do all that it starts."""
        self.run_verifier()
        while busy := [each for each in (self.checker, self.sealer) if each and each.messages()]:
            busy[0].drain()

    def run_verifier(self, seconds=900):
        function = self.template.one("AWS::Lambda::Function", FunctionName="wap-audit-lambda-verify-dev")
        return Invocation(self, function, self.clock.time() + seconds).run({"detail-type": "Scheduled Event"})

    def run(self, *words, **options):
        return sluice(*words, "--config", self.template.config, **options)

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def keys(self, prefix):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.central, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def objects(self, prefix):
        return {
            key: self.s3.get_object(Bucket=self.central, Key=key)["Body"].read() for key in self.keys(prefix)
        }

    def _sleep(self, seconds):
        self._now += seconds

    def _connect_existing_bucket(self, notifications):
        """Runs the CDK's bucket notifications handler, and creates the template's EventBridge rules."""
        scope, events = {}, boto3.client("events")
        exec(self.template.resolved[notifications["ServiceToken"]]["Code"]["ZipFile"], scope)
        scope["submit_response"] = lambda *answer: None
        properties = notifications | {
            name: str(notifications[name]) for name in ("Managed", "SkipDestinationValidation")
        }
        scope["handler"](
            {"RequestType": "Create", "StackId": "stack", "ResourceProperties": properties}, None
        )
        for number, rule in enumerate(self.template.all("AWS::Events::Rule")):
            if "EventPattern" in rule:
                events.put_rule(Name=f"rule{number}", EventPattern=json.dumps(rule["EventPattern"]))
                events.put_targets(Rule=f"rule{number}", Targets=rule["Targets"])

    def _create_key(self, alias):
        key = self.template.resolved[alias["TargetKeyId"]]
        if alias["AliasName"] not in [each["AliasName"] for each in self.kms.list_aliases()["Aliases"]]:
            made = self.kms.create_key(KeySpec=key["KeySpec"], KeyUsage=key["KeyUsage"])
            self.kms.create_alias(AliasName=alias["AliasName"], TargetKeyId=made["KeyMetadata"]["KeyId"])
        self.keys_by_alias[alias["AliasName"]] = alias["TargetKeyId"]

    def _create_bucket(self, bucket):
        name = bucket["BucketName"]
        self.s3.create_bucket(Bucket=name, ObjectLockEnabledForBucket=bucket.get("ObjectLockEnabled", False))
        if lock := bucket.get("ObjectLockConfiguration"):
            self.s3.put_object_lock_configuration(Bucket=name, ObjectLockConfiguration=lock)
        self.s3.put_bucket_versioning(Bucket=name, VersioningConfiguration=bucket["VersioningConfiguration"])
        rules = [
            {
                "QueueArn": rule["Queue"],
                "Events": [rule["Event"]],
                # S3 takes a URL-encoded filter, but moto takes plain text.
                "Filter": {
                    "Key": {
                        "FilterRules": [
                            each | {"Value": unquote(each["Value"])}
                            for each in rule["Filter"]["S3Key"]["Rules"]
                        ]
                    }
                },
            }
            for rule in bucket.get("NotificationConfiguration", {}).get("QueueConfigurations", [])
        ]
        self.s3.put_bucket_notification_configuration(
            Bucket=name, NotificationConfiguration={"QueueConfigurations": rules}
        )
