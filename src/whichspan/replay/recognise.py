"""A first look at a YAML file, cheap enough for every file of every pytest run."""

import re
from pathlib import Path
from typing import Literal

FOLDER = "golden"
SUFFIXES = (".yaml", ".yml")

_KEY = re.compile(
    rb"""^(?:\xef\xbb\xbf)?(- +|  )?["']?(whichspan|case|input|turns|assert|side_effects)["']?"""
    rb"[ \t]*:[ \t]*(\d?)",
    re.MULTILINE,
)
_HEAD_BYTES = 1_000_000


def likeness(file: Path) -> Literal["marked", "alike", "partly", None]:
    """Whether it says that it is a case, has the keys of one, or has some of them."""
    try:
        with file.open("rb") as stream:
            head = stream.read(_HEAD_BYTES).replace(b"\0", b"").removeprefix(b"\xff\xfe")
    except OSError:
        return None
    is_list = re.search(rb"^- ", head, re.M) and not re.search(rb"^\w+:", head, re.M)
    keys = {key: digit for indent, key, digit in _KEY.findall(head) if is_list or not indent}
    if keys.get(b"whichspan") and len(keys) > 1:
        return "marked"
    has_ours = keys.keys() & {b"assert", b"side_effects", b"turns"}
    if b"case" in keys and has_ours:
        return "alike"
    return "partly" if file.parent.name == FOLDER and (has_ours or b"case" in keys) else None
