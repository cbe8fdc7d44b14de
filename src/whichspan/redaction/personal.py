"""The kinds of personal data, and the one spelling of each that its pseudonym is made from."""

import re
import unicodedata

from whichspan.redaction.words import MONTHS

EMAIL, PHONE, CARD, IBAN, SSN = "email", "phone", "card", "iban", "ssn"
NAME, ADDRESS, BIRTH_DATE, ID_NUMBER = "name", "address", "birth_date", "id_number"
KINDS = frozenset({EMAIL, PHONE, CARD, IBAN, SSN, NAME, ADDRESS, BIRTH_DATE, ID_NUMBER})
NUMBERED = frozenset({PHONE, CARD, IBAN, SSN, ID_NUMBER})  # punctuation and spaces in these mean nothing

_MONTH = "(?:" + "|".join(month[:3] for month in MONTHS) + r")[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = (
    rf"(?i:(?<!\d)(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|(?:19|20)\d{{6}}"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY}[ -](?:of )?{_MONTH},?[ -]\d{{4}})(?!\d))"
)

_MONTH_NUMBERS = {month[:3]: number for number, month in enumerate(MONTHS, 1)}
_alphanumerics = re.compile(r"[^\W_]+").findall
_date_parts = re.compile(r"\d{1,4}|" + "|".join(_MONTH_NUMBERS), re.ASCII).findall
_is_iso_date = re.compile(r"\d{4}-\d\d-\d\d").match


def normal_form(kind: str, text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = text.casefold()
    if kind == EMAIL:
        return text.strip()
    if kind == BIRTH_DATE and (readings := date_readings(text)):
        return readings[0]
    if kind != PHONE and text.isalnum():
        return text
    parts = text.split() if text.replace(" ", "").isalnum() else _alphanumerics(text)
    if kind == PHONE:  # the same number with and without its country code
        return "".join(parts)[-10:]
    return ("" if kind in NUMBERED else " ").join(parts)


def date_readings(text: str) -> list[str]:
    """The ISO dates that a written date may mean: two for ``04/05/1990``, month first and day first."""
    if _is_iso_date(text):
        return [text[:10]]
    if len(text) == 8 and text.isdecimal():
        return [f"{text[:4]}-{text[4:6]}-{text[6:]}"]
    parts = _date_parts(text.lower())[:3]
    years = [part for part in parts if len(part) == 4]
    if len(parts) < 3 or len(years) != 1:
        return []
    first, second = (part for part in parts if len(part) != 4)
    if second.isalpha():
        orders = [(second, first)]
    elif first.isalpha() or parts[0] == years[0]:
        orders = [(first, second)]
    else:
        orders = [(first, second), (second, first)]
    numbers = [[_MONTH_NUMBERS.get(part) or int(part) for part in order] for order in orders]
    return [f"{years[0]}-{month:02}-{day:02}" for month, day in numbers if month <= 12]
