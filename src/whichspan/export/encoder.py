"""Gathers spans into OTLP batches, once, for the endpoint and the store alike."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from whichspan.export import spans, wire
from whichspan.export.drops import count_drop
from whichspan.export.spans import Attributes, Describe, Wholes
from whichspan.export.untrusted import Untrusted
from whichspan.guard import warn_once
from whichspan.store.batches import MAX_BATCH_BYTES, Batch, Whole

if TYPE_CHECKING:
    from whichspan.redaction import Redactor

# A resource, a scope, and either the span's bytes, or what ``put`` was given.
Entry = tuple[Any, Any, bytes | tuple[ReadableSpan, Attributes | Describe | None, Wholes | None]]

_MAX_ORIGINS = 256


class Encoder:
    def __init__(self, redactor: "Redactor", limit: int) -> None:
        self.redactor = redactor
        self._limit = limit
        self._origins: dict[tuple[int, int], _Origin] = {}

    def encode(self, entries: Iterable[Entry]) -> tuple[list[Batch], list[Whole]]:
        groups: dict[_Origin, list[bytes]] = {}
        wholes: list[Whole] = []
        last_resource = last_scope = group = None
        for resource, scope, item in entries:
            try:
                if resource is not last_resource or scope is not last_scope or group is None:
                    group = groups.setdefault(self._origin(resource, scope), [])
                    last_resource, last_scope = resource, scope
                group.append(item if isinstance(item, bytes) else self._span(*item, wholes))
            except Exception as error:
                count_drop("unencodable")
                warn_once(f"a span could not be encoded ({type(error).__name__}), and is dropped")
        return [batch for origin, group in groups.items() for batch in origin.batches(group)], wholes

    def _span(
        self,
        span: ReadableSpan,
        attributes: Attributes | Describe | None,
        cut: Wholes | None,
        wholes: list[Whole],
    ) -> bytes:
        if callable(attributes):
            attributes, cut = attributes()
            if not cut and (bare := spans.encode_if_bare(span, attributes)):
                return bare[2]
        context = span.context
        untrusted = Untrusted(self.redactor.for_run(context.trace_id), self._limit)
        ours = dict(attributes or {})
        rest = untrusted.span_fields(span, ours)
        name = spans.name_field(untrusted.name(span.name) if attributes is None else span.name)
        data = spans.encode(span, name + rest, ours)
        for key, pieces in ({key: [whole] for key, whole in untrusted.wholes.items()} | (cut or {})).items():
            ids = f"{context.trace_id:032x}", f"{context.span_id:016x}"
            wholes.append(Whole(*ids, wire.utf8(key).decode(), pieces))
        return data

    def _origin(self, resource: Resource, scope: InstrumentationScope | None) -> "_Origin":
        key = id(resource), id(scope)  # hashing a resource writes it as JSON
        if key not in self._origins:
            if len(self._origins) >= _MAX_ORIGINS:
                self._origins.clear()
            self._origins[key] = _Origin(resource, scope, Untrusted(self.redactor.for_run(0), self._limit))
        return self._origins[key]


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

    def batches(self, encoded: list[bytes]) -> list[Batch]:
        inner = len(self._scope) + sum(map(len, encoded))
        if (middle := len(encoded) // 2) and inner + len(self._resource) > MAX_BATCH_BYTES:
            return self.batches(encoded[:middle]) + self.batches(encoded[middle:])
        before = self._resource + wire.head(2, inner)
        data = b"".join([wire.head(1, len(before) + inner), before, self._scope, *encoded])
        return [Batch(data, len(encoded))] if encoded else []
