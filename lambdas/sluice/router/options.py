"""What a route does, and how s3-object-router's flags and environment variables say it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple, get_args

from sluice.config import Parser
from sluice.core.concurrency import REQUESTS_AT_ONCE
from sluice.core.errors import SluiceError, quoted
from sluice.core.records import Record
from sluice.router.golang.time import RFC3339_NANO
from sluice.storage import Headers

Format = Literal["none", "json"]
Encryption = Literal["none", "aes256", "kms"]


class BatchInfo(NamedTuple):
    """What a key-naming function is told of the object that it names."""

    source: str  # The source's URL.
    source_id: str
    prefix: str  # Where the object goes. It ends in a slash unless it is empty.
    number: int  # Of the batch within that source and prefix, from 0.


@dataclass(frozen=True, kw_only=True)
class RouteOptions:
    """docs/router.md explains each, under the name of its flag."""

    key_prefix: str = ""
    parser: Parser = "json"
    format: Format = "none"
    gzip: bool = True
    keep_original_name: bool = False
    no_put: bool = False
    replacer: Mapping[str, str] = field(default_factory=dict)
    time_parse: bool = False
    time_key: str = "time"
    time_format: str = RFC3339_NANO
    time_zone: str | None = None
    local_time: bool = False

    csv_separator: str | None = None
    csv_quotes: bool = True
    quarantine: str | None = None
    discard: bool = False
    state: str | None = None

    source_key: str | None = None
    group_by: str | None = None
    batch_size: int | None = None
    deserializer: Callable[[bytes], Record] | None = None
    serializer: Callable[[Record], bytes] | None = None
    batch_serializer: Callable[[list[Record]], bytes] | None = None
    key_naming: Callable[[BatchInfo], str] | None = None
    separator: str = "\n"
    content_type: str | None = None
    encryption: Encryption = "none"
    kms_key_id: str | None = None
    region: str | None = None
    endpoint_url: str | None = None
    max_uploads: int = REQUESTS_AT_ONCE

    def __post_init__(self) -> None:
        for name, allowed in (("parser", Parser), ("format", Format), ("encryption", Encryption)):
            if (value := getattr(self, name)) not in get_args(allowed):
                hint = "; the input's format is the parser" if name == "format" else ""
                raise SluiceError(
                    f"{name} must be one of {', '.join(get_args(allowed))}, not {quoted(value)}{hint}"
                )
        problems = {
            "give key-prefix or group-by, not both": self.key_prefix and self.group_by,
            "give a serializer or a batch serializer, not both": self.serializer and self.batch_serializer,
            "give a parser or a deserializer, not both": self.deserializer and self.parser != "json",
            "give quarantine or discard, not both": self.quarantine and self.discard,
            "the parser json.Records needs format json": self.parser == "json.Records" and not self.rewrites,
            "kms-key-id needs encryption kms": self.kms_key_id and self.encryption != "kms",
            "batch-size must be at least 1": self.batch_size is not None and self.batch_size < 1,
            "max-uploads must be at least 1": self.max_uploads < 1,
        }
        for problem in filter(problems.get, problems):
            raise SluiceError(problem)

    @property
    def rewrites(self) -> bool:
        """Whether a record is written from its fields, rather than copied."""
        return bool(
            self.format == "json"
            or self.parser == "protobuf"
            or self.source_key
            or self.serializer
            or self.batch_serializer
        )

    @property
    def encryption_headers(self) -> Headers:
        headers = {"ServerSideEncryption": {"aes256": "AES256", "kms": "aws:kms"}.get(self.encryption)}
        return {name: value for name, value in (headers | {"SSEKMSKeyId": self.kms_key_id}).items() if value}

    def chosen(self) -> dict[str, object]:
        """What shapes the output and differs from the defaults. A function stands here by its name."""
        defaults = RouteOptions()
        values = {
            each.name: getattr(self, each.name) for each in fields(self) if each.name not in _NOT_OUTPUT
        }
        return {
            name: getattr(value, "__qualname__", "function") if callable(value) else value
            for name, value in values.items()
            if value != getattr(defaults, name)
        }


_NOT_OUTPUT = {"quarantine", "discard", "state", "region", "endpoint_url", "max_uploads"}

_SWITCHES = ("gzip", "keep_original_name", "no_put", "time_parse", "local_time")
_TEXTS = ("bucket", "key_prefix", "parser", "format", "replacer", "time_key", "time_format", "time_zone")
GO_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "FALSE", "False"), False
)


def with_environment(flags: Mapping[str, Any], environment: Mapping[str, str]) -> dict[str, Any]:
    """Fills in s3-object-router's flags from its variables. Ours have none: a STATE could be anyone's."""
    given = {name: value for name, value in flags.items() if value is not None}
    for name in (*_SWITCHES, *_TEXTS):
        if name not in given and (value := environment.get(name.upper())) is not None:
            if name in _SWITCHES and value and value not in GO_BOOLEANS:
                raise SluiceError(
                    f"the environment variable {name.upper()} is {quoted(value)}; make it true or false"
                )
            given[name] = GO_BOOLEANS.get(value, False) if name in _SWITCHES else value
    given = {name: value for name, value in given.items() if value != "" or name == "separator"}
    return given | ({"replacer": _patterns(given["replacer"])} if "replacer" in given else {})


def _patterns(text: str) -> dict[str, str]:
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
        if isinstance(pairs, tuple) and all(isinstance(to, str) for _, to in pairs):
            first = dict(reversed(pairs))  # Of a pattern given twice, the first wins too.
            return {pattern: first[pattern] for pattern, _ in pairs}
    except (ValueError, RecursionError):
        pass
    raise SluiceError('the replacer must be a JSON object of strings, such as {"app.*": "app"}')
