"""Reads one field of all the spans of a batch at once, without making an object for each span.

When a protobuf field that is declared singular occurs many times, the parser merges the occurrences, and so
joins their repeated fields. Declaring OTLP's lists singular and its scalars repeated turns rows into columns.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_BYTES, _INT, _TIME, _DOUBLE = _Field.TYPE_BYTES, _Field.TYPE_INT64, _Field.TYPE_FIXED64, _Field.TYPE_DOUBLE

# Field name -> (its number in OTLP, a scalar type or another such table).
Layout = dict[str, tuple[int, Any]]

_VALUE: Layout = {
    "texts": (1, _BYTES),
    "integers": (3, _INT),
    "doubles": (4, _DOUBLE),
    "arrays": (5, _BYTES),
    "tables": (6, _BYTES),
    "blobs": (7, _BYTES),
}
_ATTRIBUTES: Layout = {"keys": (1, _BYTES), "values": (2, _VALUE)}
_SPANS: Layout = {
    "trace_ids": (1, _BYTES),
    "names": (5, _BYTES),
    "starts": (7, _TIME),
    "attributes": (9, _ATTRIBUTES),
    "events": (11, {"attributes": (3, _ATTRIBUTES)}),
    "statuses": (15, {"messages": (2, _BYTES), "codes": (3, _INT)}),
}


def _message_class(name: str, layout: Layout) -> Any:
    file = descriptor_pb2.FileDescriptorProto(name=name)

    def declare(name: str, layout: Layout) -> str:
        message = file.message_type.add(name=name)
        for field, (number, kind) in layout.items():
            if isinstance(kind, dict):
                inner = declare(f"{name}_{field}", kind)
                message.field.add(name=field, number=number, type=_Field.TYPE_MESSAGE, type_name=inner)
            else:
                message.field.add(name=field, number=number, type=kind, label=_Field.LABEL_REPEATED)
        return f".{name}"

    declare(name, layout)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _batch(spans: Any, resources: Any = _BYTES) -> Layout:
    return {"groups": (1, {"resources": (1, resources), "scopes": (2, {"spans": (2, spans)})})}


_Columns = _message_class("Columns", _batch(_SPANS))
_TraceIds = _message_class("TraceIds", _batch({"trace_ids": (1, _BYTES)}))
_RawSpans = _message_class("RawSpans", _batch(_BYTES))


def columns(batch: bytes) -> tuple[list[bytes], Any]:
    """The serialized resources, and the spans' columns as ``_SPANS`` names them."""
    groups = _Columns.FromString(batch).groups
    return groups.resources[:], groups.scopes.spans


def trace_ids(batch: bytes) -> list[bytes]:
    """One for each span, in order."""
    return _TraceIds.FromString(batch).groups.scopes.spans.trace_ids[:]  # type: ignore[no-any-return]


def raw_spans(batch: bytes) -> list[bytes]:
    return _RawSpans.FromString(batch).groups.scopes.spans[:]  # type: ignore[no-any-return]
