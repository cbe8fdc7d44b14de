"""The way back from the record to a provider's JSON: a reply for a replay, a request for a live model.

Each module here is named for a dialect, and has ``response``, ``events`` and ``request``.
"""

import importlib
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from whichspan.errors import InputError
from whichspan.models.call import Route
from whichspan.models.dialects import Dialect
from whichspan.models.record import Json, Message, Part, Reply, Request
from whichspan.values.snapshot import encode

RESPONSE_ID = "replayed"


def as_wire(route: Route, reply: Reply) -> list[Json]:
    """The response, or a stream's events."""
    if route.dialect.operation == "embeddings":
        raise InputError(
            "embeddings cannot be replayed, since vectors are not recorded; let this call run live"
        )
    writer = writer_for(route.dialect)
    response = writer.response(reply, reply.model or route.model)
    return writer.events(response) if route.streams else [response]


def as_body(route: Route, reply: Reply) -> tuple[str, bytes]:
    """An HTTP response's content type and content."""
    wire = as_wire(route, reply)
    if not route.streams:
        return "application/json", encode(wire[0])
    named = (f"event: {event['type']}\n".encode() if "type" in event else b"" for event in wire)
    events = (name + b"data: " + encode(event) + b"\n\n" for name, event in zip(named, wire, strict=True))
    return "text/event-stream", b"".join(events)


def writer_for(dialect: Dialect) -> ModuleType:
    return importlib.import_module(f"{__name__}.{dialect.name}")


def parts_of(message: Message, kind: str) -> list[Part]:
    return [part for part in message["parts"] if part.get("type") == kind]


def said(parts: Iterable[Part], kind: str = "text") -> str:
    return "".join(as_text(part["content"]) for part in parts if part.get("type") == kind)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def finish_reason(message: Message, translations: Mapping[str, str]) -> str:
    """In the provider's words. Of those that mean the same, a dialect lists the usual one last."""
    reason = message.get("finish_reason") or ("tool_call" if parts_of(message, "tool_call") else "stop")
    return {ours: theirs for theirs, ours in translations.items()}.get(reason, reason)


def settings(request: Request, dialect: Dialect) -> Json:
    """The request's parameters and constraints, where the dialect has a place for them."""
    by_path = {path: value for path, value in request.constraints.items() if path in dialect.constraints}
    for attribute, path in {attribute: path for path, attribute in dialect.settings.items()}.items():
        name = attribute.removeprefix("gen_ai.request.")
        if name != attribute and name in request.parameters:
            by_path[path] = request.parameters[name]
    wire: Json = {}
    for path, value in by_path.items():
        *outer, key = path.split(".")
        holder = wire
        for level in outer:
            holder = holder.setdefault(level, {})
        holder[key] = value
    return wire


def functions(request: Request) -> list[Json]:
    """Name, description and parameters of each tool. A provider's own tools are not offered again."""
    return [
        {"parameters": {"type": "object", "properties": {}}} | {k: v for k, v in tool.items() if k != "type"}
        for tool in request.tools
        if tool.get("type") == "function"
    ]
