"""Fake S3, Firehose, SQS and KMS on loopback. Unlike moto, it answers at once, and it counts requests."""

import base64
import hashlib
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import msgspec
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

_PAGE = 1000


class Reply(NamedTuple):
    """An HTTP response."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = {}


class Stored(NamedTuple):
    """An object in the fake S3."""

    body: bytes
    etag: str


class _Batch(msgspec.Struct):
    Records: list[msgspec.Raw]


class Endpoint:
    """The fake services' state and request handling. `delay` adds seconds of latency to each request."""

    def __init__(self) -> None:
        self.url, self.delay = "", 0.0
        self.modified = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1)  # Of every object.
        self.objects: dict[str, Stored] = {}  # By "bucket/key".
        self.requests = Counter[str]()
        self.most_at_once = self.bytes_read = 0
        self.messages = defaultdict[str, list[str]](list)  # By queue.
        self._signing_key = ec.generate_private_key(ec.SECP256R1())
        self._under_way, self._lock = 0, threading.Lock()
        self._batches: list[_Batch] = []

    def put(self, path: str, body: bytes) -> Stored:
        self.objects[path] = Stored(body, f'"{hashlib.md5(body).hexdigest()}"')
        return self.objects[path]

    def below(self, folder: str) -> dict[str, bytes]:
        return {path: each.body for path, each in self.objects.items() if path.startswith(folder)}

    def firehose_records(self) -> Iterator[bytes]:
        for batch in self._batches:
            yield from (base64.b64decode(msgspec.json.decode(each)["Data"]) for each in batch.Records)

    def start_counting(self) -> None:
        self.requests, self.most_at_once, self.bytes_read = Counter(), 0, 0

    def answer(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        with self._lock:
            self._under_way += 1
            self.most_at_once = max(self.most_at_once, self._under_way)
        time.sleep(self.delay)
        path, query = unquote(urlsplit(url).path[1:]), dict(parse_qsl(urlsplit(url).query))
        kind = headers.get("x-amz-target", "LIST" if "list-type" in query else method).rpartition(".")[2]
        with self._lock:
            self._under_way -= 1
            self.requests[kind] += 1
            match kind:
                case "PutRecordBatch":
                    return self._put_batch(body)
                case "GetQueueUrl" | "SendMessageBatch":
                    return self._queue(msgspec.json.decode(body))
                case "GetPublicKey" | "Sign":
                    return self._key(msgspec.json.decode(body))
                case "LIST":
                    return self._list(path, query)
                case "PUT" | "GET" | "HEAD" if not query:
                    return self._object(method, path, headers, body)
        return _error(400, "NotImplemented")

    def _put_batch(self, body: bytes) -> Reply:
        self._batches.append(batch := msgspec.json.decode(body, type=_Batch))
        results = [{"RecordId": "id"}] * len(batch.Records)
        return Reply(200, msgspec.json.encode({"FailedPutCount": 0, "RequestResponses": results}))

    def _queue(self, request: dict[str, Any]) -> Reply:
        if "Entries" not in request:
            return Reply(200, msgspec.json.encode({"QueueUrl": request["QueueName"]}))
        self.messages[request["QueueUrl"]] += [each["MessageBody"] for each in request["Entries"]]
        return Reply(200, b"{}")

    def _key(self, request: dict[str, Any]) -> Reply:
        if "Message" in request:
            signature = self._signing_key.sign(base64.b64decode(request["Message"]), ec.ECDSA(SHA256()))
            return Reply(200, msgspec.json.encode({"Signature": signature}))
        public = self._signing_key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        return Reply(200, msgspec.json.encode({"PublicKey": public}))

    def _object(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Reply:
        stored = self.objects.get(path)
        etag = stored and stored.etag
        if headers.get("if-match", etag) != etag or (stored and "if-none-match" in headers):
            return _error(412, "PreconditionFailed")
        if method == "PUT":
            return Reply(200, b"", {"ETag": self.put(path, body).etag})
        if stored is None:
            return _error(404, "NoSuchKey")
        self.bytes_read += len(stored.body) * (method == "GET")
        return Reply(
            200, stored.body, {"ETag": stored.etag, "Last-Modified": format_datetime(self.modified, True)}
        )

    def _list(self, bucket: str, query: Mapping[str, str]) -> Reply:
        prefix, after = query.get("prefix", ""), query.get("continuation-token", query.get("start-after", ""))
        keys = {
            path.removeprefix(f"{bucket}/") for path in self.objects if path.startswith(f"{bucket}/{prefix}")
        }
        if "delimiter" in query:
            keys = {prefix + "".join(key.removeprefix(prefix).partition("/")[:2]) for key in keys}
        rest = sorted(key for key in keys if key > after)
        parts = [self._entry(bucket, key) for key in rest[:_PAGE]]
        parts.append(f"<IsTruncated>{str(len(rest) > _PAGE).lower()}</IsTruncated>")
        if len(rest) > _PAGE:
            parts.append(f"<NextContinuationToken>{escape(rest[_PAGE - 1])}</NextContinuationToken>")
        return Reply(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())

    def _entry(self, bucket: str, key: str) -> str:
        if not (stored := self.objects.get(f"{bucket}/{key}")):
            return f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
        return (
            f"<Contents><Key>{escape(key)}</Key><ETag>{stored.etag}</ETag><Size>{len(stored.body)}</Size>"
            f"<LastModified>{self.modified.isoformat()}</LastModified></Contents>"
        )


@contextmanager
def serving() -> Iterator[Endpoint]:
    endpoint = Endpoint()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_GET(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            reply = endpoint.answer(self.command, self.path, headers, body)
            self.send_response_only(reply.status)
            for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else reply.body)

        do_HEAD = do_PUT = do_POST = do_GET  # noqa: N815 (http.server's names)

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        endpoint.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield endpoint
        finally:
            server.shutdown()


def _error(status: int, code: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())
