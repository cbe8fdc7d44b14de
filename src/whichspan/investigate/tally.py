"""Counts of what calls showed, in bounded memory."""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

MAX_ENTRIES = 48


@dataclass(slots=True)
class Sighting:
    """One call, as it is being counted. A repeat of an earlier call weighs less than a new one."""

    weight: float
    before: float = 0.0  # the weight of the earlier calls that reached the place being counted


@dataclass(slots=True)
class Count:
    """The calls that showed one thing, each counted once however often it did."""

    calls: int = 0
    weight: float = 0.0
    before: float = math.inf  # how much had been seen when this first turned up
    low: float = math.inf
    high: float = -math.inf
    last: Sighting | None = None

    def add(self, call: Sighting) -> None:
        if self.last is not call:
            self.last = call
            if not self.calls:
                self.before = call.before
            self.calls += 1
            self.weight += call.weight

    def cover(self, number: float) -> None:
        if number < self.low:
            self.low = number
        if number > self.high:
            self.high = number

    def merge(self, other: "Count") -> None:
        self.calls += other.calls
        self.weight += other.weight
        self.before = min(self.before, other.before)
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)


def total(counts: Iterable[Count]) -> Count:
    summed = Count()
    for count in counts:
        summed.merge(count)
    return summed


class Tally(dict[Any, Count]):
    """Once full it takes no new entries, and then proves nothing about what it lacks."""

    overflowed = False

    def add(self, entry: Hashable, call: Sighting) -> Count:
        count = self.get(entry) or self._new(entry)
        count.add(call)
        return count

    def of(self, *entries: Hashable) -> Count:
        return total(self[entry] for entry in entries if entry in self)

    def merge(self, other: "Tally") -> None:
        self.overflowed |= other.overflowed
        for entry, count in other.items():
            (self.get(entry) or self._new(entry)).merge(count)

    def commonest(self) -> Any:
        return max(self, key=lambda entry: self[entry].weight)

    def rarities(self) -> int:
        """Entries that hardly recur. Their share estimates how often the next is new (Good-Turing)."""
        return sum(count.weight < 2 for count in self.values()) if len(self) > 1 else 0

    def _new(self, entry: Hashable) -> Count:
        if len(self) >= MAX_ENTRIES:
            self.overflowed = True
            return Count()
        return self.setdefault(entry, Count())
