"""What there is to say about one recorded value, before it is compared with any other."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Any

from whichspan.runs.numbers import numbers_in
from whichspan.values import markers
from whichspan.values.paths import parse_embedded

ERROR_OPENING = re.compile(r"(?i)(?:[a-z]{0,30}(?:error|exception)|failed|failure|traceback)\b", re.ASCII)
NUMERAL = re.compile(r"-?(?:0|[1-9]\d{0,17})(?:\.\d+)?(?:[eE][-+]?\d{1,2})?", re.ASCII)

OBJECTS = ("object", "object as text")
ARRAYS = ("array", "array as text")
NUMBERS = ("number", "number as text")
TEXTS = ("text", "error", "number as text", "object as text", "array as text")

_KINDS = {type(None): "null", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_LONGEST_PHRASE = 240
_LONGEST_SEQUENCE = 8
_HUGE = 1e300
_is_data = re.compile(r"\d{3}|^\d+$|\d[-:/.]\d|[@/]|^(?=.*\d)[A-Z\d_-]{4,}$|.{65}|\[[a-z_]+[#:]", re.S).search
_is_id_name = re.compile(r"(?i:(?:^|[\W_])(?:ids?|uuid|number|no|zip|phone|code))$|[a-z]I[dD]s?$").search
_WORD_WITH_DIGITS = re.compile(r"\S*\d\S*")
_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")


def read(value: Any, is_whole: bool = False) -> tuple[str, Any]:
    """A value's kind and its content. Bare digits inside a record are taken for an id, not a quantity."""
    if not isinstance(value, str):
        is_extreme = isinstance(value, int | float) and value and not 1 / _HUGE < abs(value) < _HUGE
        return "hidden" if is_extreme else _KINDS.get(type(value), "hidden"), value
    content = parse_embedded(value)
    if content is not value:
        return f"{_KINDS[type(content)]} as text", content
    if "[" in value and (markers.ANY.fullmatch(value) or (value[0] in "[{" and markers.ANY.search(value))):
        return "hidden", value
    if is_whole and ERROR_OPENING.match(value):
        return "error", value
    if NUMERAL.fullmatch(value) and (is_whole or not value.isdigit()):
        return "number as text", float(value)
    return "text", value


def without_cut(container: Any) -> tuple[Any, bool]:
    """A list or object without the marker that ends it, and whether it had one."""
    last = next(reversed(container), None)
    if not (isinstance(last, str) and markers.CUT.fullmatch(last)):
        return container, False
    return container[:-1] if isinstance(container, list) else dict(list(container.items())[:-1]), True


def is_data(key: str) -> bool:
    """Whether a key looks like an id, a date or an address, and not like the name of a field."""
    return _is_data(key) is not None


def is_keyed_by_data(value: dict[str, Any]) -> bool:
    return 2 * sum(map(is_data, value)) > len(value)


def names_an_id(path: str) -> bool:
    return _is_id_name(path.removesuffix("[*]")) is not None


def number_traits(number: float) -> Iterator[str]:
    if number <= 0:
        yield "negative" if number else "zero"
    if number != int(number):
        yield "fraction"
        if not math.isclose(number, round(number, 2), rel_tol=1e-9):
            yield "fine fraction"


def size_class(number: float) -> int:
    """Which order of magnitude. Those too extreme for a tally to hold share the outermost classes."""
    return max(-20, min(20, math.floor(math.log10(abs(number)))))


def format_of(text: str) -> str:
    """``2024-05-20`` is ``9-9-9``, and ``card_1a2b`` is ``a_a``."""
    return _LETTERS_AND_DIGITS.sub(lambda run: "9" if run[0].isdigit() else "a", text[:64])


def phrase(text: str) -> tuple[str, list[float]]:
    """A short sentence as its fixed wording and the numbers in it."""
    numbers = [number for _, number in numbers_in(text)] if len(text) <= _LONGEST_PHRASE else []
    if not 0 < len(numbers) <= _LONGEST_SEQUENCE or max(map(abs, numbers)) >= _HUGE:
        return "", []
    return _WORD_WITH_DIGITS.sub("*", text), numbers


def sequence_of(items: list[Any]) -> tuple[str, ...]:
    """A short list by the names of its items: each one itself, or the first text in it."""
    if not 1 < len(items) <= _LONGEST_SEQUENCE:
        return ()
    firsts = [
        next((part for part in item.values() if isinstance(part, str)), None)
        if isinstance(item, dict)
        else item
        for item in items
    ]
    names = tuple(name[:64] for name in firsts if isinstance(name, str))
    return names if len(names) == len(items) else ()


def directions(items: list[Any]) -> Iterator[tuple[str, str]]:
    """For the items ("") or each of their fields: "ascending", "descending" or "unsorted"."""
    if len(items) < 3:
        return
    columns = {"": items}
    if all(isinstance(item, dict) for item in items):
        columns = {key: [item.get(key) for item in items] for key in itertools.islice(items[0], 12)}
    for key, column in columns.items():
        kinds = set(map(type, column))
        if (kinds <= {int, float} or kinds == {str}) and len(set(column)) > 1:
            ordered = sorted(column)
            is_descending = column == ordered[::-1]
            yield key, "ascending" if column == ordered else "descending" if is_descending else "unsorted"


def key_sets(members: Any) -> list[frozenset[str]]:
    """The keys of each record among a list's items or a map's values."""
    return [frozenset(member) for member in members if isinstance(member, dict)]
