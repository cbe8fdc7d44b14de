"""Ids and times, as the formats spell them."""

import base64
import re
from typing import Annotated

from msgspec import Meta

# OTLP's range, which ends in the year 2262.
Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Microseconds = Annotated[int, Meta(ge=0, le=2**62 // 1000)]

_is_hex = re.compile(r"[0-9a-fA-F]+").fullmatch


def trace_id(text: str) -> str:
    return _hex_id(text, 32, "trace")


def span_id(text: str) -> str:
    return _hex_id(text, 16, "span")


def parent_id(text: str | None) -> str | None:
    found = span_id(text) if text else ""
    return found if found.strip("0") else None


def _hex_id(text: str, digits: int, kind: str) -> str:
    """Jaeger drops leading zeros, and protobuf's own JSON writes ids in base64."""
    if len(text) <= digits and _is_hex(text):
        return text.lower().zfill(digits)
    try:
        decoded = base64.b64decode(text, validate=True).hex()
    except ValueError:
        decoded = ""
    if len(decoded) != digits:
        raise ValueError(f"{text[:40]!r} is not a {kind} id")
    return decoded
