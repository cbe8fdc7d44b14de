"""Personal data that can be told by its form and check digits: e-mail, phone, card, IBAN, SSN."""

import functools
from collections.abc import Iterator

from whichspan.redaction.meaning import is_a_full_name
from whichspan.redaction.personal import BIRTH_DATE, CARD, DATE, EMAIL, IBAN, NAME, PHONE, SSN
from whichspan.redaction.shapes import (
    SEPARATOR,
    START,
    Finding,
    Shape,
    compiled,
    starts_word,
    text_before,
)
from whichspan.redaction.words import COMMON, word_set

_FILE_TYPES = word_set("png jpg jpeg gif svg webp js css json txt service")  # logo@2x.png, getty@tty1.service
# One in ten long numbers passes the check digit, so a bare one must also start as a big network's cards do.
_BIG_NETWORKS = (
    r"(?:4\d{3}|5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720|6011|64[4-9]\d|6[25]\d\d|35\d\d)\d{12}"
    r"|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}"
)
_CARD_WORDS = r"(?i)card|visa|amex|maestro|\bcc\b|\bpan\b"
_REFERENCE_BEFORE = (
    r"(?i)(?:order|invoice|tracking|trace|transaction|ticket|booking|reference|ref|serial|timestamp|imei|sku"
    r"|isbn|part|(?:trace|span|item|product|message|event|request)[ _]?id)s?"
    r"(?:[ _-]?(?:id|number|no))?(?: is)?[\s\\\"':=#/.*-]{0,6}\Z"
)
_NUMBER_START = r"(?:^\.?|[^A-Za-z0-9.]|[^0-9]\.|\\[bfnrt])"
# In one case throughout, unlike base64; in lower case, not the length of a trace's or a span's id.
_IBAN_TRIGGER = (
    rf"{START}(?:(?:[A-Z]{{2}}\d\d[A-Z0-9]{{11,30}}|[a-z]{{2}}\d\d(?:[a-z0-9]{{14,27}}|\d{{11,12}}))(?:[^A-Za-z0-9]|$)"
    r"|[A-Za-z]{2}\d\d(?: [A-Za-z0-9]{4}){2} )"
)
_GAP = r"(?:[ .-]|\xc2\xa0)"


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Not a piece of a decimal, a UUID, a version or some longer code."""
    if not starts_word(text, start) or compiled(r"[A-Za-z0-9]|[.-]\d|-[0-9a-f]{4}").match(text, end):
        return False
    return not compiled(r"(?:\d\.|[0-9A-Fa-f]{3}-|\d-)\Z").search(text, max(start - 4, 0), start)


def _is_a_reference(text: str, start: int) -> bool:
    return compiled(_REFERENCE_BEFORE).search(text_before(text, start, 28)) is not None


def _emails(text: str) -> Iterator[Finding]:
    for domain in compiled(r"@(?:[^\W_][\w-]{0,62}+\.){1,8}([A-Za-z]{2,24}+|[^\W\d_]{2,24}+)").finditer(text):
        at = domain.start()
        backwards = text[max(at - 64, 0) : at][::-1]
        # Scripts that put no spaces between words end the name too.
        local = compiled(r"(?:[\w.+-](?<![\u2e80-\ud7ff])|(?<=[A-Za-z])'(?=[OoDd]\b))+").match(backwards)
        if local is None or domain[1] in _FILE_TYPES:
            continue
        start = at - local.end()
        start = at - len(text[start:at].lstrip(".+-"))
        is_login = (
            compiled(r"://(?:[^\s/]*:)?\Z").search(text, max(start - 64, 0), start) or text[start:at] == "git"
        )
        if start < at and not is_login:
            yield start, domain.end(), EMAIL
            if text[start - 1 : start] == "<":
                yield from _sender(text, start - 1)


def _sender(text: str, bracket: int) -> Iterator[Finding]:
    """The name in ``Ada Quill <ada@example.org>``."""
    line = text_before(text, bracket, 60).rpartition("\n")[2]
    before = line.rstrip(' "')
    end = bracket - len(line) + len(before)
    for length in (3, 2):
        name = " ".join(before.split(" ")[-length:]).rpartition('"')[2]
        if is_a_full_name(name) and name.split()[0].lower() not in COMMON:
            yield end - len(name), end, NAME
            return


def _cards(text: str) -> Iterator[Finding]:
    pattern = r"\d{4}(?:\d{8,}+|([ .\xa0-])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}(?:\1\d{1,4}(?:\1\d{3})?)?)(?!\d))"
    position = 0
    while match := compiled(pattern).search(text, position):
        start, position = match.span()
        if match[1]:
            position = start + 5  # the number may start at the next group, after a year or a quantity
        # An expiry date or a security code may follow in the same spacing.
        last_gap = text.rfind(match[1], start, match.end()) if match[1] else -1
        for end in (match.end(), last_gap):
            if end - start >= 12 and _is_card(text, start, end):
                yield start, end, CARD
                position = end
                break


def _is_card(text: str, start: int, end: int) -> bool:
    digits = "".join(filter(str.isdecimal, text[start:end])) if end - start < 24 else ""
    if not (12 <= len(digits) <= 19 and digits.isascii() and _stands_alone(text, start, end)):
        return False
    if digits[0] == "1" and not (digits.startswith("1800") and len(digits) == 15):  # a timestamp
        return False
    near = text_before(text, start, 40) + text[end : end + 16].partition(SEPARATOR)[0]
    is_said_to_be_a_card = compiled(_CARD_WORDS).search(near)
    if not is_said_to_be_a_card and (
        not compiled(_BIG_NETWORKS).fullmatch(digits) or _is_a_reference(text, start)
    ):
        return False
    from stdnum import luhn  # imported late: it takes longer than the rest of redaction together

    return bool(luhn.is_valid(digits))


def _ibans(text: str) -> Iterator[Finding]:
    for head in compiled(
        r"(?<![A-Za-z0-9])([A-Za-z]{2})[0-9]{2}(?=[A-Za-z0-9]{11}| [A-Za-z0-9]{4} )"
    ).finditer(text):
        # The country fixes the length, which tells a spaced IBAN from the words after it.
        if rest := _iban_length(head[1].upper()):
            match = compiled(rf"(?: ?[A-Za-z0-9]){{{rest}}}(?![A-Za-z0-9])").match(text, head.end())
            if match and _is_iban(head[0] + match[0]):
                yield head.start(), match.end(), IBAN


@functools.cache
def _iban_length(country: str) -> int:
    """Of the part after the check digits; 0 for a country that has no IBANs."""
    from stdnum import numdb

    layout = numdb.get("iban").info(country)[0][1].get("bban", "")
    return sum(map(int, compiled(r"\d+").findall(layout)))


def _is_iban(text: str) -> bool:
    from stdnum import iban

    return (text.isupper() or text.islower()) and iban.is_valid(text, check_country=False)


def _ssns(text: str) -> Iterator[Finding]:
    for match in compiled(r"\d\d\d-(?!00)\d\d-(?!0000)\d{4}").finditer(text):
        start, end = match.span()
        if (
            match[0][:3] not in ("000", "666")
            and _stands_alone(text, start, end)
            and not _is_a_reference(text, start)
        ):
            yield start, end, SSN


def _phones(text: str) -> Iterator[Finding]:
    pattern = (
        r"\+[1-9]\d{0,14}+(?:[ .-]?\(\d{1,4}\)[ .-]?\d{1,8}+)?(?:[ .-]\d{1,10}+){0,6}"
        r"|(?:1[ .-])?(?:\(\d{3}\)[ -]?\d{3}[ .-]|[2-9]\d\d([ .-])\d{3}\1)\d{4}"
    )
    for match in compiled(pattern).finditer(text):
        start, end = match.span()
        while sum(map(str.isdecimal, text[start:end])) > 15:  # another number follows it
            end = start + len(text[start:end].rstrip("0123456789")[:-1])
        number = text[start:end]
        is_amount = compiled(r"\+\d+\.\d+|\+\d{1,3}(?:[ .]\d{3})*[ .]000").fullmatch(number)
        is_long = sum(map(str.isdecimal, number)) >= (11 if number[1:].isdecimal() else 10)
        if is_long and not is_amount and _stands_alone(text, start, end) and not _is_a_reference(text, start):
            yield start, end, PHONE


def _announced(rule: str, words: str, value: str) -> Shape:
    """A value too plain to be told by its form, a few words after one that says what it is."""

    def find(text: str) -> Iterator[Finding]:
        for match in compiled(rf"(?i:{words})\b[A-Za-z :#*,'()-]{{1,24}}?({value})").finditer(text):
            if starts_word(text, match.start()):
                yield match.start(1), match.end(1), rule

    digits = r"\d\d" if rule == BIRTH_DATE else r"\d[\d ().-]{5}"
    return Shape(rf"{START}(?i:{words})[ :#*,'()-][A-Za-z :#*,'()-]*(?:{digits}|\d[A-Za-z ,./-])", find)


PERSONAL_SHAPES = (
    Shape(r"[\w.+\x80-\xff-]@[\w\x80-\xff-]+\.[\w\x80-\xff]", _emails),
    Shape(
        rf"{_NUMBER_START}(?:(?:[02-9]\d{{11,18}}|1800\d{{11}})(?:\D|$)|\d{{4}}{_GAP}\d{{4}}(?:\d\d)?{_GAP}\d{{4}})",
        _cards,
    ),
    Shape(_IBAN_TRIGGER, _ibans),
    Shape(r"\d{3}-\d\d-\d{4}", _ssns),
    Shape(
        rf"{START}\+[1-9](?:[ .()-]*\d){{9}}|(?:\(\d{{3}}\)[ -]?|\d{{3}}[ .-])\d{{3}}[ .-]\d{{4}}", _phones
    ),
    _announced(SSN, "ssn|social security", r"\d{3} ?\d\d ?\d{4}(?!\d)"),
    _announced(
        PHONE,
        "phone|telephone|mobile|tel|call me|reach me|whatsapp",
        r"(?!\d{4}-\d\d-\d\d)(?:\(0\d{1,4}\) ?\d|0\d|[2-9]\d(?=\d{8}\b))(?:[ .-]?\d){6,11}(?!\d)",
    ),
    _announced(BIRTH_DATE, "born|dob|date of birth|birth ?date|birthday", DATE),
)
