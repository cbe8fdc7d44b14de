"""Jaeger's own JSON: what its UI downloads, and what its older API answers."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import field

from whichspan.runs.formats import fields
from whichspan.runs.span import (
    CLIENT,
    CONSUMER,
    ERROR,
    INTERNAL,
    OK,
    PRODUCER,
    SERVER,
    UNSET,
    Event,
    Link,
    Span,
)
from whichspan.runs.step import is_true

_KINDS = {"server": SERVER, "client": CLIENT, "producer": PRODUCER, "consumer": CONSUMER}
# Tags that Jaeger made out of a span's own fields.
_NOT_ATTRIBUTES = (
    "span.kind",
    "error",
    "otel.status_code",
    "otel.status_description",
    "otel.scope.name",
    "otel.scope.version",
    "otel.library.name",
    "otel.library.version",
    "internal.span.format",
)


class _Tag(msgspec.Struct, gc=False):
    key: str
    value: Any = None


class _Log(msgspec.Struct, gc=False):
    timestamp: fields.Microseconds = 0
    tags: list[_Tag] | None = field(default=None, name="fields")


class _Process(msgspec.Struct, rename="camel", gc=False):
    service_name: str = ""
    tags: list[_Tag] | None = None


class _Reference(msgspec.Struct, rename="camel", gc=False):
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    ref_type: str = "CHILD_OF"


class _Span(msgspec.Struct, rename="camel", gc=False):
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    parent_id: str | None = field(default=None, name="parentSpanID")
    process_id: str = field(default="", name="processID")
    process: _Process | None = None
    operation_name: str = ""
    start_time: fields.Microseconds = 0
    duration: fields.Microseconds = 0
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(msgspec.Struct):
    spans: list[_Span]
    processes: dict[str, _Process] | None = None


class _Download(msgspec.Struct):
    data: list[_Trace] | None


def recognises(document: dict[str, Any]) -> bool:
    traces = document.get("data", [document])
    if not traces:
        return "total" in document or len(document) == 1
    return (
        isinstance(traces, list) and isinstance(traces[0], dict) and {"traceID", "spans"} <= traces[0].keys()
    )


def read(document: dict[str, Any]) -> Iterator[Span]:
    if "data" in document:
        traces = msgspec.convert(document, _Download, strict=False).data or []
    else:
        traces = [msgspec.convert(document, _Trace, strict=False)]
    for trace in traces:
        resources = {key: _resource(process) for key, process in (trace.processes or {}).items()}
        for span in trace.spans:
            yield _span(span, _resource(span.process) if span.process else resources.get(span.process_id, {}))


def _resource(process: _Process) -> dict[str, Any]:
    return {**_tags(process.tags), "service.name": process.service_name}


def _tags(tags: list[_Tag] | None) -> dict[str, Any]:
    return {tag.key: tag.value for tag in tags or ()}


def _span(span: _Span, resource: dict[str, Any]) -> Span:
    attributes = _tags(span.tags)
    own = {key: attributes.pop(key) for key in _NOT_ATTRIBUTES if key in attributes}
    trace_id = fields.trace_id(span.trace_id)
    references = sorted(span.references or (), key=lambda reference: reference.ref_type != "CHILD_OF")
    links = [Link(fields.trace_id(each.trace_id), fields.span_id(each.span_id)) for each in references]
    parent = next((link for link in links if link.trace_id == trace_id), None)
    code = own.get("otel.status_code")
    return Span(
        trace_id=trace_id,
        span_id=fields.span_id(span.span_id),
        parent_id=fields.parent_id(parent.span_id if parent else span.parent_id),
        name=span.operation_name,
        start_ns=span.start_time * 1000,
        end_ns=(span.start_time + span.duration) * 1000,
        attributes=attributes,
        status=ERROR if code == "ERROR" or is_true(own.get("error")) else OK if code == "OK" else UNSET,
        status_message=str(own.get("otel.status_description", "")),
        resource=resource,
        scope=str(own.get("otel.scope.name") or own.get("otel.library.name") or ""),
        kind=_KINDS.get(str(own.get("span.kind")), INTERNAL),
        events=tuple(map(_event, span.logs or ())),
        links=tuple(link for link in links if link is not parent),
    )


def _event(log: _Log) -> Event:
    attributes = _tags(log.tags)
    return Event(str(attributes.pop("event", "log")), log.timestamp * 1000, attributes)
