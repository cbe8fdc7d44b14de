"""A model's request and reply in the form of the GenAI conventions, whoever the provider is.

A message is ``{"role", "parts"}``, and one of a reply also has a ``finish_reason``.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from whichspan.values import markers
from whichspan.values.snapshot import decode, snapshot

Json = dict[str, Any]
Message = Json
Part = Json

CONSTRAINTS = "whichspan.request.constraints"
OPENAI_API = "openai.api.type"
UNFINISHED = "incomplete"  # the finish reason of a message whose stream was left before its end

_LONGEST_ENCODED = 256
_SHORTEST_HALF_SECRET = 10
_last_token = re.compile(r"[\d -]{10,}|[!-~]+").match  # in reversed text
_has_digit_or_at = re.compile(r"[\d@]").search
_is_encoded = re.compile(r"(data:[\w/+.;=-]*,)?[\w+/=-]+", re.ASCII).fullmatch


@dataclass(slots=True)
class Request:
    provider: str
    operation: str
    model: str
    parameters: Json = field(default_factory=dict)  # by the names that follow ``gen_ai.request.``
    system: list[Part] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    constraints: Json = field(default_factory=dict)  # in the provider's own form, by dotted path
    openai_api: str | None = None
    server: str | None = None  # the host that was asked


@dataclass(slots=True)
class Reply:
    messages: list[Message] = field(default_factory=list)  # one for each choice
    model: str | None = None
    id: str | None = None
    usage: dict[str, int] = field(default_factory=dict)  # by attribute name; what is absent is unknown
    finish_reasons: list[str] = field(default_factory=list)  # in the provider's own words
    error: Json | None = None  # what the provider reported after it had answered 200
    attributes: Json = field(default_factory=dict)


def read_json(data: bytes | str) -> Any:
    try:
        return decode(data)
    except ValueError:  # NaN or half of a surrogate pair, which the SDKs accept
        return decode(snapshot(json.loads(data)))


def break_off(message: Message, reason: str) -> None:
    """End a message that stops short. Half of a key or card number would no longer be recognised as one."""
    message["finish_reason"] = reason
    for part in message["parts"][-1:]:
        for key in ("content", "arguments"):
            tail = _last_token(said[:-4097:-1]) if type(said := part.get(key)) is str else None
            if tail and len(tail[0]) >= _SHORTEST_HALF_SECRET and _has_digit_or_at(tail[0]):
                part[key] = said[: -len(tail[0].rstrip())] + markers.cut("unfinished")


def text(content: Any) -> Part:
    return {"type": "text", "content": content}


def reasoning(content: str) -> Part:
    return {"type": "reasoning", "content": content}


def tool_call(call_id: Any, name: Any, arguments: Any) -> Part:
    return {"type": "tool_call", "id": call_id, "name": name or "", "arguments": _arguments(arguments)}


def tool_response(call_id: Any, response: Any, name: Any = None) -> Part:
    part = {"type": "tool_call_response", "id": call_id, "response": response}
    return part | {"name": name} if name else part


def server_call(call_id: Any, name: Any, kind: str, arguments: Any) -> Part:
    """A call of a tool that the provider runs itself."""
    call = {"type": kind, "arguments": without_binary(_arguments(arguments))}
    return {"type": "server_tool_call", "id": call_id, "name": name or kind, "server_tool_call": call}


def server_response(call_id: Any, kind: str, response: Any) -> Part:
    answer = {"type": kind, "response": without_binary(response)}
    return {"type": "server_tool_call_response", "id": call_id, "server_tool_call_response": answer}


def blob(modality: str, mime_type: str | None, encoded: str) -> Part:
    return {"type": "blob", "modality": modality, "mime_type": mime_type, "content": _size_of(encoded)}


def uri(modality: str, address: str, mime_type: str | None = None) -> Part:
    if address.startswith("data:"):
        return blob(modality, address[5:200].partition(",")[0].partition(";")[0], address)
    return {"type": "uri", "modality": modality, "mime_type": mime_type, "uri": address}


def file(modality: str, file_id: str) -> Part:
    return {"type": "file", "modality": modality, "file_id": file_id}


def other(wire: Json) -> Part:
    """A part that the conventions have no form for."""
    return {**without_binary(wire), "type": str(wire.get("type") or next(iter(wire), "empty"))}


def function(name: Any, description: Any, parameters: Any) -> Json:
    definition = {"type": "function", "name": name, "description": description, "parameters": parameters}
    return {key: value for key, value in definition.items() if value is not None}


def built_in(kind: str, name: Any = None) -> Json:
    """The settings of a provider's own tool are left out: they may hold an MCP server's credentials."""
    return {"type": kind, "name": name or kind}


def as_response(parts: list[Part]) -> Any:
    """A tool's result that came as a list of parts. One text stands for itself."""
    return parts[0]["content"] if len(parts) == 1 and parts[0]["type"] == "text" else parts


def without_binary(value: Any) -> Any:
    """Images, signatures and encrypted state give way to their sizes."""
    if type(value) is dict:
        return {key: without_binary(item) for key, item in value.items()}
    if type(value) is list:
        return [without_binary(item) for item in value]
    if type(value) is str and len(value) > _LONGEST_ENCODED and _is_encoded(value):
        return _size_of(value)
    return value


def _size_of(encoded: str) -> str:
    start = encoded.find(",", 0, 200) + 1
    return markers.opaque(f"{(len(encoded) - start) * 3 // 4 - encoded[-2:].count('=')} bytes")


def _arguments(arguments: Any) -> Any:
    try:
        return read_json(arguments) if type(arguments) is str else arguments
    except (ValueError, RecursionError):  # the model wrote something else, or was cut short
        return arguments
