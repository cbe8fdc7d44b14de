"""What is odd about one value, beside the values that the same place held in other calls."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from whichspan.investigate import sizes, traits
from whichspan.investigate.chance import Prior, chance
from whichspan.investigate.differences import spell
from whichspan.investigate.shape import MAX_DEPTH, Shape
from whichspan.investigate.tally import Count, Tally, total
from whichspan.investigate.traits import ARRAYS, NUMBERS, OBJECTS
from whichspan.values import markers
from whichspan.values.paths import extend_path

MAX_MEMBERS = 10_000  # of one list or map

PRIORS = {
    "magnitude": Prior(2, shared=0.02),
    "type": Prior(0.02, shared=0.04),
    "renamed key": Prior(0.01, shared=0.04),
    "missing key": Prior(0.04),
    "unlike the rest": Prior(0.1),
    "key format": Prior(0.2),
    "negative": Prior(0.1),
    "fraction": Prior(0.1),
    "fine fraction": Prior(0.3),
    "zero": Prior(0.5),
    "empty": Prior(0.2),
    "fewer items": Prior(0.3),
    "order": Prior(0.1),
    "swapped": Prior(0.05),
    "format": Prior(1),
    "null": Prior(0.3),
    "error": Prior(1),
}
_NUMBER_WORDS = {
    "negative": "never negative",
    "zero": "never zero",
    "fraction": "a whole number",
    "fine fraction": "given to two decimals at most",
}
_KIND_WORDS = {
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "an object",
    "error": "an error message",
    "number as text": "a number as text",
    "array as text": "a list as JSON text",
    "object as text": "an object as JSON text",
}
_SMALL_COUNT = 12
_LEAST_DISTANCE = {False: 0.4, True: 1.0}  # in powers of ten, for a result and for an argument


@dataclass(frozen=True, slots=True)
class Oddity:
    kind: str
    path: str
    value: Any
    chance: float  # that a healthy call would show it
    evidence: str  # a clause, such as "in 14 other calls it is a number"


class Comparison:
    """``trusted`` says that the other calls are known to be good."""

    def __init__(self, trusted: bool) -> None:
        self._trusted = trusted

    def oddities(self, value: Any, shape: Shape, path: str, depth: int = 0) -> Iterator[Oddity]:
        kind, content = traits.read(value, depth == 0)
        if kind == "hidden":
            return
        yield from self._kind(kind, value, shape, path, depth)
        if kind in NUMBERS and shape.kinds.of(*NUMBERS).calls:
            yield from self._number(content, value, shape, path)
        elif kind == "text" and "text" in shape.kinds:
            yield from self._text(content, shape, path)
        elif depth < MAX_DEPTH and kind in OBJECTS + ARRAYS:
            like = shape.kinds.of(*(OBJECTS if kind in OBJECTS else ARRAYS))
            content, was_cut = traits.without_cut(content)
            if like.calls and not (content or was_cut):
                yield self._odd("empty", path, content, shape.traits.of("empty"), like, "it is not empty")
            if like.calls and content:
                if not was_cut:
                    yield from self._container(content, shape, path, like)
                yield from self._inside(content, shape, path, depth)

    def _odd(
        self, kind: str, path: str, value: Any, alike: Count, others: Count, usual: str, novel: float = 0
    ) -> Oddity:
        """``novel`` is added to the prior, for a place where new things keep turning up."""
        prior = PRIORS[kind]._replace(unseen=PRIORS[kind].unseen + novel)
        evidence = f"in {_other_calls(others.calls - alike.calls)} {usual}{_shared(alike)}"
        return Oddity(kind, path, value, chance(prior, alike, others, self._trusted), evidence)

    def _kind(self, kind: str, value: Any, shape: Shape, path: str, depth: int) -> Iterator[Oddity]:
        # Tracers disagree on whether a whole result that is text gets decoded.
        same = (kind, f"{kind} as text") if depth == 0 else (kind,)
        alike = shape.kinds.of(*same)
        rivals = [other for other in shape.kinds if other not in (*same, "error", "hidden")]
        if not rivals:
            return
        usual = max(rivals, key=lambda other: shape.kinds[other].weight)
        is_prose = usual == "text" and kind in traits.TEXTS
        name = kind if kind in ("null", "error") else "null" if usual == "null" or is_prose else "type"
        others = total([alike, shape.kinds.of(*rivals)]) if "hidden" in shape.kinds else shape.seen
        yield self._odd(name, path, value, alike, others, f"it is {_KIND_WORDS.get(usual, usual)}")

    def _number(
        self, number: float, value: Any, shape: Shape, path: str, subject: str = "it"
    ) -> Iterator[Oddity]:
        numbers = shape.kinds.of(*NUMBERS)
        for trait in traits.number_traits(number):
            if trait == "zero" and shape.seen.low < shape.seen.high / 5:
                continue  # counts and amounts that vary so much do reach it
            wording = f"{subject} is {_NUMBER_WORDS[trait]}"
            yield self._odd(trait, path, value, shape.traits.of(trait), numbers, wording)
        groups = sizes.groups(shape.tallies["sizes"].values())
        is_small_count = "fraction" not in shape.traits and max(abs(number), shape.seen.high) <= _SMALL_COUNT
        if not (number and groups) or (is_small_count and number == int(number)):
            return
        size = abs(number)
        nearest = min(groups, key=lambda group: sizes.distance(size, group))
        main = max(groups, key=lambda group: (group is not nearest, group.calls))
        prior, beyond = PRIORS["magnitude"], sizes.distance(size, nearest)
        found = []
        # Amounts that vary widely trail off towards zero, so a small one has to be further out.
        if beyond >= _LEAST_DISTANCE[path.startswith("arguments")] + sizes.spread(nearest) * (
            0.5 if size < nearest.low else 0.1
        ):
            # Few or widely spread values say little about where the next one will lie.
            scale = 0.15 + 0.2 * sizes.spread(nearest) + 0.6 / math.sqrt(nearest.weight)
            unseen = max(prior.unseen * 10 ** (-beyond / scale), 0.001)
            found.append((chance(Prior(unseen), Count(), numbers, self._trusted), nearest, Count()))
        if nearest is not main and sizes.distance(size, main) > max(sizes.spread(main), beyond):
            found.append((chance(prior, nearest, total(groups), self._trusted), main, nearest))
        for likelihood, usual, alike in found:
            calls = numbers.calls - alike.calls if len(groups) <= 1 + bool(alike.calls) else usual.calls
            what = f"the size of {subject}" if "negative" in shape.traits else subject
            evidence = f"in {_other_calls(min(calls, numbers.calls))} {what} {_range_in_words(usual)}"
            evidence += " or is 0" * ("zero" in shape.traits)
            evidence += _shared(alike) + _inversion(number, usual)
            yield Oddity("magnitude", path, value, likelihood, evidence)

    def _text(self, text: str, shape: Shape, path: str) -> Iterator[Oddity]:
        texts, formats = shape.kinds["text"], shape.tallies["formats"]
        if not text:
            yield self._odd("empty", path, text, shape.traits.of("empty"), texts, "it is not empty", 0.5)
        elif len(formats) == 1 and " " not in (usual := formats.commonest()) and usual.startswith("9"):
            example = spell(shape.tallies["texts"].commonest())
            if traits.format_of(text) != usual and not markers.ANY.search(text):
                yield self._odd("format", path, text, Count(), texts, f"it is written like {example}")
        wording, numbers = traits.phrase(text) if path.startswith("result") else ("", [])
        for position, number in enumerate(numbers):
            if slot := shape.phrases.get((wording, position)):
                subject = "the number in it" if len(numbers) == 1 else f"its number {number:,.10g}"
                found = self._number(number, text, slot, path, subject)
                yield from (odd for odd in found if odd.kind in ("magnitude", "negative"))

    def _container(self, content: Any, shape: Shape, path: str, like: Count) -> Iterator[Oddity]:
        if isinstance(content, list):
            yield from self._list(content, shape, path, like)
        elif shape.is_map:
            formats = shape.tallies["key formats"]
            for key in itertools.islice(content, MAX_MEMBERS if formats and not formats.overflowed else 0):
                if traits.format_of(key) not in formats:
                    usual = f"no key is written like {spell(key)}"
                    yield self._odd("key format", path, content, Count(), like, usual, formats.rarities())
        else:
            yield from self._keys(content, shape, path, like)
            yield from self._swapped(content, shape, path, like)
            return
        keys = Counter(traits.key_sets(content if isinstance(content, list) else content.values()))
        if len(keys) > 1 and "alike" in shape.traits:
            others = shape.traits.of("alike", "unlike")
            odd_keys = spell(sorted(frozenset.union(*keys) - frozenset.intersection(*keys)))
            usual = f"all its items have the same keys, but here only some have {odd_keys}"
            yield self._odd("unlike the rest", path, content, shape.traits.of("unlike"), others, usual)

    def _list(self, items: list[Any], shape: Shape, path: str, like: Count) -> Iterator[Oddity]:
        lengths, sequences = shape.tallies["lengths"], shape.tallies["sequences"]
        if lengths and len(items) < (usual := lengths.commonest()) and set(lengths) <= {usual, len(items)}:
            wording = f"it has {usual} items, not {len(items)}"
            yield self._odd("fewer items", path, items, lengths.of(len(items)), like, wording)
        if sequence := traits.sequence_of(items):
            yield from self._order(sequence, items, sequences, path, like)
        directions = shape.tallies["directions"]
        for key, direction in traits.directions(items):
            for usual in {"ascending", "descending"} - {direction}:
                if (key, usual) in directions:
                    others = total(count for (field, _), count in directions.items() if field == key)
                    rest = total(
                        c for entry, c in directions.items() if entry[0] == key and entry[1] != usual
                    )
                    wording = f"it is in {usual} order" + (f" of {spell(key)}" if key else "")
                    yield self._odd("order", path, items, rest, others, wording, 0.2)

    def _order(
        self, sequence: tuple[str, ...], value: Any, known: Tally, path: str, like: Count
    ) -> Iterator[Oddity]:
        same = {other: count for other, count in known.items() if sorted(other) == sorted(sequence)}
        rivals = [other for other in same if other != sequence]
        # An order is a habit only where the same members keep coming back.
        if len(rivals) == 1 and 2 * total(same.values()).calls > like.calls:
            usual = f"the order is {spell(rivals[0])}, not {spell(sequence)}"
            yield self._odd("order", path, value, same.get(sequence, Count()), total(same.values()), usual)

    def _keys(self, record: dict[str, Any], shape: Shape, path: str, like: Count) -> Iterator[Oddity]:
        known, keys = shape.tallies["keys"], set(record)
        if not known or markers.holds_marker(list(record)):
            return
        if path.startswith("result"):
            yield from self._order(tuple(record), record, known, path, like)
        alike = total(count for other, count in known.items() if keys == set(other))
        novel = 0.0
        if alike.calls:
            fuller = (other for other in known if not keys.issuperset(other))
            usual = max(fuller, key=lambda other: known[other].weight, default=())
            missing, added = [key for key in usual if key not in keys], sorted(keys.difference(usual))
        else:
            missing = [key for key in shape.required() if key not in keys]
            added = [key for key in record if key not in shape.fields]
            if not missing and not known.overflowed and (added or not any(map(keys.issuperset, known))):
                nearest = min(known, key=lambda other: (len(keys ^ set(other)), -known[other].weight))
                missing, novel = [key for key in nearest if key not in keys], known.rarities() + 0.05
        if not missing:
            return
        lacking = ", ".join(map(spell, missing[:4]))
        if len(missing) == len(added) == 1:
            wording = f"the key {spell(added[0])} is called {lacking}"
            yield self._odd("renamed key", path, record, alike, like, wording, novel)
        else:
            is_error = any(traits.ERROR_OPENING.match(key) for key in added)
            wording = f"it has {lacking}, which is missing here"
            yield self._odd("error" if is_error else "missing key", path, record, alike, like, wording, novel)

    def _swapped(self, record: dict[str, Any], shape: Shape, path: str, like: Count) -> Iterator[Oddity]:
        """Two fields that each hold what only the other one ever held."""
        known = {key: shape.fields[key].tallies["texts"] for key in record if key in shape.fields}
        strays = [
            key
            for key, texts in known.items()
            if isinstance(record[key], str) and texts and not texts.overflowed and record[key] not in texts
        ]
        for first, second in itertools.combinations(strays, 2):
            apart = known[first].keys().isdisjoint(known[second])
            if apart and record[first] in known[second] and record[second] in known[first]:
                novel = min(known[first].rarities(), known[second].rarities())
                wording = f"the values of {spell(first)} and {spell(second)} are the other way round"
                yield self._odd("swapped", path, record, Count(), like, wording, novel)

    def _inside(self, content: Any, shape: Shape, path: str, depth: int) -> Iterator[Oddity]:
        by_field = isinstance(content, dict) and not shape.is_map
        members = content.items() if isinstance(content, dict) else enumerate(content)
        for part, item in itertools.islice(members, MAX_MEMBERS):
            if below := shape.fields.get(part) if by_field else shape.members:  # type: ignore[arg-type]
                yield from self.oddities(item, below, extend_path(path, part), depth + 1)


def _other_calls(calls: int) -> str:
    return "1 other call" if calls == 1 else f"{calls:,} other calls"


def _shared(alike: Count) -> str:
    return f" ({alike.calls:,} more may share the fault)" if alike.calls else ""


def _range_in_words(usual: Count) -> str:
    low, high = (f"{bound:,.10g}" for bound in (usual.low, usual.high))
    return f"is {low}" if low == high else f"lies between {low} and {high}"


def _inversion(number: float, usual: Count) -> str:
    fits = sizes.spread(usual) < 1 and sizes.distance(1 / abs(number), usual) < 0.2
    return f". Its inverse, {1 / number:,.4g}, would fit" if fits else ""
