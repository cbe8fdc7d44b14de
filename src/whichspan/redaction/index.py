"""Finds values that a run has hidden when they turn up again in later text.

Values are indexed by one word each, so learning one costs no compilation, and a search costs the same for
ten values as for ten thousand.
"""

import enum
import re
from collections.abc import Iterable, Iterator
from typing import Any

from whichspan.redaction import personal
from whichspan.redaction.shapes import compiled

Replacement = tuple[int, int, str]  # start, end, marker

_FEW = 6  # below this, searching for each word is quicker than splitting the text into words
_MAX_GLUED = 16
_CROWDED = 16
_BACKSLASH = ord("\\")
_YEAR = (-1, 0)  # in place of an offset and a length: any spelling of a date may stand around this word

# Lower case, with a space for all but ASCII letters and digits.
_FLAT = bytes(ord(chr(byte).lower()) if bytes([byte]).isalnum() else 32 for byte in range(256))
_after_escapes = re.compile(rb"\\[bfnrt]([A-Za-z0-9]+)").findall
_words = re.compile(rb"\S+").finditer


class Reach(enum.IntEnum):
    """Where a value is hidden when it turns up again."""

    BESIDE = 0  # only next to another hidden value: the May of "May Li", the city after a street
    CAPITALISED = 1  # as a word with a capital, or next to another hidden value
    WORD = 2  # as whole words, in any case
    ANYWHERE = 3  # also inside a longer word


class Index:
    def __init__(self) -> None:
        # Each entry ends with the time at which it was last hidden, counted in values.
        self.known: dict[str, tuple[str, Reach, int]] = {}  # by lower-case text
        self.dates: dict[str, tuple[str, int]] = {}
        self.fractions: dict[float, tuple[str, int]] = {}
        self._time = 0
        self.has_numbers = False
        self.characters = 0
        # Where a value lies around its word: (offset, length).
        self._by_word: dict[bytes, tuple[tuple[int, int], ...]] = {}
        self._by_character: dict[str, tuple[tuple[int, int], ...]] = {}  # for values with no ASCII word
        self._has_marks_only = False  # a password such as "#$%&!?"
        self._glued: tuple[bytes, ...] = ()
        self._fraction_digits: set[bytes] = set()

    def __len__(self) -> int:
        return len(self.known) + len(self.dates) + len(self.fractions)

    def add_text(self, text: str, marker: str, reach: Reach) -> bool:
        """Whether this is news."""
        lower = text.lower()
        self._time += 1
        if (old := self.known.get(lower)) is not None:
            # A mask outranks a pseudonym, which would still show which values are equal.
            outranks = "#" in old[0] and "#" not in marker
            self.known[lower] = marker if outranks else old[0], max(reach, old[1]), self._time
            return outranks or reach > old[1]
        self.known[lower] = marker, reach, self._time
        self.characters += len(text)
        if text.isalnum() and text.isascii():
            word, offset = lower.encode(), 0
            self.has_numbers = self.has_numbers or text.isdecimal()
        else:
            flat = text.encode("ascii", "replace").translate(_FLAT)
            words = flat.split() or [b""]
            word = max(words, key=len)
            if not word or (len(word) < 3 and not text.isascii()):
                self._add_by_character(text)
                return True
            if len(self._by_word.get(word, ())) > _CROWDED:
                word = words[0]
            offset = flat.find(word)
        self._place(word, (offset, len(text)))
        if reach is Reach.ANYWHERE and len(word) >= 6:
            self._glued = (word, *self._glued[: _MAX_GLUED - 1])
        return True

    def _add_by_character(self, text: str) -> None:
        offset = next((index for index, character in enumerate(text) if not character.isascii()), 0)
        self._has_marks_only = self._has_marks_only or text.isascii()
        character, place = text[offset].lower(), (offset, len(text))
        if place not in (places := self._by_character.get(character, ())):
            self._by_character[character] = (*places, place)

    def add_date(self, iso: str, marker: str) -> bool:
        is_new = iso not in self.dates
        self._time += 1
        self.dates[iso] = marker, self._time
        self._place(iso[:4].encode(), _YEAR)
        return is_new

    def add_fraction(self, number: float, marker: str) -> bool:
        is_new = number not in self.fractions
        self._time += 1
        self.fractions[number] = marker, self._time
        self._fraction_digits.add(significant_digits(number).encode())
        self.has_numbers = True
        return is_new

    def newest(self, values: int, characters: int) -> "Index":
        """A smaller copy. Masks have a share of their own, so that names never push out a password."""
        index = Index()
        texts = sorted(self.known.items(), key=_time_of, reverse=True)
        kept = []
        for masked in (True, False):
            room = characters // 2
            for entry in [entry for entry in texts if ("#" not in entry[1][0]) == masked][: values * 3 // 8]:
                if len(entry[0]) <= room:
                    room -= len(entry[0])
                    kept.append(entry)
        for text, (marker, reach, _) in sorted(kept, key=_time_of):
            index.add_text(text, marker, reach)
        for iso, (marker, _) in sorted(self.dates.items(), key=_time_of)[-values // 8 :]:
            index.add_date(iso, marker)
        for number, (marker, _) in sorted(self.fractions.items(), key=_time_of)[-values // 8 :]:
            index.add_fraction(number, marker)
        return index

    def _place(self, word: bytes, place: tuple[int, int]) -> None:
        if place not in (places := self._by_word.get(word, ())):
            self._by_word[word] = (*places, place)

    def may_be_in(self, data: bytes) -> bool:
        """False if nothing known is in this JSON, at any depth of escaping. ``\\u`` escapes are not read."""
        if self.fractions and self._may_hold_fraction(data):
            return True
        if self._by_character and (self._has_marks_only or not data.isascii()):
            return True
        if not self._by_word:
            return False
        if _BACKSLASH in data:  # the n of "\n" may or may not belong to the word after it
            data = b" ".join([data, *_after_escapes(data)])
        return bool(self._words_in(data.translate(_FLAT)))

    def _may_hold_fraction(self, data: bytes) -> bool:
        if len(self._fraction_digits) > 4 * _FEW:
            return True
        return any(map(data.translate(None, b".,").__contains__, tuple(self._fraction_digits)))

    def _words_in(self, flat: bytes) -> set[bytes]:
        by_word = self._by_word
        if len(flat) > 200 and len(by_word) < _FEW and not any(map(flat.__contains__, tuple(by_word))):
            return set()
        found = by_word.keys() & flat.split()
        if self._glued:
            found.update(filter(flat.__contains__, self._glued))
        return found

    def find(self, text: str) -> list[Replacement]:
        data = text.encode("ascii", "replace")  # a byte for each character, so that positions agree
        sure: list[Replacement] = []
        unsure: list[Replacement] = []
        for position, places in self._candidates(text, data):
            for offset, length in places:
                if offset < 0:
                    sure.extend(self._dates_around(text, position))
                    continue
                start = position - offset
                found = text[start : start + length] if start >= 0 else ""
                if (entry := self.known.get(found.lower())) is None or len(found) < length:
                    continue
                marker, reach, _ = entry
                if reach is Reach.ANYWHERE:
                    sure.append((start, start + length, marker))
                elif end := _end_of_whole(text, start, start + length):
                    is_sure = reach is Reach.WORD or (reach is Reach.CAPITALISED and not found.islower())
                    (sure if is_sure else unsure).append((start, end, marker))
        if self.fractions and self._may_hold_fraction(data):
            sure.extend(self._fractions_in(text))
        return sure + _with_a_neighbour(text, unsure, sure) if unsure else sure

    def _candidates(self, text: str, data: bytes) -> Iterator[tuple[int, Iterable[tuple[int, int]]]]:
        flat = data.translate(_FLAT)
        words = self._words_in(flat)
        if len(words) > 4 * _FEW:
            for match in _words(flat):
                if match[0] in words:
                    yield match.start(), self._by_word[match[0]]
            words.intersection_update(self._glued)
        for word in words:
            position = flat.find(word)
            while position >= 0:
                yield position, self._by_word[word]
                position = flat.find(word, position + len(word))
        if self._by_character and (self._has_marks_only or not text.isascii()):
            for wide in compiled(r"[^\sA-Za-z0-9]" if self._has_marks_only else r"[^\0-\x7f]").finditer(text):
                if places := self._by_character.get(wide[0].lower()):
                    yield wide.start(), places

    def _dates_around(self, text: str, year: int) -> Iterator[Replacement]:
        for match in compiled(personal.DATE).finditer(text, max(year - 20, 0), year + 11):
            if match.start() <= year < match.end():
                for iso in personal.date_readings(match[0]):
                    if entry := self.dates.get(iso):
                        yield match.start(), match.end(), entry[0]

    def _fractions_in(self, text: str) -> Iterator[Replacement]:
        number = r"(?:\d{1,3}(?:,\d{3}){1,6}(?=\.\d)|\d++)(?:\.\d++)*+(?:[eE][-+]?\d++)?|\.\d++"
        for match in compiled(number).finditer(text):
            if match[0].count(".") > 1:  # a version
                continue
            if entry := self.fractions.get(float(match[0].replace(",", ""))):
                yield match.start(), match.end(), entry[0]
            elif "," in match[0]:  # or it was the last of a list with no spaces
                start = text.rindex(",", *match.span()) + 1
                if entry := self.fractions.get(float(text[start : match.end()])):
                    yield start, match.end(), entry[0]


def _time_of(entry: tuple[object, tuple[Any, ...]]) -> int:
    return int(entry[1][-1])


def significant_digits(number: float) -> str:
    return repr(number).partition("e")[0].replace(".", "").strip("-0")


def _end_of_whole(text: str, start: int, end: int) -> int:
    """Where the value ends if it is not part of a longer word or number, else 0."""
    before, after = text[start - 1 : start], text[end : end + 1]
    if _joins(before) and _joins(text[start]):
        return 0
    if text[start].isdecimal() and before == "." and text[start - 2 : start - 1].isdecimal():
        return 0
    if text[end - 1].isdecimal() and (decimals := compiled(r"\.\d+").match(text, end)):
        return 0 if decimals[0].strip(".0") else decimals.end()
    return 0 if _joins(after) and _joins(text[end - 1]) else end


def _joins(character: str) -> bool:
    """Chinese, Japanese and Korean put no space around a name."""
    return (character.isalnum() and character < "\u2e80") or character == "_"


def _with_a_neighbour(text: str, unsure: list[Replacement], sure: list[Replacement]) -> list[Replacement]:
    starts = {start for start, _, _ in sure + unsure}
    ends = {end for _, end, _ in sure + unsure}
    return [
        (start, end, marker)
        for start, end, marker in unsure
        if any(
            (end + len(gap) in starts and text.startswith(gap, end))
            or (start - len(gap) in ends and text.endswith(gap, 0, start))
            for gap in (" ", ", ", ". ", "\n")
        )
    ]
