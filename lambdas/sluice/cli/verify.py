"""The command that checks what was delivered."""

import sys
from datetime import timedelta
from typing import Any

import click
import msgspec
from msgspec.structs import asdict

from sluice.cli import options
from sluice.cli.output import FAILED, print_json, print_table, say, warn, warn_of_typos
from sluice.cli.setup import Setup
from sluice.engine.discovery import FOLDER_SLACK
from sluice.evidence import verify as reconcile
from sluice.evidence.hourly import Reports, is_a_closed_hour
from sluice.evidence.report import Report
from sluice.evidence.shortfall import VerifyOptions

_ALWAYS_SHOWN = ("due", "delivered", "missing", "unprocessed", "duplicated", "misplaced")


@click.command()
@click.option("--repair", is_flag=True, help="Deliver exactly the missing records. Nothing is ever deleted.")
@click.option(
    "--grace",
    type=click.IntRange(0, 10**8),
    metavar="SECONDS",
    help="How long Firehose may take to deliver.  [default: 4 buffer intervals]",
)
@click.option("--report", "stores", is_flag=True, help="Store the result in reports/, as that hour's report.")
@options.pipeline
def verify(repair: bool, grace: int | None, stores: bool, **flags: Any) -> None:
    """Reconcile sources, receipts and delivered lines.

    Exits with 1 if a record is missing, unprocessed, misplaced or altered.

    \b
    Examples:
      sluice verify demo/protobuf --whitelist demo/whitelist.csv --out demo
      sluice verify --env prod --from 2026-03-09 --to 2026-03-10 --json
    """
    setup = Setup.of(**flags)
    selection, runner = setup.selection(), setup.runner
    if stores and (setup.sources or not is_a_closed_hour(selection, runner.clock.now())):
        raise click.UsageError("--report needs --env, no SOURCE, and one whole past hour as --from and --to")
    options = VerifyOptions(
        setup.whitelist,
        retention=setup.settings.retention,
        grace=None if grace is None else timedelta(seconds=grace),
        repair=repair,
    )
    report = reconcile.verify(runner, setup.schema, selection, options, setup.threads)
    if stores:
        stored = Reports(runner.job.root).add(selection, runner.clock.now(), report, setup.whitelist.version)
        warn(f"Stored {stored.url}")
    near_misses = setup.whitelist.near_misses(report.dropped_pairs)
    if setup.as_json:
        scope = {"from": setup.start, "to": setup.end, "all_folders": not selection.skips_folders}
        print_json(msgspec.to_builtins({**report.as_dict(), **scope, "near_misses": near_misses}))
    else:
        _print(report, setup)
    if selection.skips_folders:
        warn(
            f"Folders dated over {FOLDER_SLACK.days} days from the range may be left out; see --all-folders."
        )
    if not report.files:
        warn(
            "Warning: no source was selected. --from and --to go by when a file arrived, not by its records."
        )
    warn_of_typos(near_misses)
    sys.exit(0 if report.ok else FAILED)


def _print(report: Report, setup: Setup) -> None:
    totals = {name: count for name, count in asdict(report.totals).items() if count or name in _ALWAYS_SHOWN}
    rows = [
        (pair, [getattr(counts, name) for name in totals]) for pair, counts in sorted(report.pairs.items())
    ]
    print_table(list(totals), rows, list(totals.values()))
    say(
        f"files {report.files:,}, unprocessed files {report.unprocessed_files:,}, "
        f"dropped {report.dropped:,}, quarantined {report.quarantined:,}, foreign lines {report.foreign:,}"
    )
    for finding in report.findings:
        say(finding)
    if report.more_findings:
        say(f"... and {report.more_findings:,} more findings")
    if report.counted_only:
        say(f"{report.counted_only:,} file(s) were only counted: other settings, or the source is gone")
    for pair, count in sorted(report.backfill_candidates.items()):
        say(f"Backfill candidate: {pair} is listed now, and had {count:,} record(s) dropped")
        say(f"  {setup.backfill_command(pair)}")
    pending = f", with {report.totals.pending:,} record(s) still in Firehose" if report.totals.pending else ""
    say(f"Verified{pending}." if report.ok else "Verification FAILED.")
