"""Redacts a decoded value in place: by key first, then the strings that remain, then what the run knows."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from whichspan.redaction.embedded import Embedded, may_be_json
from whichspan.redaction.fields import FIELD_LIST
from whichspan.redaction.hiding import Hider
from whichspan.redaction.keyed import Keyed
from whichspan.redaction.prose import Prose
from whichspan.redaction.rules import Rules
from whichspan.values.snapshot import encode

Container = dict[str, Any] | list[Any]
Members = Iterable[tuple[Any, Any]]

_LONG = 240  # a string from this length is scanned on its own, and left alone if clean
_BATCH = 8  # so are the records of a long list, at least this many at a time
_SHORTEST_CARD = 10**11
_MAX_EMBEDDED_LEVELS = 16
_ROWS = ("rows", "data", "values")
_LOOK_CLOSER = frozenset({"value", "Value", "columns", "headers"})


class Walk:
    """One value's redaction. The root is a container that holds the value, so that it can be replaced."""

    __slots__ = (
        *("_embedded", "_hider", "_keyed", "_numbers", "_pending"),
        *("_rules", "_set_aside", "_strings", "_visited"),
    )

    def __init__(self, rules: Rules, hider: Hider) -> None:
        self._rules = rules
        self._hider = hider
        self._keyed = Keyed(rules.fields, hider)
        # A container, the rule that it falls under, how deep it is in strings, and which members to look at.
        self._pending: list[tuple[Any, str | None, int, Members | None]] = []
        self._visited: list[Any] = []
        self._strings: dict[str, Any] = {}  # an ordered set
        self._numbers: list[Any] = []
        self._embedded: list[Embedded] = []
        # Members in which no rule finds anything. They matter only if they hold something that the run knows.
        self._set_aside: list[tuple[bytes, Any, int, Members]] = []

    def redact(self, root: Container) -> bool:
        """Whether anything changed."""
        self._pending.append((root, None, 0, None))
        self._visit(setting_aside=True)
        if self._rules.patterns:
            self._take_numbers()
        prose = Prose(self._rules, self._hider, list(self._strings))
        prose.search()
        self._strings = {}
        if (memory := self._hider.memory) is not None:
            for data, node, level, members in self._set_aside:
                if memory.index.may_be_in(data):
                    self._pending.append((node, None, level, members))
            self._visit(setting_aside=False)
            if memory.index.has_numbers:
                self._take_numbers()
        changed = self._keyed.changed
        if rewritten := prose.rewrite(list(self._strings)):
            changed |= self._replace(rewritten)
        for embedded in reversed(self._embedded):
            changed |= embedded.close()
        return changed

    def _take_numbers(self) -> None:
        self._strings.update(dict.fromkeys([*map(_number_text, self._numbers), *self._keyed.references]))

    def _visit(self, setting_aside: bool) -> None:
        pending, strings, numbers = self._pending, self._strings, self._numbers
        fields, settle = self._rules.fields, self._keyed.settle
        while pending:
            node, within, level, members = pending.pop()
            is_object = type(node) is dict
            if members is None:
                self._visited.append(node)
                if is_object:
                    members = node.items()
                    strings.update(node)
                    if not _LOOK_CLOSER.isdisjoint(node):
                        self._odd_object(node)
                else:
                    members = self._items(node, within, level, setting_aside)
            for place, item in members:
                rule = fields[place] if is_object else within
                inner = None
                if (rule or within) and (inner := settle(node, place, rule, within) or None) is True:
                    continue
                kind = type(item)
                if kind is str:
                    if len(item) < _LONG and item[:1] not in '{[" \n-':
                        strings[item] = None
                    else:
                        self._text(node, place, inner, level, setting_aside)  # type: ignore[arg-type]
                elif kind is dict or kind is list:
                    pending.append((item, inner, level, None))  # type: ignore[arg-type]
                elif kind is not bool and item is not None:
                    numbers.append(item)
                    if kind is int and item >= _SHORTEST_CARD:
                        strings[str(item)] = None

    def _odd_object(self, node: dict[str, Any]) -> None:
        if "value" in node or "Value" in node:
            self._keyed.named_value(node)
        for key in _ROWS:
            if type(rows := node.get(key)) is list:
                self._keyed.table(node.get("columns") or node.get("headers"), rows)

    def _items(self, node: list[Any], within: str | None, level: int, setting_aside: bool) -> Members:
        if len(node) > 1:
            kind = type(node[0])
            if kind is list:
                self._keyed.table(node[0], node)
            elif kind is str:
                if len(node) == 2 and within != FIELD_LIST:
                    self._keyed.pair(node)
            elif setting_aside and within is None and len(node) >= 2 * _BATCH:
                return self._suspect_items(node, level)
        return enumerate(node)

    def _suspect_items(self, node: list[Any], level: int) -> Iterator[tuple[int, Any]]:
        size = max(_BATCH, len(node) // 32)
        for start in range(0, len(node), size):
            batch = node[start : start + size]
            try:
                data = encode(batch)
            except (ValueError, RecursionError):  # an attribute's lone surrogate
                data = b""
            if not data or self._rules.suspect(data):
                yield from ((place, node[place]) for place in range(start, start + len(batch)))
            else:
                self._set_aside.append((data, node, level, enumerate(batch, start)))

    def _text(self, node: Any, place: Any, within: str | None, level: int, setting_aside: bool) -> None:
        text = node[place]
        is_whole_value = len(self._visited) == 1 == len(node)  # which the caller has scanned
        if setting_aside and len(text) >= _LONG and not within and not is_whole_value:
            data = text.encode("utf-8", "replace")
            if not self._rules.suspect(data):
                self._set_aside.append((data, node, level, [(place, text)]))
                return
        if level < _MAX_EMBEDDED_LEVELS and may_be_json(text) and (embedded := Embedded.open(node, place)):
            self._embedded.append(embedded)
            self._pending.append((embedded.holder, within, level + 1, None))
            return
        self._strings[text] = None
        if text.startswith("--") and type(node) is list:
            self._keyed.flag(node, place)

    def _replace(self, rewritten: dict[str, str]) -> bool:
        kept, changed = self._keyed.kept, False
        has_numbers = any(text.lstrip("-")[:1].isdecimal() for text in rewritten)
        renamed: dict[int, dict[str, str]] = {}
        for node in self._visited:
            is_object = type(node) is dict
            for place, item in node.items() if is_object else enumerate(node):
                kind = type(item)
                if kind is str:
                    new = rewritten.get(item)
                elif has_numbers and kind is not dict and kind is not list:
                    new = rewritten.get(_number_text(item), "").lstrip("-")
                else:
                    continue
                if new and (id(node), place) not in kept:
                    node[place], changed = new, True
            if is_object and not rewritten.keys().isdisjoint(node):
                renamed[id(node)] = _rename_keys(node, rewritten)
        for embedded in self._embedded if renamed else ():
            embedded.place = renamed.get(id(embedded.node), {}).get(embedded.place, embedded.place)
        return changed or bool(renamed)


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
