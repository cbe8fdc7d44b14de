"""What the store holds and the endpoint receives, and taking a batch apart again."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from whichspan.store.forks import no_fork

if TYPE_CHECKING:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

MAX_BATCH_BYTES = 3_000_000  # a gRPC server takes 4 MiB


class Batch(NamedTuple):
    """A serialized ``ExportTraceServiceRequest``. Two of them, concatenated, are one."""

    data: bytes
    spans: int


class Whole(NamedTuple):
    """The JSON of an attribute that was cut on its span, as pieces to concatenate."""

    trace_id: str
    span_id: str
    attribute: str
    pieces: Sequence[bytes]


def join(batches: Sequence[Batch]) -> Batch:
    return Batch(b"".join([batch.data for batch in batches]), sum(batch.spans for batch in batches))


def select(data: bytes, wanted: Callable[[bytes], bool]) -> Batch:
    """The spans whose trace id is wanted, which is asked once a span, in order."""
    request = _parse(data)
    count = 0
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            kept = [span for span in scope.spans if wanted(span.trace_id)]
            count += len(kept)
            if len(kept) < len(scope.spans):
                del scope.spans[:]
                scope.spans.extend(kept)
    for resource in [each for each in request.resource_spans if not any(s.spans for s in each.scope_spans)]:
        request.resource_spans.remove(resource)
    return Batch(request.SerializeToString(), count)


def halves(batch: Batch) -> tuple[Batch, Batch]:
    middle = batch.spans // 2
    first, second = iter(range(batch.spans)), iter(range(batch.spans))
    return (
        select(batch.data, lambda _: next(first) < middle),
        select(batch.data, lambda _: next(second) >= middle),
    )


def rejected_spans(response: bytes) -> int:
    """How many spans an ``ExportTraceServiceResponse`` owns up to having refused."""
    if len(response) <= 2:  # a plain success is empty, or holds an empty report
        return 0
    with no_fork():
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
    try:
        return max(ExportTraceServiceResponse.FromString(response).partial_success.rejected_spans, 0)
    except DecodeError:  # some servers answer "OK", or JSON
        return 0


def _parse(data: bytes) -> "ExportTraceServiceRequest":
    with no_fork():
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    try:
        return ExportTraceServiceRequest.FromString(data)
    except DecodeError:
        raise ValueError("not a batch of OTLP spans") from None
