"""A span as it was recorded, in one form whatever it was read from."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from whichspan.values.snapshot import SCALAR_TYPES, encode

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

# OTLP's numbers.
INTERNAL, SERVER, CLIENT, PRODUCER, CONSUMER = range(1, 6)
UNSET, OK, ERROR = range(3)

UNTIMED = "whichspan.untimed"  # on a run whose times were made up to keep its steps in order


class Event(msgspec.Struct, gc=False):
    name: str
    time_ns: int
    attributes: dict[str, Any]


class Link(msgspec.Struct, gc=False):
    trace_id: str
    span_id: str
    attributes: dict[str, Any] = {}


class Span(msgspec.Struct, gc=False):
    trace_id: str  # 32 hex digits
    span_id: str  # 16 hex digits
    parent_id: str | None
    name: str
    start_ns: int
    end_ns: int
    attributes: dict[str, Any]
    status: int = UNSET
    status_message: str = ""
    resource: dict[str, Any] = {}
    scope: str = ""
    kind: int = INTERNAL
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    # Given (trace id, span id, attribute), the uncut JSON of an attribute that was cut, if anything kept it.
    whole: Callable[[str, str, str], bytes | None] | None = None


def from_sdk(span: "ReadableSpan", attributes: Mapping[str, Any] | None = None) -> Span:
    """An ended SDK span, with more ``attributes`` that were not set on it (bytes are UTF-8 text)."""
    context = span.get_span_context()
    assert context
    return Span(
        trace_id=f"{context.trace_id:032x}",
        span_id=f"{context.span_id:016x}",
        parent_id=f"{span.parent.span_id:016x}" if span.parent else None,
        name=span.name,
        start_ns=span.start_time or 0,
        end_ns=span.end_time or 0,
        attributes=_plain({**(span.attributes or {}), **(attributes or {})}),
        status=span.status.status_code.value,
        status_message=span.status.description or "",
        resource=_plain(span.resource.attributes),
        scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
        kind=span.kind.value + 1,
        events=tuple(Event(event.name, event.timestamp, _plain(event.attributes)) for event in span.events),
        links=tuple(
            Link(f"{link.context.trace_id:032x}", f"{link.context.span_id:016x}", _plain(link.attributes))
            for link in span.links
        ),
    )


def by_origin(spans: Iterable[Span]) -> list[tuple[dict[str, Any], dict[str, list[Span]]]]:
    """Spans grouped as OTLP groups them: by resource, then by scope."""
    groups: list[tuple[dict[str, Any], dict[str, list[Span]]]] = []
    for span in spans:
        scopes = next((scopes for resource, scopes in groups if resource == span.resource), None)
        if scopes is None:
            groups.append((span.resource, scopes := {}))
        scopes.setdefault(span.scope, []).append(span)
    return groups


def as_attribute(value: Any) -> Any:
    """A scalar or a list of scalars, which every backend takes. Anything else becomes JSON text."""
    if type(value) is str:
        return value
    if isinstance(value, list | tuple):
        return list(value) if all(map(_is_scalar, value)) else encode(value).decode()
    return value if _is_scalar(value) else encode(value).decode()


def _is_scalar(value: Any) -> bool:
    return type(value) in SCALAR_TYPES and not (type(value) is int and abs(value) >= 2**63)


def _plain(attributes: Mapping[str, Any] | None) -> dict[str, Any]:
    return {
        key: value.decode(errors="replace")
        if isinstance(value, bytes)
        else list(value)
        if isinstance(value, tuple)
        else value
        for key, value in (attributes or {}).items()
    }
