"""A model's messages in the GenAI form, from whichever form they were recorded in.

A message is ``{"role", "parts"}``. A part is ``{"type": "text", "content"}``,
``{"type": "tool_call", "id", "name", "arguments"}``, ``{"type": "tool_call_response", "id", "response"}``,
or something else, which is passed on as it is.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from whichspan.values.paths import parse_embedded

Message = dict[str, Any]
Part = dict[str, Any]

ROLES = ("system", "developer", "user", "assistant", "tool")

_ALIASES = {"model": "assistant", "ai": "assistant", "human": "user", "function": "tool", "ipython": "tool"}
_LEFT_OUT = re.compile(r"\[cut:(\d{1,9}) messages\]")
# Levels of OpenInference's flattened names that add nothing.
_WRAPPERS = ("message", "message_content", "tool_call")


def normalise(messages: Any) -> list[Message]:
    """From the GenAI form, OpenAI's chat form, Anthropic's content blocks or Gemini's contents."""
    if not isinstance(messages, list):
        messages = [messages] if messages else []
    return [_message(message) for message in messages]


def unflatten(attributes: Mapping[str, Any], prefix: str) -> list[Any]:
    """The list that was spread over ``PREFIX0.role``, ``PREFIX0.tool_calls.1.name`` and so on."""
    tree: dict[str, Any] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            *path, last = [level for level in key[len(prefix) :].split(".") if level not in _WRAPPERS] or [""]
            node = tree
            for level in path:
                if not isinstance(node.get(level), dict):
                    node[level] = {}
                node = node[level]
            node[last] = value
    numbered = {key: item for key, item in tree.items() if key.isdecimal()}
    return _with_lists(numbered) if numbered else []


def parts_of(messages: Iterable[Message], kind: str) -> Iterator[Part]:
    return (part for message in messages for part in message["parts"] if part.get("type") == kind)


def text_of(messages: Iterable[Message]) -> str:
    return "\n".join(str(part.get("content", "")) for part in parts_of(messages, "text"))


def place_as_sent(messages: list[Message], index: int) -> int:
    """Where a message stood before the middle of a long history gave way to one marker."""
    counts = (_LEFT_OUT.fullmatch(text_of([each])) for each in messages[:index] if each["role"] == "system")
    return index + sum(int(count[1]) - 1 for count in counts if count)


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isdecimal() for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(item) for key, item in node.items()}


def _message(message: Any) -> Message:
    if not isinstance(message, dict):  # such as the marker that ends a list that was cut
        return {"role": "user", "parts": [_part(message)]}
    role = str(message.get("role", "user")).strip().lower()
    role = _ALIASES.get(role, role)
    if isinstance(message.get("parts"), list):
        return {**message, "role": role, "parts": [_part(part) for part in message["parts"]]}
    content = message.get("content") or message.get("contents") or message.get("content")
    if role == "tool":
        parts = [_response(message.get("tool_call_id") or message.get("id"), content, message.get("name"))]
    else:
        parts = [_part(block) for block in _blocks(content)]
        calls = message.get("tool_calls") or [message.get("function_call")]
        parts += [_call(call) for call in calls if isinstance(call, dict)] if isinstance(calls, list) else []
    ending = {"finish_reason": message["finish_reason"]} if message.get("finish_reason") else {}
    return {"role": role, "parts": parts, **ending}


def _blocks(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [] if content in (None, "") else [content]


def _part(part: Any) -> Part:
    if not isinstance(part, dict):
        return {"type": "text", "content": part}
    kind = part.get("type")
    if kind == "tool_call_response" and "response" not in part and "result" in part:
        return _response(part.get("id"), part["result"], part.get("name"))
    if kind == "tool_use":
        return _call(part)
    if kind == "tool_result":
        return _response(part.get("tool_use_id"), part.get("content"), None)
    if isinstance(call := part.get("function_call"), dict):
        return _call(call)
    if isinstance(answer := part.get("function_response"), dict):
        return _response(answer.get("id"), answer.get("response"), answer.get("name"))
    if isinstance(part.get("text"), str):
        return {"type": "text", "content": part["text"]}
    return part


def _call(call: dict[str, Any]) -> Part:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = next((function[key] for key in ("arguments", "args", "input") if key in function), None)
    name = function.get("name")
    return {"type": "tool_call", "id": call.get("id"), "name": name, "arguments": parse_embedded(arguments)}


def _response(call_id: Any, response: Any, name: Any) -> Part:
    return {
        "type": "tool_call_response",
        "id": call_id,
        "response": response,
        **({"name": name} if name else {}),
    }
