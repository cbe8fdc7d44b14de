"""Loopback OTLP receivers, over HTTP and gRPC, that remember what they were sent."""

import gzip
import socket
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Span:
    name: str
    trace_id: str
    span_id: str
    parent_id: str | None
    attributes: dict
    events: list  # of (name, attributes)
    status: str  # "UNSET", "OK" or "ERROR"
    status_message: str
    resource: dict
    scope: str
    message: Any = field(repr=False)


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes = field(repr=False)  # decompressed


@dataclass
class Reply:
    """An HTTP status, or a ``grpc.StatusCode``; none means success. Headers are gRPC's trailing metadata."""

    status: Any = None
    headers: dict = field(default_factory=dict)
    body: bytes = b""


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None


def _attributes(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def decode(*bodies):
    """The spans in serialized export requests."""
    return [
        Span(
            name=span.name,
            trace_id=span.trace_id.hex(),
            span_id=span.span_id.hex(),
            parent_id=span.parent_span_id.hex() or None,
            attributes=_attributes(span.attributes),
            events=[(event.name, _attributes(event.attributes)) for event in span.events],
            status=("UNSET", "OK", "ERROR")[span.status.code],
            status_message=span.status.message,
            resource=resource,
            scope=scope.scope.name,
            message=span,
        )
        for body in bodies
        for group in ExportTraceServiceRequest.FromString(body).resource_spans
        for resource in [_attributes(group.resource.attributes)]
        for scope in group.scope_spans
        for span in scope.spans
    ]


def stored_spans(folder):
    """The spans in a local store."""
    from whichspan.store.store import Store

    with Store(folder) as store:
        return decode(*(data for _, data in store.batches()))


def wait_until(condition, timeout=60):
    """The condition's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Sink:
    """Set ``respond`` to a function from a Request to a Reply (or None, for success) to misbehave."""

    def __init__(self):
        self.requests = []  # all of them
        self.accepted = []
        self.respond = lambda request: None
        self.hanging = False  # while true, requests get no answer and are never accepted
        self._closed = threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._closed.set()

    def spans(self):
        return decode(*(request.body for request in list(self.accepted)))

    def wait_for(self, count, timeout=60):
        return wait_until(lambda: len(spans := self.spans()) >= count and spans, timeout)

    def _receive(self, request, unavailable):
        self.requests.append(request)
        if self.hanging or self._closed.is_set():
            while self.hanging and not self._closed.wait(0.02):
                pass
            return Reply(unavailable)
        reply = self.respond(request) or Reply()
        if reply.status is None:
            self.accepted.append(request)
        return reply


class HttpSink(Sink):
    protocol = "http/protobuf"

    def __init__(self, port=0, tls=None):
        """``tls`` is a server's ``ssl.SSLContext``."""
        super().__init__()
        sink = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                length = int(self.headers.get("content-length", 0))
                body = self.rfile.read(length)
                if len(body) < length:  # the sender died
                    return
                unpack = {"gzip": gzip.decompress, "deflate": zlib.decompress}
                body = unpack.get(self.headers.get("content-encoding"), bytes)(body)
                headers = {name.lower(): value for name, value in self.headers.items()}
                reply = sink._receive(Request(self.path, headers, body), 503)
                self.send_response(reply.status or 200)
                for name, value in {"content-type": "application/x-protobuf", **reply.headers}.items():
                    self.send_header(name, value)
                self.send_header("content-length", str(len(reply.body)))
                self.end_headers()
                self.wfile.write(reply.body)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

            def handle_error(self, *_):
                pass  # senders are killed on purpose

        self._server = Server(("127.0.0.1", port), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        super().close()
        self._server.shutdown()
        self._server.server_close()


class GrpcSink(Sink):
    protocol = "grpc"

    def __init__(self, port=0, tls=None):
        """``tls`` is a ``grpc.ServerCredentials``."""
        import grpc

        super().__init__()

        def export(body, context):
            request = Request("Export", dict(context.invocation_metadata()), body)
            reply = self._receive(request, grpc.StatusCode.UNAVAILABLE)
            if reply.status is not None:
                context.set_trailing_metadata(tuple(reply.headers.items()))
                context.abort(reply.status, "as the test asked")
            return reply.body

        service = grpc.method_handlers_generic_handler(
            "opentelemetry.proto.collector.trace.v1.TraceService",
            {"Export": grpc.unary_unary_rpc_method_handler(export)},
        )
        self._server = grpc.server(ThreadPoolExecutor(8), [service])
        address = f"127.0.0.1:{port}"
        self.port = (
            self._server.add_secure_port(address, tls) if tls else self._server.add_insecure_port(address)
        )
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self._server.start()

    def close(self):
        super().close()
        self._server.stop(0).wait()
