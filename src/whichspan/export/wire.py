"""OTLP's protobuf encoding, written directly.

Joining ready-made byte strings is several times quicker than filling the generated messages, and spares the
service the import of protobuf. The tests compare the result with the official encoder's.
"""

from collections.abc import Mapping, Sequence
from struct import Struct
from typing import Any

_INT64 = range(-(2**63), 2**63)
_two_bytes, _three_bytes = Struct("BB").pack, Struct("BBB").pack
_double = Struct("<Bd").pack

fixed64 = Struct("<BQ").pack


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    out.append(number)
    return bytes(out)


def head(field: int, length: int) -> bytes:
    """What comes before ``length`` bytes of a string or a message."""
    tag = field << 3 | 2  # one byte, for fields up to 15
    if length < 1 << 7:
        return _two_bytes(tag, length)
    if length < 1 << 14:
        return _three_bytes(tag, length & 127 | 128, length >> 7)
    return varint(tag) + varint(length)


def nested(field: int, data: bytes) -> bytes:
    return head(field, len(data)) + data


def text(field: int, value: str | None) -> bytes:
    return nested(field, utf8(value)) if value else b""


def number(field: int, value: int) -> bytes:
    return varint(field << 3) + varint(value) if value else b""


def utf8(value: str) -> bytes:
    return value.encode(
        "utf-8", "backslashreplace"
    )  # a lone surrogate would make a receiver refuse the batch


def any_value(value: Any) -> bytes:
    """An ``AnyValue``."""
    if isinstance(value, str):
        return nested(1, utf8(value))
    if isinstance(value, bool):
        return b"\x10\x01" if value else b"\x10\x00"
    if isinstance(value, int):
        return b"\x18" + varint(value % 2**64) if int(value) in _INT64 else any_value(_spelled(value))
    if isinstance(value, float):
        return _double(0x21, value)
    if isinstance(value, bytes):
        return nested(7, value)
    if isinstance(value, Mapping):
        return nested(6, pairs(1, value))
    if isinstance(value, Sequence):
        return nested(5, b"".join([nested(1, any_value(item)) for item in value]))
    if value is None:
        return b""
    raise TypeError("not an attribute value")


def _spelled(value: int) -> str:
    return str(int(value)) if value.bit_length() < 2000 else hex(value)  # Python refuses very long decimals


def pair(field: int, key: str, value: bytes) -> bytes:
    """A ``KeyValue``, given its encoded ``AnyValue``."""
    return nested(field, text(1, key) + nested(2, value))


def pairs(field: int, attributes: Mapping[str, Any]) -> bytes:
    return b"".join([pair(field, str(key), any_value(value)) for key, value in attributes.items()])
