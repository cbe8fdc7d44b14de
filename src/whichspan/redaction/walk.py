"""Redacts a decoded value in place: by key first, then the strings that remain, then what the run knows."""

from collections.abc import Iterable
from typing import Any

import msgspec

from whichspan.redaction import personal
from whichspan.redaction.embedded import Embedded, may_be_json
from whichspan.redaction.fields import BARE_NAME, HINTS, KEEP, LOCALITY, PERSON, REFERENCE, is_secret
from whichspan.redaction.hiding import Hider, scalar_text
from whichspan.redaction.meaning import is_schema, kind_of, looks_like_a_name
from whichspan.redaction.prose import Prose
from whichspan.redaction.rules import Rules
from whichspan.redaction.words import COMMON, PLACEHOLDERS, word_set

Container = dict[str, Any] | list[Any]

_LONG = 240  # a string from this length is scanned on its own, and left alone if clean
_SHORTEST_CARD = 10**11
_MAX_EMBEDDED_LEVELS = 16
_ABOUT_A_PERSON = frozenset(
    {personal.EMAIL, personal.PHONE, personal.ADDRESS, personal.BIRTH_DATE, personal.SSN, personal.NAME}
)
_ABOUT_A_THING = word_set("sku price parameters arguments input_schema tool_call_id version")
_NAMING_KEYS = ("name", "Name", "key", "Key", "header", "field")
_COARSE = word_set("country country_code state province region type kind label id primary verified")


class Walk:
    """One value's redaction. ``root`` is a container that holds the value, so that it can be replaced."""

    def __init__(self, rules: Rules, hider: Hider) -> None:
        self.changed = False
        self._rules = rules
        self._fields = rules.fields
        self._hider = hider
        self._pending: list[tuple[Container, str | None, int]] = []
        self._visited: list[Container] = []
        self._settled: set[tuple[int, Any]] = set()  # places that are kept as they are
        self._strings: dict[str, None] = {}
        self._clean: dict[str, None] = {}
        self._numbers: list[Any] = []
        self._embedded: list[Embedded] = []
        self._unopened: list[tuple[Container, Any, int]] = []

    def redact(self, root: Container) -> None:
        self._pending.append((root, None, 0))
        self._visit_pending()
        prose = Prose(self._rules, self._hider)
        if self._rules.patterns:
            self._strings.update(dict.fromkeys(map(_number_text, self._numbers)))
        prose.search(list(self._strings))
        if (memory := self._hider.memory) is not None:
            self._strings = self._clean
            for node, place, level in self._unopened:
                if memory.index.may_be_in(node[place].encode("utf-8", "replace")):
                    self._open(node, place, None, level)
                    self._visit_pending()
            if memory.index.has_numbers:
                self._clean.update(dict.fromkeys(map(_number_text, self._numbers)))
        if rewritten := prose.rewrite(list(self._clean) if memory else []):
            self.changed = True
            self._replace(rewritten)
        for embedded in reversed(self._embedded):
            self.changed |= embedded.close()

    def _visit_pending(self) -> None:
        pending, fields, strings, numbers = self._pending, self._fields, self._strings, self._numbers
        members: Iterable[tuple[Any, Any]]
        while pending:
            node, within, level = pending.pop()
            self._visited.append(node)
            if isinstance(node, dict):
                keyed, members = True, node.items()
                strings.update(dict.fromkeys(node))
                if "value" in node or "Value" in node:
                    self._named_value(node, level)
            else:
                keyed, members = False, enumerate(node)
                if len(node) == 2 and type(node[0]) is str:
                    self._pair(node, within, level)
            for place, item in members:
                rule = fields[place] if keyed else within
                if (rule or within) and self._by_key(node, place, rule, within, level):
                    continue
                kind = type(item)
                if kind is str:
                    if len(item) < _LONG and item[:1] not in '{[" \n':
                        strings[item] = None
                    else:
                        self._text(node, place, level)
                elif kind is dict or kind is list:
                    pending.append((item, None, level))
                elif kind is not bool and item is not None:
                    numbers.append(item)
                    if kind is int and item >= _SHORTEST_CARD:
                        strings[str(item)] = None

    def _text(self, node: Container, place: Any, level: int) -> None:
        text = node[place]
        is_json = level < _MAX_EMBEDDED_LEVELS and may_be_json(text)
        is_only_one = len(self._visited) == 1 and len(node) == 1  # the caller has scanned it
        if (
            len(text) >= _LONG
            and not is_only_one
            and not self._rules.suspect(text.encode("utf-8", "replace"))
        ):
            if is_json:
                self._unopened.append((node, place, level))
            else:
                self._clean[text] = None
        elif is_json:
            self._open(node, place, None, level)
        else:
            self._strings[text] = None

    def _open(self, node: Container, place: Any, within: str | None, level: int) -> None:
        if (embedded := Embedded.open(node, place)) is None:
            self._strings[node[place]] = None
        else:
            self._embedded.append(embedded)
            self._pending.append((embedded.holder, within, level + 1))

    def _by_key(self, node: Any, place: Any, rule: str | None, within: str | None, level: int) -> bool:
        """Deal with a member that its key, or the key above it, says something about. False leaves it to others."""
        item = node[place]
        if within in personal.KINDS and type(node) is dict and (rule is None or rule in HINTS):
            rule = self._inherited(place, rule, within)
        if rule is None or item is None or type(item) is bool:
            return False
        if rule == KEEP:
            self._settled.add((id(node), place))
            return True
        if type(item) is dict and is_schema(item):
            return False
        if is_secret(rule):
            return self._secret(node, place, rule)
        text = scalar_text(item)
        if text is None:
            if rule == BARE_NAME:
                rule = personal.NAME if type(item) is dict and ("first" in item or "given" in item) else None
            self._pending.append(
                (
                    item,
                    None if rule == LOCALITY or (rule == REFERENCE and type(item) is dict) else rule,
                    level,
                )
            )
            return True
        if rule in HINTS:
            return self._hinted(node, place, text, rule, within)
        if type(item) is str and item[:1] in "{[" and may_be_json(item) and level < _MAX_EMBEDDED_LEVELS:
            self._open(node, place, rule, level)
            return True
        kind = kind_of(rule, text)
        return kind is not None and self._put(node, place, text, self._hider.hide(kind, text))

    def _inherited(self, key: str, rule: str | None, within: str | None) -> str | None:
        """The parts of a name, an address or a birth date are personal too, but for the coarse ones."""
        if rule == BARE_NAME:
            return personal.NAME
        if rule == LOCALITY and within == personal.ADDRESS:
            return LOCALITY if key.lower().endswith(("city", "town", "locality")) else within
        return rule if key.lower() in _COARSE or rule == REFERENCE else within

    def _hinted(self, node: Any, place: Any, text: str, rule: str, within: str | None) -> bool:
        if rule == REFERENCE:
            is_number = len(text) >= 9 and text.replace("-", "").isdecimal() and not self._rules.patterns
            if is_number:
                self._clean[text] = None
            return is_number
        if rule == PERSON or type(node) is not dict or not looks_like_a_name(text):
            return False
        beside = set(map(self._fields.__getitem__, node))
        if rule == LOCALITY:
            is_personal = personal.ADDRESS in (within, *beside)
        else:
            is_personal = (
                within == PERSON or not _ABOUT_A_PERSON.isdisjoint(beside)
            ) and _ABOUT_A_THING.isdisjoint(node)
            rule = personal.NAME
        return is_personal and self._put(node, place, text, self._hider.hide(rule, text))

    def _secret(self, node: Any, place: Any, rule: str) -> bool:
        item = node[place]
        text = scalar_text(item)
        if text is None:
            return not item or self._put(node, place, item, self._hider.mask_whole(rule, item))
        is_model_token = rule == "token" and type(node) is dict and "logprob" in node
        if (
            not text
            or text.lower() in PLACEHOLDERS
            or is_model_token
            or (place in ("PWD", "OLDPWD") and text[0] == "/")
        ):
            return False
        if may_be_json(text):
            return self._put(node, place, text, self._hider.mask_whole(rule, text))
        return self._put(node, place, text, self._hider.hide(rule, text))

    def _put(self, node: Any, place: Any, old: Any, marker: str) -> bool:
        if marker != old:
            node[place] = marker
            self.changed = True
        return True

    def _named_value(self, node: dict[str, Any], level: int) -> None:
        """``{"name": "X-Api-Key", "value": ...}``, as in HAR files, Kubernetes and AWS."""
        for naming in _NAMING_KEYS:
            if type(name := node.get(naming)) is str and (rule := self._fields[name]) and rule not in HINTS:
                self._by_key(node, "value" if "value" in node else "Value", rule, None, level)

    def _pair(self, pair: list[Any], within: str | None, level: int) -> None:
        """``["X-Api-Key", ...]``, unless it reads as a list of two field names."""
        rule = self._fields[pair[0]]
        if rule is None or rule in HINTS or " " in pair[0] or type(pair[1]) is dict:
            return
        if type(pair[1]) is str and pair[1].replace("_", "").isalpha() and pair[1].islower():
            words = pair[1].split("_")
            if not is_secret(rule) or COMMON.issuperset(words) or words[-1] == "id":
                return
        self._by_key(pair, 1, rule, within, level)

    def _replace(self, rewritten: dict[str, str]) -> None:
        settled = self._settled
        renamed: dict[int, dict[str, str]] = {}
        numbers = any(text.lstrip("-")[:1].isdecimal() for text in rewritten)
        for node in self._visited:
            for place, item in node.items() if isinstance(node, dict) else enumerate(node):
                if type(item) is not str:
                    if not numbers or (item := scalar_text(item)) is None:
                        continue
                    if item in rewritten:  # with its sign
                        rewritten[item] = rewritten[item].lstrip("-")
                if item in rewritten and (id(node), place) not in settled:
                    node[place] = rewritten[item]  # type: ignore[index]
            if type(node) is dict and not rewritten.keys().isdisjoint(node):
                renamed[id(node)] = _rename_keys(node, rewritten)
        for embedded in self._embedded if renamed else ():
            embedded.place = renamed.get(id(embedded.node), {}).get(embedded.place, embedded.place)


def _number_text(number: Any) -> str:
    return bytes(number).decode() if type(number) is msgspec.Raw else str(number)


def _rename_keys(node: dict[str, Any], rewritten: dict[str, str]) -> dict[str, str]:
    """Two keys may get the same mask, and must stay two."""
    members = list(node.items())
    node.clear()
    names = {}
    for key, item in members:
        name = rewritten.get(key, key)
        names[key] = f"{name} ({len(node)})" if name in node else name
        node[names[key]] = item
    return names
