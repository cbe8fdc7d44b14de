"""A value frozen as JSON at the moment of the call."""

import math
from collections.abc import Callable
from gc import get_referents
from operator import length_hint
from typing import Any

import msgspec

from whichspan.values.plain import MAX_CHARACTERS, MAX_DEPTH, MAX_NODES, Walk

SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
_CONTAINER_TYPES = frozenset({dict, list, tuple})
_PLAIN_TYPES = SCALAR_TYPES | _CONTAINER_TYPES
_MAX_BYTES = 2 * MAX_CHARACTERS  # keys and digits are not counted beforehand

encode = msgspec.json.Encoder(decimal_format="number").encode
encode_sorted = msgspec.json.Encoder(decimal_format="number", order="deterministic").encode
decode = msgspec.json.Decoder().decode
members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode  # an object's, each still as JSON


def snapshot(value: Any, on_secret: Callable[[Any], None] | None = None) -> bytes:
    """Valid JSON for any value. Past the limits in ``plain`` it is cut and marked, never refused."""
    kind = type(value)
    levels: list[list[Any]] | None
    if kind is float:
        levels = [[value]]
    elif kind is str:
        levels = [] if len(value) <= MAX_CHARACTERS else None
    elif kind is dict and len(value) < 64 and SCALAR_TYPES.issuperset(map(type, level := [*value.values()])):
        levels = [level] if sum(map(length_hint, level)) <= MAX_CHARACTERS else None  # most arguments
    else:
        levels = _plain_levels(value)
    if levels is not None:
        try:
            data = encode(value)
        except (TypeError, ValueError, RuntimeError):  # a lone surrogate, or a key that JSON cannot have
            pass
        else:
            # msgspec writes NaN and infinity as null.
            if len(data) <= _MAX_BYTES and (not levels or data.find(b"null") < 0 or _all_finite(levels)):
                return data
    return encode(Walk(on_secret).plain(value))


def _plain_levels(value: Any) -> list[list[Any]] | None:
    """The value's levels that hold floats, or None unless it is all exact built-in types within the limits.

    msgspec has no limits of its own. Each pass over a level runs in C, which a walk in Python cannot match.
    """
    level = [value]
    levels = []
    nodes = size = 0
    for _ in range(MAX_DEPTH):
        kinds = set(map(type, level))
        if not kinds <= _PLAIN_TYPES:
            return None
        # Lengths count the characters of strings, and the children of containers before they are listed.
        size += sum(map(length_hint, level))
        if size > MAX_CHARACTERS:
            return None
        if float in kinds:
            levels.append(level)
        if kinds <= SCALAR_TYPES:
            return levels
        level = get_referents(*level)
        nodes += len(level)
        if nodes > MAX_NODES:
            return None
    return None


def _all_finite(levels: list[list[Any]]) -> bool:
    return all(math.isfinite(sum(filter(float.__instancecheck__, level))) for level in levels)
