"""Turns finished spans into OTLP batches, once, for the endpoint and the store alike."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from struct import Struct
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import DEFAULT_TRACE_STATE, StatusCode

from whichspan.export import wire
from whichspan.export.drops import count_drop
from whichspan.export.untrusted import Untrusted
from whichspan.guard import warn_once
from whichspan.store.batches import MAX_BATCH_BYTES, Batch, Whole

if TYPE_CHECKING:
    from whichspan.redaction import Redactor

Attributes = dict[str, Any]
Wholes = dict[str, Sequence[bytes]]
Entry = tuple[ReadableSpan, Attributes | None, Wholes | None]

_MAX_ORIGINS = 256
_SAMPLED = 0x101  # the sampled flag, and that whether the parent is remote is known
_REMOTE = _SAMPLED | 0x200

# Fields 1, 2, 6, 7, 8 and 16 of a Span, each after its tag; and field 4.
_fixed_fields = Struct("<H16sH8sBBBQBQHI").pack
_parent_field = Struct(">HQ").pack


@lru_cache(maxsize=1024)
def _name_field(name: str) -> bytes:
    return wire.text(5, name)


@lru_cache(maxsize=4096)
def _span_head(length: int) -> bytes:
    return wire.head(2, length)


@lru_cache(maxsize=1024, typed=True)
def _scalar_attribute(key: str, value: int | bool) -> bytes:
    return wire.pair(9, key, wire.any_value(value))


def is_bare(span: Any) -> bool:
    """Whether an SDK span has nothing on it but ids, name, kind and times.

    The public properties copy and lock, and cost more than all the encoding. If these names move, every span
    takes the slower path and is still right.
    """
    try:
        return not (
            span._attributes._dict
            or span._events._dq
            or span._links._dq
            or span._status._status_code is not StatusCode.UNSET
        )
    except AttributeError:
        return False


class Encoder:
    def __init__(self, redactor: "Redactor", limit: int, keeps_wholes: bool) -> None:
        self.redactor = redactor
        self._limit = limit
        self._keeps_wholes = keeps_wholes
        self._origins: dict[tuple[int, int], _Origin] = {}

    def encode(self, entries: Iterable[Entry]) -> tuple[list[Batch], list[Whole]]:
        groups: dict[_Origin, list[bytes]] = {}
        kept: list[Whole] = []
        resource = scope = group = None
        for span, attributes, wholes in entries:
            try:
                if span.resource is not resource or span.instrumentation_scope is not scope or group is None:
                    group = groups.setdefault(self._origin(span.resource, span.instrumentation_scope), [])
                    resource, scope = span.resource, span.instrumentation_scope
                context: Any = span.context
                if attributes is not None and context[4] is DEFAULT_TRACE_STATE and is_bare(span):
                    group.append(_span(span, context, _name_field(span.name), attributes))
                else:
                    data, cut = self._with_untrusted_parts(span, attributes)
                    group.append(data)
                    wholes = cut | (wholes or {})
                if wholes and self._keeps_wholes:
                    ids = f"{context.trace_id:032x}", f"{context.span_id:016x}"
                    kept += [Whole(*ids, _as_sent(key), pieces) for key, pieces in wholes.items()]
            except Exception as error:
                count_drop("unencodable")
                warn_once(f"a span could not be encoded ({type(error).__name__}), and is dropped")
        return _batches(groups), kept

    def _with_untrusted_parts(
        self, span: ReadableSpan, attributes: Attributes | None
    ) -> tuple[bytes, Wholes]:
        untrusted = Untrusted(self.redactor.for_run(span.context.trace_id), self._limit)
        ours = dict(attributes or {})
        rest = untrusted.span_fields(span, ours)
        name = wire.text(5, untrusted.text(span.name)) if attributes is None else _name_field(span.name)
        cut: Wholes = {key: [whole] for key, whole in untrusted.wholes.items()}
        return _span(span, span.context, name + rest, ours), cut

    def _origin(self, resource: Resource, scope: InstrumentationScope | None) -> "_Origin":
        key = id(resource), id(scope)  # hashing a resource writes it as JSON
        if key not in self._origins:
            if len(self._origins) >= _MAX_ORIGINS:
                self._origins.clear()
            self._origins[key] = _Origin(resource, scope, Untrusted(self.redactor.for_run(0), self._limit))
        return self._origins[key]


def _span(span: Any, context: Any, fields: bytes, attributes: Attributes) -> bytes:
    """One entry of ``ScopeSpans.spans``. Nearly all the time of export is spent here."""
    parent = span.parent
    parts = [
        _fixed_fields(
            *(0x100A, context[0].to_bytes(16)),
            *(0x0812, context[1].to_bytes(8)),
            *(0x30, span.kind._value_ + 1),
            *(0x39, span.start_time or 0),
            *(0x41, span.end_time or 0),
            *(0x0185, context[3] | (_REMOTE if parent and parent[2] else _SAMPLED)),
        ),
        _parent_field(0x2208, parent[1]) if parent else b"",
        fields,
    ]
    add, heads = parts.append, wire.text_attribute_heads
    for key, value in attributes.items():
        if type(value) is str:
            try:
                value = value.encode()
            except UnicodeEncodeError:
                value = wire.utf8(value)
        elif type(value) is not bytes:
            add(_scalar_attribute(key, value) if isinstance(value, int) else _other_attribute(key, value))
            continue
        elif not value.isascii():
            value = value.decode("utf-8", "replace").encode()
        add(heads[key][len(value)])
        add(value)
    data = b"".join(parts)
    return _span_head(len(data)) + data


def _other_attribute(key: str, value: Any) -> bytes:
    return wire.pair(9, key, wire.any_value(value))


def _as_sent(key: str) -> str:
    return wire.utf8(key).decode()


class _Origin:
    """A resource and a scope, encoded."""

    def __init__(self, resource: Resource, scope: InstrumentationScope | None, untrusted: Untrusted) -> None:
        self._keep_ids_taken = resource, scope
        self._resource = wire.nested(1, untrusted.attributes(1, resource.attributes))
        self._resource += wire.text(3, resource.schema_url)
        self._scope = b""
        if scope:
            described = wire.text(1, scope.name) + wire.text(2, scope.version)
            self._scope = wire.nested(1, described + untrusted.attributes(3, scope.attributes))
            self._scope += wire.text(3, scope.schema_url)

    def batch(self, spans: list[bytes]) -> Batch:
        inner = len(self._scope) + sum(map(len, spans))
        before = self._resource + wire.head(2, inner)
        return Batch(b"".join([wire.head(1, len(before) + inner), before, self._scope, *spans]), len(spans))


def _batches(groups: dict[_Origin, list[bytes]]) -> list[Batch]:
    batches = []
    for origin, spans in groups.items():
        todo = [spans] if spans else []
        while todo:
            some = todo.pop()
            if len(some) > 1 and sum(map(len, some)) > MAX_BATCH_BYTES:
                todo += some[len(some) // 2 :], some[: len(some) // 2]
            else:
                batches.append(origin.batch(some))
    return batches
