"""Durations, sizes and addresses as people write them."""

import re
from urllib.parse import urlsplit

from whichspan.errors import PolicyError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {
    "b": 1,
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "tb": 10**12,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
}
_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*")


def parse_duration(text: str) -> float:
    """Seconds, from ``250ms``, ``30s``, ``5m``, ``2h``, ``14d`` or ``1w``."""
    return _parse(text, _SECONDS, 'a duration; write one like "30s", "5m", "2h" or "14d"')


def parse_size(text: str) -> int:
    """Bytes, from ``500MB``, ``1GB`` or ``64MiB``."""
    return int(_parse(text, _BYTES, 'a size; write one like "500MB" or "1GB"'))


def check_url(key: str, url: str | None) -> None:
    if url is not None and not ((parts := urlsplit(url)).scheme in ("http", "https") and parts.hostname):
        raise PolicyError(f"{key} should start with http:// or https:// and name a host")


def _parse(text: str, units: dict[str, float] | dict[str, int], expected: str) -> float:
    match = _QUANTITY.fullmatch(text.lower())
    if not match or match[2] not in units or not float(match[1]):
        raise PolicyError(f"{text!r} is not {expected}")
    return float(match[1]) * units[match[2]]
