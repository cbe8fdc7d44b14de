"""Redacts free text. All of a value's strings are searched together, which is far quicker than one by one."""

from bisect import bisect_right
from itertools import accumulate

from whichspan.redaction import personal
from whichspan.redaction.fields import KEEP
from whichspan.redaction.hiding import Hider
from whichspan.redaction.index import Replacement
from whichspan.redaction.rules import Rules
from whichspan.redaction.shapes import SEPARATOR
from whichspan.redaction.unescaped import Unescaped
from whichspan.values import markers


class Prose:
    """First ``search``, which teaches the run; then ``rewrite``, which also hides all that the run knows."""

    __slots__ = ("_found", "_hider", "_kept", "_rules", "_strings", "_text", "_unescaped")

    def __init__(self, rules: Rules, hider: Hider, strings: list[str]) -> None:
        self._rules = rules
        self._hider = hider
        self._found: list[Replacement] = []
        self._kept: list[tuple[int, int]] = []
        self._read(strings)

    def _read(self, strings: list[str]) -> None:
        self._strings = strings
        self._text = SEPARATOR.join(strings)
        self._unescaped = Unescaped.of(self._text)

    def search(self) -> None:
        text, unescaped = self._text, self._unescaped
        findings = self._rules.find(text)
        values = {(start, end): text[start:end] for start, end, _ in findings}
        if unescaped is not None:
            # A secret may hold what looks like an escape, so it is sought in both readings.
            as_written = [finding for finding in findings if finding[2] not in personal.KINDS]
            findings = []
            for start, end, rule in self._rules.find(unescaped.text):
                place = unescaped.position(start), unescaped.position(end)
                findings.append((*place, rule))
                if rule not in personal.KINDS and values.get(place):
                    self._hider.hide(rule, values[place])
                values[place] = unescaped.text[start:end]
            findings += as_written
        if not findings:
            return
        self._kept = [(start, end) for start, end, rule in findings if rule == KEEP]
        hidden = [finding for finding in findings if finding[2] != KEEP and finding[0] < finding[1]]
        for start, end, rule in _outermost(hidden, self._kept + _markers_in(text)):
            marker = self._hider.hide(rule, values[start, end])
            if marker == values[start, end]:
                self._kept.append((start, end))
            else:
                self._found.append((start, end, marker))

    def rewrite(self, clean: list[str]) -> dict[str, str]:
        """The new text of each string that changes. ``clean`` are more, in which no rule finds anything."""
        replacements = self._found
        if (memory := self._hider.memory) is not None:
            if clean:
                self._read(self._strings + clean)
            followed = memory.index.find(self._text)
            if (unescaped := self._unescaped) is not None:
                for start, end, marker in memory.index.find(unescaped.text):
                    followed.append((unescaped.position(start), unescaped.position(end), marker))
            if followed:
                replacements = _outermost(followed + replacements, self._kept + _markers_in(self._text))
        return _splice(self._strings, replacements) if replacements else {}


def _markers_in(text: str) -> list[tuple[int, int]]:
    return [match.span() for match in markers.ANY.finditer(text)] if "[" in text else []


def _outermost(spans: list[Replacement], exempt: list[tuple[int, int]]) -> list[Replacement]:
    """In order, without those inside another or inside an exempt stretch. Of equals, the first wins."""
    if len(spans) == 1 and not exempt:
        return spans
    outermost = []
    reached = 0
    everything = [(start, end, "") for start, end in exempt] + spans
    for span in sorted(everything, key=lambda span: (span[0], -span[1])):
        if span[1] > reached:
            reached = span[1]
            if span[2]:
                outermost.append(span)
    return outermost


def _splice(strings: list[str], replacements: list[Replacement]) -> dict[str, str]:
    starts = [0, *accumulate(len(string) + 1 for string in strings)]
    by_string: dict[int, list[Replacement]] = {}
    for replacement in replacements:
        by_string.setdefault(bisect_right(starts, replacement[0]) - 1, []).append(replacement)
    changed = {}
    for number, its_own in by_string.items():
        string, offset = strings[number], starts[number]
        pieces: list[str] = []
        position = 0
        for start, end, marker in its_own:
            gap = string[position : max(start - offset, position)]
            # A long value is followed in pieces, and shows as one mask.
            if not (pieces and pieces[-1] == marker and "#" not in marker and not gap.strip()):
                pieces += gap, marker
            position = end - offset
        changed[string] = "".join(pieces) + string[position:]
    return changed
