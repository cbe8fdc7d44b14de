"""Makes the marker for a hidden value, and tells the run's memory about the value."""

from collections.abc import Callable
from typing import Any

import msgspec

from whichspan.redaction import personal
from whichspan.redaction.fields import LOCALITY
from whichspan.redaction.index import Reach
from whichspan.redaction.key import HashKey
from whichspan.redaction.memory import Memory
from whichspan.redaction.shapes import compiled
from whichspan.redaction.words import COMMON, word_set
from whichspan.values import markers
from whichspan.values.paths import leaves

# In an object that is masked whole, these say what kind of thing it is, and turn up everywhere.
_DESCRIPTIVE_KEYS = word_set("type kind scheme scope scopes provider region method token_type domain path")
_NAME_PART = r"[^\W_][\w'\u2019\u0300-\u036f\u0900-\u0dff-]*(?<!['-])"


def scalar_text(value: Any) -> str | None:
    """The text of a string or a number; None for anything else."""
    kind = type(value)
    if kind is str:
        return value  # type: ignore[no-any-return]
    if kind is msgspec.Raw:
        return bytes(value).decode()
    return str(value) if kind is int or kind is float else None


def pseudonym(key: HashKey, kind: str, normal: str) -> str:
    return markers.pseudonym(kind, key.digest(b"\0" + normal.encode("utf-8", "surrogatepass")))


def name_pseudonym(text: str, of_part: Callable[[str], str]) -> str:
    """Word by word, so that "Mia Li" reads the same whether it came as one field, as two, or in prose."""
    return of_part(text) if text.isalpha() else compiled(_NAME_PART).sub(lambda part: of_part(part[0]), text)


class Hider:
    """Serves one value. The run's memory is made only when there is something to put in it."""

    __slots__ = ("_kept", "_key", "_made", "_remember", "masked", "memory")

    def __init__(
        self, key: HashKey, kept: frozenset[str], memory: Memory | None, remember: Callable[[], Memory]
    ):
        self._key = key
        self._kept = kept
        self._remember = remember
        self._made = {} if memory is None else memory.markers
        self.memory = memory
        self.masked: list[Any] = []  # values that were masked whole

    def hide(self, rule: str, text: str) -> str:
        """What to show in place of ``text``."""
        marker = self._made.get((rule, text))
        if marker is None:
            marker = self._made[rule, text] = self._hide(rule, text)
        return marker

    def mask_whole(self, rule: str, value: Any) -> str:
        marker = markers.mask(rule)
        if type(value) is str and markers.MASK.fullmatch(value):
            return value
        self.masked.append(value)
        for path, leaf in leaves("", value):
            if (text := scalar_text(leaf)) and path.rpartition(".")[2] not in _DESCRIPTIVE_KEYS:
                self._learn_secret(rule, text, marker)
        return marker

    def _hide(self, rule: str, text: str) -> str:
        if (self._kept and text.lower() in self._kept) or (
            "[" in text and not markers.ANY.sub("", text).strip(" ,.")
        ):
            return text
        if rule == personal.NAME:
            return self._hide_name(text)
        if rule not in personal.KINDS and rule != LOCALITY:
            marker = markers.mask(rule)
            self._learn_secret(rule, text, marker)
            return marker
        kind = personal.ADDRESS if rule == LOCALITY else rule
        normal = personal.normal_form(kind, text)
        marker = pseudonym(self._key, kind, normal)
        if rule == LOCALITY:
            self._memory().learn(text, marker, Reach.BESIDE)
        elif kind != personal.EMAIL or "." not in normal.rpartition("@")[2]:  # its shape finds the others
            self._memory().learn_personal(kind, text.strip(), normal, marker)
            if kind == personal.ADDRESS and "," in text:
                street = text.partition(",")[0].strip()
                if " " in street and not street.replace(" ", "").isalpha():
                    self.hide(kind, street)
        return marker

    def _hide_name(self, text: str) -> str:
        if "[" not in text:
            return name_pseudonym(text, self._hide_name_part)
        pieces = compiled(f"({markers.ANY.pattern})").split(text)
        pieces[::2] = [name_pseudonym(piece, self._hide_name_part) for piece in pieces[::2]]
        return "".join(pieces)

    def _hide_name_part(self, part: str) -> str:
        normal = personal.normal_form(personal.NAME, part)
        marker = pseudonym(self._key, personal.NAME, normal)
        is_plain = normal in COMMON or len(part) < 2 or part.isdecimal()
        self._memory().learn(part, marker, Reach.BESIDE if is_plain else Reach.CAPITALISED)
        return marker

    def _learn_secret(self, rule: str, text: str, marker: str) -> None:
        if (len(text) < 4 and text.isascii()) or text.lower() in self._kept:
            return
        memory = self._memory()
        memory.learn_masked(text, marker)
        # The part that matters also travels without its scheme, or its cookie's name.
        if rule == "cookie":
            for value in compiled(r"=([^\s;]{12,})").findall(text):
                memory.learn_masked(value, marker)
        elif scheme := compiled(r"(?i:bearer|basic|token|bot|apikey) +").match(text):
            memory.learn_masked(text[scheme.end() :], marker)

    def _memory(self) -> Memory:
        if self.memory is None:
            self.memory = self._remember()
            self._made = self.memory.markers
        return self.memory
