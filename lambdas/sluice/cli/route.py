"""`sluice route`, which takes s3-object-router's command line."""

import os
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from sluice import api
from sluice.cli.output import FAILED, print_json, say, warn
from sluice.config import SchemaSettings
from sluice.core.errors import SluiceError
from sluice.router.options import GO_BOOLEANS, RouteOptions, with_environment

_SWITCH = "[=BOOL]"
_FUNCTION = "MODULE:NAME"
_FLAGS = {
    "bucket": ("NAME", "The destination bucket."),
    "out": ("DEST", "A destination folder or s3:// URL, in place of a bucket."),
    "key-prefix": ("TEMPLATE", "A Go template that gives each record's folder."),
    "parser": ("NAME", "json (default), json.Records, cloudfront, csv or protobuf."),
    "format": ("NAME", "none (default) copies each record; json writes its fields."),
    "gzip": (_SWITCH, "Compress the output (default true)."),
    "keep-original-name": (_SWITCH, "Name objects as their source, not by its URL's SHA-256."),
    "no-put": (_SWITCH, "Show each destination and its size, and write nothing."),
    "replacer": ("JSON", 'Patterns for the template\'s replace, such as {"app.*": "app"}.'),
    "time-parse": (_SWITCH, "Make the time key's value a time, for .Format and the like."),
    "time-key": ("FIELD", "Default: time."),
    "time-format": ("LAYOUT", "A Go layout. Default: RFC 3339."),
    "time-zone": ("NAME", "Convert times to this zone. Default: UTC."),
    "local-time": (_SWITCH, "Convert times to this machine's zone instead."),
    "csv-separator": ("CHAR", "Default: the header's own , ; | or tab."),
    "csv-quotes": (_SWITCH, "Whether a quote can enclose a cell (default true)."),
    "proto": ("FILE", "For the protobuf parser, as in sluice filter."),
    "proto-path": ("DIR", "A further folder to look for imports in."),
    "message": ("FULL.NAME", "The message that a record is."),
    "framing": ("NAME", "varint (default), fixed32 or base64."),
    "quarantine": ("DEST", "Where bad records go. Default: quarantine/ in the destination."),
    "discard": (_SWITCH, "Count bad records, and keep none."),
    "state": ("DEST", "Keep receipts here, and skip the sources that have one."),
    "source-key": ("FIELD", "Add the source's key to each record."),
    "group-by": ("FIELD", "Use this field's value as the folder, in place of a template."),
    "batch-size": ("N", "At most this many records in an object."),
    "deserializer": (_FUNCTION, "From a line's bytes to a dict."),
    "serializer": (_FUNCTION, "From a dict to bytes."),
    "batch-serializer": (_FUNCTION, "From an object's list of dicts to bytes."),
    "key-naming": (_FUNCTION, "From a BatchInfo to an object's name."),
    "separator": ("TEXT", r"Follows every record. Default: \n."),
    "content-type": ("TYPE", "Of the objects."),
    "encryption": ("NAME", "none (default), aes256 or kms."),
    "kms-key-id": ("ID", "Default: the account's own key for S3."),
    "region": ("NAME", "Of S3."),
    "endpoint-url": ("URL", "For storage that speaks S3's protocol."),
    "max-uploads": ("N", "Uploads at once. Default: 10."),
    "json": (_SWITCH, "Print the summary as one JSON object."),
}
_TYPES = {_SWITCH: click.Choice(list(GO_BOOLEANS)), "N": click.INT}


class _GoFlags(click.Command):
    """Go's flags take one dash or two, and a boolean takes a value only after =."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_in_gnu_style(iter(args))))


def _in_gnu_style(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        if word == "--":
            yield from (word, *words)
        elif word.startswith("-") and word != "-h":
            name, equals, value = word.removeprefix("-").removeprefix("-").partition("=")
            if name in _FLAGS and not equals:
                following = "true" if _FLAGS[name][0] == _SWITCH else next(words, None)
                equals, value = ("", "") if following is None else ("=", following)
            yield f"--{name}{equals}{value}"
        else:
            yield word


@click.command(
    cls=_GoFlags,
    params=[
        click.Option(
            [f"--{name}"], metavar=kind, help=text, type=_TYPES.get(kind), multiple=name == "proto-path"
        )
        for name, (kind, text) in _FLAGS.items()
    ],
)
@click.argument("sources", metavar="SOURCE...", nargs=-1)
def route(sources: tuple[str, ...], **flags: Any) -> None:
    """Route JSON, CSV, CloudFront or protobuf records into folders by a Go template.

    It replaces s3-object-router, whose flags it also takes with one dash or from environment variables.
    A SOURCE is a file, a folder or an s3:// URL. Bad records do not change the exit code.

    \b
    Example:
      sluice route logs/ --out routed --time-parse \\
        --key-prefix '{{ .tag }}/{{ .time.Format "2006/01/02/15" }}'
    """
    given = with_environment({name: _value(name, value) for name, value in flags.items()}, os.environ)
    as_json, bucket, out = (given.pop(name, None) for name in ("json", "bucket", "out"))
    schema = {name: value for name in SchemaSettings.__struct_fields__ if (value := given.pop(name, None))}
    options = RouteOptions(**given)
    if not (bucket or out):
        raise SluiceError("give -bucket, or --out for a folder")
    if not (options.key_prefix or options.group_by):
        raise SluiceError("give -key-prefix, such as 'logs/{{ .tag }}'")
    if schema and options.parser != "protobuf":
        raise SluiceError("a schema is for -parser protobuf; add that")
    if not sources:
        warn("Warning: no SOURCE was given.")

    def show(written: api.Written) -> None:
        if options.no_put:
            warn(f"Would write {written.url} {written.size} bytes")

    try:
        summary = api.route(
            sources, out or f"s3://{bucket}", options, schema=SchemaSettings.of(schema), on_written=show
        )
    except api.RouteFailed as failed:
        summary = failed.summary
    _report(summary, as_json)


def _value(name: str, given: Any) -> Any:
    kind = _FLAGS[name.replace("_", "-")][0]
    if given is None:
        return None
    if name == "separator":
        return given.replace(r"\n", "\n").replace(r"\r", "\r").replace(r"\t", "\t")
    return GO_BOOLEANS[given] if kind == _SWITCH else _function(given) if kind == _FUNCTION else given


def _function(name: str) -> Callable[..., Any]:
    """From an installed module, or one in the current folder."""
    sys.path.append("")
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SluiceError(f"the function {name} cannot be loaded: {error}") from None
    if not callable(function):
        raise SluiceError(f"{name} is not a function; write {_FUNCTION}")
    return function


def _report(summary: api.Summary, as_json: bool) -> None:
    totals = {
        "files": summary.files,
        "read": summary.tally.read,
        "forwarded": summary.tally.total_forwarded,
        "quarantined": summary.tally.quarantined,
        "objects": summary.objects,
        "skipped": summary.skipped,
        "failed": len(summary.failures),
    }
    if as_json:
        print_json(totals)
    else:
        say(", ".join(f"{name} {count:,}" for name, count in totals.items()))
    for warning in summary.warnings:
        warn(f"Warning: {warning}")
    for failure in summary.failures:
        warn(f"Error: {failure}")
    if summary.failures:
        sys.exit(FAILED)
