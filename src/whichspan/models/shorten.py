"""Fits redacted messages into a number of bytes, so that they stay valid messages."""

import functools
import itertools

from whichspan.models import record
from whichspan.models.record import Json
from whichspan.values import markers
from whichspan.values.cut import cut_json
from whichspan.values.snapshot import decode, encode

_MARKER_ROOM = 100
_SMALLEST_VALUE = 100
_SMALLEST_MESSAGE = 400


def shorten_history(messages: list[bytes], limit: int) -> bytes:
    """Keep the instructions and the task at the beginning, and as many of the latest messages as fit."""
    room = limit - _MARKER_ROOM
    if room < _SMALLEST_MESSAGE:
        return b"[]"
    opening = 1 if len(messages) < 3 or messages[0].startswith(b'{"role":"user"') else 2
    first, rest = messages[:opening], messages[opening:]
    share = max(room // 4, room - sum(map(len, rest)) - len(rest)) // opening
    first = [_shorten_message(message, share - 1) for message in first] if share >= _SMALLEST_MESSAGE else []
    rest = messages[len(first) :]
    room -= sum(map(len, first)) + len(first)
    latest: list[bytes] = []
    for message in reversed(rest):
        if len(message) >= room:
            # One huge result should not push out the call that asked for it.
            share = room if len(latest) + 1 == len(rest) else room // 2
            if share < _SMALLEST_MESSAGE or (latest and len(message) < limit // 4):
                break
            message = _shorten_message(message, share - 1)
        latest.append(message)
        room -= len(message) + 1
    if len(latest) < len(rest):  # a result without its call could not be told whose it is
        orphans = sum(1 for _ in itertools.takewhile(_is_response, reversed(latest)))
        latest = latest[: len(latest) - orphans] or latest
    if left_out := len(rest) - len(latest):
        marker = {"role": "system", "parts": [record.text(markers.cut(f"{left_out} messages"))]}
        first.append(encode(marker))
    return b"[" + b",".join([*first, *reversed(latest)]) + b"]"


def _is_response(message: bytes) -> bool:
    return b'"parts":[{"type":"tool_call_response"' in message[:80]


def shorten_choices(messages: list[bytes], limit: int) -> bytes:
    count = min(len(messages), (limit - 2) // _SMALLEST_MESSAGE)
    return (
        b"[" + b",".join(_shorten_message(each, (limit - 2) // count - 1) for each in messages[:count]) + b"]"
    )


@functools.lru_cache(maxsize=8)  # instructions and tools are the same call after call
def shorten_parts(parts: bytes, limit: int) -> bytes:
    return _fit(decode(parts), limit) if limit >= _SMALLEST_MESSAGE else b"[]"


def _shorten_message(data: bytes, limit: int) -> bytes:
    return data if len(data) <= limit else _cut_message(data, limit)


@functools.lru_cache(maxsize=8)  # and so is the first message
def _cut_message(data: bytes, limit: int) -> bytes:
    message = decode(data)
    parts = message["parts"]
    frame = {key: str(value)[:40] for key, value in message.items() if key in ("role", "finish_reason")}
    return encode(frame | {"parts": decode(_fit(parts, limit - len(encode(frame)) - len('"parts":,')))})


def _fit(parts: list[Json], limit: int) -> bytes:
    """Long values are cut to the longest length that fits. If even short ones do not, the last parts go."""
    values = [[encode(value) for value in part.values()] for part in parts]
    lengths = sorted(len(value) for part in values for value in part)
    room = limit - (len(encode(parts)) - sum(lengths))
    longest = _SMALLEST_VALUE
    for served, length in enumerate(lengths):
        longest = max(min(length, room // (len(lengths) - served)), _SMALLEST_VALUE)
        if longest < length:
            break
        room -= length
    kept = [
        encode({key: decode(cut_json(value, longest)) for key, value in zip(part, encoded, strict=True)})
        for part, encoded in zip(parts, values, strict=True)
    ]
    size = sum(map(len, kept)) + len(kept) + 1
    if size > limit:
        while kept and size > limit - _MARKER_ROOM:
            size -= len(kept.pop()) + 1
        kept.append(encode({"type": "cut", "name": markers.cut(f"{len(parts) - len(kept)} more items")}))
    return b"[" + b",".join(kept) + b"]"
