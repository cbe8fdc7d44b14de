"""Translates and redacts messages, each only once however often the app sends it again.

What is kept across runs is a message's translation, and the fact that no rule finds anything in it.
A run that has learned values still searches such a message for them, which is far cheaper than the rules.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from whichspan.models import record
from whichspan.models.record import Json, Message, Part
from whichspan.models.tool_rules import CALLS, RESPONSES, ToolRules
from whichspan.values import markers
from whichspan.values.snapshot import decode, encode

if TYPE_CHECKING:
    from whichspan.redaction import Redactor, RunRedactor
    from whichspan.tracing.run_state import RunState

MAX_REMEMBERED_BYTES = 16_000_000
MAX_REMEMBERED_CALLS = 10_000

_ENTRY_BYTES = 500
_TOOL_PARTS = frozenset({*CALLS, *RESPONSES})
_STRUCTURE = ("type", "role", "parts")
_OWN_KEYS = {"content", "id", "name", "arguments", "response", "finish_reason", "description", "parameters"}
_MISSHAPEN = (AttributeError, LookupError, RecursionError, TypeError, ValueError)


class Entry:
    """A message, or a list of parts or of tool definitions."""

    __slots__ = ("calls", "is_clean", "original", "redacted", "responses", "tools")

    def __init__(self, value: Message | list[Json], tools: tuple[str | None, ...] = ()) -> None:
        self.original = encode(value)
        self.tools = tools  # whose each response is, if the policy has rules for tools
        self.is_clean = False
        self.redacted: tuple[object, int, bytes] = (None, 0, b"")  # for which run, at what version
        # Each is an id and a tool's name, or "" for none. Tuples cost the garbage collector nothing.
        self.calls: tuple[tuple[str, str], ...] = ()
        self.responses: tuple[tuple[str, str], ...] = ()
        for part in value["parts"] if isinstance(value, dict) else ():
            if (kind := part["type"]) in _TOOL_PARTS:
                known = str(part.get("id") or ""), str(part.get("name") or "")
                if kind in CALLS:
                    self.calls += (known,)
                else:
                    self.responses += (known,)


class History:
    def __init__(self, rules: ToolRules, redactor: Redactor) -> None:
        self._rules = rules
        self._general = redactor.rules
        self._entries: dict[Any, dict[Any, Entry]] = {}  # by translation, then by what was sent
        self._size = 0
        self._asked: dict[str, str] = {}  # tools by call id, for when the provider keeps the history

    def entries(self, sent: list[bytes], translate: Callable[[Any], Any]) -> list[Entry]:
        if not sent:
            return []
        known = self._entries.setdefault(translate, {})
        return [known.get(wire) or self._keep(known, wire, _translated(wire, translate)) for wire in sent]

    def with_tools(self, entries: list[Entry]) -> list[Entry]:
        """Tell each response whose it is, which only the call before it says."""
        if not self._rules.exist:
            return entries
        asked: dict[str, str] = {}
        known = self._entries.setdefault(None, {})
        resolved = []
        for entry in entries:
            asked.update(entry.calls)
            if entry.responses:
                tools = tuple(self._tool(asked, call_id, name) for call_id, name in entry.responses)
                key = entry.original, tools
                entry = known.get(key) or self._keep(known, key, Entry(decode(entry.original), tools))
            resolved.append(entry)
        return resolved

    def _tool(self, asked: dict[str, str], call_id: str, name: str) -> str | None:
        if not call_id:
            return name or asked.get("")
        return asked.get(call_id) or name or self._asked.get(call_id)

    def note_calls(self, messages: list[Message]) -> None:
        if self._rules.exist:
            if len(self._asked) > MAX_REMEMBERED_CALLS:
                self._asked = dict(list(self._asked.items())[MAX_REMEMBERED_CALLS // 2 :])
            self._asked.update(call for message in messages for call in Entry(message).calls)

    def redact(self, entries: list[Entry], run: RunState) -> list[bytes]:
        redactor, owner = run.redactor, weakref.ref(run)  # entries outlive the run, and must not keep it
        version = redactor.version
        redacted = self._redact_all(entries, redactor, owner)
        if redactor.version != version:  # what a later message taught the run may stand in an earlier one
            redacted = self._redact_all(entries, redactor, owner)
        return redacted

    def _redact_all(self, entries: list[Entry], redactor: RunRedactor, owner: object) -> list[bytes]:
        version = redactor.version
        redacted = []
        for entry in entries:
            by, at, data = entry.redacted
            if entry.is_clean and not version:
                data = entry.original
            elif by is not owner or at != version:
                data = entry.original
                entry.is_clean = entry.is_clean or self._looks_clean(entry)
                if not entry.is_clean or (version and redactor.mentions(data)):
                    data = self._redact(entry, redactor)
                    version = redactor.version
                if version or not entry.is_clean:
                    entry.redacted = owner, version, data
            redacted.append(data)
        return redacted

    def _looks_clean(self, entry: Entry) -> bool:
        may_be_ruled = self._rules.exist and (entry.calls or entry.responses)
        return not (may_be_ruled or self._general.suspect(entry.original))

    def _redact(self, entry: Entry, redactor: RunRedactor) -> bytes:
        original = entry.original
        value = decode(original)
        holders: list[Json] = [value, *value["parts"]] if type(value) is dict else value
        is_ruled = self._rules.exist and self._apply_tool_rules(holders[1:], entry.tools, redactor)
        # The values go without our own keys, which a policy's ``keys = ["name"]`` does not mean.
        places = [(holder, key) for holder in holders for key in holder if key not in _STRUCTURE]
        data = encode([None, *(_with_key(holder, key) for holder, key in places)])
        redacted = redactor.json(data)
        if redacted is data and not is_ruled:
            entry.is_clean = True
            return original
        for (holder, key), item in zip(places, decode(redacted)[1:], strict=True):
            holder[key] = item if key in _OWN_KEYS else next(iter(item.values()))
        return encode(value)

    def _apply_tool_rules(
        self, parts: list[Part], tools: tuple[str | None, ...], redactor: RunRedactor
    ) -> bool:
        whose = iter(tools)
        is_ruled = False
        for part in parts:
            if part["type"] in _TOOL_PARTS:
                tool = str(part.get("name")) if part["type"] in CALLS else next(whose, None)
                if self._rules.applies_to(tool):
                    self._rules.hide(part, tool, redactor)
                    is_ruled = True
        return is_ruled

    def _keep(self, known: dict[Any, Entry], key: Any, entry: Entry) -> Entry:
        size = len(key) + 2 * len(entry.original) + _ENTRY_BYTES
        if size < MAX_REMEMBERED_BYTES // 2:
            self._size += size
            if self._size > MAX_REMEMBERED_BYTES:
                self._size = size
                for entries in list(self._entries.values()):
                    entries.clear()
            known[key] = entry
        return entry


def _with_key(holder: Json, key: str) -> Any:
    return holder[key] if key in _OWN_KEYS else {key: holder[key]}


def _translated(wire: bytes, translate: Callable[[Any], Any]) -> Entry:
    try:
        return Entry(translate(record.read_json(wire)))
    except _MISSHAPEN:  # the provider will refuse it too, and the span should show that
        unreadable = markers.opaque("unreadable")
        if translate.__name__ == "message":
            return Entry({"role": "user", "parts": [record.text(unreadable)]})
        return Entry([record.text(unreadable) | {"name": unreadable}])
