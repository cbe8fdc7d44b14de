"""Text as it reads with its escapes undone, for JSON, reprs and URLs that are quoted in a message."""

import re
from bisect import bisect_right
from urllib.parse import unquote

from whichspan.redaction.shapes import compiled

# JSON bytes that hold one of these cannot be judged without decoding.
TRIGGER = r"\\u[0-9A-Fa-f]{4}|\\/|%(?:0[9AaDd]|[2-7C-Fc-f][0-9A-Fa-f])"

# Any number of backslashes counts as one, as each level of quoting doubles them.
_ESCAPE = (
    r"""\\\\*+(?:u(?!0000)([0-9A-Fa-f]{4})|([bfnrt"'/]))?"""
    r"|%(?:0[9AaDd]|[2-7][0-9A-Fa-f]|[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,3})"
)
_LETTERS = {"b": " ", "f": " ", "n": "\n", "r": "\r", "t": "\t"}


def has_escapes(data: bytes) -> bool:
    return (b"\\" in data or b"%" in data) and re.search(TRIGGER.encode(), data) is not None


class Unescaped:
    def __init__(self, original: str) -> None:
        pieces = []
        self._ends = [0]  # of each escape, in ``text``
        self._original_ends = [0]
        for escape in compiled(_ESCAPE).finditer(original):
            if escape[1]:
                character = chr(int(escape[1], 16))
            elif escape[2]:
                character = _LETTERS.get(escape[2], escape[2])
            else:
                character = unquote(escape[0])[0]
            pieces.append(original[self._original_ends[-1] : escape.start()] + character)
            self._ends.append(self._ends[-1] + len(pieces[-1]))
            self._original_ends.append(escape.end())
        self.text = "".join(pieces) + original[self._original_ends[-1] :]

    @classmethod
    def of(cls, original: str) -> "Unescaped | None":
        """None if the text has no escapes."""
        if "\\" not in original and "%" not in original:
            return None
        unescaped = cls(original)
        return unescaped if len(unescaped.text) < len(original) else None

    def position(self, in_text: int) -> int:
        """The same place in the original."""
        last = bisect_right(self._ends, in_text) - 1
        return self._original_ends[last] + in_text - self._ends[last]
