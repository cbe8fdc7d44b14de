"""Numbers as they are written in text."""

import re
from collections.abc import Iterator
from decimal import Decimal

from whichspan.values import markers

_MAX_DIGITS = 400
_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)"
_EXPONENT = r"[eE][-+]?\d{1,3}"
_ALONE = re.compile(rf"[-+]?(?:(?:{_GROUPED}|0|[1-9]\d*)(?:\.\d+)?|\.\d+)(?:{_EXPONENT})?", re.ASCII)
_IN_TEXT = re.compile(
    rf"""(?=[-\d.\[])(?:
        {markers.ANY.pattern.replace("#", "[#]")}
      | \b\d{{4}}-\d\d-\d\d | (?<!\d)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?![\d.])  # dates and times
      | (?P<number>
            (?:(?<![\w.])-)? (?<!\d)(?<!\d\.)
            # A decimal may touch a word (EUR1.5), and an integer only a unit (25kg).
            (?: (?:{_GROUPED}|0|[1-9]\d*+|(?<![\w.]))\.\d++(?:{_EXPONENT})?+
              | \b(?!\d{{12}}\d*[eE]\d)(?>{_GROUPED}|0|[1-9]\d*)(?:{_EXPONENT}\b|(?=[a-z]{{0,2}}\b))
            )
        ) (?!\.\d)
    )""",
    re.ASCII | re.VERBOSE,
)


def parse_number(text: str) -> Decimal | None:
    """The number that a whole text spells. ``007`` is a code, not a number."""
    is_number = len(text) <= _MAX_DIGITS and _ALONE.fullmatch(text)
    return Decimal(text.replace(",", "")) if is_number else None


def numbers_in(text: str) -> Iterator[tuple[str, float]]:
    """Each number, as written and as a value. There is none in ``HAT109`` or ``1.109.2``."""
    for written in _IN_TEXT.findall(text):
        if written and len(written) <= _MAX_DIGITS:
            digits = written.replace(",", "")
            yield written, int(digits) if digits.lstrip("-").isdecimal() else float(digits)
