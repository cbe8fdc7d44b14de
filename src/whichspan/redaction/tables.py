"""Columns that their heading marks as sensitive, in CSV, tab-separated and Markdown text."""

import re
from collections.abc import Iterator

from whichspan.redaction import personal
from whichspan.redaction.fields import BARE_NAME, HINTS, LOCALITY, Fields
from whichspan.redaction.meaning import ABOUT_A_PERSON, is_blank, kind_of
from whichspan.redaction.shapes import Finding, compiled

_HEADING = r"""(?: *+"?[A-Za-z_][\w.-]*+(?: [\w.-]++){0,3}+"? *+)?"""
_HEADINGS = rf"(?<![^\n\0]){_HEADING}([,;|\t]){_HEADING}(?:\1{_HEADING})*+\r?\n"


def column_rules(headings: list[str], fields: Fields) -> list[str | None]:
    """The rule for each column. A ``name`` or a ``city`` is personal only beside other personal data."""
    rules = [fields[heading] for heading in headings]
    in_context = {
        BARE_NAME: None if ABOUT_A_PERSON.isdisjoint(rules) else personal.NAME,
        LOCALITY: LOCALITY if personal.ADDRESS in rules else None,
    }
    return [in_context.get(rule) if rule in HINTS else rule for rule in rules]


def find_columns(text: str, fields: Fields) -> Iterator[Finding]:
    position = 0
    while headings := compiled(_HEADINGS).search(text, position):
        position, delimiter = headings.end(), headings[1]
        names = [cell.strip(' "\r\n') for cell in headings[0].split(delimiter)]
        is_a_sentence = delimiter in ",;" and f"{delimiter} " in headings[0]
        if is_a_sentence or sum(map(bool, names)) < 2:
            continue
        rules = column_rules(names, fields)
        while any(rules) and len(cells := _row(text, position, delimiter)) >= len(rules):
            position = cells[-1].end()
            for rule, cell in zip(rules, cells, strict=False):
                value = cell[1] or cell[2] or ""
                if rule and not is_blank(value.strip(":-")):
                    found = kind_of(rule, value) if rule in personal.KINDS else rule
                    if found:
                        yield *cell.span(1 if cell[1] else 2), found
            if cells[-1][3] != "\n":
                break


def _row(text: str, position: int, delimiter: str) -> list[re.Match[str]]:
    plain = rf"[^{delimiter}\n\r\0 ]++"
    cell = compiled(
        rf""" *+(?:"((?:[^"\0]|""){{0,1000}}+)"|({plain}(?: ++{plain})*+))? *+\r?([{delimiter}\n\0]|\Z)"""
    )
    cells = []
    while match := cell.match(text, position):
        cells.append(match)
        position = match.end()
        if match[3] != delimiter:
            break
    return cells
