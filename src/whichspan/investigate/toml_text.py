"""Writes proposed contracts as TOML. Whatever recorded text holds, it stays inside its string or comment."""

import re
from collections.abc import Iterable
from typing import Any

from whichspan.investigate.proposals import Proposal

_LINE = 100
_is_bare_key = re.compile(r"[A-Za-z0-9_-]+").fullmatch


def to_toml(proposals: Iterable[Proposal], heading: Iterable[str] = ()) -> str:
    blocks = ["\n".join(map(_comment, heading))]
    for proposal in proposals:
        lines = [*map(_comment, proposal.evidence), "[[contract]]"]
        lines += [_assignment(key, value) for key, value in proposal.table.items()]
        blocks.append("\n".join(lines))
    return "\n\n".join(filter(None, blocks))


def _assignment(key: str, value: Any) -> str:
    line = f"{key} = {_value(value)}"
    if len(line) <= _LINE or not isinstance(value, list):
        return line
    rows = [" "]
    for item in map(_value, value):
        if len(rows[-1]) + len(item) + 2 > _LINE and rows[-1].strip():
            rows.append(" ")
        rows[-1] += f" {item},"
    return "\n".join([f"{key} = [", *rows, "]"])


def _value(value: Any) -> str:
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        pairs = (f"{key if _is_bare_key(key) else _string(key)} = {_value(v)}" for key, v in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return repr(value).lower()


def _string(text: str) -> str:
    if ("\\" in text or '"' in text) and "'" not in text and text.isascii() and text.isprintable():
        return f"'{text}'"
    return '"' + _escaped(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _comment(text: str) -> str:
    return f"# {_escaped(text)}"


def _escaped(text: str) -> str:
    """ASCII alone, so that the file reads the same whatever encoding the shell redirects it in."""
    return re.sub(r"[^ -~]", lambda c: f"\\u{n:04X}" if (n := ord(c[0])) < 0x10000 else f"\\U{n:08X}", text)
