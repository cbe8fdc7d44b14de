"""Rules out, from their bytes alone, the spans that cannot hold a value.

A sieve may let through too much, as each run that passes is then read properly. It never stops a match.
"""

import functools
import itertools
import math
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
# What may come before a decimal, and before an integer. An escape can end in a letter or a digit.
_BEFORE_DECIMAL = r"(?:^|[^0-9]|\\u....)"
_WORD_START = rf"(?:^|[^\w.]|\\[bfnrt]|\\u....|{_BEFORE_DECIMAL}\.)"
# Such as 1.5e16 or 2e3, but not part of a hex id. It is too rare to be worth telling one from another.
_BARE_EXPONENT = rf"\.[0-9]*[eE][0-9]|{_WORD_START}[0-9]{{1,11}}[eE][0-9]{{1,3}}\b"
_ANY_EXPONENT = rf"[0-9][eE][-+][0-9]|{_BARE_EXPONENT}"
_DOUBLE_DIGITS = 15
_HUGE = 10**_DOUBLE_DIGITS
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
    size = number.copy_abs()
    # Written with more digits than a double holds, it still reads as the same number.
    overlong = {_leading_digits(Decimal(math.nextafter(float(size), towards))) for towards in (0, math.inf)}
    forms = [pair for form in {size, Decimal(repr(float(size)))} for pair in _written(form)]
    forms += [(pattern, pattern) for pattern in overlong]
    search = _compile(b"|".join(in_words for in_words, _ in forms)).search

    def sieve(words: bytes) -> set[bytes]:
        if not search(words):
            return set()
        met = {in_span for in_words, in_span in forms if _compile(in_words).search(words)}
        return met | _as_field(number)

    return sieve


def for_range(least: float, most: float) -> Sieve:
    patterns = (_of_size(least, most), _shared_start(least, most))
    searches = [_compile(pattern).search for pattern in patterns if pattern]

    def sieve(words: bytes) -> set[bytes]:
        if not all(search(words) for search in searches):
            return set()
        text = _ESCAPE.sub(" ", words.decode("latin-1"))
        # In JSON a comma parts two numbers, and in prose it may group the digits of one.
        text += "\n" + " ".join(word for word in text.split() if "," in word).replace(",", " ")
        found = {written for written, number in numbers_in(text) if least <= number <= most}
        fields = (pattern for written in found for pattern in _as_field(parse_number(written)))
        return {re.escape(written.encode()) for written in found}.union(fields)

    return sieve


def _of_size(least: float, most: float) -> bytes:
    """A pattern for the numbers with about as many digits before the point as those of a range."""
    least, most = (max(min(bound, _HUGE), -_HUGE) for bound in (least, most))
    sides = [("", max(least, 0), most)] if most >= 0 else []
    sides += [("-", max(-most, 0), -least)] if least < 0 else []
    patterns = [_ANY_EXPONENT, r"-0|-\.0" if least <= 0 <= most else ""]
    for sign, low, high in sides:
        # The margins allow for a long decimal that is rounded on reading.
        fewest, largest = (len(str(int(size))) for size in (low * 0.999, high * 1.001))
        more = f"{fewest - 1},{largest - 1 if high < _HUGE else ''}"
        wholes = [rf"[1-9](?:,?[0-9]){{{more}}}"] * (high >= 0.999) + ["0"] * (low <= 1)
        whole = f"(?:{'|'.join(wholes)})"
        before = sign or _BEFORE_DECIMAL
        patterns += [rf"{before}{whole}\.[0-9]", rf"{sign or _WORD_START}{whole}[a-z]{{0,2}}\b"]
        patterns += [rf"{before}\.[0-9]"] * (low <= 1)
    return "|".join(filter(None, patterns)).encode()


def _shared_start(least: float, most: float) -> bytes | None:
    """A pattern for the digits that all the numbers of a narrow range begin with."""
    low, high = sorted((abs(least), abs(most)))
    if least <= 0 <= most or high >= _HUGE:
        return None
    ends = [f"{low * (1 - 1e-12):.30f}", f"{high * (1 + 1e-12):.30f}"]
    alike = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=False))
    shared = "".join(digit for digit, _ in alike) if len(ends[0]) == len(ends[1]) else ""
    start = shared.strip("0").rstrip(".")
    digits = ",?".join(map(re.escape, start))
    return f"{_BEFORE_DECIMAL}0?{digits}|{_ANY_EXPONENT}".encode() if start else None


def _written(number: Decimal) -> list[tuple[bytes, bytes]]:
    """Pairs of a pattern for a vocabulary and a looser one for a span, where any byte may precede a value."""
    whole, _, fraction = format(number, "f").partition(".")
    fraction = fraction.rstrip("0")
    grouped = ",?".join(f"{int(whole):,}".split(",")) if int(whole) else ""
    digits = r"\.?".join((whole + fraction).strip("0"))
    scientific = rf"{digits}[.0]*[eE][-+]?[0-9]"
    if fraction:
        plain = rf"{grouped}\.{fraction}0*"
        in_words = rf"{_BEFORE_DECIMAL}0?{plain}(?:[^0-9]|$)"
    else:
        plain = grouped
        in_words = rf"{_WORD_START}{plain}[a-z]{{0,2}}\b|{_BEFORE_DECIMAL}{plain}\.0"
    pairs = [(in_words, rf"{plain}(?![0-9])"), (rf"{digits}[.0]*[eE][-+][0-9]|{_BARE_EXPONENT}", scientific)]
    return [(in_words.encode(), in_span.encode()) for in_words, in_span in pairs]


def _leading_digits(number: Decimal) -> bytes:
    digits = [*number.as_tuple().digits, *[0] * _DOUBLE_DIGITS][:_DOUBLE_DIGITS]
    return "[.,]?".join(map(str, digits)).encode()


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
