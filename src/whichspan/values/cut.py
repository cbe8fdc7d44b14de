"""Shortens JSON to a number of bytes, keeping it valid and saying what is missing."""

import msgspec

from whichspan.values import markers
from whichspan.values.snapshot import decode, encode, members

_MARKER_ROOM = 40
_SMALLEST_PART = 2 * _MARKER_ROOM
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def cut_json(data: bytes, limit: int) -> bytes:
    """At most ``limit`` bytes. Redact first: half of a secret is no longer recognised as one."""
    if len(data) <= limit:
        return data
    if limit >= _SMALLEST_PART:
        if data.startswith(b'"'):
            return _cut_string(data, limit)
        if data.startswith(b"["):
            return _cut_list(data, limit)
        if data.startswith(b"{"):
            return _cut_object(data, limit)
    marker = encode(markers.cut(f"{len(data)} bytes"))
    return marker if len(marker) <= limit else encode(markers.cut("all"))


def cut_text(text: str, limit: int) -> str:
    """The same for text that is not JSON."""
    data = text.encode("utf-8", "backslashreplace")
    if len(data) <= limit:
        return data.decode()
    if limit < _MARKER_ROOM:
        return markers.cut("all")
    head = data[: limit - _MARKER_ROOM]
    return head.decode("utf-8", "ignore") + markers.cut(f"{len(data) - len(head)} more bytes")


def _cut_string(data: bytes, limit: int) -> bytes:
    end = limit - _MARKER_ROOM
    while True:
        shorter = data[:end] + markers.cut(f"{len(data) - 1 - end} more bytes").encode() + b'"'
        try:
            decode(shorter)
        except ValueError:  # the cut fell inside an escape or a character
            end -= 1
        else:
            return shorter


def _cut_list(data: bytes, limit: int) -> bytes:
    items = _items(data)
    room = limit - _MARKER_ROOM
    kept: list[bytes] = []
    for item in items:
        if len(item) >= room:
            if room > _SMALLEST_PART and (not kept or len(item) > limit // 4):
                kept.append(cut_json(bytes(item), room - 1))
            break
        kept.append(bytes(item))
        room -= len(item) + 1
    if len(kept) < len(items):
        kept.append(encode(markers.cut(f"{len(items) - len(kept)} more items")))
    return b"[" + b",".join(kept) + b"]"


def _cut_object(data: bytes, limit: int) -> bytes:
    """Small members stay whole and large ones share the rest, so a total after a long list survives."""
    parts = members(data)
    room = limit - _MARKER_ROOM
    shares: dict[str, int] = {}
    for key, member in parts.items():
        share = min(len(member), _SMALLEST_PART)
        cost = len(encode(key)) + 2 + share
        if cost > room:
            break
        shares[key] = share
        room -= cost
    wanting = sorted((key for key in shares if shares[key] < len(parts[key])), key=lambda k: len(parts[k]))
    for served, key in enumerate(wanting):
        extra = min(len(parts[key]) - shares[key], room // (len(wanting) - served))
        shares[key] += extra
        room -= extra
    kept: dict[str, msgspec.Raw | None] = {
        key: msgspec.Raw(cut_json(bytes(parts[key]), share)) for key, share in shares.items()
    }
    if len(kept) < len(parts):
        kept[markers.cut(f"{len(parts) - len(kept)} more keys")] = None
    return encode(kept)
