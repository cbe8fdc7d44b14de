"""Rules out, from their bytes alone, the spans that cannot hold a value.

A sieve may let through too much, as each run that passes is then read properly. It never stops a match.
"""

import functools
import re
import struct
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import re2

from whichspan.runs.numbers import numbers_in, parse_number

# Given a vocabulary, the patterns of which a matching span's bytes must hold one; none if no span can match.
Sieve = Callable[[bytes], set[bytes]]

_KEPT = frozenset(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz.,+-_@\\")
_SPLIT = bytes(byte if byte in _KEPT or byte > 127 else 32 for byte in range(256))
# No JSON writer escapes these, except that some escape everything outside ASCII.
_WORD = re.compile(r"[A-Za-z0-9._@\-\x80-\U0010ffff]+")
_ESCAPE = re.compile(r"\\+(?:u....|[bfnrt])")
_MAX_WORDS = 3
_MAX_WORD_LENGTH = 40


def vocabulary(texts: Iterable[bytes]) -> bytes:
    """Each distinct word of the texts once, on a line of its own."""
    return b"\n".join(set(b" ".join(texts).translate(_SPLIT).split()))


def either(*sieves: Sieve | None) -> Sieve | None:
    """None, here and below, stands for a sieve that lets everything through."""
    known = [sieve for sieve in sieves if sieve]
    if len(known) < len(sieves):
        return None
    return lambda words: set().union(*(sieve(words) for sieve in known))


def for_text(text: str, ignore_case: bool = False) -> Sieve | None:
    # A word with a digit in it is likely to be an id, and so to be rare.
    words = sorted(
        _WORD.findall(text), key=lambda word: (any(map(str.isdigit, word)), len(word)), reverse=True
    )
    if not words or text in ("true", "false", "null"):
        return None
    patterns = [b"".join(_spellings(char, ignore_case) for char in word[:_MAX_WORD_LENGTH]) for word in words]
    searches = [_compile(pattern).search for pattern in patterns[:_MAX_WORDS]]
    in_span = {patterns[0]} | _as_field(parse_number(text))
    return lambda words: in_span if all(search(words) for search in searches) else set()


def for_number(number: Decimal) -> Sieve | None:
    """Whichever way it is written: ``1200``, ``1,200.00`` or ``1.2e3``."""
    if not number or abs(number.adjusted()) > 300:
        return None
    forms = {number.copy_abs(), *(Decimal(format(abs(float(number)), spec)) for spec in ("", ".17g"))}
    patterns = [_written(form) for form in forms]
    search = _compile(b"|".join(in_words for in_words, _ in patterns)).search
    in_span = {pattern for _, in_bytes in patterns for pattern in in_bytes} | _as_field(number)
    return lambda words: in_span if search(words) else set()


def for_range(contains: Callable[[float], bool]) -> Sieve:
    def sieve(words: bytes) -> set[bytes]:
        text = _ESCAPE.sub(" ", words.decode("latin-1"))
        # In JSON a comma parts two numbers, and in prose it may group the digits of one.
        text += "\n" + " ".join(word for word in text.split() if "," in word).replace(",", " ")
        found = {written for written, number in numbers_in(text) if contains(number)}
        fields = (pattern for written in found for pattern in _as_field(parse_number(written)))
        return {re.escape(written.encode()) for written in found}.union(fields)

    return sieve


def _written(number: Decimal) -> tuple[bytes, list[bytes]]:
    """A pattern for a vocabulary, and looser ones for a span, where any byte may come before a value."""
    whole, _, fraction = format(number, "f").partition(".")
    fraction = fraction.rstrip("0")
    grouped = ",?".join(f"{int(whole):,}".split(",")) if int(whole) else ""
    digits = r"\.?".join((whole + fraction).strip("0"))
    unsigned = "|".join(map(str, range(max(number.adjusted() + 4, 1))))
    scientific = rf"{digits}[.0]*[eE](?:[-+][0-9]|0*(?:{unsigned})\b)"
    if fraction:
        plain = rf"{grouped}\.{fraction}0*"
        in_words = rf"{plain}(?:[^0-9]|$)"
    else:
        plain = grouped
        in_words = rf"(?:\b|\\[bfnrt]|\\u....){plain}[a-z]{{0,2}}\b|{plain}\.0"
    in_span = [rf"{plain}(?![0-9])", scientific.replace(r"\b", "")]
    return f"{in_words}|{scientific}".encode(), [pattern.encode() for pattern in in_span]


def _as_field(number: Decimal | None) -> set[bytes]:
    """An attribute can hold a number as such: a double after 0x21, or a varint after 0x18."""
    if number is None:
        return set()
    fields = {b"\x21" + struct.pack("<d", float(number))}
    if abs(number) < 2**63 and number == int(number):
        rest = int(number) % 2**64
        groups = [rest >> shift & 127 for shift in range(0, max(rest.bit_length(), 1), 7)]
        fields.add(bytes([0x18, *(group | 128 for group in groups[:-1]), groups[-1]]))
    return set(map(re.escape, fields))


def _spellings(char: str, ignore_case: bool) -> bytes:
    cases = sorted({char, char.lower(), char.upper(), char.title()} if ignore_case else {char})
    spellings = [re.escape(case.encode(errors="replace")) for case in cases]
    for case in cases:
        if not case.isascii():
            units = case.encode("utf-16-be", "replace").hex(" ", 2).split()
            spellings.append(b"(?i:%s)" % "".join(rf"\\+u{unit}" for unit in units).encode())
    return spellings[0] if len(spellings) == 1 else b"(?:%s)" % b"|".join(spellings)


@functools.cache
def _compile(pattern: bytes) -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    return re2.compile(pattern, options)
