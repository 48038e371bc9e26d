"""What each command says when S3, played by a local server, refuses every request."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.support.commands import error_line, on_aws


@on_aws
def test_denied_access_gets_a_one_line_error(words, monkeypatch):
    class Forbidding(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.end_headers()

        do_HEAD = do_GET  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Forbidding) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            assert re.search(r"access denied to \w+ on s3://wap-audit-", error_line(words))
        finally:
            server.shutdown()
