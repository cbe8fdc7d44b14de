"""Where a target is within one recorded value."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from whichspan.investigate.find_targets import SAME, Target
from whichspan.values.paths import MISSING, extend_path, parse_embedded
from whichspan.values.snapshot import encode

# A key like this names a field. Any other, such as "EUR" or "card_1234", is data.
_is_field_name = re.compile(r"[a-z_][A-Za-z_]*\d?").fullmatch


class Place(NamedTuple):
    path: str  # below the value, so "" or such as ".items[0]"
    value: Any  # the scalar there
    written: str  # the part of it that matched
    identity: Hashable


class Places:
    """Remembers the texts that it has been through, as each model request repeats the ones before it."""

    def __init__(self, target: Target) -> None:
        self._matches = target.matches
        self._name_parts = target.name_parts
        self._known: dict[str, list[Place]] = {}

    def within(self, value: Any) -> list[Place]:
        try:
            return self._within(value)
        except RecursionError:  # another tracer's value, nested hundreds deep, must not end the whole search
            return self._in_scalar(value if isinstance(value, str) else encode(value).decode())

    def _within(self, value: Any) -> list[Place]:
        if isinstance(value, str):
            if value not in self._known:
                inner = parse_embedded(value)
                self._known[value] = self._in_scalar(value) if inner is value else self._within(inner)
            return self._known[value]
        if isinstance(value, dict):
            return list(self._in_object(value))
        if isinstance(value, list):
            return [
                place._replace(path=f"[{index}]{place.path}")
                for index, item in enumerate(value)
                for place in self._within(item)
            ]
        return [] if value is MISSING else self._in_scalar(value)

    def _in_object(self, members: dict[str, Any]) -> Iterator[Place]:
        if self._name_parts and all(part in members.values() for part in self._name_parts):
            first = next(key for key, item in members.items() if item == self._name_parts[0])
            yield Place(extend_path("", first), members[first], members[first], SAME)
        for key, item in members.items():
            places = self._within(item)
            if not places and not _is_field_name(key):
                places = self._in_scalar(key)
            for place in places:
                yield place._replace(path=extend_path("", key) + place.path)

    def _in_scalar(self, scalar: Any) -> list[Place]:
        distinct = {identity: written for written, identity in self._matches(scalar)}
        return [Place("", scalar, written, identity) for identity, written in distinct.items()]
