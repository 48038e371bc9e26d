"""A route of an environment's settings, as its function runs it."""

from sluice.config import RouteSettings, Settings
from sluice.core import layout
from sluice.core.errors import SluiceError
from sluice.engine.runner import Pipeline
from sluice.formats.protobuf.messages import Messages
from sluice.router.golang.time import RFC3339_NANO
from sluice.router.options import RouteOptions
from sluice.router.outputs import RouteOutputs
from sluice.router.plan import RoutePlan
from sluice.storage import Storage

_EXTENSIONS = {"json": ".json", "csv": ".csv", "cloudfront": ".log"}  # Of records that are copied.


def plan_of(route: RouteSettings, messages: Messages) -> RoutePlan:
    try:
        options = RouteOptions(
            key_prefix=route.template,
            parser=route.format,
            format="json" if route.to_json or route.format == "json.Records" else "none",
            gzip=route.gzip,
            replacer=route.replacer or {},
            time_parse=route.time_key is not None,
            time_key=route.time_key or "time",
            time_format=route.time_format or RFC3339_NANO,
            time_zone=route.time_zone,
            csv_separator=route.csv_separator,
            csv_quotes=route.csv_quotes,
        )
        pair_fields = (route.tenant_field, route.landscape_field) if route.whitelist else None
        return RoutePlan(options, messages if route.format == "protobuf" else None, pair_fields)
    except SluiceError as error:
        raise SluiceError(f"route {route.name}: {error}") from None


def route_pipeline(
    storage: Storage, settings: Settings, route: RouteSettings, messages: Messages
) -> Pipeline:
    """Objects are named by their source's id, so a rewritten key does not replace what it gave before."""
    plan, dest = plan_of(route, messages), storage.folder(settings.destination_url(route))
    state = storage.folder(settings.central_url + route.own_folder)
    extension = ".json" if plan.options.rewrites else _EXTENSIONS[route.format]
    quarantine = storage.folder(state.url(layout.QUARANTINE))
    outlets = RouteOutputs(plan.options, dest, quarantine, lambda source: source.id + extension)
    return Pipeline(storage, state, plan.routing(dest, outlets.longest_name), outlets=outlets)
