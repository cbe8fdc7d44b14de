"""One spelling for each scalar, because Jaeger matches a tag by its whole text."""

from decimal import Decimal
from typing import Any

_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def canonical_text(value: Any) -> str:
    """Spell a JSON scalar. Numbers read as JavaScript prints them: ``5000``, ``0.00001``, ``1e-7``."""
    kind = type(value)
    if kind is float:
        text = repr(value)
        if "e" in text:
            return _without_small_exponent(text)
        if text[-2:] == ".0":
            return text[:-2] if value else "0"
        return _NOT_FINITE.get(text, text)
    if kind is bool:
        return "true" if value else "false"
    return "null" if value is None else str(value)


def _without_small_exponent(text: str) -> str:
    digits, exponent = text.split("e")
    power = int(exponent)
    return format(Decimal(text), "f") if -7 < power < 21 else f"{digits}e{power:+d}"
