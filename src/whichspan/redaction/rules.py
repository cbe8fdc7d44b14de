"""A policy's ``[redact]`` table compiled, with the one scan that tells clean values from the rest."""

import functools
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import re2

from whichspan.policy.patterns import compile_pattern
from whichspan.policy.schema import Redact
from whichspan.redaction import key_triggers, unescaped
from whichspan.redaction.fields import Fields
from whichspan.redaction.pairs import find_pairs
from whichspan.redaction.personal_shapes import PERSONAL_SHAPES
from whichspan.redaction.secret_shapes import SECRET_SHAPES
from whichspan.redaction.shapes import SEPARATOR, Finding, Shape, compiled
from whichspan.redaction.tables import find_columns

Scan = Callable[[bytes], list[int]]

_ESCAPES = Shape(unescaped.TRIGGER, lambda _text: iter(()))


class Rules:
    def __init__(self, settings: Redact) -> None:
        self.fields = Fields(settings.preset, settings.keys, settings.keep)
        self.kept = frozenset(value.lower() for value in settings.keep)
        self.patterns = settings.patterns
        self._shapes = [_ESCAPES]
        if settings.preset != "off":
            self._shapes += SECRET_SHAPES
        if settings.preset == "standard":
            self._shapes += PERSONAL_SHAPES
        if self.fields.secrets or self.fields.users_keys:
            in_use = key_triggers.key_in_use(self.fields)
            if self.fields.personal:
                in_use += "|" + key_triggers.person_in_use(self.fields)
            as_heading = key_triggers.key_as_heading(self.fields)
            # Keys come first: of two rules that find the same text, theirs says more.
            self._shapes[:0] = [
                Shape(in_use, functools.partial(find_pairs, fields=self.fields)),
                Shape(as_heading, functools.partial(find_columns, fields=self.fields)),
            ]
        # A pattern tied to the ends of a string cannot be tried on many strings at once.
        self._anchored = any(
            compiled(r"(?<!\[)\^|\$|\\[Az]").search(pattern) for pattern in settings.patterns
        )
        self.forget_scanners()
        _all_rules.add(self)

    def forget_scanners(self) -> None:
        """They are built on first use."""
        # Falsy if no rule can find anything in this JSON or text.
        self.suspect: Callable[[bytes], Any] = lambda data: self._build().suspect(data)
        self._triggered: Scan = lambda data: self._build()._triggered(data)

    def _build(self) -> "Rules":
        if self.patterns:
            self._any_pattern = _scanner(list(self.patterns), re2.Options.Encoding.UTF8)
        self._triggered = _scanner([shape.trigger for shape in self._shapes])
        self.suspect = self._suspect if self.patterns else self._triggered
        return self

    def _suspect(self, data: bytes) -> Any:
        return self._anchored or b"\\" in data or self._triggered(data) or self._any_pattern(data)

    def find(self, text: str) -> list[Finding]:
        """What the rules find in one or more strings, joined by SEPARATOR."""
        data = text.encode("utf-8", "replace")
        findings: list[Finding] = []
        for number in sorted(self._triggered(data)):
            findings += self._shapes[number].find(text)
        if self.patterns and (self._anchored or self._any_pattern(data)):
            findings += self._find_patterns(data.decode())
        return findings

    def _find_patterns(self, text: str) -> Iterator[Finding]:
        patterns = [compile_pattern(pattern) for pattern in self.patterns]
        offset = 0
        for string in text.split(SEPARATOR):
            for pattern in patterns:
                for match in pattern.finditer(string):
                    yield offset + match.start(), offset + match.end(), "pattern"
            offset += len(string) + 1


_all_rules: "weakref.WeakSet[Rules]" = weakref.WeakSet()


def _after_fork() -> None:
    """RE2 matches without the GIL, under locks of its own, which a thread of the parent may have held."""
    compile_pattern.cache_clear()
    re2.purge()
    for rules in _all_rules:
        rules.forget_scanners()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _scanner(patterns: list[str], encoding: Any = re2.Options.Encoding.LATIN1) -> Scan:
    """One pass that gives the numbers of the patterns that match."""
    options = re2.Options()
    options.encoding = encoding
    options.log_errors = False
    options.max_mem = 32 << 20  # a ceiling for the automaton, which is built as texts need it
    patterns_set = re2.Set.SearchSet(options)
    for pattern in patterns:
        patterns_set.Add(pattern.encode())
    patterns_set.Compile()
    # The public method only checks the argument's type, and takes half as long again on a small value.
    scan: Scan = patterns_set._set.Match
    return scan
