"""A Firehose with dynamic partitioning, which moto's lacks, configured by the synthesized template.

The stand-in follows AWS's documents, and has never been compared with the real service.
"""

import base64
import functools
import gzip
import json
import re
import shutil
import subprocess
import threading
import uuid
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

from botocore.exceptions import ClientError, ReadTimeoutError

BILLING_STEP = 5120


class FirehoseStandIn:
    """Takes the place of the Firehose client. Accepted records reach S3 when a test calls `deliver`."""

    def __init__(self, stream, s3, clock):
        self.name, self.s3, self.clock = stream["DeliveryStreamName"], s3, clock
        self.config = stream["ExtendedS3DestinationConfiguration"]
        assert self.config["DynamicPartitioningConfiguration"]["Enabled"]
        assert "!{firehose:error-output-type}" in self.config["ErrorOutputPrefix"]
        self.processors = {
            each["Type"]: {item["ParameterName"]: item["ParameterValue"] for item in each["Parameters"]}
            for each in self.config["ProcessingConfiguration"]["Processors"]
        }
        assert self.processors["MetadataExtraction"]["JsonParsingEngine"] == "JQ-1.6"
        self.accepted, self.calls = [], []
        self.sent_bytes = self.billed_bytes = 0

        # Faults, for a test to set.
        self.max_partitions = 500
        self.bytes_per_second = None
        self.fails_entry = lambda: False
        self.fails_call = lambda: None  # "throttle", "timeout" (after the write), or an error code.

    def put_record_batch(self, DeliveryStreamName, Records):  # noqa: N803
        records = [record["Data"] for record in Records]
        if DeliveryStreamName != self.name:
            raise refusal("ResourceNotFoundException")
        if (
            not 1 <= len(records) <= 500
            or sum(map(len, records)) > 4_000_000
            or max(map(len, records)) > 1_024_000
        ):
            raise refusal("InvalidArgumentException")
        self.calls.append(records)
        fault = self.fails_call()
        if fault not in (None, "timeout"):
            raise refusal("ServiceUnavailableException" if fault == "throttle" else fault)
        results = [self._put(record) for record in records]
        if fault == "timeout":
            raise ReadTimeoutError(endpoint_url="stand-in")
        return {
            "FailedPutCount": sum("ErrorCode" in result for result in results),
            "RequestResponses": results,
        }

    def _put(self, record):
        if self.fails_entry():
            return {"ErrorCode": "ServiceUnavailableException", "ErrorMessage": "Slow down."}
        if self.bytes_per_second:
            self.clock.sleep(len(record) / self.bytes_per_second)
        self.accepted.append(record)
        self.sent_bytes += len(record)
        self.billed_bytes += -(-len(record) // BILLING_STEP) * BILLING_STEP
        return {"RecordId": uuid.uuid4().hex}

    def deliver(self):
        """Ends a buffer interval: each accepted record is written, to its partition or as an error."""
        records, self.accepted = self.accepted, []
        lines, partitions, errors = [], defaultdict(list), defaultdict(list)
        for record in records:
            if (parts := self._split(record)) is None:
                errors["processing-failed"].append(record)
            else:
                lines += parts
        query = self.processors["MetadataExtraction"]["MetadataExtractionQuery"]
        for line, keys in zip(lines, run_jq(query, lines), strict=True):
            if (prefix := self._prefix(keys)) is None:
                errors["metadata-extraction-failed"].append(line)
            elif prefix not in partitions and len(partitions) >= self.max_partitions:
                errors["dynamic-partitioning-failed"].append(line)
            else:
                partitions[prefix].append(line + b"\n" * ("AppendDelimiterToRecord" in self.processors))
        for prefix, parts in partitions.items():
            self._write(prefix, b"".join(parts))
        for kind, failed in errors.items():
            prefix = self.config["ErrorOutputPrefix"].replace("!{firehose:error-output-type}", kind)
            self._write(prefix, b"\r\n".join(error_document(raw, kind) for raw in failed))

    def _split(self, record):
        if self.processors.get("RecordDeAggregation") != {"SubRecordType": "JSON"}:
            return [record]
        parts = record.splitlines()
        try:
            return (
                parts
                if len(parts) <= 500 and all(isinstance(json.loads(part), dict) for part in parts)
                else None
            )
        except ValueError:
            return None

    def _prefix(self, keys):
        placeholder = re.compile(r"!\{partitionKeyFromQuery:(\w+)\}")
        if keys is None or any(value in (None, "") for value in keys.values()):
            return None
        assert set(keys) == set(placeholder.findall(self.config["Prefix"]))
        return placeholder.sub(lambda found: str(keys[found[1]]), self.config["Prefix"])

    def _write(self, prefix, body):
        now = datetime.fromtimestamp(self.clock.time(), UTC)
        for java, c in {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H"}.items():
            prefix = prefix.replace(f"!{{timestamp:{java}}}", now.strftime(c))
        extension = self.config.get("FileExtension", ".gz")
        key = f"{prefix}{self.name}-1-{now:%Y-%m-%d-%H-%M-%S}-{uuid.uuid4()}{extension}"
        body = gzip.compress(body, 1) if self.config["CompressionFormat"] == "GZIP" else body
        self.s3.put_object(Bucket=self.config["BucketARN"].rpartition(":")[2], Key=key, Body=body)


def refusal(code):
    return ClientError({"Error": {"Code": code, "Message": code}}, "PutRecordBatch")


def error_document(raw, code="failed"):
    return json.dumps(
        {"errorCode": code, "errorMessage": code, "rawData": base64.b64encode(raw).decode()}
    ).encode()


@functools.cache
def has_jq_16():
    return bool(shutil.which("jq")) and subprocess.check_output(["jq", "--version"]).startswith(b"jq-1.6")


def run_jq(query, lines):
    """One result for each line; None where the query fails. Firehose's engine is jq 1.6."""
    program, text = f"try ({query}) catch null", b"\n".join(lines)
    if not lines:
        return []
    if has_jq_16():
        return list(map(json.loads, subprocess.check_output(["jq", "-c", program], input=text).splitlines()))
    import jq

    return jq.compile(program).input_text(text.decode()).all()


@contextmanager
def serving(stand_in):
    """Serves the stand-in on a loopback port, for a function in another process."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            records = [{"Data": base64.b64decode(record["Data"])} for record in request["Records"]]
            try:
                status, reply = 200, stand_in.put_record_batch(request["DeliveryStreamName"], records)
            except ClientError as error:
                status, reply = 400, {"__type": error.response["Error"]["Code"]}
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
