"""Where two recorded values differ."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from whichspan.values import markers
from whichspan.values.paths import MISSING, extend_path, parse_embedded
from whichspan.values.snapshot import encode, encode_sorted

_MAX_DEPTH = 64


class Difference(NamedTuple):
    path: str
    before: Any  # MISSING if it was added; for a change of order, the keys or items as they stood
    after: Any  # MISSING if it was removed
    change: Literal["changed", "added", "removed", "reordered"]


def differences(before: Any, after: Any, path: str = "result", depth: int = 0) -> Iterator[Difference]:
    """In reading order, also inside text that holds JSON. ``1`` equals ``1.0``, but not ``true``."""
    if before is MISSING or after is MISSING:
        if before is not after:
            yield Difference(path, before, after, "added" if before is MISSING else "removed")
        return
    if isinstance(before, str) and isinstance(after, str) and before != after:
        old, new = parse_embedded(before), parse_embedded(after)
        if type(old) is type(new):
            before, after = old, new
    if depth < _MAX_DEPTH and isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            below = extend_path(path, key)
            yield from differences(before.get(key, MISSING), after.get(key, MISSING), below, depth + 1)
        # Arguments go by name, so their order says nothing.
        if path != "arguments" and before.keys() == after.keys() and list(before) != list(after):
            yield Difference(path, list(before), list(after), "reordered")
    elif depth < _MAX_DEPTH and isinstance(before, list) and isinstance(after, list):
        yield from _in_lists(before, after, path, depth + 1)
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Difference(path, before, after, "changed")


def is_obscured(value: Any) -> bool:
    """Whether two values that read like this one may still differ. Equal pseudonyms are equal values."""
    return any(markers.holds_marker(value, marker) for marker in (markers.MASK, markers.CUT, markers.OPAQUE))


def spell(value: Any, limit: int = 60) -> str:
    """A value as short JSON, for use in a sentence."""
    text = "nothing" if value is MISSING else encode(value).decode()
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _in_lists(before: list[Any], after: list[Any], path: str, depth: int) -> Iterator[Difference]:
    old, new = list(map(encode_sorted, before)), list(map(encode_sorted, after))
    if old != new and sorted(old) == sorted(new):
        yield Difference(path, before, after, "reordered")
        return
    # Matching the ends first keeps one lost item from reading as a change to all that follow it.
    shared_end = 0
    if len(old) != len(new):
        while shared_end < min(len(old), len(new)) and old[-1 - shared_end] == new[-1 - shared_end]:
            shared_end += 1
    before, after = before[: len(before) - shared_end], after[: len(after) - shared_end]
    for index in range(max(len(before), len(after))):
        first, second = (items[index] if index < len(items) else MISSING for items in (before, after))
        yield from differences(first, second, f"{path}[{index}]", depth)
