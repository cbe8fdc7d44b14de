"""OTLP as protobuf: the batches in the local store, and what an endpoint takes."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from whichspan.runs.span import INTERNAL, Event, Link, Span, as_attribute, by_origin

_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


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
                    yield _read_span(span, resource, scope, whole)


def write(spans: Iterable[Span]) -> bytes:
    """One ``ExportTraceServiceRequest``."""
    batch = TracesData()
    for resource, scopes in by_origin(spans):
        group = batch.resource_spans.add()
        _fill(group.resource.attributes, resource)
        for scope, members in scopes.items():
            scoped = group.scope_spans.add(scope={"name": scope})
            for span in members:
                _write_span(scoped.spans, span)
    return batch.SerializeToString()


def _read_span(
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
    return {pair.key: pair.value.string_value or read_value(pair.value) for pair in pairs}


def read_value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [read_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return read_attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return value.bytes_value.decode(errors="replace")
    return getattr(value, kind) if kind else None


def _write_span(spans: Any, span: Span) -> None:
    written = spans.add(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_id or ""),
        name=span.name,
        kind=span.kind,
        start_time_unix_nano=span.start_ns,
        end_time_unix_nano=span.end_ns,
        status={"code": span.status, "message": span.status_message} if span.status else None,
    )
    _fill(written.attributes, span.attributes)
    for event in span.events:
        _fill(written.events.add(name=event.name, time_unix_nano=event.time_ns).attributes, event.attributes)
    for link in span.links:
        added = written.links.add(trace_id=bytes.fromhex(link.trace_id), span_id=bytes.fromhex(link.span_id))
        _fill(added.attributes, link.attributes)


def _fill(pairs: Any, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        _write_value(pairs.add(key=key).value, as_attribute(value))


def _write_value(place: Any, value: Any) -> None:
    if isinstance(value, list):
        place.array_value.SetInParent()
        for item in value:
            _write_value(place.array_value.values.add(), item)
    elif value is not None:
        setattr(place, _FIELDS[type(value)], value)
