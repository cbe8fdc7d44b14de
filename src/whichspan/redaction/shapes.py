"""What a finder is: a way to spot one kind of value in text by its form alone."""

import functools
import re
from collections.abc import Callable, Iterator

Finding = tuple[int, int, str]  # start, end, rule
Finder = Callable[[str], Iterator[Finding]]

# Strings are searched many at a time, joined by this. No pattern may match across it.
SEPARATOR = "\0"

# For triggers (RE2), which see JSON: the start of a word, and white space, perhaps escaped.
START = r"(?:^|[^A-Za-z0-9]|\\[bfnrt])"
SPACE = r"(?:\s|\\+[nrt])"


class Shape:
    """``trigger`` runs in RE2 over whole values, and must match wherever ``find`` would find something.

    Finders use ``re``, with patterns that cannot backtrack far: RE2 gives up the GIL for each match.
    """

    def __init__(self, trigger: str, find: Finder) -> None:
        self.trigger = trigger
        self.find = find


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compiled on first use: most processes never need most patterns, and all of them would slow start-up."""
    return re.compile(pattern)


def starts_word(text: str, position: int) -> bool:
    before = text[position - 1] if position else " "
    return not (before.isascii() and before.isalnum())


def text_before(text: str, position: int, length: int) -> str:
    return text[max(position - length, 0) : position].rpartition(SEPARATOR)[2]
