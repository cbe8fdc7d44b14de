"""Notices a tool result unlike any before it in this process: a wrong value that no contract names."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from whichspan.values.paths import parse_embedded
from whichspan.values.snapshot import decode

FIRST_FEW = 3  # sightings for which something still counts as new
MAX_LOOKED_AT_BYTES = 16_384
MAX_NODES = 48
MAX_KEY_SETS = 6  # more at one place, and it is a map keyed by id, which would look new for ever
MAX_FEATURES = 2000
MAX_TOOLS = 1000
# Runs beyond the budget for a change in a steady tool, which matters more than the others' noise.
RESERVE = 20
STEADY_CALLS = 50

Place = tuple[str, ...]
Feature = tuple[Place, str, Any]  # where, which aspect, and how it looked

_TYPE_BY_FIRST_BYTE = {b"{": dict, b"[": list, b'"': str}


class Budget:
    """A burst of runs to keep, refilled by a share of all that go by."""

    def __init__(self, burst: int, share: float) -> None:
        self._burst, self._share = burst, share
        self.left = float(burst)

    def earn(self) -> None:
        if self.left < self._burst:
            self.left += self._share


class _Tool:
    def __init__(self) -> None:
        self.sightings: dict[Feature, int] = {}
        self.key_sets: dict[Place, set[frozenset[str]]] = {}
        self.steady_calls = 0
        self.budget = Budget(burst=15, share=0.005)  # so that one varied tool cannot spend everyone's

    def news(self, data: bytes) -> str | None:
        """The aspect in which this result is new, if any. The first result sets the baseline."""
        is_first = not self.sightings
        news = None
        for feature in self._features(data):
            seen = self.sightings.get(feature, 0)
            if seen < FIRST_FEW and (seen or len(self.sightings) < MAX_FEATURES):
                self.sightings[feature] = FIRST_FEW if is_first else seen + 1
                news = news or feature[1]
        return None if is_first else news

    def _features(self, data: bytes) -> Iterator[Feature]:
        if len(data) > MAX_LOOKED_AT_BYTES:
            yield (), "type", _TYPE_BY_FIRST_BYTE.get(data[:1])
            return
        pending: list[tuple[Place, Any]] = [((), decode(data))]
        for place, value in pending:
            kind = type(value)
            if kind is float or kind is int:
                yield place, "type", float
                yield place, "sign", (value > 0) - (value < 0)
                if value:
                    yield place, "magnitude", math.floor(math.log10(abs(value)))
                continue
            value = parse_embedded(value)
            yield place, "type", type(value)
            room = max(MAX_NODES - len(pending), 0)
            if isinstance(value, list):
                yield place, "length", bool(value)
                pending += [((*place, "*"), item) for item in value[: min(room, 3)]]
            elif isinstance(value, dict) and self._is_keyed_by_id(place, value):
                pending += [((*place, "*"), item) for item in itertools.islice(value.values(), min(room, 3))]
            elif isinstance(value, dict):
                yield place, "set of keys", frozenset(value)
                pending += [((*place, key), item) for key, item in itertools.islice(value.items(), room)]

    def _is_keyed_by_id(self, place: Place, value: dict[str, Any]) -> bool:
        if place not in self.key_sets and len(self.key_sets) >= MAX_FEATURES:
            return True
        key_sets = self.key_sets.setdefault(place, set())
        if len(key_sets) <= MAX_KEY_SETS:
            key_sets.add(frozenset(value))
        return len(key_sets) > MAX_KEY_SETS


class Novelty:
    """Threads share it without a lock: a lost count changes only which spare run is kept."""

    def __init__(self) -> None:
        self._tools: dict[str, _Tool] = {}
        self.budget = Budget(burst=50, share=0.01)  # earned once a run

    def reason(self, name: str, result: bytes, *, already_kept: bool) -> str | None:
        """Why this result's run should be kept, if it should. The reason quotes nothing of the value."""
        tool = self._tools.get(name)
        if tool is None:
            if len(self._tools) >= MAX_TOOLS:
                return None
            tool = self._tools[name] = _Tool()
        tool.budget.earn()
        aspect = tool.news(result)
        was_steady, tool.steady_calls = (
            tool.steady_calls >= STEADY_CALLS,
            0 if aspect else tool.steady_calls + 1,
        )
        floor = -RESERVE if was_steady else 0
        if aspect is None or already_kept or tool.budget.left < 1 or self.budget.left < floor + 1:
            return None
        tool.budget.left -= 1
        self.budget.left -= 1
        return f"unusual: {name} returned a new {aspect}"
