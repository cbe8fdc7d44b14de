"""JSON inside a string: opened for redaction, and written back in its own layout only if it changed."""

import re
from typing import Any

import msgspec

from whichspan.values.paths import quote_not_finite
from whichspan.values.snapshot import encode

# Fractions stay as they were written: 1.10 and long decimals must survive the round trip.
decode_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
may_be_json = re.compile(r'\s*+(?:\{\s*+"|\[\s*+[\[{"\d-]|"[\[{]|"[^"\\]*+\\)').match
_first_indent = re.compile(r"\s*+[\[{]\r?\n( *)").match


class Embedded:
    __slots__ = ("_before", "_text", "holder", "node", "place")

    def __init__(self, node: Any, place: Any) -> None:
        self.node = node
        self.place = place
        self._text: str = node[place]
        self.holder = [decode_exactly(quote_not_finite(self._text))]
        self._before = encode(self.holder[0])

    @classmethod
    def open(cls, node: Any, place: Any) -> "Embedded | None":
        try:
            return cls(node, place)
        except (ValueError, RecursionError):
            return None

    def close(self) -> bool:
        """Whether the string changed."""
        data, text = encode(self.holder[0]), self._text
        # Decoding drops the first of two equal keys, so its value was never looked at and cannot stay.
        if data == self._before and data.count(b":") >= text.count(":"):
            return False
        if indented := _first_indent(text):
            data = msgspec.json.format(data, indent=len(indented[1]))
        elif '": ' in text or '", "' in text:
            data = msgspec.json.format(data, indent=0)
        self.node[self.place] = data.decode()
        return True
