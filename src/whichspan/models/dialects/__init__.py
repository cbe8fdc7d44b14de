"""How to read each provider's JSON, as it goes over the wire. No SDK is needed for that."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

import msgspec

from whichspan.models.record import Json, Message, Part, Reply

read_events = msgspec.json.Decoder(list[Json]).decode


class Assembly(Protocol):
    """Puts a stream's events together."""

    def add(self, events: bytes) -> None:
        """Take a JSON list of events. Raises ``ValueError``, having taken none, if it cannot be decoded."""

    def response(self) -> Json:
        """What has come so far, as the provider would have sent it unstreamed."""


class Dialect:
    """It only translates. Capture settings, redaction and limits are applied to whatever it returns."""

    name: ClassVar[str]  # also that of its module in ``playback``
    operation: ClassVar[str] = "chat"
    messages_key: ClassVar[str] = "messages"
    system_key: ClassVar[str] = ""
    attributes: ClassVar[Mapping[str, str]] = {}  # on each of its spans
    # Dotted paths in the request, and the attribute that each becomes.
    settings: ClassVar[Mapping[str, str]] = {}
    # Dotted paths of what dictates the answer's form. The conventions have no place for these.
    constraints: ClassVar[tuple[str, ...]] = ()
    stream_usage_option: ClassVar[str] = ""  # where a stream has usage only on request

    def system(self, wire: Any) -> list[Part]:
        raise NotImplementedError

    def message(self, wire: Any) -> Message:
        raise NotImplementedError

    def tools(self, wire: list[Json]) -> list[Json]:
        raise NotImplementedError

    def reply(self, wire: Json) -> Reply:
        raise NotImplementedError

    def assembly(self) -> Assembly:
        raise NotImplementedError


def counts(wire: Json | None, paths: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    """Token counts by attribute name. Each is the sum of whichever of its dotted paths are there."""
    usage: dict[str, int] = {}
    if type(wire) is not dict:
        return usage
    for attribute, parts in paths.items():
        for path in parts:
            outer, _, inner = path.partition(".")
            count = wire.get(outer)
            if type(count := dig(count, inner) if count and inner else count) is int:
                usage[attribute] = usage.get(attribute, 0) + count
    return usage


def dig(wire: Any, path: str) -> Any:
    if "." not in path and type(wire) is dict:
        return wire.get(path)
    for key in path.split("."):
        if type(wire) is not dict:
            return None
        wire = wire.get(key)
    return wire
