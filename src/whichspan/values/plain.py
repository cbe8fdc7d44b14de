"""Turns any Python value into plain JSON data, within limits, without running the value's own code."""

import dataclasses
import datetime
import enum
import fractions
import functools
import itertools
import math
import pathlib
import re
import sys
import uuid
from collections.abc import Callable, Hashable, Iterable, Mapping
from decimal import Decimal
from typing import Any

from whichspan.values import markers
from whichspan.values.canonical import canonical_text
from whichspan.values.objects import SEQUENCES, SETS, fields_reader, is_root_model

MAX_CHARACTERS = 8_000_000
MAX_NODES = 200_000
MAX_DEPTH = 64
MAX_CONTRACT_NODES = 5_000_000

_MAX_INTEGER_BITS = 8192
_MAX_BINARY_SHOWN = 1024
# A cut can land inside a key or a card number, and half of one is no longer recognised by redaction.
_UNFINISHED_TOKEN = re.compile(r"\S*[\d\s()+.-]*")

Convert = Callable[["Walk", Any, int], Any]


class Walk:
    """One conversion. ``on_secret`` is told of each value that is masked for its type alone."""

    masks = True
    _nodes = MAX_NODES
    _characters = MAX_CHARACTERS

    def __init__(self, on_secret: Callable[[Any], None] | None = None) -> None:
        self._on_secret = on_secret
        self._open: set[int] = set()

    def plain(self, value: Any, depth: int = 0) -> Any:
        self._nodes -= 1
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool:
            return value
        try:
            return _converter(kind, self.masks)(self, value, depth)  # type: ignore[arg-type]
        except Exception:  # another thread changed it, or its class is not what it claims to be
            return self._foreign(value, _describe(kind))

    def _foreign(self, _value: Any, text: str) -> Any:
        """For a value that JSON has no form for."""
        return text

    def _secret(self, value: Any, depth: int) -> Any:
        if self._on_secret:
            self._on_secret(Walk().plain(value._secret_value, depth + 1))
        return markers.mask("secret")

    def _text(self, text: str) -> str:
        if len(text) > self._characters:
            head = text[: max(self._characters, 0)]
            unfinished = _UNFINISHED_TOKEN.match(head[:-4097:-1])
            head = head[: len(head) - (unfinished.end() if unfinished else 0)]
            text = head + markers.cut(f"{len(text) - len(head)} more characters")
        self._characters -= len(text)
        return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()

    def _bytes(self, data: bytes) -> str:
        if len(data) > _MAX_BINARY_SHOWN and b"\0" in data[:_MAX_BINARY_SHOWN]:
            return markers.opaque(f"{len(data)} bytes")
        return self._text(str(data[: MAX_CHARACTERS + 1], "utf-8", "backslashreplace"))

    def _nested(self, owner: Any, depth: int, convert: Callable[[], Any]) -> Any:
        if id(owner) in self._open:
            return markers.cut("cycle")
        if depth >= MAX_DEPTH:
            return markers.cut("too deep")
        self._open.add(id(owner))
        try:
            return convert()
        finally:
            self._open.discard(id(owner))

    def _list(self, items: Iterable[Any], length: int, depth: int) -> list[Any]:
        plain: list[Any] = []
        for item in items:
            if self._nodes <= 0 or self._characters <= 0:
                plain.append(markers.cut(f"{length - len(plain)} more items"))
                break
            plain.append(self.plain(item, depth + 1))
        return plain

    def _object(self, fields: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        for key, item in fields.items():
            if self._nodes <= 0 or self._characters <= 0:
                plain[markers.cut(f"{len(fields) - len(plain)} more keys")] = None
                break
            name = canonical_text(self.plain(key, depth + 1))
            if name in plain:  # 1 and "1" are different keys in Python
                name = f"{name} ({len(plain)})"
            plain[name] = self.plain(item, depth + 1)
        return plain


@dataclasses.dataclass(frozen=True, slots=True)
class Foreign:
    """NaN, or an object that is not looked into. It is of no JSON type, though it is recorded as text."""

    identity: Hashable


class ContractWalk(Walk):
    """The value as a contract has to see it: with nothing masked, and cut only where it could never end."""

    masks = False
    _nodes = MAX_CONTRACT_NODES
    _characters = sys.maxsize

    def _foreign(self, value: Any, text: str) -> Any:
        try:
            hash(value)
        except Exception:
            return Foreign(id(value))
        return Foreign(value)

    def _secret(self, value: Any, depth: int) -> Any:
        return self.plain(value._secret_value, depth + 1)


def _describe(kind: type) -> str:
    module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
    return markers.opaque(re.sub(r"[^\w.<>]", "_", module + kind.__qualname__))


def _integer(_walk: Walk, value: int, _depth: int) -> int | str:
    bits = int.bit_length(value)
    return int.__int__(value) if bits <= _MAX_INTEGER_BITS else markers.opaque(f"{bits} bit integer")


def _float(walk: Walk, value: float, _depth: int) -> Any:
    number = float.__float__(value)
    return number if math.isfinite(number) else walk._foreign(number, canonical_text(number))


def _decimal(walk: Walk, value: Decimal, _depth: int) -> Any:
    number = Decimal(value)
    # JSON readers hold numbers as doubles, and refuse one that no double can hold.
    return (
        number if number.is_finite() and abs(number.adjusted()) < 300 else walk._foreign(number, str(number))
    )


def _sequence(base: Any) -> Convert:
    def convert(walk: Walk, value: Any, depth: int) -> Any:
        return walk._nested(
            value, depth, lambda: walk._list(base.__iter__(value), base.__len__(value), depth)
        )

    return convert


def _set(base: Any) -> Convert:
    unordered = _sequence(base)

    def convert(walk: Walk, value: Any, depth: int) -> Any:
        items = unordered(walk, value, depth)
        return sorted(items, key=_sort_key) if isinstance(items, list) else items

    return convert


def _sort_key(item: Any) -> tuple[int, Any]:
    return (0, item) if type(item) in (int, float, Decimal) else (1, str(item))


def _as_text(spell: Callable[[Any], str]) -> Convert:
    return lambda walk, value, _depth: walk._text(spell(value))


def _numpy(walk: Walk, value: Any, depth: int) -> Any:
    if value.ndim == 0:
        # A float32 widened to a double would read 0.010900000110268593.
        return walk.plain(float(str(value)) if value.dtype.kind == "f" else value.item(), depth + 1)
    if value.ndim == 1 and value.size <= MAX_NODES and value.dtype.str[1:] in ("f8", "i8", "i4", "b1"):
        return walk._list(value.tolist(), len(value), depth)
    return walk._nested(value, depth, lambda: walk._list(value, len(value), depth))


def _exception(walk: Walk, value: BaseException, depth: int) -> Any:
    return walk._nested(value, depth, lambda: walk._object({type(value).__name__: value.args}, depth))


_SCALARS: dict[type, Convert] = {
    enum.Enum: lambda walk, value, depth: walk.plain(value._value_, depth + 1),
    int: _integer,
    float: _float,
    Decimal: _decimal,
    str: _as_text(str.__str__),
    bytes: lambda walk, value, _depth: walk._bytes(value),
    bytearray: lambda walk, value, _depth: walk._bytes(value),
    datetime.datetime: _as_text(datetime.datetime.isoformat),
    datetime.date: _as_text(datetime.date.isoformat),
    datetime.time: _as_text(datetime.time.isoformat),
    datetime.timedelta: lambda _walk, value, _depth: datetime.timedelta.total_seconds(value),
    uuid.UUID: _as_text(uuid.UUID.__str__),
    pathlib.PurePath: _as_text(pathlib.PurePath.__str__),
    fractions.Fraction: _as_text(fractions.Fraction.__str__),
    complex: _as_text(complex.__repr__),
    BaseException: _exception,
}
_COLLECTIONS: dict[type, Convert] = {
    **{base: _sequence(base) for base in SEQUENCES},
    **{base: _set(base) for base in SETS},
}
# Matched by name, so that none of these libraries is imported.
_LIBRARY_TYPES: dict[str, Convert] = {
    "numpy.generic": _numpy,
    "numpy.ndarray": _numpy,
    "pydantic.types._SecretBase": lambda walk, value, depth: walk._secret(value, depth),
    "pydantic.networks._BaseUrl": _as_text(str),
    "ipaddress._IPAddressBase": _as_text(str),
}


@functools.lru_cache(maxsize=2048)
def _converter(kind: type, masks: bool) -> Convert:
    by_name = (_LIBRARY_TYPES.get(f"{base.__module__}.{base.__name__}") for base in kind.__mro__)
    scalars = (convert for base, convert in _SCALARS.items() if issubclass(kind, base))
    if convert := next(filter(None, itertools.chain(by_name, scalars)), None):
        return convert
    if is_root_model(kind):
        return lambda walk, value, depth: walk.plain(value.root, depth + 1)
    collection = next((convert for base, convert in _COLLECTIONS.items() if issubclass(kind, base)), None)
    if read := fields_reader(kind, masks):
        return lambda walk, value, depth: walk._nested(value, depth, lambda: walk._object(read(value), depth))
    return collection or (lambda walk, value, _depth: walk._foreign(value, _describe(kind)))


def key_text(key: Any) -> str:
    """A mapping's key as it is recorded."""
    return key if type(key) is str else canonical_text(Walk().plain(key))
