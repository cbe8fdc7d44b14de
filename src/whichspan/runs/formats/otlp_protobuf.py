"""OTLP as protobuf: the batches in the local store."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from whichspan.runs.span import INTERNAL, Event, Link, Span


def read(
    batch: bytes,
    traces: Container[bytes] | None = None,
    whole: Callable[[str, str, str], bytes | None] | None = None,
) -> Iterator[Span]:
    """The spans of a batch, or only those of some ``traces``."""
    for group in TracesData.FromString(batch).resource_spans:
        resource = read_attributes(group.resource.attributes)
        for scoped in group.scope_spans:
            scope = scoped.scope.name
            for span in scoped.spans:
                if traces is None or span.trace_id in traces:
                    yield read_span(span, resource, scope, whole)


def read_span(
    span: Any, resource: dict[str, Any], scope: str, whole: Callable[[str, str, str], bytes | None] | None
) -> Span:
    status, events, links = span.status, span.events, span.links
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex() or None,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        read_attributes(span.attributes),
        status.code,
        status.message,
        resource,
        scope,
        span.kind or INTERNAL,
        tuple(Event(e.name, e.time_unix_nano, read_attributes(e.attributes)) for e in events)
        if events
        else (),
        tuple(Link(k.trace_id.hex(), k.span_id.hex(), read_attributes(k.attributes)) for k in links)
        if links
        else (),
        whole,
    )


def read_attributes(pairs: Iterable[Any]) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return read_attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return value.bytes_value.decode(errors="replace")
    return getattr(value, kind) if kind else None
