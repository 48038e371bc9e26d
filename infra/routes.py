"""Refusing routes that S3 could not notify, that would write where they must not, or that would loop."""

from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from pathlib import Path

from sluice.config import Settings, SettingsError
from sluice.core.layout import (
    ERRORS,
    INTEGRATED,
    PRODUCER_ERRORS,
    QUARANTINE,
    QUERY_RESULTS,
    RECEIPTS,
    REPORTS,
    ROUTES,
    SOURCES,
    TABLES,
)
from sluice.formats.protobuf.messages import Messages
from sluice.ingest.rego.engine import Rules
from sluice.router.job import plan_of

_NO_SOURCES = (SOURCES, ERRORS, PRODUCER_ERRORS, ROUTES)
_NO_DESTINATIONS = (*_NO_SOURCES, INTEGRATED, QUARANTINE, RECEIPTS, REPORTS, TABLES, QUERY_RESULTS)


def check_routes(settings: Settings, messages: Messages) -> None:
    for route in settings.routes:
        if route.rules:
            Rules(Path(route.rules))  # They compile, or this names the file and line.
    sources = {route.name: settings.source_url(route) for route in settings.routes}
    outputs = {
        route.name: settings.destination_url(route) + ("" if route.rules else plan_of(route, messages).reach)
        for route in settings.routes
    }
    triggers = {
        name: [other for other in sources if _overlap(outputs[name], sources[other])] for name in outputs
    }
    try:
        TopologicalSorter(triggers).prepare()
    except CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise SettingsError(
            f"routes could trigger each other in a circle: {circle}; change a destination"
        ) from None
    for a, b in combinations(sources, 2):
        if _overlap(sources[a], sources[b]):
            raise SettingsError(
                f"the sources of routes {a} and {b} overlap, and S3 can notify only one of them"
            )
    for route in settings.routes:
        places = {
            "source": (sources[route.name], _NO_SOURCES),
            "destination": (settings.destination_url(route), () if route.rules else _NO_DESTINATIONS),
        }
        for key, (url, reserved) in places.items():
            for own in (
                *(settings.central_url + folder for folder in reserved),
                f"s3://{settings.environment_bucket}/",
            ):
                if _overlap(url, own):
                    raise SettingsError(
                        f"route {route.name}: its {key} overlaps {own}, which is Sluice's own"
                    )


def _overlap(a: str, b: str) -> bool:
    return a.startswith(b) or b.startswith(a)
