"""Decides which hidden values a run follows, in which spellings, and bounds what runs remember."""

import os
import threading
from collections import OrderedDict

from whichspan.guard import warn_once
from whichspan.redaction import personal
from whichspan.redaction.index import Index, Reach, significant_digits
from whichspan.redaction.shapes import compiled
from whichspan.redaction.words import COMMON
from whichspan.values import markers

MAX_VALUES = 10_000  # for each run
MAX_CHARACTERS = 1_000_000
MAX_TRACES = 1_000  # whose memory outlives their calls, for spans that are redacted later
MAX_VALUES_OF_ALL_TRACES = 50_000

_PIECE = 120
_lock = threading.RLock()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


class Memory:
    """One trace's. Readers take ``index`` without a lock; it is only ever added to, or replaced."""

    __slots__ = ("index", "markers", "version", "weight")

    def __init__(self) -> None:
        self.index = Index()
        self.markers: dict[tuple[str, str], str] = {}  # already made, by rule and text
        self.version = 0
        self.weight = 0  # as last counted by RecentTraces

    def learn(self, text: str, marker: str, reach: Reach) -> None:
        with _lock:
            self.version += self.index.add_text(text, marker, reach)

    def learn_date(self, iso: str, marker: str) -> None:
        with _lock:
            self.version += self.index.add_date(iso, marker)

    def learn_personal(self, kind: str, text: str, normal: str, marker: str) -> None:
        if kind == personal.BIRTH_DATE:
            if personal.date_readings(text):
                self.learn_date(normal, marker)
        elif kind in personal.NUMBERED:
            for spelling in {text, normal, "".join(filter(str.isalnum, text))}:
                self.learn(spelling, marker, Reach.WORD)
        elif len(text) >= 5 and normal not in COMMON:
            self.learn(text, marker, Reach.WORD)

    def learn_masked(self, text: str, marker: str) -> None:
        """Follow a secret, or a value hidden by path, if it is distinctive enough."""
        text = text.strip()
        if len(text) < (4 if text.isascii() else 2) or markers.ANY.fullmatch(text):
            return
        if len(text) < 40 and compiled(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?").fullmatch(
            text
        ):
            self._learn_number(text.lstrip("-"), marker)
        elif len(text) > 2 * _PIECE:
            # In pieces, so that a part quoted later is found as well.
            for piece in compiled(rf"(?s)\S.{{0,{_PIECE}}}[A-Za-z0-9]*+(?:.{{1,40}}\Z)?").findall(
                text[: MAX_CHARACTERS // 2]
            ):
                self.learn(piece, marker, Reach.ANYWHERE if len(piece) > 40 else Reach.WORD)
        elif text.isalpha():
            if text.lower() in COMMON:
                return
            if len(text) >= 6 or not text.isascii():
                self.learn(text, marker, Reach.ANYWHERE if len(text) >= 12 else Reach.WORD)
            elif not text.isupper():  # short, but it may be a name
                self.learn(text, marker, Reach.CAPITALISED)
        elif text.count(" ") > 1 or not COMMON.issuperset(text.lower().replace("_", " ").split()):
            self.learn(text, marker, Reach.ANYWHERE if len(text) >= 8 and " " not in text else Reach.WORD)
            if " " in text:  # as a query string spells it
                self.learn(text.replace(" ", "+"), marker, Reach.WORD)

    def _learn_number(self, text: str, marker: str) -> None:
        number = float(text)
        if not number.is_integer():
            if len(significant_digits(number)) >= 3:
                with _lock:
                    self.version += self.index.add_fraction(number, marker)
            return
        whole = int(text) if text.isdecimal() else int(number)
        is_round = len(str(whole).rstrip("0")) < (3 if whole < 10_000 else 2)
        if whole >= 1000 and not is_round and not 1900 <= whole <= 2100:
            with _lock:
                self.version += self.index.add_text(str(whole), marker, Reach.WORD)
                self.index.add_text(f"{whole:,}", marker, Reach.WORD)

    def trim(self) -> None:
        """Past a limit, keep the newest values."""
        index = self.index
        size = max(len(index) / MAX_VALUES, index.characters / MAX_CHARACTERS, len(self.markers) / MAX_VALUES)
        if size > 0.1:  # from here on each value is learned again, so that it counts as recent
            self.markers = {}
        if len(index) <= MAX_VALUES and index.characters <= MAX_CHARACTERS:
            return
        warn_once(
            f"a run hid more than {MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters; the oldest are "
            "still hidden by key, path and shape, but are no longer followed into other text"
        )
        with _lock:
            self.index = self.index.newest(MAX_VALUES * 4 // 5, MAX_CHARACTERS * 2 // 3)


class RecentTraces(OrderedDict[int, Memory]):
    """The memories of the traces that learned something last. A run in progress holds its own as well."""

    _weight = 0

    def settle(self, trace_id: int, memory: Memory) -> None:
        """Called after a run has looked closely at a value."""
        memory.trim()
        with _lock:
            if (earlier := self.get(trace_id)) is not None:
                self._weight -= earlier.weight
            memory.weight = len(memory.index) + memory.index.characters // 100
            self._weight += memory.weight
            self[trace_id] = memory
            self.move_to_end(trace_id)
            while len(self) > MAX_TRACES or (self._weight > MAX_VALUES_OF_ALL_TRACES and len(self) > 1):
                self._weight -= self.popitem(last=False)[1].weight
