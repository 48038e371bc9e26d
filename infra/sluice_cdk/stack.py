"""The stack, and what it is made of. Its permissions are in grants.py."""

from pathlib import Path
from tempfile import TemporaryDirectory

from aws_cdk import CfnOutput, Environment, Stack, Tags
from aws_cdk import aws_kms as kms
from aws_cdk import aws_lambda as lambda_
from constructs import Construct
from msgspec.structs import replace

from sluice import aws
from sluice.config import RULES_FOLDER, RouteSettings, Settings, load_settings, whitelist_file
from sluice.core.layout import ERRORS, INTEGRATED, SOURCES
from sluice.formats.protobuf.compiler import load_schema
from sluice.formats.protobuf.schema import Schema
from sluice.storage import Storage
from sluice.tenants.whitelist import Whitelist
from sluice_cdk.acknowledgements import acknowledge
from sluice_cdk.alarms import Alarms
from sluice_cdk.audit_table import AuditTable
from sluice_cdk.buckets import AuditBucket, Bucket
from sluice_cdk.bundle import build_asset
from sluice_cdk.dashboard import Dashboard
from sluice_cdk.existing_bucket import ExistingBucket
from sluice_cdk.grants import Grants
from sluice_cdk.retention import lifecycle
from sluice_cdk.routes import check_routes
from sluice_cdk.seals import Seals
from sluice_cdk.seed import WhitelistSeed
from sluice_cdk.stream import IntegratedStream
from sluice_cdk.verifier import Verifier
from sluice_cdk.worker import QueueFunction


def build_stack(scope: Construct, config: Path) -> "SluiceStack":
    """Builds the stack for a settings file. A wrong setting, schema or whitelist fails here, at synth."""
    settings = load_settings(config)
    schema = load_schema(settings.schema)
    check_routes(settings, schema)
    whitelist = Whitelist.read(Storage(aws.s3), str(whitelist_file(settings, config.parent)))
    return SluiceStack(scope, replace(settings, schema=schema.settings), schema, whitelist)


class SluiceStack(Stack):
    """Everything that one environment deploys."""

    def __init__(self, scope: Construct, settings: Settings, schema: Schema, whitelist: Whitelist) -> None:
        super().__init__(
            scope,
            settings.name("sluice"),
            env=Environment(account=settings.account, region=settings.region),
            description="Sluice: files whitelisted tenants' audit records by tenant, landscape and hour",
            tags=settings.tags,
        )
        self.settings, self._descriptors = settings, schema.descriptors
        self._key = kms.Key.from_key_arn(self, "Key", settings.kms_key) if settings.kms_key else None
        self.central = self._bucket("Central", settings.central_bucket, settings.buckets.central)
        configuration = self._bucket("Environment", settings.environment_bucket, settings.buckets.environment)
        self._grants = grants = Grants(settings, self.central, configuration)
        self.central.govern(grants.bucket_policy(), lifecycle(settings))
        grants.to_seed(WhitelistSeed(self, "Whitelist", settings, configuration, whitelist))

        self._scratch = TemporaryDirectory()  # The CDK copies each asset out of it.
        code = self._code()
        live = QueueFunction(self, "Filter", settings, "filter", code)
        self.central.notify(live.queue, SOURCES, ERRORS)  # Router mode heals an earlier stream's errors.
        backfill = QueueFunction(self, "Backfill", settings, "backfill", code)
        routes = [self._route(route, code) for route in settings.routes]
        verifier = Verifier(self, "Verifier", settings, code)
        checker = QueueFunction(self, "Checker", settings, "check", code)
        seals = Seals(self, "Seals", settings, code, self._key) if settings.seals.enabled else None
        proof = [checker, *([seals.sealer] if seals else [])]
        self._scratch.cleanup()

        alarms, stream = Alarms(self, "Alarms", settings), None
        alarms.on_verifier(verifier, proof)
        alarms.on_workers(live, backfill, routes)
        if settings.mode == "firehose":
            stream = IntegratedStream(self, "Integrated", settings, schema, self.central, self._key)
            live.function.node.add_dependency(stream)
            grants.to_stream(stream)
            alarms.on_stream()
        grants.to_filter(live, stream)
        grants.to_backfill(backfill)
        grants.to_verifier(verifier, proof)
        grants.to_checker(checker, seals)
        if seals:
            grants.to_sealer(seals)
        Dashboard(self, "Dashboard", settings, alarms, [live, backfill, *routes, *proof], verifier)
        AuditTable(self, "Audit", settings, schema)

        for name, value in (settings.tags or {}).items():
            Tags.of(self).add(name, value)
        acknowledge(self)
        CfnOutput(self, "Sources", value=settings.central_url + SOURCES)
        CfnOutput(self, "Delivered", value=settings.central_url + INTEGRATED)
        CfnOutput(self, "WhitelistUrl", value=settings.whitelist_url)
        CfnOutput(self, "AlarmTopic", value=alarms.topic.topic_arn)

    def _bucket(self, id: str, name: str, existing: str | None) -> Bucket:
        if existing:
            return ExistingBucket(self, id, name, self.settings)
        return AuditBucket(self, id, name, self._key)

    def _code(self, rules: str | None = None) -> lambda_.Code:
        """Builds a Lambda asset. The Rego engine is included only if there are `rules`."""
        folder = Path(self._scratch.name, str(len(self.node.children)))
        rules_folder, permissions = Path(rules) if rules else None, self.settings.producer_permissions
        build_asset(folder, self._descriptors, rules=rules_folder, producer_permissions=permissions)
        return lambda_.Code.from_asset(str(folder))

    def _route(self, route: RouteSettings, code: lambda_.Code) -> QueueFunction:
        settings = self.settings
        route_settings = settings.for_route(replace(route, rules=route.rules and RULES_FOLDER))
        route_code = self._code(route.rules) if route.rules else code
        worker = QueueFunction(self, f"Route-{route.name}", route_settings, "route", route_code)
        self._grants.to_route(worker, route)
        self.central.notify(worker.queue, settings.source_url(route).removeprefix(settings.central_url))
        return worker
