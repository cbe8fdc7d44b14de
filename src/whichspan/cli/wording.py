"""How values, times and counts read in the terminal."""

from typing import Any

from whichspan.cli.terminal import Styled, one_line
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode

SHORT_ID = 12

_STATUS_STYLES = {"ok": "green", "error": "red", "violation": "bold red"}


def preview(value: Any, limit: int = 80) -> str:
    """A recorded value as JSON on one line."""
    return "(not recorded)" if value is MISSING else one_line(encode(value).decode(), limit)


def arguments(value: Any, limit: int = 80) -> str:
    """Arguments as they would be written in a call."""
    if not isinstance(value, dict):
        return preview(value, limit)
    return one_line(", ".join(f"{name}={preview(item, limit)}" for name, item in value.items()), limit)


def short_id(trace_id: str) -> str:
    """Enough digits to give to another command. A 64-bit id starts with sixteen zeros, which say nothing."""
    return trace_id[16:] if trace_id.startswith("0" * 16) else trace_id[:SHORT_ID]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def status(word: str) -> Styled:
    return Styled(word, _STATUS_STYLES.get(word, ""))
