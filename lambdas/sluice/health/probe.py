"""One marked record, sent the way that a producer's are, and followed to its folder."""

import base64
import gzip
import io
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor

from sluice.core import layout
from sluice.core.errors import SluiceError
from sluice.core.records import line_id
from sluice.core.times import NANOS_PER, rfc3339
from sluice.engine.runner import Runner
from sluice.formats.framing import filled_lines
from sluice.formats.inflate import inflate
from sluice.formats.protobuf.fields import INTEGERS, FieldPath
from sluice.formats.protobuf.schema import Schema
from sluice.state.receipts import Receipt
from sluice.storage import Source
from sluice.tenants.names import landscape_of, tenant_of

T = TypeVar("T")

MARK = "sluice-probe"

_POLL_SECONDS = 3


@dataclass(frozen=True)
class Probe:
    """Sends the record, and waits first for its receipt and then for its line."""

    runner: Runner
    schema: Schema
    pair: str
    until: float  # When to stop waiting.

    def send(self) -> Source:
        mark, now, dest = f"{MARK}-{uuid.uuid4()}", self.runner.clock.now(), self.runner.job.root
        key = f"{layout.SOURCES}{layout.hour_folder(f'{now:%Y-%m-%dT%H}')}{mark}.gz"
        dest.put(key, io.BytesIO(gzip.compress(self._framed(self._message(mark, now)))))
        return self.runner.storage.identify(dest.url(key))

    def await_receipt(self, source: Source) -> Receipt:
        def finished() -> Receipt | None:
            stored = self.runner.receipts.get(source.id)
            return stored.receipt if stored and stored.receipt.finished else None

        receipt = self._await(
            finished, "no function has finished it; look at the queue and the function's log"
        )
        if not receipt.forwarded.get(self.pair):
            fate = "quarantined" if receipt.quarantined else "dropped, or given another pair"
            raise SluiceError(f"the probe was {fate}; is this the schema and whitelist that is deployed?")
        return receipt

    def await_line(self, receipt: Receipt) -> str:
        """Returns the URL of the object that holds the probe's line."""
        dest, wanted, seen = self.runner.job.root, f'"{line_id(receipt.source.id, 0)}"'.encode(), set()

        def holder() -> str | None:
            for key, modified in dest.entries(layout.Partition(self.pair, receipt.hours[0]).folder):
                if key not in seen and modified >= receipt.source.arrived:
                    seen.add(key)
                    with dest.open(key) as file:
                        if any(wanted in line for line in filled_lines(inflate(file))):
                            return dest.url(key)
            return None

        return self._await(holder, "Firehose has not delivered it; look at the stream's log and at errors/")

    def _await(self, look: Callable[[], T | None], otherwise: str) -> T:
        while not (found := look()):
            if self.runner.clock.time() >= self.until:
                raise SluiceError(f"the probe timed out: {otherwise}")
            self.runner.clock.sleep(_POLL_SECONDS)
        return found

    def _message(self, mark: str, now: datetime) -> Any:
        """The probe's record. `mark` goes into the first string field that names no pair or time."""
        schema, message = self.schema, self.schema.message_class()
        paths = [schema.tenant, schema.landscape, *filter(None, [schema.time])]
        for field in message.DESCRIPTOR.fields:
            is_free = not (field.is_repeated or any(path.steps[0] is field for path in paths))
            if field.type == FieldDescriptor.TYPE_STRING and is_free:
                setattr(message, field.name, mark)
                break
        try:
            for path, name in (
                (schema.tenant, tenant_of(self.pair)),
                (schema.landscape, landscape_of(self.pair)),
            ):
                setattr(_holder(message, path), path.leaf.name, _as_value(name, path.leaf))
        except ValueError:
            raise SluiceError(f"no record of this schema can name {self.pair}") from None
        if schema.time:
            self._set_time(_holder(message, schema.time), schema.time.leaf, int(now.timestamp()))
        return message

    def _set_time(self, holder: Any, field: FieldDescriptor, seconds: int) -> None:
        if field.message_type:
            getattr(holder, field.name).seconds = seconds
        elif field.cpp_type in INTEGERS:
            setattr(holder, field.name, seconds * 10**9 // NANOS_PER[self.schema.settings.time_unit or "s"])
        else:
            setattr(holder, field.name, rfc3339(seconds))

    def _framed(self, message: Any) -> bytes:
        record: bytes = message.SerializePartialToString()  # Required fields of proto2 may be unset.
        match self.schema.settings.framing:
            case "varint":
                return _varint(len(record)) + record
            case "fixed32":
                return len(record).to_bytes(4) + record
            case "base64":
                return base64.b64encode(record) + b"\n"


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _holder(message: Any, path: FieldPath) -> Any:
    return reduce(getattr, path.names[:-1], message)


def _as_value(name: str, field: FieldDescriptor) -> str | int:
    if field.enum_type:
        numbers = {value.name.lower(): value.number for value in field.enum_type.values}
        return numbers[name] if name in numbers else int(name)
    return int(name) if field.cpp_type in INTEGERS else name
