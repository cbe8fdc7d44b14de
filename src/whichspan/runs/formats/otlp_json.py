"""OTLP as JSON: the Collector's file exporter, Jaeger's version 3 API, Tempo's export, and our own export."""

import base64
import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from whichspan.runs.formats import fields
from whichspan.runs.span import INTERNAL, UNSET, Event, Link, Span, as_attribute, by_origin
from whichspan.values.canonical import canonical_text
from whichspan.values.snapshot import encode

_KINDS = {
    f"SPAN_KIND_{name}": number
    for number, name in enumerate(("INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"), 1)
}
_STATUSES = {"STATUS_CODE_OK": 1, "STATUS_CODE_ERROR": 2}


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _Value(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Pairs | None" = None


class _Pair(_Message):
    key: str
    value: _Value | None = None


class _Array(_Message):
    values: list[_Value] | None = None


class _Pairs(_Message):
    values: list[_Pair] | None = None


class _Described(_Message):
    """A resource, a scope or an event."""

    name: str | None = None
    time_unix_nano: fields.Nanoseconds = 0
    attributes: list[_Pair] | None = None


class _Link(_Message):
    trace_id: str
    span_id: str
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Span(_Link):
    parent_span_id: str | None = None
    name: str = ""
    kind: int | str | None = None
    start_time_unix_nano: fields.Nanoseconds = 0
    end_time_unix_nano: fields.Nanoseconds = 0
    status: _Status | None = None
    events: list[_Described] | None = None
    links: list[_Link] | None = None


class _ScopeSpans(_Message):
    scope: _Described | None = None
    instrumentation_library: _Described | None = None
    spans: list[_Span] | None = None


class _ResourceSpans(_Message):
    resource: _Described | None = None
    scope_spans: list[_ScopeSpans] | None = None
    instrumentation_library_spans: list[_ScopeSpans] | None = None


class _Document(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    batches: list[_ResourceSpans] | None = None


def recognises(document: dict[str, Any]) -> bool:
    return "resourceSpans" in document or isinstance(document.get("batches"), list)


def read(document: dict[str, Any]) -> Iterator[Span]:
    typed = msgspec.convert(document, _Document, strict=False)
    for group in typed.resource_spans or typed.batches or ():
        resource = _attributes(group.resource.attributes) if group.resource else {}
        for scoped in group.scope_spans or group.instrumentation_library_spans or ():
            scope = scoped.scope or scoped.instrumentation_library or _Described()
            for span in scoped.spans or ():
                yield _read_span(span, resource, scope.name or "")


def write(spans: Iterable[Span]) -> bytes:
    """One ``ExportTraceServiceRequest``, on one line."""
    groups = [
        {
            "resource": {"attributes": _pairs(resource)},
            "scopeSpans": [
                {"scope": {"name": scope}, "spans": [_write_span(span) for span in members]}
                for scope, members in scopes.items()
            ],
        }
        for resource, scopes in by_origin(spans)
    ]
    return encode({"resourceSpans": groups})


def _read_span(span: _Span, resource: dict[str, Any], scope: str) -> Span:
    status = span.status or _Status()
    return Span(
        trace_id=fields.trace_id(span.trace_id),
        span_id=fields.span_id(span.span_id),
        parent_id=fields.parent_id(span.parent_span_id),
        name=span.name,
        start_ns=span.start_time_unix_nano,
        end_ns=span.end_time_unix_nano,
        attributes=_attributes(span.attributes),
        status=_enum(status.code, _STATUSES, UNSET),
        status_message=status.message or "",
        resource=resource,
        scope=scope,
        kind=_enum(span.kind, _KINDS, INTERNAL),
        events=tuple(
            Event(e.name or "", e.time_unix_nano, _attributes(e.attributes)) for e in span.events or ()
        ),
        links=tuple(
            Link(fields.trace_id(link.trace_id), fields.span_id(link.span_id), _attributes(link.attributes))
            for link in span.links or ()
        ),
    )


def _enum(value: int | str | None, numbers: dict[str, int], default: int) -> int:
    if isinstance(value, str):
        value = int(value) if value.isdecimal() else numbers.get(value)
    return value if value and value in numbers.values() else default


def _attributes(pairs: list[_Pair] | None) -> dict[str, Any]:
    return {pair.key: _read_value(pair.value) for pair in pairs or () if pair.value}


def _read_value(value: _Value) -> Any:
    if value.string_value is not None:
        return value.string_value
    if value.array_value:
        return [_read_value(item) for item in value.array_value.values or ()]
    if value.kvlist_value:
        return _attributes(value.kvlist_value.values)
    if value.bytes_value is not None:
        return base64.b64decode(value.bytes_value).decode(errors="replace")
    scalars = (value.bool_value, value.int_value, value.double_value)
    return next((scalar for scalar in scalars if scalar is not None), None)


def _write_span(span: Span) -> dict[str, Any]:
    written = {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "attributes": _pairs(span.attributes),
        "events": [
            {"name": event.name, "timeUnixNano": str(event.time_ns), "attributes": _pairs(event.attributes)}
            for event in span.events
        ],
        "links": [
            {"traceId": link.trace_id, "spanId": link.span_id, "attributes": _pairs(link.attributes)}
            for link in span.links
        ],
        "status": span.status and {"code": span.status, "message": span.status_message},
    }
    return {key: value for key, value in written.items() if value}


def _pairs(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": _write_value(as_attribute(value))} for key, value in attributes.items()]


def _write_value(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value if math.isfinite(value) else canonical_text(value)}
    return {} if value is None else {"arrayValue": {"values": [_write_value(item) for item in value]}}
