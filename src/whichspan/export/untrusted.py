"""Redacts, cuts and encodes whatever is on a span that we did not put there ourselves."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from whichspan import attributes as names
from whichspan.export import wire
from whichspan.export.spans import attributes_of
from whichspan.values.cut import cut_json, cut_text
from whichspan.values.snapshot import decode, encode, snapshot

if TYPE_CHECKING:
    from whichspan.redaction import RunRedactor

_HAS_IS_REMOTE, _IS_REMOTE = 0x100, 0x200
_MAX_NAME_BYTES = 1024


class Untrusted:
    """A span's or a resource's foreign parts. ``wholes`` gathers the JSON of attributes that were cut."""

    def __init__(self, redactor: "RunRedactor", limit: int) -> None:
        self._redactor = redactor
        self._limit = limit
        self.wholes: dict[str, bytes] = {}

    def text(self, text: str | None) -> str:
        return cut_text(self._redactor.text(text), self._limit) if text else ""

    def name(self, name: str) -> str:
        return cut_text(self._redactor.text(name), _MAX_NAME_BYTES)

    def attributes(self, field: int, attributes: Mapping[str, Any] | None) -> bytes:
        return self._cut(field, self._redactor.span_attributes(attributes), {}) if attributes else b""

    def span_fields(self, span: ReadableSpan, ours: dict[str, Any]) -> bytes:
        """All but the ids, name, kind, times and the attributes in ``ours``, to which it adds."""
        theirs = {key: value for key, value in attributes_of(span).items() if key not in ours}
        if theirs:
            theirs = self._redactor.span_attributes(theirs, span.name)
        was_cut = theirs.pop(names.CUT, None) or ours.get(names.CUT)
        # Short text is the usual value, and joins ours, to be encoded the quick way.
        short = {key: v for key, v in theirs.items() if type(v) is str and 4 * len(v) <= self._limit}
        parts = [self._cut(9, {key: v for key, v in theirs.items() if key not in short}, self.wholes)]
        ours |= short
        if was_cut or self.wholes:
            ours[names.CUT] = ",".join([str(was_cut), *self.wholes] if was_cut else self.wholes)
        for event in span.events:
            head = wire.fixed64(0x09, event.timestamp) + wire.text(2, self.name(event.name))
            rest = self.attributes(3, event.attributes) + wire.number(4, event.dropped_attributes)
            parts.append(wire.nested(11, head + rest))
        for link in span.links:
            context = link.context
            ids = wire.nested(1, context.trace_id.to_bytes(16)) + wire.nested(2, context.span_id.to_bytes(8))
            rest = self.attributes(4, link.attributes) + wire.number(5, link.dropped_attributes)
            flags = (_HAS_IS_REMOTE | _IS_REMOTE * context.is_remote).to_bytes(4, "little")
            parts.append(wire.nested(13, ids + self._trace_state(context) + rest + b"\x35" + flags))
        status = wire.text(2, self.text(span.status.description)) + wire.number(
            3, span.status.status_code.value
        )
        parts += (
            self._trace_state(span.context),
            wire.number(10, span.dropped_attributes),
            wire.number(12, span.dropped_events),
            wire.number(14, span.dropped_links),
            wire.nested(15, status) if status else b"",
        )
        return b"".join(parts)

    def _trace_state(self, context: SpanContext) -> bytes:
        """A marker is not valid there, so an entry with something to hide is left out."""
        if not context.trace_state:
            return b""
        entries = [f"{key}={value}" for key, value in context.trace_state.items()]
        return wire.text(3, ",".join(entry for entry in entries if self._redactor.text(entry) == entry))

    def _cut(self, field: int, attributes: Mapping[str, Any], wholes: dict[str, bytes]) -> bytes:
        parts = []
        for key, value in attributes.items():
            encoded = wire.any_value(value)
            if len(encoded) > self._limit and (shortened := self._shorten(value)):
                encoded, wholes[key] = wire.any_value(shortened[0]), shortened[1]
            parts.append(wire.pair(field, key, encoded))
        return b"".join(parts)

    def _shorten(self, value: Any) -> tuple[str, bytes] | None:
        """The cut text and the whole JSON. JSON text stays valid; a list or mapping becomes JSON."""
        if not isinstance(value, str):
            whole = snapshot(value)
            return cut_json(whole, self._limit).decode(), whole
        whole = wire.utf8(value)
        if len(whole) <= self._limit:
            return None
        try:
            decode(whole)
            return cut_json(whole.strip(), self._limit).decode(), whole
        except (ValueError, RecursionError):
            return cut_text(value, self._limit), encode(whole.decode())
