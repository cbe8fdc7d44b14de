"""A summary of all the values that were seen at one place, such as ``result.items[*].price``."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from whichspan.investigate import traits
from whichspan.investigate.tally import Count, Sighting, Tally
from whichspan.investigate.traits import ARRAYS, NUMBERS, OBJECTS

MAX_DEPTH = 12
MAX_FIELDS = 200  # an object with more is a map
MAX_PLACES = 1_000  # in one tool's arguments or result

_MAX_PHRASES = 8
_SHORT_TEXT = 40
_FEWEST_MAP_KEYS = 10


@dataclass(slots=True)
class Room:
    """Shared by the places of one value, so that no data can make their number grow for ever."""

    places: int = MAX_PLACES
    in_detail: bool = False  # also count what only `why` looks at


class Shape:
    """``tallies`` has "kinds", "traits", "sizes" and "keys", and more when counted in detail."""

    def __init__(self, room: Room) -> None:
        room.places -= 1
        self.room = room
        self.seen = Count()  # its low and high are those of the numbers
        self.values = 0
        self.records = 0  # whole objects with named fields
        self.tallies: defaultdict[str, Tally] = defaultdict(Tally)
        self.fields: dict[str, Shape] = {}
        self.members: Shape | None = None  # a list's items, or a map's values
        self.phrases: dict[tuple[str, int], Shape] = {}  # the numbers in sentences, by wording and position
        self.is_map = False

    @property
    def kinds(self) -> Tally:
        return self.tallies["kinds"]

    @property
    def traits(self) -> Tally:
        return self.tallies["traits"]

    def required(self) -> list[str]:
        return [key for key, field in self.fields.items() if field.values >= self.records > 0]

    def add(self, value: Any, call: Sighting, depth: int = 0) -> None:
        kind, content = traits.read(value, depth == 0)
        self.values += 1
        call.before = self.seen.weight
        self.seen.add(call)
        of_kind = self.tallies["kinds"].add(kind, call)
        call.before = of_kind.weight - call.weight  # a trait is one of its kind's values
        if kind in NUMBERS:
            self._add_number(content, call)
            if kind != "number" and ("e" in value.lower() or (value[0] == "-" and not content)):
                self.traits.add("odd spelling", call)
        elif kind == "text":
            self._add_text(content, call)
        elif depth < MAX_DEPTH and (kind in OBJECTS or kind in ARRAYS):
            content, was_cut = traits.without_cut(content)
            if was_cut:
                self.traits.add("cut", call)
            elif not content:
                self.traits.add("empty", call)
            if kind in ARRAYS:
                self._add_list(content, call, depth, was_cut)
            elif self.is_map or traits.is_keyed_by_data(content):
                self._add_map(content, call, depth)
            else:
                self._add_record(content, call, depth, was_cut)

    def settle(self) -> None:
        """Once all is counted: an object whose keys come and go is a map, whatever they look like."""
        varied = len(self.fields) >= _FEWEST_MAP_KEYS and all(
            2 * field.values < self.records for field in self.fields.values()
        )
        if varied or "map" in self.traits:
            self._become_map()
        for part in self._parts():
            part.settle()

    def merge(self, other: "Shape") -> None:
        self.seen.merge(other.seen)
        self.values += other.values
        self.records += other.records
        self.is_map |= other.is_map
        for name, tally in other.tallies.items():
            self.tallies[name].merge(tally)
        for key, field in other.fields.items():
            (self.fields.get(key) or self.fields.setdefault(key, Shape(self.room))).merge(field)
        for slot, number in other.phrases.items():
            (self.phrases.get(slot) or self.phrases.setdefault(slot, Shape(self.room))).merge(number)
        if other.members:
            self.members = self.members or Shape(self.room)
            self.members.merge(other.members)

    def record_keys(self) -> frozenset[str]:
        """The keys that the outermost record always has, looking through lists."""
        return frozenset(self.required()) or (self.members.record_keys() if self.members else frozenset())

    def _parts(self) -> Iterator["Shape"]:
        yield from self.fields.values()
        if self.members:
            yield self.members

    def _add_number(self, number: float, call: Sighting) -> None:
        self.seen.cover(number)
        if type(number) is float:
            self.traits.add("float", call)
        for trait in traits.number_traits(number):
            self.traits.add(trait, call)
        if number:
            self.tallies["sizes"].add(traits.size_class(number), call).cover(abs(number))

    def _add_text(self, text: str, call: Sighting) -> None:
        if not text:
            self.traits.add("empty", call)
        if not self.room.in_detail:
            return
        self.tallies["texts"].add(text[:_SHORT_TEXT], call)
        if not self.tallies["formats"].overflowed:
            self.tallies["formats"].add(traits.format_of(text), call)
        wording, numbers = traits.phrase(text) if " " in text else ("", [])
        for position, number in enumerate(numbers):
            slot = wording, position
            if slot not in self.phrases and len(self.phrases) < _MAX_PHRASES and self.room.places > 0:
                self.phrases[slot] = Shape(self.room)
            if slot in self.phrases:
                self.phrases[slot].add(number, call, 1)

    def _add_list(self, items: list[Any], call: Sighting, depth: int, was_cut: bool) -> None:
        if self.room.in_detail and not was_cut:
            self.tallies["lengths"].add(len(items), call)
            call.before = 0  # only some lists have the traits that follow, so a late start proves nothing
            if sequence := traits.sequence_of(items):
                self.tallies["sequences"].add(sequence, call)
            for direction in traits.directions(items):
                self.tallies["directions"].add(direction, call)
        self._add_members(items, call, depth)

    def _add_map(self, entries: dict[str, Any], call: Sighting, depth: int) -> None:
        self.traits.add("map", call)
        if self.room.in_detail:
            for key in entries:
                self.tallies["key formats"].add(traits.format_of(key), call)
        self._add_members(entries.values(), call, depth)

    def _add_members(self, members: Iterable[Any], call: Sighting, depth: int) -> None:
        if self.room.in_detail and len(keys := traits.key_sets(members)) > 1:
            call.before = 0
            self.traits.add("alike" if len(set(keys)) == 1 else "unlike", call)
        for member in members:
            if self.members is None:
                if self.room.places <= 0:
                    return
                self.members = Shape(self.room)
            self.members.add(member, call, depth + 1)

    def _add_record(self, record: dict[str, Any], call: Sighting, depth: int, was_cut: bool) -> None:
        self.records += 1
        if not was_cut and len(record) <= MAX_FIELDS:
            self.tallies["keys"].add(tuple(record), call)
        for key, item in record.items():
            field = self.fields.get(key)
            if field is None:
                if self.room.places <= 0:
                    continue
                field = self.fields[key] = Shape(self.room)
            field.add(item, call, depth + 1)
        if len(self.fields) > MAX_FIELDS:
            self._become_map()

    def _become_map(self) -> None:
        self.is_map = True
        self.members = self.members or Shape(self.room)
        for field in self.fields.values():
            self.members.merge(field)
        self.room.places += len(self.fields)
        self.fields, self.records = {}, 0
        self.tallies.pop("keys", None)
