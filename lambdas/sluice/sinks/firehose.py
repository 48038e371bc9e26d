"""Sending lines to the Firehose stream that writes `integrated/`."""

import random
from dataclasses import dataclass
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError, ConnectionError, HTTPClientError

from sluice.core.clock import Clock, Deadline, OutOfTime
from sluice.core.records import Lines
from sluice.sinks.objects import ObjectSink
from sluice.sinks.packing import calls, fits, pack

if TYPE_CHECKING:
    from mypy_boto3_firehose import FirehoseClient

FLUSH_BYTES = 2**20  # One second of the smallest default quota, so a throttled source still progresses.
FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5.0

_THROTTLING = {"ServiceUnavailableException", "ThrottlingException", "LimitExceededException"}


@dataclass(frozen=True)
class Stream:
    """A Firehose stream, its client and its buffer interval."""

    client: "FirehoseClient"
    name: str
    buffer_seconds: int


class FirehoseSink:
    """Sends lines to Firehose, retrying until the deadline. A line too large for it goes to `oversize`."""

    def __init__(self, stream: Stream, oversize: ObjectSink, deadline: Deadline, clock: Clock) -> None:
        self._stream, self._oversize = stream, oversize
        self._deadline, self._clock = deadline, clock
        self._lines: list[bytes] = []
        self._size = 0

    def add(self, folder: str, lines: Lines) -> None:
        for position, line in lines.items():
            self._size += len(line)
            if fits(line):
                self._lines.append(line)
            else:
                self._oversize.add(folder, {position: line})
                self._oversize.flush()  # One line per object, so that every attempt uses the same name.

    def is_due(self, *, ends_chunk: bool) -> bool:
        return ends_chunk or self._size >= FLUSH_BYTES

    def flush(self) -> None:
        for records in calls(pack(self._lines)):
            self._deadline.check()
            self._send(records)
        self._lines, self._size = [], 0

    def _send(self, records: list[bytes]) -> None:
        backoff = FIRST_BACKOFF_SECONDS
        while failures := self._put(records):
            records = [record for record, _ in failures]
            pause = random.uniform(0, backoff)
            if self._deadline.seconds_left() <= pause:
                raise OutOfTime(f"{self._stream.name} still answered {failures[0][1]} at the deadline")
            self._clock.sleep(pause)
            backoff = min(2 * backoff, LONGEST_BACKOFF_SECONDS)

    def _put(self, records: list[bytes]) -> list[tuple[bytes, str]]:
        """Returns the records to resend, each with its error. After a timeout, they may have arrived."""
        try:
            reply = self._stream.client.put_record_batch(
                DeliveryStreamName=self._stream.name, Records=[{"Data": record} for record in records]
            )
        except (ConnectionError, HTTPClientError) as error:
            return [(record, type(error).__name__) for record in records]
        except ClientError as error:
            code = error.response["Error"]["Code"]
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            if code in _THROTTLING or status >= 500:
                return [(record, code) for record in records]
            raise
        results = zip(records, reply["RequestResponses"], strict=True)
        return [(record, result["ErrorCode"]) for record, result in results if result.get("ErrorCode")]
