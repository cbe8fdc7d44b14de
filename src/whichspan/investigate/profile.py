"""How each tool and step behaves over many calls. Memory does not grow with their number."""

from collections import Counter
from typing import Any

from whichspan.investigate.shape import Room, Shape
from whichspan.investigate.tally import Sighting
from whichspan.runs.model import Step
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode

MAX_NAMES = 500
REPEAT_WEIGHT = 0.25  # the same call again is some evidence, but less than a new one

_MAX_REMEMBERED = 20_000
_FEWEST_SHARED_KEYS = 3
_SHARED_KEYS = 0.7


def has_values(step: Step) -> bool:
    """Whether it is a function's call, as opposed to a model's or another library's span."""
    return step.kind in ("tool", "step", "run")


class Profile:
    def __init__(self, *, in_detail: bool = False) -> None:
        self.shapes: dict[tuple[str, str], Shape] = {}  # by name, and "arguments" or "result"
        self.calls: Counter[str] = Counter()
        self.is_full = False
        self._in_detail = in_detail
        self._known: set[int] = set()

    def add(self, name: str, values: list[tuple[str, Any]]) -> None:
        """One call, as (root, value) pairs. A generator may give a "result" for each of its items."""
        if name not in self.calls and len(self.calls) >= MAX_NAMES:
            self.is_full = True
            return
        self.calls[name] += 1
        for root, value in values:
            if value is MISSING:
                continue
            identity = hash((name, root, encode(value)))
            call = Sighting(REPEAT_WEIGHT if identity in self._known else 1.0)
            if len(self._known) < _MAX_REMEMBERED:
                self._known.add(identity)
            if (name, root) not in self.shapes:
                self.shapes[name, root] = Shape(Room(in_detail=self._in_detail))
            self.shapes[name, root].add(value, call)

    def settle(self) -> None:
        for shape in self.shapes.values():
            shape.settle()

    def with_relatives(self, name: str, result: Shape) -> Shape | None:
        """A tool's results together with those of any other tools that return the same record."""
        keys = result.record_keys()
        relatives = [
            shape
            for (other, root), shape in self.shapes.items()
            if root == "result" and other != name and _is_same_record(result, keys, shape)
        ]
        if not relatives:
            return None
        pooled = Shape(Room())
        for shape in filter(None, (self.shapes.get((name, "result")), *relatives)):
            pooled.merge(shape)
        return pooled


def _is_same_record(result: Shape, keys: frozenset[str], other: Shape) -> bool:
    theirs = other.record_keys()
    shared = len(keys & theirs)
    return (
        _depth_of_record(result) == _depth_of_record(other)
        and shared >= _FEWEST_SHARED_KEYS
        and shared >= _SHARED_KEYS * len(keys | theirs)
    )


def _depth_of_record(shape: Shape) -> int:
    return 0 if shape.fields or not shape.members else 1 + _depth_of_record(shape.members)
