"""Compares a recorded value with today's, when parts of either were hidden or cut."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from whichspan.investigate.differences import Difference, differences, spell
from whichspan.replay.langchain_messages import without_fresh_parts
from whichspan.values import markers
from whichspan.values.paths import parse_embedded

_SHOWN = 120
_CONTEXT = 30
_PLACES_TRIED = 20  # for the end of each masked stretch, which keeps the work linear
_SOMEONE = markers.pseudonym("someone", "0" * markers.PSEUDONYM_DIGITS)
_CLEAR = re.compile(r"[^\[]{1,100}")


def shared_start(first: Sequence[Any], second: Sequence[Any]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))


def in_words(difference: Difference) -> str:
    """Of two long texts, the stretch where they first differ."""
    path, before, after, change = difference
    if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > _SHOWN:
        start = max(shared_start(before, after) - _CONTEXT, 0)
        before, after = ("…" * (start > 0) + text[start:] for text in (before, after))
    return (
        f"{path}{' reordered' * (change == 'reordered')}: {spell(before, _SHOWN)} -> {spell(after, _SHOWN)}"
    )


class Comparison:
    """A hidden part agrees with anything, and ``unseen`` then says that the agreement is not proven.

    Pseudonyms tell people apart, unless ``is_foreign`` says that one was made with another hash key.
    """

    def __init__(self, is_foreign: Callable[[str], bool] = lambda _: False) -> None:
        self.unseen = False
        self._is_foreign = is_foreign

    def differences(self, before: Any, after: Any, path: str = "result") -> list[Difference]:
        before, after = without_fresh_parts(before), without_fresh_parts(after)
        return list(differences(before, self._reconciled(before, after), path))

    def _reconciled(self, before: Any, after: Any) -> Any:
        """``after``, with each part that may be the same as before spelled as it was then."""
        if isinstance(before, dict) and isinstance(after, dict):
            return self._reconciled_object(before, after)
        if isinstance(before, list) and isinstance(after, list):
            if before and _is(markers.CUT, before[-1]):
                self.unseen = True
                after = [*after[: len(before) - 1], before[-1]]
            return [*map(self._reconciled, before, after), *after[len(before) :]]
        if isinstance(before, str) and isinstance(after, str):
            if self._texts_agree(before, after):
                return before
            old, new = parse_embedded(before), parse_embedded(after)
            if not isinstance(old, str) and type(old) is type(new) and not self.differences(old, new):
                return before
        elif _is(markers.ANY, before) or _is(markers.ANY, after):
            self.unseen = True
            return before
        return after

    def _reconciled_object(self, before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
        if before and _is(markers.CUT, last := next(reversed(before))):
            self.unseen = True
            after = {key: after[key] for key in before if key in after} | {last: None}
        elif before.keys() != after.keys() and self._reconciled(list(before), list(after)) == list(before):
            after = dict(zip(before, after.values(), strict=True))  # the keys themselves were hidden
        return {
            key: self._reconciled(before[key], item) if key in before else item for key, item in after.items()
        }

    def _texts_agree(self, before: str, after: str) -> bool:
        if before == after:
            self.unseen = self.unseen or "[redacted:" in before
            return True
        # What a run hides depends on what it has seen, so either side may show what the other hid.
        after = markers.PSEUDONYM.sub(
            lambda found: _SOMEONE if self._is_foreign(found[0]) else found[0], after
        )
        agree = _fits(before, after) or _fits(after, before)
        self.unseen |= agree
        return agree


def _is(marker: Any, value: Any) -> bool:
    return isinstance(value, str) and marker.fullmatch(value) is not None


def _fits(pattern: str, text: str) -> bool:
    """Whether the text reads as the pattern does.

    A pseudonym stands for itself or for a short stretch in the clear, and any other marker for anything.
    """
    first, *literals = markers.ANY.split(pattern)
    if not literals or not text.startswith(first) or not text.endswith(literals[-1]):
        return False
    reached = {len(first)}
    for marker, literal in zip(markers.ANY.findall(pattern), literals, strict=True):
        if markers.PSEUDONYM.fullmatch(marker):
            ends = {end for start in reached for end in _ends_of_person(marker, text, start)}
        else:
            places = re.compile(re.escape(literal)).finditer(text, min(reached))
            ends = {found.start() for found in itertools.islice(places, _PLACES_TRIED)}
            ends.add(max(len(text) - len(literal), min(reached)))
        reached = {end + len(literal) for end in ends if text.startswith(literal, end)}
        if not reached:
            return False
    return len(text) in reached


def _ends_of_person(marker: str, text: str, start: int) -> Iterable[int]:
    if other := markers.PSEUDONYM.match(text, start):
        return [other.end()] if other[0] in (marker, _SOMEONE) or marker == _SOMEONE else []
    clear = _CLEAR.match(text, start)
    return range(start + 1, clear.end() + 1) if clear else []
