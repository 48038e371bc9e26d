"""The Firehose stand-in on a loopback port, for a function in another process."""

import base64
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from botocore.exceptions import ClientError


@contextmanager
def serving(stand_in):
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
