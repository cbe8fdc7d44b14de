"""Hides what ``[redact.paths]`` names."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from whichspan.redaction.embedded import Embedded, may_be_json
from whichspan.redaction.hiding import Hider
from whichspan.values.paths import EVERY, Part, Special, ValuePath, parse_path

_ENVELOPES = {"arguments": ("kwargs", "inputs"), "result": ("output",)}


class Paths:
    """The paths that apply to one tool or step. Falsy if there are none."""

    def __init__(self, entries: Iterable[tuple[str, str]], matched: set[tuple[str, str]]) -> None:
        self._entries = [(entry, parse_path(entry[1])) for entry in entries]
        self._matched = matched
        self.roots = frozenset(path.root for _, path in self._entries)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def through_envelopes(self) -> "Paths":
        """The same, and also inside the objects that other tracers put around arguments and results."""
        return self._also(lambda path: [(envelope, *path.parts) for envelope in _ENVELOPES[path.root]])

    def through_items(self) -> "Paths":
        """For the list of a generator's items, where ``result.notes`` means each item's."""
        return self._also(lambda path: [(EVERY, *path.parts)] if path.root == "result" else [])

    def for_one_item(self) -> "Paths":
        """For one of a generator's items, which ``result[*].notes`` reaches as well."""
        return self._also(
            lambda path: [path.parts[1:]] if path.root == "result" and path.parts[:1] == (EVERY,) else []
        )

    def _also(self, spellings: Callable[[ValuePath], list[tuple[Part, ...]]]) -> "Paths":
        wider = Paths((), self._matched)
        wider.roots = self.roots
        wider._entries = self._entries + [
            (entry, replace(path, parts=parts)) for entry, path in self._entries for parts in spellings(path)
        ]
        return wider

    def hide(self, holder: list[Any], root: str, hider: Hider) -> bool:
        """Mask what the paths reach in ``holder[0]``, and say whether there was anything."""
        changed = False
        # The deepest first: a path inside an object that is already masked would seem to match nothing.
        for entry, path in sorted(self._entries, key=lambda entry: -len(entry[1].parts)):
            if path.root == root and _hide(holder, 0, path.parts, hider):
                self._matched.add(entry)
                changed = True
        return changed


def _hide(node: Any, place: Any, parts: tuple[Part, ...], hider: Hider) -> bool:
    value = node[place]
    if not parts:
        node[place] = hider.mask_whole("path", value)
        return True
    if type(value) is str and may_be_json(value) and (embedded := Embedded.open(node, place)):
        found = _hide(embedded.holder, 0, parts, hider)
        embedded.close()
        return found
    return sum(_hide(value, member, parts[1:], hider) for member in _members(value, parts[0])) > 0


def _members(value: Any, part: Part) -> Iterable[Any]:
    if type(value) is dict:
        return list(value) if isinstance(part, Special) else {str(part)} & value.keys()
    if type(value) is not list:
        return ()
    if isinstance(part, Special):
        return range(len(value))
    return [part] if isinstance(part, int) and -len(value) <= part < len(value) else ()
