"""Keys and values written out in text: reprs, environment dumps, headers, query strings, YAML, XML, flags."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from whichspan.redaction import personal
from whichspan.redaction.fields import (
    BARE_NAME,
    HINTS,
    KEEP,
    LOCALITY,
    PERSON,
    SECRET_RULES,
    USERS_KEY,
    Fields,
)
from whichspan.redaction.meaning import is_blank, kind_of, looks_like_a_name
from whichspan.redaction.shapes import SEPARATOR, Finding, compiled, text_before
from whichspan.redaction.words import COMMON, PLACEHOLDERS
from whichspan.values import markers

# Separators are rarer than words, so they are found first and the key is read backwards from each.
_SEPARATORS = (
    r"""[:=>,"-](?:(?<==)>|(?<=[:=])(?!=|//)|(?<=>)|(?<=["'],)|(?<=") (?=value=)"""
    r"""|(?<=-)(?<![\w-]-)-([A-Za-z][\w-]{1,60}+) (?!-))"""
)
_KEY_BACKWARDS = r"""[ \t]*+(?:\]?(["'])\\*+([\w .()\[\]-]++)|[*`\]]{0,2}([\w.-]++(?: [A-Za-z]++){0,3}))"""
_OPENING = r"""[ \t]*+(?:\*\*[ \t]++)?(?:\n[ \t]*+(?=["'{\[]))?(?:[A-Z]\w{0,40}+\((?=b?["']))?(?:[bru]?(\\*+["'`]))?"""
_NAMED_VALUE = r"""\s*+\\*+["']?value\\*+["']?\s?[:=]"""
_PAIR_OPENING = r"""["']\\*b?[(\[]"""  # backwards
_BARE_SECRET = r"""(?:[^\s\0,;&"'<\\]|[,;&](?![\w.-]{1,40}+=|\s|\0|\Z)|["'<](?=\w)|\\(?![nrt"']))++"""
_SCHEME = r"(?i:bearer|basic|token|bot|apikey|api-key|negotiate|ntlm) ++"
_REST_OF_LINE = r"""(?:[^\0\r\n"'\\]|\\(?![nr"'])|(?<==)"[^\0\r\n"]{0,4096}+")++"""
_CODE = r"""[a-z_][\w.]{0,80}+(?:\(\)|[(\[]["']|\([a-z_.]++[,)])|\$\{\w++\}|\$[A-Z_]++\b|\{[a-z_.]*+\}|%s|<[a-zA-Z _-]++>"""
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]*+(?:['-][^\W\d_]++)?"
_BARE_PERSONAL = {
    personal.NAME: rf"{_CAPITALISED}(?: {_CAPITALISED}(?![:=])){{0,3}}|(?<==)[^\W\d_]++(?:\+[^\W\d_]++)*+",
    personal.ADDRESS: r"""\d(?:[^\0\r\n"'\\;&|()=.]|\.(?! )){3,120}(?<=\w)(?![\w=])""",
    personal.BIRTH_DATE: personal.DATE + r"|datetime\.date(?:time)?\([\d, ]{8,40}\)",
    personal.PHONE: r"\+?[(\d][\d ().-]{5,22}\d",
    personal.CARD: r"\d[\d -]{10,22}\d",
    personal.SSN: r"\d{3}[ -]?\d\d[ -]?\d{4}",
    personal.IBAN: r"[A-Z]{2}\d\d[A-Z0-9]{8,30}",
    personal.ID_NUMBER: r"[A-Z0-9-]{5,24}",
    personal.EMAIL: r"[\w.+-]{1,64}+@[\w.-]{0,200}\w",
}
_NEAR = 200
_RECORD_EDGE = r"[{}()\0]|\n\n"


def find_pairs(text: str, fields: Fields) -> Iterator[Finding]:
    names: list[Finding] = []
    people: list[int] = []
    read_to = 0
    for separator in compiled(_SEPARATORS).finditer(text):
        if separator.start() < read_to or (key := _key_at(text, separator, fields)) is None:
            continue
        name, rule, position = key
        for start, end, found in _values(text, position, name, rule, separator[0]):
            read_to = end
            if found in (BARE_NAME, LOCALITY):
                names.append((start, end, found))
            else:
                yield start, end, found
                if found in personal.KINDS:
                    people.append(start)
    yield from _in_a_persons_record(text, names, people, fields)


def _key_at(text: str, separator: re.Match[str], fields: Fields) -> tuple[str, str, int] | None:
    """The key that this separator follows, its rule, and where its value starts."""
    position = separator.end()
    if separator[1]:
        name, rule = separator[1], fields[separator[1]]
        return (name, rule, position) if rule in SECRET_RULES else None
    is_attribute = separator[0] == '" '  # <add key="ApiKey" value="...">
    key_end = separator.start() + is_attribute
    backwards = text[max(key_end - 96, 0) : key_end][::-1]
    key = compiled(_KEY_BACKWARDS).match(backwards)
    if key is None:
        return None
    name, beyond = (key[2] or key[3])[::-1], backwards[key.end() : key.end() + 8]
    rule = fields[name] if key[2] or " " not in name else fields.phrase(name.split() or [name])
    if rule is None or (rule in HINTS and rule not in (BARE_NAME, LOCALITY)):
        return None
    if separator[0] == ">" and (beyond[:1] not in ("<", ":") or " " in name):
        return None
    if separator[0] == "," or is_attribute:
        if named := compiled(_NAMED_VALUE).match(text, position):
            position = named.end()
        elif rule not in SECRET_RULES or not (name[:2] == "--" or compiled(_PAIR_OPENING).match(beyond)):
            return None
    return name, rule, position


def _values(text: str, position: int, key: str, rule: str, separator: str) -> Iterator[Finding]:
    opening = compiled(_OPENING).match(text, position)
    assert opening is not None  # every part of the pattern is optional
    start = opening.end()
    if opening[1]:
        end = _closing_quote(text, start, opening[1])
        if separator == "," and text[start:end].lower() in COMMON:  # a list of field names
            return
    elif separator == ",":
        return
    elif hidden := markers.HIDDEN.match(text, start):
        yield start, hidden.end(), KEEP
        return
    elif text[start : start + 1] in ("{", "[", "(") and (rule in SECRET_RULES or rule == KEEP):
        yield from _inside_brackets(text, start, rule)
        return
    elif separator == ">":
        end = _end_of(r"[^<\0]{1,4096}+(?=</)", text, start)
    elif rule in SECRET_RULES or rule == KEEP:
        start, end = _bare_secret(text, start, key, rule, separator, spaced=start > position)
    else:
        kind = personal.NAME if rule in (BARE_NAME, LOCALITY) else rule
        end = _end_of(_BARE_PERSONAL[kind], text, start)
    value = text[start:end]
    if rule in personal.KINDS:
        if found := kind_of(rule, value):
            yield start, end, found
    elif not is_blank(value):
        yield start, end, rule


def _end_of(pattern: str, text: str, start: int) -> int:
    match = compiled(pattern).match(text, start)
    return match.end() if match else start


def _closing_quote(text: str, start: int, quote: str) -> int:
    """Each level of escaping doubles the backslashes, so their number tells our quote from one in the value."""
    level = len(quote)
    for match in compiled(rf"\\++{quote[-1]}?|{quote[-1]}|\0").finditer(text, start):
        if match[0] == SEPARATOR:
            return match.start()
        if match[0][-1] == quote[-1] and (
            len(match[0]) < level or (len(match[0]) - level) % (2 * level) == 0
        ):
            return max(match.end() - level, match.start())
    return len(text)


def _bare_secret(text: str, start: int, key: str, rule: str, separator: str, spaced: bool) -> tuple[int, int]:
    if compiled(_CODE).match(text, start) or (spaced and separator == "=" and _is_unset(text, start)):
        return start, start
    if (after_scheme := _end_of(_SCHEME, text, start)) > start:
        start = after_scheme
        if compiled(_CODE).match(text, start):
            return start, start
    elif rule == "cookie" and compiled(r"[\w.-]{1,80}+=").match(text, start):
        return start, _end_of(r"""(?:[^\s\0"'\\]|(?<=;) |(?<==)"[^\s\0"]*+")++""", text, start)
    elif _takes_the_line(text, start, key, separator):
        return start, _end_of(_REST_OF_LINE, text, start)
    end = _end_of(_BARE_SECRET, text, start)
    value = text[start:end].rstrip(".,:)]}")
    is_variable = value.rpartition(".")[2] == key and text[start + len(value) : end + 1][:1] in (",", ")")
    is_prose = separator != "=" and _is_prose(text, value, end, rule)
    is_folder = key in ("PWD", "OLDPWD") and value.startswith("/")
    if is_variable or is_prose or is_folder:
        return start, start
    return start, start + len(value)


def _is_unset(text: str, start: int) -> bool:
    """``TOKEN= USER=bob`` has no token."""
    return text[start - 2 : start] == "= " and compiled(r"\w{1,40}+=\w").match(text, start) is not None


def _takes_the_line(text: str, start: int, key: str, separator: str) -> bool:
    """A line of an environment file, or a header whose value has several parts."""
    if compiled(r"Digest |AWS4-|OAuth ").match(text, start):
        return True
    if separator != "=" or not key.isupper() or key.endswith("PWD"):
        return False
    before = text_before(text, start - len(key) - 1, 8)
    starts_line = not before or before.endswith(("\n", "export "))
    return (
        starts_line
        and compiled(r"[^\s\0]{1,256}+(?: [^\s\0=]{1,64}+){1,8}+(?:[\r\n\0]|\Z)").match(text, start)
        is not None
    )


def _is_prose(text: str, value: str, end: int, rule: str) -> bool:
    """``Invalid token: expired``, ``Password: must be longer``."""
    if value.lower() in COMMON:
        return value.lower() not in ("secret", "password", "admin", "root", "test", "postgres")
    is_word = value.isalpha() and value[1:].islower() and len(value) < 14
    goes_on = compiled(r" [a-z]++(?![:=])").match(text, end) is not None
    return is_word and goes_on and rule not in ("password", USERS_KEY)


def _inside_brackets(text: str, start: int, rule: str) -> Iterator[Finding]:
    """Each value in a dict, list or tuple. Keys stay, so that the text can still be read."""
    if compiled(_CODE).match(text, start) or compiled(
        r"""\{\\*["']type\\*["']: ?\\*["'](?:string|integer|object)"""
    ).match(text, start):
        return
    depth, position = 0, start
    while token := compiled(r"""[\[\](){}\0]|\\++["']?|["']|[^\s\0\[\](){},:="'\\]++""").search(
        text, position
    ):
        first, position = token.span()
        last = position
        if token[0] in "[({":
            depth += 1
            continue
        if token[0] in "])}\0":
            depth -= 1
            if depth == 0 or token[0] == SEPARATOR:
                break
            continue
        if token[0][-1] in "\"'":
            first, last = position, _closing_quote(text, position, token[0])
            position = last if text[last : last + 1] == SEPARATOR else last + len(token[0])
        elif hidden := markers.HIDDEN.match(text, first - 1):
            position = hidden.end() - 1
            continue
        is_label = compiled(r"""\s?[:=(]|(?<=\bb)["']""").match(text, position)
        if not is_label and text[first:last].strip("\\") and text[first:last].lower() not in PLACEHOLDERS:
            yield first, last, rule
    yield position, position, KEEP  # says how far the text has been read


def _in_a_persons_record(
    text: str, names: list[Finding], people: list[int], fields: Fields
) -> Iterator[Finding]:
    """A ``name`` or a ``city`` is personal beside other personal data, or in a record such as ``User(...)``."""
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
