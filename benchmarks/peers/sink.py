"""An OTLP/HTTP endpoint on loopback that only counts spans."""

import contextlib
import gzip
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_DECOMPRESS = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/traces"):
            request = ExportTraceServiceRequest.FromString(
                _DECOMPRESS[self.headers["Content-Encoding"]](body)
            )
            self.server.spans += sum(
                len(scope.spans) for each in request.resource_spans for scope in each.scope_spans
            )
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def counting_sink():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.spans = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
