"""Follows values through a run: which earlier step supplied each thing that a step used."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from whichspan.investigate.find_targets import Target
from whichspan.investigate.profile import has_values
from whichspan.investigate.traits import NUMERAL
from whichspan.runs.model import Run, Step
from whichspan.runs.numbers import numbers_in
from whichspan.values import markers
from whichspan.values.paths import MISSING, extend_path, leaves, parse_embedded

MAX_LEAVES = 20_000  # of one value

Atom = str | float

_WORD = re.compile(rf"{markers.ANY.pattern}|\w+(?:[-./@:]\w+)*")
_PARTS = re.compile(r"\w+")
_LONGEST_ATOM = 200


class Place(NamedTuple):
    step: Step
    path: str
    value: Any
    is_given: bool = False  # by the caller or the user, and not worked out in this run


@dataclass(frozen=True, slots=True)
class Link:
    source: Place
    use: Place
    through: Step | None = None  # the model call that wrote it out on the way
    rounded: bool = False


def in_time_order(run: Run) -> list[tuple[Step, str]]:
    """Each step twice: with "arguments" as it starts, and with "result" as it ends."""
    moments = []
    for position, (depth, step) in enumerate(run.walk()):
        start = step.start_ns
        moments.append(((start, 1, position, 0), step, "arguments"))
        # Where clocks are coarse, an end precedes the next start, and a callee ends before its caller.
        end = (step.end_ns, 0, -depth, position) if step.end_ns > start else (start, 1, position, 1)
        moments.append((end, step, "result"))
    return [(step, root) for _, step, root in sorted(moments, key=lambda moment: moment[0])]


def is_within(path: str, outer: str) -> bool:
    return path.startswith(outer) and path[len(outer) : len(outer) + 1] in ("", ".", "[")


class Flow:
    def __init__(self, run: Run) -> None:
        self.links: dict[Step, list[Link]] = {}  # by the step that used the value
        self.unsourced: dict[Step, list[Place]] = {}  # arguments that nothing before them had held
        self.authors: dict[tuple[Step, str], Step] = {}  # the model call that made up such an argument
        self.moments = in_time_order(run)
        self._places: list[Place] = []
        self._rounded: dict[Atom, Place] = {}
        self._latest: dict[tuple[Atom, bool], Place] = {}  # by whether a model wrote it
        self._read: set[str] = set()
        self._passed_before: set[str] = set()
        for step in run.history:
            self._offer(step, list(_leaves("arguments.messages", step.result)), is_given=True)
        for step, root in self.moments:
            if step.model and root == "arguments":
                self._offer(step, self._newly_told(step), is_given=True)
            elif (step.model or has_values(step)) and (value := getattr(step, root)) is not MISSING:
                found = _written(step) if step.model else list(_leaves(root, value))
                self._link(step, root, found)
                is_input = step.kind == "run" or not step.parent
                if root == "result" or is_input:
                    self._offer(step, found, is_given=root == "arguments")
                else:
                    self._places += (Place(step, path, value) for path, value in found)

    def places_of(self, target: Target) -> list[Place]:
        """Everywhere that a value turned up, in order."""
        return [
            place
            for place in self._places
            if not isinstance(place.value, list | dict) and next(target.matches(place.value), None)
        ]

    def _newly_told(self, step: Step) -> list[tuple[str, Any]]:
        """What a request says that no earlier one did. Tools' results are left to the tools' own steps."""
        assert step.model
        parts = [*step.model.system, *(part for m in step.model.input_messages for part in m["parts"])]
        texts = dict.fromkeys(text for part in parts if isinstance(text := part.get("content"), str))
        new = [text for text in texts if text not in self._read]
        self._read.update(new)
        return [("arguments.messages", text) for text in new]

    def _link(self, step: Step, root: str, found: list[tuple[str, Any]]) -> None:
        links = self.links.setdefault(step, [])
        for path, value in found:
            use, before = Place(step, path, value), len(links)
            if step.model and isinstance(value, str):
                self._read.add(value)
            for atom in _atoms(value):
                link = self._trace(atom, use)
                # A result is explained by the step's own arguments, or else by the calls that it made.
                if link and (root == "arguments" or step.model or step in link.source.step.ancestors()):
                    links.append(link)
            if root == "arguments" and step.kind == "tool":
                mine = links[before:]
                authors = [
                    link.source for link in mine if link.source.step.model and not link.source.is_given
                ]
                is_new = value not in self._passed_before if isinstance(value, str) else True
                if len(authors) == len(mine) and is_new and not self._is_made_of_known_words(value):
                    self.unsourced.setdefault(step, []).append(use)
                    if authors:
                        self.authors[step, path] = authors[0].step
                if isinstance(value, str):
                    self._passed_before.add(value)

    def _trace(self, atom: Atom, use: Place) -> Link | None:
        exact, written = self._latest.get((atom, False)), self._latest.get((atom, True))
        source = exact or self._rounded.get(atom) or written
        if source is None or source.step is use.step or not (_is_telling(atom) or _may_be(source, use)):
            return None
        through = written.step if written and written.step.end_ns >= source.step.end_ns else None
        is_rounded = exact is None and source is not written
        return Link(source, use, None if through is source.step else through, is_rounded)

    def _is_made_of_known_words(self, value: Any) -> bool:
        if not isinstance(value, str):
            return False
        spellings = (_WORD.findall(text) for text in (value.casefold(), value.casefold().replace("_", " ")))
        return any(words and all((word, False) in self._latest for word in words) for words in spellings)

    def _offer(self, step: Step, found: list[tuple[str, Any]], is_given: bool) -> None:
        by_model = bool(step.model) and not is_given
        for path, value in found:
            place = Place(step, path, value, is_given)
            self._places.append(place)
            for atom in _atoms(value, every_word=True):
                self._latest[atom, by_model] = place
                if isinstance(atom, float) and not by_model and not atom.is_integer():
                    self._rounded.update(dict.fromkeys(_roundings(atom), place))


def _written(step: Step) -> list[tuple[str, Any]]:
    assert step.model
    asked = [leaf for call in step.model.tool_calls for leaf in _leaves("result", call.get("arguments"))]
    texts = [("result", part.get("content")) for m in step.model.output_messages for part in m["parts"]]
    return [("result", value) for _, value in (*texts, *asked) if isinstance(value, str | int | float)]


def _leaves(root: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The scalars, and also the empty containers near the top."""
    top = parse_embedded(value)
    if top in ([], {}):
        yield root, top
    elif isinstance(top, dict):
        yield from ((extend_path(root, key), item) for key, item in top.items() if item in ([], {}))
    yield from itertools.islice(leaves(root, top), MAX_LEAVES)


def _atoms(value: Any, every_word: bool = False) -> list[Atom]:
    """What can be recognised again: a scalar itself, and the numbers and ids in a text."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return [f"\0{value}"]
    if not isinstance(value, str):
        return [float(value) if abs(value) < 2**53 else str(value)]
    if NUMERAL.fullmatch(value):
        return [float(value), value] if len(value) < 16 else [value]
    text = value.casefold()
    words = [w for w in _WORD.findall(text) if every_word or not (w.isalpha() or NUMERAL.fullmatch(w))]
    if every_word:  # an id is often lifted out of an address or a longer id
        words += [part for word in words if word[0] != "[" for part in _PARTS.findall(word)]
    numbers = [float(number) for _, number in numbers_in(value) if abs(number) < 2**53]
    atoms: list[Atom] = [text[:_LONGEST_ATOM], *numbers, *words]
    hidden = "[" in text
    return [
        atom
        for atom in dict.fromkeys(atoms)
        if not (
            hidden and isinstance(atom, str) and (markers.MASK.fullmatch(atom) or markers.CUT.fullmatch(atom))
        )
    ]


def _roundings(number: float) -> Iterator[float]:
    for decimals in range(7):
        rounded = round(number, decimals)
        if rounded != number and abs(rounded) * 10**decimals >= 10:  # two digits are left
            yield rounded


def _is_telling(atom: Atom) -> bool:
    """Whether meeting it twice is unlikely to be chance."""
    if isinstance(atom, str):
        return len(atom) >= 3 and atom[0] != "\0"
    return abs(atom) >= 10 or not atom.is_integer()


def _may_be(source: Place, use: Place) -> bool:
    """A common value is linked only if it is a whole result, or keeps its name."""
    return source.path == "result" or source.path.rpartition(".")[2] == use.path.rpartition(".")[2]
