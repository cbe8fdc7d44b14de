"""What ``find`` looks for: a value, a range, a substring or a pattern."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from whichspan.errors import InputError
from whichspan.policy.patterns import compile_pattern
from whichspan.runs import sieve as sieves
from whichspan.runs.numbers import numbers_in, parse_number
from whichspan.runs.sieve import Sieve
from whichspan.values import markers
from whichspan.values.canonical import canonical_text

# What stood there, and what tells it apart from other values that the target accepts.
Match = tuple[str, Hashable]

SAME = "the value"  # the identity of a target that accepts only one

_NOT_LITERAL = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:.*?:\]|[^\]])*\]|\{[^}]*\}")
_GROUP = re.compile(r"\([^()]*\)")


@dataclass(frozen=True)
class Target:
    description: str
    matches: Callable[[Any], Iterator[Match]]  # in one JSON scalar
    sieve: Sieve | None
    name_parts: tuple[
        str, ...
    ] = ()  # the pseudonyms of a full name, which a record may hold in several fields


def exactly(text: str, pseudonyms: Sequence[str] = ()) -> Target:
    """A number however it is written, or text as whole words; or any of the pseudonyms that stand for it."""
    if not text.strip():
        raise InputError("the value is empty; give a number or some text")
    number = parse_number(text.strip())
    if number is None:
        real = Target(text, _words(_forms(text)), sieves.either(*map(sieves.for_text, _forms(text))))
    else:
        wanted = _plain(number)
        real = Target(text, _numbers(lambda found: found == wanted, same=True), sieves.for_number(number))
    if not pseudonyms:
        return real

    def matches(scalar: Any) -> Iterator[Match]:
        yield from real.matches(scalar)
        if isinstance(scalar, str) and "#" in scalar:
            yield from ((pseudonym, SAME) for pseudonym in pseudonyms if pseudonym in scalar)

    digests = {each.partition("#")[2][: markers.PSEUDONYM_DIGITS] for each in pseudonyms if "#" in each}
    parts = max(map(markers.PSEUDONYM.findall, pseudonyms), key=len)
    sieve = sieves.either(real.sieve, *map(sieves.for_text, digests))
    return Target(text, matches, sieve, tuple(parts) if len(parts) > 1 else ())


def near(text: str, tolerance: str) -> Target:
    """``tolerance`` is an amount, or a percentage of the value."""
    centre = _number(text, "with --tolerance, the value")
    margin = _number(tolerance.removesuffix("%"), "--tolerance").copy_abs()
    margin = abs(centre) * margin / 100 if tolerance.endswith("%") else margin
    return _range(f"{text} ± {tolerance}", _plain(centre - margin), _plain(centre + margin), same=True)


def between(low: str | None, high: str | None) -> Target:
    """The ends are included, and either may be left open."""
    least = -math.inf if low is None else _plain(_number(low, "--min"))
    most = math.inf if high is None else _plain(_number(high, "--max"))
    if least > most:
        raise InputError(f"--min {low} is above --max {high}, so nothing could match")
    bounds = f"up to {high}" if low is None else f"from {low} " + ("up" if high is None else f"to {high}")
    return _range(f"a number {bounds}", least, most, same=False)


def containing(text: str) -> Target:
    """Anywhere in a text or in the digits of a number, in any case."""
    if not text:
        raise InputError("the value is empty; give some text")
    lowered = _forms(text.lower())

    def matches(scalar: Any) -> Iterator[Match]:
        if any(map(canonical_text(scalar).lower().__contains__, lowered)):
            yield text, SAME

    sieve = sieves.either(*(sieves.for_text(form, ignore_case=True) for form in _forms(text)))
    return Target(text, matches, None if _may_be_scalar(text) else sieve)


def matching(pattern: str) -> Target:
    """An RE2 pattern, which takes linear time on any text."""
    compiled = compile_pattern(pattern)
    if compiled.fullmatch(""):
        raise InputError(f"the pattern {pattern!r} matches empty text, so it would match everywhere")

    def matches(scalar: Any) -> Iterator[Match]:
        return ((found[0], found[0]) for found in compiled.finditer(canonical_text(scalar)))

    words = _required_words(pattern)
    required = "" if all(map(_may_be_scalar, words)) else " ".join(words)
    return Target(f"/{pattern}/", matches, sieves.for_text(required, ignore_case="(?" in pattern))


def _required_words(pattern: str) -> list[str]:
    """Words that every match holds: those outside any class, group, repetition or alternative."""
    if re.search(r"\\[QpPx0-9]", pattern):  # escapes that are longer than two characters
        return []
    plain = _NOT_LITERAL.sub(lambda found: "*" if found[0].startswith("{") else " ", pattern)
    while _GROUP.search(plain):
        plain = _GROUP.sub(" ", plain)
    return [] if "|" in plain else re.findall(r"[\w@-]+", re.sub(r".[?*]", " ", plain), re.ASCII)


def _may_be_scalar(text: str) -> bool:
    """Whether it could be part of a number or a constant, which need not be stored as it is spelled here."""
    constants = "true false null nan -infinity"
    return bool(re.fullmatch(r"[-+.\deE]+", text)) or text.lower() in constants


def _range(description: str, least: float, most: float, same: bool) -> Target:
    matches = _numbers(lambda number: least <= number <= most, same)
    return Target(description, matches, sieves.for_range(least, most))


def _numbers(accepts: Callable[[float], bool], same: bool) -> Callable[[Any], Iterator[Match]]:
    def matches(scalar: Any) -> Iterator[Match]:
        if isinstance(scalar, str):
            for written, number in numbers_in(scalar):
                if accepts(number):
                    yield written, SAME if same else number
        elif type(scalar) in (int, float) and accepts(scalar):
            yield canonical_text(scalar), SAME if same else scalar

    return matches


def _forms(text: str) -> list[str]:
    """An accent can be part of its letter or follow it, and both look the same."""
    return list(dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)]))


def _words(forms: list[str]) -> Callable[[Any], Iterator[Match]]:
    # Only ASCII counts as a word's edge, since some scripts put no space between words.
    first, last = forms[0][0], forms[0][-1]
    before = "(?<![A-Za-z0-9])" if first.isascii() and first.isalnum() else ""
    after = "(?![A-Za-z0-9])" if last.isascii() and last.isalnum() else ""
    searches = {form: re.compile(before + re.escape(form) + after).search for form in forms}

    def matches(scalar: Any) -> Iterator[Match]:
        for form, search in searches.items():
            if (
                (form in scalar and search(scalar))
                if isinstance(scalar, str)
                else canonical_text(scalar) == form
            ):
                yield form, SAME

    return matches


def _number(text: str, what: str) -> Decimal:
    number = parse_number(text.strip())
    if number is None:
        raise InputError(f"{what} must be a number, such as 0.0109 or 1.09e-2; {text!r} is not")
    return number


def _plain(number: Decimal) -> float:
    """As JSON would be read. A long id written as an integer keeps all its digits."""
    exponent = number.as_tuple().exponent
    return int(number) if exponent == 0 else float(number)
