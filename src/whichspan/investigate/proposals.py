"""Turns the shape of a tool's values into contracts that all of those values would have passed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

from whichspan.investigate import sizes, traits
from whichspan.investigate.shape import Shape
from whichspan.investigate.tally import Count, total
from whichspan.investigate.traits import ARRAYS, NUMBERS, OBJECTS, TEXTS
from whichspan.values import markers
from whichspan.values.paths import EVERY, extend_path, parse_path

LEAST_MARGIN, MOST_MARGIN = 3, 20  # a bound is this many times beyond what was seen

_WELL_KNOWN = 30  # the weight of calls from which a tool's own values are enough
_NEVER_EMPTY = 12  # and from which a list that was never empty is expected not to be
_SELDOM = 0.05
_MAX_VARIANTS = 4
_SMALL_COUNT = 10
_WELL_ABOVE_ONE = 3
_DOUBT = "Check this one"
_LARGEST_TOML_INTEGER = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Proposal:
    table: dict[str, Any]  # the keys of a [[contract]]
    evidence: list[str]  # sentences

    @property
    def is_doubtful(self) -> bool:
        return any(sentence.startswith(_DOUBT) for sentence in self.evidence)


@dataclass(frozen=True, slots=True)
class Proposer:
    tool: str
    min_calls: int
    error_text: str | None  # matches the sentences with which the tool reports a failure
    may_be_text: bool  # what was recorded as data may really have been text that holds it

    def propose(
        self, path: str, shape: Shape, wider: Shape, optional: bool = False, depth: int = 0
    ) -> Iterator[Proposal]:
        """``wider`` adds the values of tools that return the same record."""
        kinds = set(shape.kinds) - ({"error"} if self.error_text else set())
        kinds -= {"hidden"}
        is_often_hidden = shape.kinds.of("hidden").calls > _SELDOM * shape.seen.calls
        if is_often_hidden or not kinds or wider.seen.calls < self.min_calls:
            return
        # A rarely used tool has not yet shown all that its record can hold.
        known = shape if shape.seen.weight >= _WELL_KNOWN else wider
        present = kinds - {"null"}
        rules: dict[str, Any] = {}
        evidence = [f"{_calls(shape)}:"]
        if present and present <= set(NUMBERS) and len(present) == 1:
            self._number(path, shape, known, rules, evidence, depth)
        elif present and present <= set(OBJECTS):
            self._object(shape, known, rules, evidence, depth)
        elif present and present <= set(ARRAYS):
            self._array(shape, known, rules, evidence, depth)
        # The types of every nested text would bury the rest.
        elif present and _nesting(path) <= 1 and (depth or not self.may_be_text):
            types = _types(present)
            rules["type"] = types
            evidence.append(f"always of type {types if isinstance(types, str) else ' or '.join(types)}.")
        optional = optional or "null" in known.kinds
        if rules:
            rules |= {"optional": True} if optional else {}
            rules |= {"unless_text": self.error_text} if self.error_text else {}
            table = {"tool": self.tool, "path": path, **rules, "on_violation": "mark"}
            yield Proposal(table, [" ".join(evidence[:2]), *evidence[2:]])

        optional = optional or "cut" in shape.traits or not _is_one_container(present)
        required = _required(shape, known)
        for key, field in shape.fields.items():
            if _is_plain(key):
                below = extend_path(path, key)
                is_optional = optional or key not in required
                yield from self.propose(below, field, wider.fields.get(key, field), is_optional, depth + 1)
        # `[*]` would reach into a record's fields too.
        if shape.members and not shape.fields:
            below = extend_path(path, EVERY)
            yield from self.propose(below, shape.members, wider.members or shape.members, optional, depth + 1)

    def _number(
        self, path: str, shape: Shape, known: Shape, rules: dict[str, Any], evidence: list[str], depth: int
    ) -> None:
        is_whole = "float" not in known.traits
        if traits.names_an_id(path):
            if "number" in shape.kinds:
                rules |= {"type": "integer" if is_whole else "number"}
                rules |= {} if "negative" in known.traits else {"min": 0}
                evidence.append("always a number. It looks like an id, so its size is left open.")
            return
        low, high = _bounds(known, is_whole)
        smallest = total(known.tallies["sizes"].values()).low
        is_well_above_one = _WELL_ABOVE_ONE <= smallest < math.inf
        seen = f"{'always' if shape.seen.low == shape.seen.high else 'from'} {_span(shape.seen)}."
        if "number as text" in shape.kinds:
            if known.traits.of("fine fraction", "odd spelling").calls or high is None or not 1 <= high < 1e15:
                rules["matches"] = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
            else:
                sign = "-?" if low < 0 else ""
                digits = len(str(int(high)))
                number = rf"\d{{1,{digits}}}(\.\d+)?"
                if is_well_above_one:
                    number = rf"([1-9]\d{{0,{digits - 1}}}(\.\d+)?|0(\.0+)?)"
                rules["matches"] = f"^{sign}{number}$"
            evidence.append(f"a number written as text, {seen}")
            return
        rules |= {"type": "integer"} if is_whole else {}
        rules |= {"min": low} if high is None else {"min": low, "max": high}
        evidence.append(f"{'whole numbers' if is_whole else 'numbers'} {seen}")
        if not is_whole and low <= 0 and is_well_above_one:
            # The range has to take in zero, and with it the inverse of every value.
            rules["schema"] = {"not": {"exclusiveMinimum": 0, "exclusiveMaximum": 0.5}}
            evidence.append(f"None but zero was smaller in size than {smallest:,.10g}.")
        if len(groups := sizes.groups(shape.tallies["sizes"].values())) > 1:
            apart = " and ".join(_span(group) for group in groups[:3])
            evidence.append(f"{_DOUBT}: the sizes lie far apart ({apart}).")
        if depth == 0 and self.may_be_text:
            evidence.append("Read from another tracer: drop this one if the tool returns the number as text.")

    def _object(
        self, shape: Shape, known: Shape, rules: dict[str, Any], evidence: list[str], depth: int
    ) -> None:
        required = [key for key in _required(shape, known) if _is_plain(key)]
        if required:
            rules["required"] = required
            evidence.append("always an object with these keys.")
            if variants := _variants(known, required):
                rules["schema"] = {"anyOf": [{"required": variant} for variant in variants]}
                evidence.append("Each also had one of these groups of keys.")
        elif depth and set(shape.kinds) - {"null"} == {"object"}:
            rules["type"] = "object"
            evidence.append("always an object, whose keys vary.")

    def _array(
        self, shape: Shape, known: Shape, rules: dict[str, Any], evidence: list[str], depth: int
    ) -> None:
        may_be_text = "array as text" in shape.kinds or (depth == 0 and self.may_be_text)
        never_empty = "empty" not in known.traits and known.seen.weight >= _NEVER_EMPTY
        # A schema looks inside text that holds JSON, where `type` would see only text.
        schema = ({"type": "array"} if may_be_text else {}) | ({"minItems": 1} if never_empty else {})
        rules |= ({} if may_be_text else {"type": "array"}) | ({"schema": schema} if schema else {})
        evidence.append("always a list" + (", and never empty." if never_empty else "."))


def _calls(shape: Shape) -> str:
    return f"{shape.values:,} value{'s' * (shape.values != 1)}"


def _span(numbers: Count) -> str:
    return " to ".join(dict.fromkeys(f"{bound:,.10g}" for bound in (numbers.low, numbers.high)))


def _nesting(path: str) -> int:
    """How many records lie around a place."""
    return sum(part is not EVERY for part in parse_path(path).parts)


def _required(shape: Shape, known: Shape) -> list[str]:
    everywhere = set(known.required())
    return [key for key in shape.required() if key in everywhere]


def _is_plain(key: str) -> bool:
    return not traits.is_data(key) and not markers.holds_marker(key)


def _is_one_container(kinds: set[str]) -> bool:
    return kinds <= set(OBJECTS) or kinds <= set(ARRAYS)


def _types(kinds: set[str]) -> str | list[str]:
    names = sorted({"string" if kind in TEXTS else kind for kind in kinds})
    return names[0] if len(names) == 1 else names


def _variants(shape: Shape, required: list[str]) -> list[list[str]]:
    """For a record that comes in a few forms, such as a card or a voucher: the further keys of each."""
    known = shape.tallies["keys"]
    if known.overflowed or known.rarities() or "cut" in shape.traits:
        return []
    further = {frozenset(keys).difference(required) for keys in known}
    least = sorted(sorted(keys) for keys in further if not any(other < keys for other in further))
    is_usable = 1 < len(least) <= _MAX_VARIANTS and all(_is_plain(key) for keys in least for key in keys)
    return least if is_usable else []


def _bounds(shape: Shape, is_whole: bool) -> tuple[float, float | None]:
    """The margin grows with the spread of what was seen, and shrinks with the amount of it."""
    if not shape.tallies["sizes"]:
        return 0, None
    seen = total(shape.tallies["sizes"].values())
    weight = shape.seen.weight
    margin = LEAST_MARGIN * 10 ** min(sizes.spread(seen) / math.sqrt(weight + 1) / 2, 1) * (1 + 2 / weight)
    margin = min(margin, MOST_MARGIN)
    is_count = is_whole and seen.low < _SMALL_COUNT
    far = _round(max(seen.high * margin, 5 * _SMALL_COUNT * is_count), ROUND_CEILING)
    may_be_zero = "zero" in shape.traits or is_count or (is_whole and sizes.spread(seen) > 1)
    near = 0 if may_be_zero else _round(seen.low / margin, ROUND_FLOOR)
    if shape.seen.low >= 0:
        return near, far
    return -far, -near if shape.seen.high <= 0 else far


def _round(bound: float, direction: str) -> float:
    """To one digit, outwards."""
    rounded = Context(prec=1, rounding=direction).create_decimal(Decimal(repr(bound)))
    return int(rounded) if 1 <= rounded <= _LARGEST_TOML_INTEGER else float(rounded)
