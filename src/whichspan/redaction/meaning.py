"""Whether a value is what its key suggests. ``address`` may hold a host, and ``name`` a tool's name."""

from typing import Any

from whichspan.redaction import personal
from whichspan.redaction.shapes import compiled
from whichspan.redaction.words import COMMON, PLACEHOLDERS, word_set

ABOUT_A_PERSON = frozenset(
    {personal.NAME, personal.EMAIL, personal.PHONE, personal.ADDRESS, personal.BIRTH_DATE, personal.SSN}
)

_FIRMS = word_set("""
    the inc ltd llc gmbh corp plc hotel restaurant cafe airlines airport university
""")
_JSON_TYPES = word_set("string integer number boolean object array null")
_SCHEMA_KEYS = word_set("""
    type description title format pattern enum items properties required additionalProperties anyOf oneOf
    allOf $ref nullable minLength maxLength minimum maximum minItems maxItems default examples writeOnly
""")
_FORMS = {
    personal.EMAIL: r"[^\s@<]{1,64}+@[^\s@,;>]{1,255}+",
    personal.PHONE: r"(?:tel:)?[+(]{0,2}(?!\d{4}-\d\d-\d\d\Z)(?:\d[ ()./-]{0,3}+){7,20}+"
    r"(?:(?:x|ext\.?) ?\d{1,6})?",
    personal.CARD: r"(?:\d[ .-]?){12,19}",
    personal.SSN: r"\d{2,3}[ .-]?\d\d[ .-]?\d{4}",
    personal.IBAN: r"[A-Za-z]{2}\d\d[A-Za-z0-9 -]{8,40}",
    personal.ID_NUMBER: r"(?=\D{0,24}\d)[\w ./-]{5,24}",
    personal.BIRTH_DATE: r"(?=\D{0,24}\d).{1,48}",
    personal.NAME: r"(?!\S*\w\w\.[a-z]{2})[^/_\0]{1,120}",  # not a repository, a function or a file
    # Not a host, a URL, a file, a cell or a wallet.
    personal.ADDRESS: r"-?\d++\.\d++"  # a coordinate
    r"|(?!0x|[\w.-]*+:[/\d]|[^\s.:]*+[.:]\S*+\Z|localhost\Z|[A-Za-z\d]{26,}+\Z)(?s:.){1,1000}",
}


def kind_of(rule: str, text: str) -> str | None:
    """The kind of personal data that ``text`` is under a key with this rule, if it is any."""
    if "@" in text:
        rule = personal.EMAIL
    if not compiled(_FORMS[rule]).fullmatch(text.strip()) or text.lower() in PLACEHOLDERS:
        return None
    return rule


def is_blank(text: str) -> bool:
    return not text.strip("*. ") or text.lower() in PLACEHOLDERS


def looks_like_a_name(text: str) -> bool:
    """Not an identifier, a slug, a file's name or a firm's."""
    if not _FIRMS.isdisjoint(text.lower().replace(".", " ").split()):
        return False
    if len(text) > 80 or (text.islower() and ("-" in text or "." in text)):
        return False
    return compiled(r"(?:[^\W\d_]++[ ,.'\u2019-]{0,2}+){1,6}").fullmatch(text) is not None


def looks_random(text: str) -> bool:
    """Sixteen or more letters and digits in a row, in both cases. A hash in one case is an id more often."""
    if not compiled(r"[\w+/=.-]{16,}").fullmatch(text):
        return False
    runs = compiled(r"[A-Za-z0-9]{16,}").findall(text)
    return any(not (run.isalpha() or run.islower() or run.isupper() or run.isdecimal()) for run in runs)


def is_a_full_name(text: str) -> bool:
    words = text.split()
    return (
        2 <= len(words) <= 4
        and text.istitle()
        and looks_like_a_name(text)
        and not COMMON.issuperset(text.lower().split())
    )


def is_schema(node: dict[str, Any]) -> bool:
    """A tool's definition names a ``password`` parameter without holding one."""
    kind = node.get("type")
    is_typed = (type(kind) is str and kind.lower() in _JSON_TYPES) or type(kind) is list
    return (is_typed or "anyOf" in node or "$ref" in node) and node.keys() <= _SCHEMA_KEYS
