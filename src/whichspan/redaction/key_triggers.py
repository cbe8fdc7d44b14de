"""RE2 patterns that match wherever a sensitive key is in use, in JSON at any depth of escaping.

They may match too much, which costs a closer look. If they match too little, a value leaks.
"""

from whichspan.redaction.fields import QUALIFIERS, Fields
from whichspan.redaction.shapes import SPACE

_GAP = r"""(?:[^A-Za-z0-9"]|\\")*"""
_QUOTE = r"""\\*["']"""
_STEMS = rf"(?i:password|passwd|secret|api{_GAP}key)"


def key_in_use(fields: Fields) -> str:
    """Before a value, in a pair or a list, or as a command's flag."""
    after = rf"""{_GAP}(?:{_QUOTE}\]?{SPACE}*(?:[:=,}}\]]|value=)|(?: |\\+t)*[:=>])"""
    if_random = (
        rf"(?i:keys?|token[\w .-]*){_GAP}(?:{_QUOTE})?{SPACE}*[:=]{SPACE}*(?:{_QUOTE})?[\w+/=.-]{{16}}"
        rf"|(?i:keys?|tokens|token[ _.-]?(?:info|response)){_QUOTE}{SPACE}*:{SPACE}*[\[{{]"
    )
    return rf"{_key(fields)}{after}|{if_random}|--[\w-]*[A-Za-z] [^-]|input_value=|{_STEMS}"


def key_as_heading(fields: Fields) -> str:
    """In the first line of a table."""
    return rf"""{_key(fields)}{_GAP}"? *(?:[,;]\S|[|\t\r\n]|\\+[nrt])"""


def person_in_use(fields: Fields) -> str:
    """Where a bare name may be a person's: ``"customer": {...}``, ``Customer(name=...)``, ``"first":``."""
    people = f"(?i:(?:{'|'.join(sorted(fields.people))})s?)"
    record = rf"""[{{(]{SPACE}*(?:{_QUOTE})?[\w-]+(?:{_QUOTE})?[:=]"""
    full_name = rf"""{_QUOTE}[A-Z\x80-\xff][^\s"]* [A-Z\x80-\xff]"""
    return (
        rf"{people}(?:{_QUOTE})?(?:{SPACE}*[:=](?:{SPACE}|\[)*)?(?:{record}|{full_name})"
        rf"|(?:first|given|family){_QUOTE} ?:"
    )


def _key(fields: Fields) -> str:
    phrases = [phrase.split("_") for phrase in fields.phrases]
    keys = [_any_spelling(key) for key in sorted(fields.users_keys)]
    if phrases:
        long = [_GAP.join(words) for words in phrases if len("".join(words)) > 4]
        short = [_GAP.join(words) for words in phrases if len("".join(words)) <= 4]
        # A short word must start after a mark, after an escape or at a capital, or "hotel" would hold "tel".
        keys += [f"(?i:{'|'.join(long)})", rf"(?:^|[^A-Za-z]|\\[bfnrt])(?i:{'|'.join(short)})"]
        keys += [f"{word[0].upper()}(?i:{word[1:]})" for word in short]
    key = rf"(?:{'|'.join(keys)})(?i:e?s)?(?i:{_GAP}(?:\d\d?|{'|'.join(sorted(QUALIFIERS))}))*"
    if fields.secrets:
        key += rf"|{_STEMS}[\w.-]*(?: [\w.()-]+){{0,3}}"
    return f"(?:{key})"


def _any_spelling(squashed: str) -> str:
    letters = (letter if letter.isascii() else r"[\x80-\xff]+" for letter in squashed)
    return f"(?i:{'[^A-Za-z0-9]*'.join(letters)})"
