"""Compares a recorded value with today's, when parts of either were hidden or cut."""

import os
from collections.abc import Callable
from typing import Any

from whichspan.investigate.differences import Difference, differences, spell
from whichspan.values import markers
from whichspan.values.paths import parse_embedded

_SHOWN = 120
_CONTEXT = 30


def in_words(difference: Difference) -> str:
    """Of two long texts, the stretch where they first differ."""
    path, before, after, change = difference
    if isinstance(before, str) and isinstance(after, str) and max(len(before), len(after)) > _SHOWN:
        start = max(len(os.path.commonprefix([before, after])) - _CONTEXT, 0)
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
        old, new = markers.PSEUDONYM.findall(before), markers.PSEUDONYM.findall(after)
        if markers.PSEUDONYM.split(before) == markers.PSEUDONYM.split(after):
            agree = all(a == b or self._is_foreign(b) for a, b in zip(old, new, strict=True))
        else:
            # What a run hides depends on what it has seen, so either side may show what the other hid.
            is_other = any(each not in old and not self._is_foreign(each) for each in new)
            agree = (_fits(before, after) and not (is_other and not markers.CUT.search(before))) or (
                _fits(after, before) and set(old) <= set(new)
            )
        self.unseen |= agree
        return agree


def _is(marker: Any, value: Any) -> bool:
    return isinstance(value, str) and marker.fullmatch(value) is not None


def _fits(pattern: str, text: str) -> bool:
    """Whether the text reads as the pattern does, if each marker may stand for anything."""
    first, *rest = markers.ANY.split(pattern)
    if not rest or not text.startswith(first):
        return False
    position = len(first)
    for literal in rest[:-1]:
        position = text.find(literal, position)
        if position < 0:
            return False
        position += len(literal)
    return text.endswith(rest[-1], position)
