"""OTLP over gRPC."""

import os
import threading
import weakref
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.duration_pb2 import Duration
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from grpc import StatusCode

from whichspan.export.endpoint import Endpoint
from whichspan.export.transport import Answer, Verdict

_METHOD = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_FORK_PATIENCE = 1.0  # seconds that a fork waits for a request, before that is cancelled
_COMPRESSION = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_VERDICTS = {
    StatusCode.CANCELLED: Verdict.LATER,
    StatusCode.DEADLINE_EXCEEDED: Verdict.LATER,
    StatusCode.ABORTED: Verdict.LATER,
    StatusCode.OUT_OF_RANGE: Verdict.LATER,
    StatusCode.UNAVAILABLE: Verdict.LATER,
    StatusCode.DATA_LOSS: Verdict.LATER,
    StatusCode.RESOURCE_EXHAUSTED: Verdict.TOO_LARGE,  # unless it says when to retry
    StatusCode.INVALID_ARGUMENT: Verdict.MALFORMED,
}


class GrpcTransport:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel: grpc.Channel | None = None
        self.busy = threading.Lock()
        _transports.add(self)

    def send(self, data: bytes) -> Answer:
        with self.busy:
            return self._send(data)

    def _send(self, data: bytes) -> Answer:
        channel = self._channel = self._channel or _open(self._endpoint)
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHOD)
        try:
            body = export(data, timeout=self._endpoint.timeout, metadata=self._endpoint.headers)
        except grpc.RpcError as error:
            code = error.code()
            verdict, wait = _VERDICTS.get(code, Verdict.REFUSED), _retry_delay(error)
            if verdict is Verdict.TOO_LARGE and wait is not None:
                verdict = Verdict.LATER
            if verdict is Verdict.LATER:
                self.close()  # a channel has a backoff of its own, of up to two minutes
            return Answer(verdict, f"gRPC {code.name}", wait or 0)
        return Answer(Verdict.ACCEPTED, body=body)

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()


_transports: "weakref.WeakSet[GrpcTransport]" = weakref.WeakSet()
_paused: list[GrpcTransport] = []


def _pause_for_fork() -> None:
    """In the middle of a call gRPC skips its own fork handlers, and the process can then crash."""
    for transport in list(_transports):
        is_idle = transport.busy.acquire(timeout=_FORK_PATIENCE)
        if not is_idle:
            transport.close()
        if is_idle or transport.busy.acquire(timeout=_FORK_PATIENCE):
            _paused.append(transport)


def _resume() -> None:
    while _paused:
        _paused.pop().busy.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_for_fork, after_in_parent=_resume, after_in_child=_resume)


def _open(endpoint: Endpoint) -> grpc.Channel:
    options = [("grpc.primary_user_agent", "whichspan"), ("grpc.use_local_subchannel_pool", 1)]
    compression = _COMPRESSION.get(endpoint.compression)
    if not endpoint.secure:
        return grpc.insecure_channel(endpoint.url, options, compression)
    files = endpoint.certificate, endpoint.client_key, endpoint.client_certificate
    credentials = grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in files))
    return grpc.secure_channel(endpoint.url, credentials, options, compression)


def _retry_delay(error: grpc.RpcError) -> float | None:
    """From a ``google.rpc.RetryInfo``, sent alone or among a ``google.rpc.Status``'s details."""
    trailers: dict[str, bytes] = dict(error.trailing_metadata() or ())  # type: ignore[arg-type]
    try:
        info = trailers.get("google.rpc.retryinfo-bin")
        for detail in _fields(trailers.get("grpc-status-details-bin", b""), 3):
            if b"".join(_fields(detail, 1)).endswith(b"google.rpc.RetryInfo"):
                info = b"".join(_fields(detail, 2))
        return None if info is None else Duration.FromString(b"".join(_fields(info, 1))).ToNanoseconds() / 1e9
    except DecodeError:
        return None


def _fields(message: bytes, number: int) -> list[bytes]:
    """Reading by number saves depending on googleapis-common-protos for two small messages."""
    fields: Any = UnknownFieldSet(Empty.FromString(message))
    return [each.data for each in fields if each.field_number == number and isinstance(each.data, bytes)]
