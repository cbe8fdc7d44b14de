"""A request's body taken apart, and a call's content on its way from the wire to the span."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import msgspec

from whichspan import attributes as names
from whichspan.models.dialects import Dialect, dig
from whichspan.models.history import Entry, History
from whichspan.models.record import Json, Message, read_json
from whichspan.models.shorten import shorten_choices, shorten_history, shorten_parts
from whichspan.values.snapshot import encode, members

if TYPE_CHECKING:
    from whichspan.tracing.run_state import RunState

_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_OUTPUT_TYPES = {
    "json_object": "json",
    "json_schema": "json",
    "application/json": "json",
    "text/plain": "text",
}
_DECIMALS = ("temperature", "top_p", "top_k", "_penalty")
_MAX_INTEGER = 2**63


class Sent:
    """Messages stay the bytes that they were, so that one seen before costs a look-up."""

    def __init__(self, dialect: Dialect, body: bytes) -> None:
        self._dialect = dialect
        try:
            self._members = members(body)
        except ValueError:
            self._members = members(encode(read_json(body)))

    def settings(self) -> Json:
        """The request's parameters, by attribute name."""
        found: Json = {}
        by_key = _settings_by_key(self._dialect)
        for key, member in self._members.items():
            if wanted := by_key.get(key):
                value = {key: read_json(bytes(member))}
                for path, attribute in wanted:
                    if (setting := _setting(attribute, dig(value, path))) is not None:
                        found[attribute] = setting
        return found

    def at(self, path: str) -> Any:
        key = path.partition(".")[0]
        return dig({key: read_json(bytes(self._members[key]))}, path) if key in self._members else None

    def constraints(self) -> Json:
        found = ((path, self.at(path)) for path in self._dialect.constraints)
        return {path: value for path, value in found if value and value != "auto"}

    def entries(self, history: History) -> tuple[list[Entry], list[Entry], list[Entry]]:
        """The instructions and the tools, at most one entry each, and the messages."""
        dialect = self._dialect
        tools = self._member("tools") or self._member("functions")
        return (
            history.entries(self._member(dialect.system_key), dialect.system),
            history.entries(tools, dialect.tools),
            history.entries(self._messages(), dialect.message),
        )

    def _member(self, key: str) -> list[bytes]:
        if key not in self._members:
            return []
        data = bytes(self._members[key])
        return [] if data in (b"null", b"[]", b'""') else [data]

    def _messages(self) -> list[bytes]:
        try:
            messages = list(map(bytes, _items(self._members.get(self._dialect.messages_key, b"[]"))))
        except ValueError:  # a single one
            return self._member(self._dialect.messages_key)
        is_one_text_as_tokens = messages and messages[0].isdigit()
        return self._member(self._dialect.messages_key) if is_one_text_as_tokens else messages


@functools.cache
def _settings_by_key(dialect: Dialect) -> dict[str, list[tuple[str, str]]]:
    by_key: dict[str, list[tuple[str, str]]] = {}
    for path, attribute in dialect.settings.items():
        by_key.setdefault(path.partition(".")[0], []).append((path, attribute))
    return by_key


def _setting(attribute: str, value: Any) -> Any:
    kind = type(value)
    if value and attribute.endswith("stop_sequences"):
        return tuple(map(str, value if kind is list else [value]))
    if kind is str:
        return _OUTPUT_TYPES.get(value, value)
    if (kind is int or kind is float) and abs(value) < _MAX_INTEGER:
        return float(value) if attribute.endswith(_DECIMALS) else value
    return None


class Content:
    """A call's messages, redacted."""

    def __init__(self, sent: Sent, replies: list[Message], history: History, run: RunState) -> None:
        system, tools, messages = sent.entries(history)
        redacted = history.redact(history.with_tools([*system, *tools, *messages, *map(Entry, replies)]), run)
        first_message = len(system) + len(tools)
        first_reply = first_message + len(messages)
        self.system, self.tools = redacted[: len(system)], redacted[len(system) : first_message]
        self.messages, self.replies = redacted[first_message:first_reply], redacted[first_reply:]

    def record_request(self, attributes: Json, wholes: dict[str, list[bytes]], limit: int) -> None:
        for key, lists in ((names.SYSTEM_INSTRUCTIONS, self.system), (names.TOOL_DEFINITIONS, self.tools)):
            for data in lists:
                if len(data) > limit:
                    wholes[key], data = [data], shorten_parts(data, limit)
                attributes[key] = data.decode()
        _record(names.INPUT_MESSAGES, self.messages, shorten_history, attributes, wholes, limit)

    def record_reply(self, attributes: Json, wholes: dict[str, list[bytes]], limit: int) -> None:
        _record(names.OUTPUT_MESSAGES, self.replies, shorten_choices, attributes, wholes, limit)


def _record(
    key: str,
    messages: list[bytes],
    shorten: Any,
    attributes: Json,
    wholes: dict[str, list[bytes]],
    limit: int,
) -> None:
    if not messages:
        return
    if sum(map(len, messages)) + len(messages) < limit:
        attributes[key] = "[" + b",".join(messages).decode() + "]"
        return
    attributes[key] = shorten(messages, limit).decode()
    # Each message is a piece of its own, which the store keeps once for all the calls that sent it.
    wholes[key] = [b"[" + messages[0], *map(b",".__add__, messages[1:]), b"]"]
