"""One marked record, sent the way that a producer's are, and followed to its folder."""

import gzip
import io
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from google.protobuf.descriptor import FieldDescriptor

from sluice.core import layout
from sluice.core.errors import SluiceError
from sluice.core.records import line_id
from sluice.engine.runner import Runner
from sluice.formats.framing import filled_lines
from sluice.formats.inflate import inflate
from sluice.formats.protobuf.builder import build_record, framed
from sluice.formats.protobuf.schema import Schema
from sluice.state.receipts import Receipt
from sluice.storage import Source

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
        dest.put(key, io.BytesIO(gzip.compress(self._record(mark, now))))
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

    def _record(self, mark: str, now: datetime) -> bytes:
        """`mark` goes into the first string field that names no pair or time."""
        schema = self.schema
        taken = {path.names[0] for path in (schema.tenant, schema.landscape, schema.time) if path}
        free = [
            field.name
            for field in schema.message_class.DESCRIPTOR.fields
            if field.type == FieldDescriptor.TYPE_STRING and not field.is_repeated and field.name not in taken
        ]
        message = build_record(schema, self.pair, now, dict.fromkeys(free[:1], mark))
        return framed(message, schema.settings.framing)
