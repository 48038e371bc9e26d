"""Results go to standard output, as a table or as JSON. Everything else goes to standard error."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NoReturn

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sluice.core.counts import Tally
from sluice.engine.summary import Summary
from sluice.tenants.whitelist import Whitelist

FAILED = 1
QUARANTINED = 3

_DROPPED_ROWS = 20


def printable(text: str) -> str:
    """Keys and file names are other people's text, and must not steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def say(text: str) -> None:
    click.echo(printable(text))


def warn(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(result: Mapping[str, object]) -> None:
    click.echo(json.dumps(result))


def print_table(
    headings: Sequence[str],
    rows: Iterable[tuple[str, Sequence[int]]],
    totals: Sequence[int],
    names: str = "tenant/landscape",
) -> None:
    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False)
    table.add_column(names, "total")
    for heading, total in zip(headings, totals, strict=True):
        table.add_column(heading, f"{total:,}", justify="right")
    for name, counts in rows:
        table.add_row(Text(printable(name)), *(f"{count:,}" for count in counts))
    Console(width=400).print(table)  # A narrow window may wrap a row, but must not cut a figure short.


def warn_of_typos(near_misses: Mapping[str, str]) -> None:
    for dropped, listed in sorted(near_misses.items()):
        warn(f"Warning: {dropped} was dropped, and is one typo away from the listed {listed}")


def finish(summary: Summary, whitelist: Whitelist, as_json: bool, **extra: object) -> NoReturn:
    """Prints what a command delivered, and exits with the code for it."""
    tally, near_misses = summary.tally, whitelist.near_misses(summary.tally.dropped)
    totals = {
        "files": summary.files,
        "read": tally.read,
        "forwarded": tally.total_forwarded,
        "dropped": tally.total_dropped,
        "quarantined": tally.quarantined,
        "skipped": summary.skipped,
        "failed": len(summary.failures),
        "bytes": summary.bytes,
    }
    if as_json:
        counts = {"unknown_fields": tally.unknown_fields, "time_fallbacks": tally.time_fallbacks}
        print_json({**totals, **counts, "pairs": pair_counts(tally), "near_misses": near_misses, **extra})
    else:
        print_pairs(tally)
        say(", ".join(f"{name} {count:,}" for name, count in totals.items()))
    warn_of_typos(near_misses)
    for warning in _warnings(summary):
        warn(f"Warning: {warning}")
    for failure in summary.failures:
        warn(f"Error: {failure}")
    sys.exit(
        FAILED if summary.failures else QUARANTINED if tally.quarantined or summary.quarantined_before else 0
    )


def pair_counts(tally: Tally) -> dict[str, dict[str, int]]:
    return {
        pair: {"forwarded": tally.forwarded.get(pair, 0), "dropped": tally.dropped.get(pair, 0)}
        for pair in sorted({*tally.forwarded, *tally.dropped})
    }


def print_pairs(tally: Tally, most: int | None = None) -> None:
    """The kept pairs, then the most dropped ones. `most` limits each of the two."""
    kept = sorted(pair for pair, count in Counter(tally.forwarded).most_common(most) if count)
    dropped = sorted(
        tally.dropped.keys() - tally.forwarded.keys(), key=lambda pair: (-tally.dropped[pair], pair)
    )
    shown = kept + dropped[: most or _DROPPED_ROWS]
    rows = [(pair, [tally.forwarded.get(pair, 0), tally.dropped.get(pair, 0)]) for pair in shown]
    totals = [tally.total_forwarded, tally.total_dropped]
    others = [total - sum(counts[column] for _, counts in rows) for column, total in enumerate(totals)]
    if any(totals):
        print_table(["kept", "dropped"], [*rows, ("(other pairs)", others)] if any(others) else rows, totals)


def _warnings(summary: Summary) -> list[str]:
    tally = summary.tally
    counted = {
        "are in quarantine/, each with its reason": tally.quarantined,
        "of the skipped files are still in quarantine/; see sluice redrive": summary.quarantined_before,
        "have fields that the schema does not know": tally.unknown_fields,
        "have no time of their own from 2000 to 2100, and were filed by arrival": tally.time_fallbacks,
    }
    return [*(f"{count:,} record(s) {what}" for what, count in counted.items() if count), *summary.warnings]
