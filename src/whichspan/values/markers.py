"""Text that stands in for a value that was hidden, cut or could not be read. A marker quotes nothing."""

import re
from typing import Any

PSEUDONYM_DIGITS = 12

_MASK = r"\[redacted:[a-z0-9_]+\]"
_PSEUDONYM = rf"\[[a-z_]+#[0-9a-f]{{{PSEUDONYM_DIGITS}}}\]"
_CUT = r"\[cut:[a-z0-9 ]+\]"
_OPAQUE = r"\[object:[\w.<> ]+\]"

MASK = re.compile(_MASK)
PSEUDONYM = re.compile(_PSEUDONYM)
HIDDEN = re.compile(f"{_MASK}|{_PSEUDONYM}")
CUT = re.compile(_CUT)
OPAQUE = re.compile(_OPAQUE)
ANY = re.compile(f"{_MASK}|{_PSEUDONYM}|{_CUT}|{_OPAQUE}")


def mask(rule: str) -> str:
    """For a secret, or a value hidden by path: ``[redacted:api_key]``."""
    return f"[redacted:{rule}]"


def pseudonym(kind: str, digest: str) -> str:
    """For personal data, equal for equal values: ``[email#3fa9c2d1e07b]``."""
    return f"[{kind}#{digest[:PSEUDONYM_DIGITS]}]"


def cut(what: str) -> str:
    """Ends a shortened string or list, or is the last key of a shortened object: ``[cut:12 more items]``."""
    return f"[cut:{what}]"


def opaque(description: str) -> str:
    """For an object that is not looked into: ``[object:sqlite3.Connection]``."""
    return f"[object:{description}]"


def holds_marker(value: Any, pattern: re.Pattern[str] = ANY) -> bool:
    """Whether a recorded value has a marker anywhere in it, and so is not all of the real one."""
    if isinstance(value, str):
        return pattern.search(value) is not None
    if isinstance(value, dict):
        return any(holds_marker(key, pattern) or holds_marker(item, pattern) for key, item in value.items())
    return isinstance(value, list) and any(holds_marker(item, pattern) for item in value)
