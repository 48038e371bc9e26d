"""Every permission over the records: for the stack's own roles, and for producers and readers."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from aws_cdk import Aws
from aws_cdk import aws_iam as iam

from infra.acknowledgements import acknowledge_families
from infra.buckets import Bucket
from infra.function import Function
from infra.seed import WhitelistSeed
from infra.stream import IntegratedStream
from infra.worker import QueueFunction
from sluice.config import RouteSettings, Settings, SettingsError
from sluice.core import layout
from sluice.core.layout import ERRORS, INTEGRATED, QUARANTINE, RECEIPTS, REPORTS, SOURCES, TABLES

_OWN_ACCOUNT = "${aws:PrincipalAccount}"  # IAM fills it in, so one statement serves every producer.
_LONGEST_POLICY = 20_000  # Of S3's 20 KB. It is measured with spaces and the CDK's tokens, so it errs high.
_DENY = iam.Effect.DENY


@dataclass(frozen=True)
class Grants:
    settings: Settings
    central: Bucket
    environment: Bucket

    def to_seed(self, seed: WhitelistSeed) -> None:
        _allow(seed.role, ["s3:PutObject"], [self._whitelist])
        self._use_key(seed.role)
        seed.logs.grant_write(seed.role)

    def to_filter(self, worker: QueueFunction, stream: IntegratedStream | None) -> None:
        """It can add to what is delivered, but cannot read or delete it."""
        self._work(
            worker, [SOURCES, ERRORS, RECEIPTS], self.central.objects(INTEGRATED, QUARANTINE, RECEIPTS)
        )
        if stream:
            _allow(worker.role, ["firehose:PutRecordBatch"], [stream.arn])

    def to_backfill(self, worker: QueueFunction) -> None:
        writes = self.central.objects(INTEGRATED, QUARANTINE, RECEIPTS)
        self._work(worker, [SOURCES, QUARANTINE, RECEIPTS], writes)

    def to_verifier(self, verifier: Function) -> None:
        """It can change nothing of what it vouches for."""
        self._read(verifier, [SOURCES, INTEGRATED, QUARANTINE, RECEIPTS], lists=[REPORTS])
        _allow(verifier.role, ["s3:PutObject"], self.central.objects(REPORTS))

    def to_route(self, worker: QueueFunction, route: RouteSettings) -> None:
        settings = self.settings
        source = settings.source_url(route).removeprefix(settings.central_url)
        destination = f"arn:{Aws.PARTITION}:s3:::{settings.destination_url(route).removeprefix('s3://')}*"
        reads = [source, route.own_folder + RECEIPTS, *([TABLES] if route.rules else [])]
        self._work(worker, reads, [destination, *self.central.objects(route.own_folder)])
        if route.rules:
            glue, own = (
                f"arn:{Aws.PARTITION}:glue:{Aws.REGION}:{Aws.ACCOUNT_ID}",
                settings.dataset_database("*"),
            )
            _allow(
                worker.role,
                ["glue:CreateDatabase", "glue:CreateTable", "glue:GetTable", "glue:UpdateTable"],
                [f"{glue}:catalog", f"{glue}:database/{own}", f"{glue}:table/{own}/*"],
            )

    def to_stream(self, stream: IntegratedStream) -> None:
        """Every action that AWS lists as needed: what Firehose cannot deliver in a day, it discards."""
        on_objects = ["s3:PutObject", "s3:GetObject", "s3:AbortMultipartUpload"]
        on_bucket = ["s3:GetBucketLocation", "s3:ListBucket", "s3:ListBucketMultipartUploads"]
        _allow(stream.role, on_objects, self.central.objects(INTEGRATED, ERRORS))
        _allow(stream.role, on_bucket, [self.central.arn])
        self._use_key(stream.role)
        stream.logs.grant_write(stream.role).apply_before(stream.stream)

    def bucket_policy(self) -> list[iam.PolicyStatement]:
        statements = [self._error_prefix(), *self._producers(), *self._readers()]
        if len(json.dumps([each.to_statement_json() for each in statements])) > _LONGEST_POLICY:
            raise SettingsError(
                "the producers and readers do not fit in a bucket policy's 20 KB; give readers in this "
                "account a policy of their own instead"
            )
        return statements

    def _error_prefix(self) -> iam.PolicyStatement:
        """What stands there is healed into tenants' folders, so no one but the stream may put it there."""
        role = f"arn:{self.central.partition}:iam::{self.central.account}:role/{self.settings.stream}"
        others, errors = {"ArnNotLike": {"aws:PrincipalArn": role}}, self.central.objects(ERRORS)
        return _statement("ErrorsFromStreamOnly", ["*"], ["s3:PutObject"], errors, others, _DENY)

    def _producers(self) -> list[iam.PolicyStatement]:
        """IAM's * also matches a slash. The denial keeps a folder's name from standing in for the file's."""
        if not (roles := [each.role for each in self.settings.producers]):
            return []
        named = self.central.objects(SOURCES + _OWN_ACCOUNT, f"{SOURCES}*/{_OWN_ACCOUNT}")
        errors = self.central.objects(f"{layout.PRODUCER_ERRORS}{_OWN_ACCOUNT}/")
        write = ["s3:PutObject", "s3:PutObjectAcl", "s3:AbortMultipartUpload"]  # Firehose sends an ACL.
        return [
            _statement("ProducersWrite", roles, write, named + errors),
            _statement(
                "ProducersNameNoFolder", roles, write[:1], [f"{each}/*" for each in named], None, _DENY
            ),
            _statement("ProducersLocate", roles, ["s3:GetBucketLocation"], [self.central.arn]),
        ]

    def _readers(self) -> list[iam.PolicyStatement]:
        by_folder: dict[str, list[str]] = {}
        for reader in self.settings.readers:
            by_folder.setdefault(layout.tenant_folder(reader.tenant), []).append(reader.principal)
        return [
            statement
            for number, (folder, who) in enumerate(by_folder.items())
            for statement in (
                _statement(f"Read{number}", who, ["s3:GetObject"], self.central.objects(folder)),
                _statement(f"List{number}", who, ["s3:ListBucket"], [self.central.arn], _below([folder])),
            )
        ]

    def _work(self, worker: QueueFunction, reads: Sequence[str], writes: list[str]) -> None:
        self._read(worker, reads)
        _allow(worker.role, ["s3:PutObject", "s3:AbortMultipartUpload"], writes)
        _allow(worker.role, ["sqs:GetQueueUrl", "sqs:SendMessage"], [worker.dead_letters.queue_arn])
        worker.queue.grant_consume_messages(worker.role)

    def _read(self, function: Function, reads: Sequence[str], lists: Sequence[str] = ()) -> None:
        """Without ListBucket, S3 answers "access denied" for a key that is only absent."""
        _allow(function.role, ["s3:GetObject", "s3:GetObjectVersion"], self.central.objects(*reads))
        _allow(function.role, ["s3:ListBucket"], [self.central.arn], _below([*reads, *lists]))
        _allow(function.role, ["s3:GetObject"], [self._whitelist])
        self._use_key(function.role)
        function.logs.grant_write(function.role)

    def _use_key(self, role: iam.Role) -> None:
        if self.settings.kms_key:
            _allow(role, ["kms:Decrypt", "kms:GenerateDataKey"], [self.settings.kms_key])

    @property
    def _whitelist(self) -> str:
        return f"{self.environment.arn}/{self.settings.whitelist_key}"


def _below(prefixes: Sequence[str]) -> dict[str, Any]:
    return {"StringLike": {"s3:prefix": [f"{prefix}*" for prefix in prefixes]}}


def _allow(
    role: iam.Role, actions: list[str], resources: list[str], conditions: dict[str, Any] | None = None
) -> None:
    role.add_to_policy(iam.PolicyStatement(actions=actions, resources=resources, conditions=conditions))
    acknowledge_families(role, resources)


def _statement(
    name: str,
    principals: list[str],
    actions: list[str],
    resources: list[str],
    conditions: dict[str, Any] | None = None,
    effect: iam.Effect = iam.Effect.ALLOW,
) -> iam.PolicyStatement:
    return iam.PolicyStatement(
        sid=f"Sluice{name}",
        effect=effect,
        principals=[iam.ArnPrincipal(each) for each in dict.fromkeys(principals)],
        actions=actions,
        resources=resources,
        conditions=conditions,
    )
