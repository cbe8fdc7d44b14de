"""A live value and its recording must be judged alike, so both are compared as JSON data."""

from collections.abc import Hashable, Mapping
from decimal import Decimal
from typing import Any

from whichspan.values.objects import unboxed
from whichspan.values.paths import as_container
from whichspan.values.plain import ContractWalk

_JSON_TYPES: dict[type, str] = {
    str: "string",
    int: "integer",
    float: "number",
    Decimal: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
    type(None): "null",
}


def json_type(value: Any) -> str:
    """Text is a string, whatever it holds. NaN, and an object that is not looked into, are "other"."""
    value = unboxed(value)
    kind = type(value)
    if kind is Decimal and value.as_tuple().exponent == 0:
        return "integer"
    if kind in _JSON_TYPES and (kind not in (float, Decimal) or Decimal(value).is_finite()):
        return _JSON_TYPES[kind]
    container = None if isinstance(value, str) else as_container(value)
    if container is None:
        return _JSON_TYPES.get(type(ContractWalk().plain(value)), "other")
    return "object" if isinstance(container, Mapping) else "array"


def comparable(value: Any) -> Hashable:
    """Equal for equal data: ``Decimal("0.1")`` and ``0.1``, or a tuple and a list, but not ``True`` and 1."""
    return value if type(value) is str or type(value) is int else _hashable(ContractWalk().plain(value))


def _hashable(plain: Any) -> Hashable:
    if isinstance(plain, bool):
        return ("boolean", plain)
    if isinstance(plain, float):
        return Decimal(repr(plain))
    if isinstance(plain, list):
        return ("array", *map(_hashable, plain))
    if isinstance(plain, dict):
        return frozenset((key, _hashable(item)) for key, item in plain.items())
    return plain  # type: ignore[no-any-return]
