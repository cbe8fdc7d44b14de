"""Decides what becomes of a value because of its key, its column, or the name that stands beside it."""

from typing import Any

from whichspan.redaction import personal
from whichspan.redaction.embedded import may_be_json
from whichspan.redaction.fields import (
    BARE_NAME,
    FIELD_LIST,
    HINTS,
    IF_RANDOM,
    KEEP,
    LOCALITY,
    PERSON,
    REFERENCE,
    SECRET_RULES,
    Fields,
)
from whichspan.redaction.hiding import Hider, scalar_text
from whichspan.redaction.meaning import (
    ABOUT_A_PERSON,
    is_a_full_name,
    is_blank,
    is_schema,
    kind_of,
    looks_like_a_name,
    looks_random,
)
from whichspan.redaction.shapes import compiled
from whichspan.redaction.tables import column_rules
from whichspan.redaction.words import COMMON, word_set

_ABOUT_A_THING = word_set("sku price parameters arguments input_schema tool_call_id version")
_NAME_PARTS = word_set("first given family")
_NAMING_KEYS = ("name", "Name", "key", "Key", "header", "field")
_COARSE = word_set("country country_code state province region type kind label id primary verified use")


class Keyed:
    __slots__ = ("_beside", "_fields", "_hider", "changed", "kept", "references")

    def __init__(self, fields: Fields, hider: Hider) -> None:
        self._fields = fields
        self._hider = hider
        self._beside: tuple[Any, set[str | None]] = (None, set())
        self.changed = False
        self.kept: set[tuple[int, Any]] = set()  # places, as (id of the container, key or index)
        self.references: list[str] = []  # order numbers and the like: no rule looks at them

    def settle(self, node: Any, place: Any, rule: str | None, within: str | None) -> bool | str:
        """Deal with one member, given its own rule and its container's.

        True if that is the end of it, False to treat it as any other value, or the rule for its parts.
        """
        item = node[place]
        kind = type(item)
        if within in personal.KINDS and (rule is None or rule in HINTS):
            rule = _inherited(place, rule, within)
        if rule is None or item is None or kind is bool:
            return False
        if rule == KEEP:
            self.kept.add((id(node), place))
            return True
        if kind is dict and is_schema(item) and not (rule in SECRET_RULES and item.get("default")):
            return False
        if rule == IF_RANDOM:
            parts = item.values() if kind is dict else item if kind is list else [item]
            if not any(type(part) is str and looks_random(part) for part in parts):
                return kind is list and FIELD_LIST
            rule = "secret"
        if rule in SECRET_RULES:
            return self._secret(node, place, rule)
        if kind is dict or kind is list:
            return _rule_for_parts(rule, item) or False
        text: str = item if kind is str else scalar_text(item) or ""
        if rule in HINTS:
            rule = self._in_context(node, text, rule, within)
            if rule == REFERENCE:
                self.references.append(text)
                return True
        elif text[:1] in "{[" and may_be_json(text):
            return rule
        else:
            rule = kind_of(rule, text)
        return rule is not None and self._put(node, place, text, self._hider.hide(rule, text))

    def _in_context(self, node: Any, text: str, hint: str, within: str | None) -> str | None:
        if hint == REFERENCE:
            is_number = len(text) > 11 and text.replace("-", "").isdecimal()
            return REFERENCE if is_number else None
        if hint == PERSON:
            return personal.NAME if is_a_full_name(text) else None
        if hint == FIELD_LIST or type(node) is not dict:
            return None
        beside = self._rules_in(node)
        if hint == LOCALITY:
            return LOCALITY if (within == personal.ADDRESS or personal.ADDRESS in beside) and text else None
        is_a_persons = within == PERSON or within in personal.KINDS or not ABOUT_A_PERSON.isdisjoint(beside)
        return (
            personal.NAME
            if is_a_persons and _ABOUT_A_THING.isdisjoint(node) and looks_like_a_name(text)
            else None
        )

    def _rules_in(self, node: dict[str, Any]) -> set[str | None]:
        if self._beside[0] is not node:
            self._beside = node, set(map(self._fields.__getitem__, node))
        return self._beside[1]

    def _secret(self, node: Any, place: Any, rule: str) -> bool:
        item = node[place]
        text = scalar_text(item)
        if text is None or may_be_json(text):
            return not item or self._put(node, place, item, self._hider.mask_whole(rule, item))
        is_a_models_token = rule == "token" and type(node) is dict and "logprob" in node
        is_a_folder = place in ("PWD", "OLDPWD") and text.startswith("/")
        is_a_verdict = place in ("pass", "Pass", "PASS") and (type(item) is not str or text.lower() in COMMON)
        if is_blank(text) or is_a_models_token or is_a_folder or is_a_verdict:
            return False
        return self._put(node, place, text, self._hider.hide(rule, text))

    def _put(self, node: Any, place: Any, old: Any, marker: str) -> bool:
        if marker != old:
            node[place] = marker
            self.changed = True
        return True

    def named_value(self, node: dict[str, Any]) -> None:
        """``{"name": "X-Api-Key", "value": ...}``, as in HAR files, Kubernetes and AWS."""
        for naming in _NAMING_KEYS:
            if type(name := node.get(naming)) is str and (rule := self._fields[name]) and rule not in HINTS:
                self.settle(node, "value" if "value" in node else "Value", rule, None)

    def pair(self, pair: list[Any]) -> None:
        """``["X-Api-Key", ...]``, unless it reads as a list of two field names."""
        rule = self._fields[pair[0]]
        if rule and rule not in HINTS and " " not in pair[0] and not self._is_a_heading(pair[1], rule):
            self.settle(pair, 1, rule, None)

    def flag(self, arguments: list[Any], place: int) -> None:
        """``["deploy", "--token", ...]``."""
        flag, following = arguments[place], arguments[place + 1 : place + 2]
        has_a_value = following and "=" not in flag and not str(following[0]).startswith("--")
        if has_a_value and (rule := self._fields[flag]) in SECRET_RULES:
            self.settle(arguments, place + 1, rule, None)

    def table(self, headings: Any, rows: list[Any]) -> None:
        """Rows as lists, with the names of their columns given once."""
        if type(headings) is not list or not all(type(heading) is str for heading in headings):
            return
        rules = column_rules(headings, self._fields)
        if not any(rules) or not all(map(compiled(r"[A-Za-z_][\w .-]{0,60}").fullmatch, headings)):
            return
        if (
            len(rules) == 2 and rules[0] and not self._is_a_heading(headings[1], rules[0])
        ):  # the first of pairs
            return
        for row in rows:
            if type(row) is list and len(row) == len(rules) and row is not headings:
                for place, rule in enumerate(rules):
                    if rule == LOCALITY and type(row[place]) is str and row[place]:
                        self._put(row, place, row[place], self._hider.hide(rule, row[place]))
                    elif rule:
                        self.settle(row, place, rule, None)

    def _is_a_heading(self, value: Any, after: str) -> bool:
        if type(value) is not str or not value.replace("_", "").isalpha():
            return False
        if after not in SECRET_RULES:
            return value.islower() or self._fields[value] is not None
        words = value.lower().split("_")
        return words[-1] == "id" or (COMMON.issuperset(words) and words[-1] != "secret")


def _inherited(key: Any, rule: str | None, within: str | None) -> str | None:
    """The parts of a name, an address or a birth date are personal too, but for the coarse ones."""
    if rule in (BARE_NAME, REFERENCE, IF_RANDOM) or (key := key.lower()) in _COARSE:
        return rule
    return LOCALITY if rule == LOCALITY and key.endswith(("city", "town", "locality")) else within


def _rule_for_parts(rule: str, container: Any) -> str | None:
    if rule == BARE_NAME:
        first = container[0] if type(container) is list and container else container
        return personal.NAME if type(first) is dict and not _NAME_PARTS.isdisjoint(first) else None
    if rule == LOCALITY or (rule in (REFERENCE, FIELD_LIST) and type(container) is dict):
        return None
    return rule
