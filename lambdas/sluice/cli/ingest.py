"""`sluice ingest`."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

from sluice import aws
from sluice.cli import options
from sluice.cli.output import FAILED, QUARANTINED, print_json, say, warn
from sluice.cli.setup import Setup
from sluice.engine.discovery import Selection
from sluice.ingest.job import Ingest, places
from sluice.ingest.rego.engine import Rules
from sluice.ingest.routing import RuleRouting
from sluice.ingest.tables.catalog import Catalog
from sluice.ingest.tables.glue import GluePublisher
from sluice.ingest.tables.rows import Table


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1)
@click.option("--rules", metavar="DIR", help="A folder of .rego files.")
@click.option("--out", metavar="DEST", help="Holds tables/, quarantine/ and receipts/.")
@click.option(
    "--bucket", metavar="NAME", help="The bucket that event rules see.  [default: the source's own]"
)
@click.option("--dry-run", is_flag=True, help="Show destinations and schema changes, and write nothing.")
@click.option("--route", metavar="NAME", help="With --env: take the rules, source and tables of this route.")
@options.settings
@options.as_json
def ingest(rules: str | None, bucket: str | None, dry_run: bool, route: str | None, **flags: Any) -> None:
    """Load JSON records into tables, by Rego rules and with schemas that grow.

    A table takes each source's rows once, so a rerun adds nothing, and fills a table that is new or deleted.

    \b
    Examples:
      sluice ingest logs/ --rules rules/ --out lake --dry-run
      sluice ingest --env prod --route github
    """
    setup = Setup.of(**flags)
    settings, locations, out = setup.settings, setup.sources, setup.out
    state = out
    if setup.config_path:
        routes = {each.name: each for each in settings.routes if each.rules}
        if route not in routes:
            raise click.UsageError(f"give --route; the routes with rules are: {', '.join(routes) or 'none'}")
        rules, locations = rules or routes[route].rules, locations or (settings.source_url(routes[route]),)
        state = out or settings.central_url + routes[route].own_folder
    if not (locations and rules and state):
        raise click.UsageError("give SOURCE, --rules and --out, or else --env and --route")
    changes: list[str] = []
    catalog = Catalog(
        setup.storage.folder(out or settings.central_url),
        on_change=lambda *change: changes.extend(_described(*change)),
        dry_run=dry_run,
    )
    if not out:
        catalog.publish = GluePublisher(partial(aws.glue, settings.region), settings)
    job = Ingest(
        setup.storage,
        setup.storage.folder(state),
        RuleRouting(Rules(Path(rules)), catalog, places(locations, bucket)),
    )
    job.run(Selection(locations, may_be_empty=not setup.sources))
    _report(job, changes, setup.as_json)


def _described(name: str, old: Table | None, new: Table) -> list[str]:
    before = dict(old.data.paths()) if old else {}
    changes = [] if old else [f"{name}: new table, partitioned by {new.partition}"]
    for path, kind in new.data.paths():
        if path not in before:
            changes.append(f"{name}: add {path} {kind}")
        elif before[path] != kind:
            changes.append(f"{name}: widen {path} from {before[path]} to {kind}")
    return changes


def _report(job: Ingest, changes: list[str], as_json: bool) -> None:
    summary, tally = job.summary, job.summary.tally
    rows = {name: load.rows for name, load in sorted(tally.tables.items())}
    totals = {
        "files": summary.files,
        "read": tally.read,
        "forwarded": tally.total_forwarded,
        "dropped": tally.total_dropped,
        "quarantined": tally.quarantined,
        "rows": sum(rows.values()),
        "skipped": summary.skipped,
        "unmatched": job.unmatched,
        "failed": len(summary.failures),
    }
    if as_json:
        print_json({**totals, "tables": rows, "schema_changes": changes, "destinations": job.destinations})
    else:
        for line in (
            *changes,
            *(f"{place}: {count:,} row(s)" for place, count in sorted((job.destinations or rows).items())),
        ):
            say(line)
        say(", ".join(f"{name} {count:,}" for name, count in totals.items()))
    warnings = {
        "file(s) match no event rule, and were not read": job.unmatched,
        "record(s) gave no row; a rule gives none if a field that it reads is absent": tally.total_dropped,
        "record(s) are bad; quarantine/ holds each with its reason": tally.quarantined
        + summary.quarantined_before,
    }
    for text, count in warnings.items():
        if count:
            warn(f"Warning: {count:,} {text}")
    for failure in summary.failures:
        warn(f"Error: {failure}")
    sys.exit(
        FAILED if summary.failures else QUARANTINED if tally.quarantined or summary.quarantined_before else 0
    )
