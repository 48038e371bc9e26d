"""A function, put together from its settings and clients. It imports only what its role needs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from aws_lambda_powertools.utilities.typing import LambdaContext

from sluice import aws
from sluice.audit.healing import HealingRouting
from sluice.audit.routing import TenantRouting
from sluice.aws.queues import Queue
from sluice.config import DESCRIPTORS_FILE, PRODUCERS_FILE, RULES_FOLDER, Role, RouteSettings, Settings
from sluice.core import layout
from sluice.core.clock import Clock
from sluice.engine.runner import Pipeline
from sluice.formats.protobuf.schema import Schema
from sluice.handlers.dispatch import Dispatcher
from sluice.handlers.function import QueueHandler
from sluice.handlers.telemetry import Telemetry
from sluice.sinks.firehose import Stream
from sluice.storage import Storage
from sluice.tenants.producers import ProducerPermissions

if TYPE_CHECKING:
    from mypy_boto3_firehose import FirehoseClient
    from mypy_boto3_glue import GlueClient
    from mypy_boto3_s3 import S3Client
    from mypy_boto3_sqs import SQSClient


def build_function(
    settings: Settings,
    role: Role,
    asset: Path,
    *,
    s3: Callable[[], "S3Client"] = aws.s3,
    sqs: Callable[[], "SQSClient"] = aws.sqs,
    firehose: Callable[[], "FirehoseClient"] = aws.firehose,
    glue: Callable[[], "GlueClient"] = aws.glue,
    clock: Clock | None = None,
) -> Callable[[dict[str, Any], LambdaContext], dict[str, Any]]:
    """`asset` is the folder with the schema, the producer_permissions and any rules."""
    schema = Schema((asset / DESCRIPTORS_FILE).read_bytes(), settings.schema)
    producer_permissions = msgspec.json.decode(
        (asset / PRODUCERS_FILE).read_bytes(), type=ProducerPermissions
    )
    storage, central = Storage(s3, settings.encryption), settings.central_url
    telemetry, clock = Telemetry(settings.function_name(role)), clock or Clock()
    pipeline = Pipeline(
        storage,
        storage.folder(central),
        TenantRouting(schema),
        clock=clock,
        producer_permissions=producer_permissions,
    )
    if role == "verify":
        from sluice.handlers.verifier import Verifier

        return Verifier(settings, schema, pipeline, telemetry)
    if role == "filter" and settings.mode == "firehose":
        stream = Stream(firehose(), settings.stream, settings.firehose.buffer_seconds)
        pipeline = replace(pipeline, stream=stream)
    route = settings.routes[0] if role == "route" else None
    if route is None:
        worker = Dispatcher(
            pipeline, central, central + layout.SOURCES, HealingRouting(schema, pipeline.receipts)
        )
    elif route.rules:
        worker = _ingest_worker(settings, route, storage, asset / RULES_FOLDER, glue)
    else:
        worker = _template_worker(settings, route, storage, schema)
    history_ends = None if role == "backfill" else settings.start_time  # A command may ask for history.
    return QueueHandler(
        replace(worker, pipeline=replace(worker.pipeline, clock=clock), history_ends=history_ends),
        settings.whitelist_url if route is None or route.whitelist else None,
        Queue(sqs, settings.queue_name(role)),
        telemetry,
        is_thread_safe=not (route and route.rules),  # Rules share one interpreter.
    )


def _template_worker(
    settings: Settings, route: RouteSettings, storage: Storage, schema: Schema
) -> Dispatcher:
    from sluice.router.job import route_pipeline

    pipeline = route_pipeline(storage, settings, route, schema)
    return Dispatcher(pipeline, settings.central_url, settings.source_url(route))


def _ingest_worker(
    settings: Settings, route: RouteSettings, storage: Storage, rules: Path, glue: Callable[[], "GlueClient"]
) -> Dispatcher:
    from sluice.ingest.job import ingest_pipeline, places
    from sluice.ingest.rego.engine import Rules
    from sluice.ingest.routing import RuleRouting
    from sluice.ingest.tables.catalog import Catalog
    from sluice.ingest.tables.glue import GluePublisher

    central = settings.central_url
    catalog = Catalog(storage.folder(central), GluePublisher(glue, settings))
    routing = RuleRouting(Rules(rules), catalog, places())
    pipeline = ingest_pipeline(storage, storage.folder(central + route.own_folder), routing)
    return Dispatcher(pipeline, central, settings.source_url(route), wants=routing.schemas_for)
