"""One span as OTLP bytes. Nearly all the time that export takes is spent here.

This reads the SDK span's private fields, since its public properties copy and lock, and would cost more than
all the encoding. If those names move, every span goes by the properties: slower, and still right.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from struct import Struct
from types import SimpleNamespace
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import DEFAULT_TRACE_STATE, StatusCode

from whichspan.export import wire

Attributes = dict[str, Any]
Wholes = dict[str, Sequence[bytes]]
Describe = Callable[[], tuple[Attributes, Wholes]]

_UNSET = StatusCode.UNSET
_SAMPLED = 0x101  # the sampled flag, and that whether the parent is remote is known
_REMOTE = _SAMPLED | 0x200
_MAX_HEADS = 20_000

# A Span's trace id, span id, kind, start, end and flags, each after its tag; and its parent's id.
_fixed_fields = Struct("<H16sH8sBBBQBQHI").pack
_parent_field = Struct(">HQ").pack

# By key and length: all that comes before an attribute's text. Plain dicts are the quickest to look in.
_heads: dict[str, dict[int, bytes]] = {}
_head_count = 0


def encode_if_bare(span: Any, attributes: Attributes) -> tuple[object, object, bytes] | None:
    """Resource, scope and bytes, if the span has nothing on it that would need redacting."""
    try:
        if (
            (span._attributes._dict and not span._attributes._dict.keys() <= attributes.keys())
            or span._events._dq
            or span._links._dq
            or span._status._status_code is not _UNSET
            or span._context[4] is not DEFAULT_TRACE_STATE
        ):
            return None
        return span._resource, span._instrumentation_scope, _encode(span, name_field(span._name), attributes)
    except Exception:  # the slower way either copes, or counts the drop
        return None


def attributes_of(span: Any) -> Mapping[str, Any]:
    try:
        return span._attributes._dict  # type: ignore[no-any-return]
    except AttributeError:
        return span.attributes or {}


def encode(span: ReadableSpan, fields: bytes, attributes: Attributes) -> bytes:
    """An entry of ``ScopeSpans.spans``. ``fields`` are encoded already, and include the name."""
    parts = SimpleNamespace(
        _context=span.context,
        _parent=span.parent,
        _kind=span.kind,
        _start_time=span.start_time or 0,
        _end_time=span.end_time or 0,
    )
    return _encode(parts, fields, attributes)


def _encode(span: Any, fields: bytes, attributes: Attributes) -> bytes:
    context, parent = span._context, span._parent  # tuples of trace id, span id, is remote and flags
    parts = [
        _fixed_fields(
            0x100A, context[0].to_bytes(16),
            0x0812, context[1].to_bytes(8),
            0x30, span._kind._value_ + 1,
            0x39, span._start_time,
            0x41, span._end_time,
            0x0185, context[3] | (_REMOTE if parent and parent[2] else _SAMPLED),
        ),
        _parent_field(0x2208, parent[1]) if parent else b"",
        fields,
    ]  # fmt: skip
    for key, value in attributes.items():
        if type(value) is str:
            try:
                value = value.encode()
            except UnicodeEncodeError:
                value = wire.utf8(value)
        elif type(value) is not bytes:
            parts.append(_whole_number(key, value) if isinstance(value, int) else _attribute(key, value))
            continue
        elif not value.isascii():
            try:
                value.decode()
            except UnicodeDecodeError:
                value = value.decode("utf-8", "replace").encode()
        try:
            parts.append(_heads[key][len(value)])
        except KeyError:
            parts.append(_new_head(key, len(value)))
        parts.append(value)
    data = b"".join(parts)
    return _span_head(len(data)) + data


def _new_head(key: str, length: int) -> bytes:
    global _head_count
    if (_head_count := _head_count + 1) > _MAX_HEADS:
        _heads.clear()
        _head_count = 0
    string = wire.head(1, length)
    inner = wire.text(1, key) + wire.head(2, len(string) + length) + string
    head = _heads.setdefault(key, {})[length] = wire.head(9, len(inner) + length) + inner
    return head


def _attribute(key: str, value: Any) -> bytes:
    return wire.pair(9, key, wire.any_value(value))


_whole_number = lru_cache(maxsize=4096, typed=True)(_attribute)


@lru_cache(maxsize=1024)
def name_field(name: str) -> bytes:
    return wire.text(5, name)


@lru_cache(maxsize=4096)
def _span_head(length: int) -> bytes:
    return wire.head(2, length)
