"""Keys and values written out in text: reprs, environment dumps, headers, query strings, YAML, XML, flags."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from whichspan.redaction import personal
from whichspan.redaction.fields import (
    BARE_NAME,
    HINTS,
    IF_RANDOM,
    KEEP,
    LOCALITY,
    PERSON,
    SECRET_RULES,
    Fields,
)
from whichspan.redaction.meaning import is_blank, kind_of, looks_like_a_name, looks_random
from whichspan.redaction.shapes import Finding, compiled, text_before
from whichspan.redaction.words import COMMON
from whichspan.redaction.written_values import (
    bare_secret,
    closing_quote,
    end_of,
    indented_block,
    inside_brackets,
    is_a_setting,
)
from whichspan.values import markers

# Separators are rarer than words, so they are found first and the key is read backwards from each.
_SEPARATORS = (
    r"""[:=>,"-](?:(?<==)>|(?<=[:=])(?!=|//)|(?<=>)|(?<=["'],)|(?<=") (?=value=)"""
    r"""|(?<=-)(?<![\w\]-]-)-([A-Za-z][\w-]{1,60}+) (?!-))"""
)
_KEY_BACKWARDS = r"""[ \t]*+(?:\]?(["'])\\*+([\w .()\[\]-]++)|[*`\]]{0,2}([\w.-]++(?: [A-Za-z]++){0,3}))"""
_PAIR_OPENING_BACKWARDS = r"""["']\\*b?[(\[]"""
_OPENING = (
    r"""[ \t]*+(?:\*\*[ \t]++)?(?:\n[ \t]*+(?=[{\[]|["'][^"']))?"""
    r"""(?:[A-Z]\w{0,40}+\((?=b?["']))?(?:[bru]?("{3}|'{3}|\\*+["'`]))?"""  # SecretStr('...'), b'...'
)
_NAMED_VALUE = r"""\s*+\\*+["']?value\\*+["']?\s?[:=]"""
_END_OF_A_PROMPT = r"(?:\)| [+%])(?:[\s\0),]|\Z)|[\r\n\0]"  # the quote in input("Password: ") opens nothing
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]*+(?:['-][^\W\d_]++)?"
_BARE_PERSONAL = {
    personal.NAME: rf"{_CAPITALISED}(?: {_CAPITALISED}(?![:=])){{0,3}}"
    r"|(?<==)[^\W\d_]++(?:\+[^\W\d_]++)*+(?![\w.(])",
    personal.ADDRESS: r"""\d(?:[^\0\r\n"'\\;&|()=.]|\.(?! )){3,120}(?<=\w)(?![\w=])""",
    personal.BIRTH_DATE: personal.DATE + r"|datetime\.date(?:time)?\([\d, ]{8,40}\)",
    personal.PHONE: r"\+?[(\d][\d ().-]{5,22}\d",
    personal.CARD: r"\d[\d -]{10,22}\d",
    personal.SSN: r"\d{3}[ -]?\d\d[ -]?\d{4}",
    personal.IBAN: r"[A-Z]{2}\d\d[A-Z0-9]{8,30}",
    personal.ID_NUMBER: r"[A-Z0-9-]{5,24}",
    personal.EMAIL: r"[\w.+-]{1,64}+@[\w.-]{0,200}\w",
}
_IN_CONTEXT = (BARE_NAME, LOCALITY)
_NEAR = 200
_RECORD_EDGE = r"[{}()\0]|\n\n"


def find_pairs(text: str, fields: Fields) -> Iterator[Finding]:
    names: list[Finding] = []
    people: list[int] = []
    read_to = 0
    for separator in compiled(_SEPARATORS).finditer(text):
        if separator.start() < read_to or (key := _key_at(text, separator, fields)) is None:
            continue
        for start, end, rule in _values(text, *key, separator[0], fields):
            if rule in _IN_CONTEXT:
                names.append((start, end, rule))
                continue
            read_to = end
            yield start, end, rule
            if rule in personal.KINDS:
                people.append(start)
    yield from _in_a_persons_record(text, names, people, fields)


def _key_at(text: str, separator: re.Match[str], fields: Fields) -> tuple[str, str, int] | None:
    """The key that this separator follows, its rule, and where its value starts."""
    position = separator.end()
    if flag := separator[1]:
        rule = fields[flag]
        return (flag, rule, position) if rule in SECRET_RULES else None
    is_attribute = separator[0] == '" '  # <add key="ApiKey" value="...">
    key_end = separator.start() + is_attribute
    backwards = text[max(key_end - 96, 0) : key_end][::-1]
    key = compiled(_KEY_BACKWARDS).match(backwards)
    if key is None:
        return None
    name = (key[2] or key[3])[::-1]
    rule = fields[name] if key[2] or " " not in name else fields.phrase(name.split())
    if name == "input_value":  # pydantic names the field that it refuses on the line above
        rule = fields[text_before(text, key_end, 400).rpartition("\n")[0].rpartition("\n")[2]]
    if rule == IF_RANDOM and separator[0] in (":", "="):
        value = compiled(r"""\s?\\*+["']?([\w+/=.-]{16,512}+)""").match(text, position)
        rule = "secret" if value and looks_random(value[1]) else None
    if rule is None or (rule in HINTS and rule not in _IN_CONTEXT):
        return None
    beyond = backwards[key.end() : key.end() + 10]
    if beyond[::-1] == "[redacted:" or (
        separator[0] == ">" and (beyond[:1] not in ("<", ":") or " " in name)
    ):
        return None
    if separator[0] == "," or is_attribute:
        if named := compiled(_NAMED_VALUE).match(text, position):
            position = named.end()
        elif rule not in SECRET_RULES or not (
            name[:2] == "--" or compiled(_PAIR_OPENING_BACKWARDS).match(beyond)
        ):
            return None
    return name if key[2] else name.rpartition(" ")[2], rule, position


def _values(
    text: str, key: str, rule: str, position: int, separator: str, fields: Fields
) -> Iterator[Finding]:
    opening = compiled(_OPENING).match(text, position)
    assert opening is not None  # every part of the pattern is optional
    start = opening.end()
    is_masked = rule in SECRET_RULES or rule == KEEP
    if opening[1]:
        if len(opening[1]) < 3 and compiled(_END_OF_A_PROMPT).match(text, start):
            return
        end = closing_quote(text, start, opening[1])
        if separator == "," and text[start:end].lower() in COMMON:  # a list of field names
            return
    elif separator == "," and text[position - 1] == ",":
        return
    elif hidden := markers.HIDDEN.match(text, start):
        yield start, hidden.end(), KEEP
        return
    elif is_masked and _opens_a_collection(text, start, key):
        yield from inside_brackets(text, start, rule)
        return
    elif is_masked and compiled(r"(?:[|>][-+]?)? *+\r?\n").match(text, start):
        yield from indented_block(text, start, rule)
        return
    elif separator == ">":
        end = end_of(r"[^<\0]{1,4096}+(?=</)", text, start)
    elif is_masked:
        start, end = bare_secret(text, start, key, rule, separator, fields)
    else:
        end = end_of(_BARE_PERSONAL[personal.NAME if rule in _IN_CONTEXT else rule], text, start)
    value = text[start:end]
    found = kind_of(rule, value) if rule in personal.KINDS else rule
    if found and not is_blank(value):
        yield start, end, found
    elif is_masked and end - position > _NEAR:
        yield end, end, KEEP  # nothing, but it is not to be read again


def _opens_a_collection(text: str, start: int, key: str) -> bool:
    """In a setting, a bracket may be just the first character of a password."""
    if not text.startswith(("{", "[", "("), start):
        return False
    return (
        not is_a_setting(text, start, key)
        or compiled(r"""[\[{(\s]++(?:b?\\*+["']|\w++[(=]|[\]})])""").match(text, start) is not None
    )


def _in_a_persons_record(
    text: str, names: list[Finding], people: list[int], fields: Fields
) -> Iterator[Finding]:
    """A ``name`` or a ``city`` is personal beside other personal data, or inside ``User(...)``."""
    for start, end, rule in names:
        before = compiled(_RECORD_EDGE).split(text[max(start - _NEAR, 0) : start])
        after = compiled(_RECORD_EDGE).split(text[end : end + _NEAR], maxsplit=1)[0]
        is_beside = bisect_left(people, start - len(before[-1])) < bisect_left(people, end + len(after) + 1)
        owner = (
            compiled(r"""[\[ :="'\\]*+([A-Za-z_]++)""").match(before[-2][::-1]) if len(before) > 1 else None
        )
        is_owned = owner and rule == BARE_NAME and fields[owner[1][::-1]] == PERSON
        if (is_beside or is_owned) and looks_like_a_name(text[start:end]):
            yield start, end, personal.NAME if rule == BARE_NAME else LOCALITY
