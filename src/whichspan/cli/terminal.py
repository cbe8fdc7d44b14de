"""All printing. Recorded text stays text: there is no markup, and control characters are spelled out."""

import itertools
import os
import re
import shutil
import sys
import textwrap
import time
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TextIO

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "blue": "34", "cyan": "36"}
# Control characters but newline and tab, marks that reorder text, and what UTF-8 cannot encode.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_QUIET_SECONDS = 1.0
_NARROWEST = 24


class Styled(NamedTuple):
    text: str
    style: str  # any of: bold dim red green yellow blue cyan


Text = str | Styled


def say(*parts: Text) -> None:
    """One line of the answer, on standard output."""
    _write(sys.stdout, parts)


def note(*parts: Text) -> None:
    """A line about the answer, on standard error, so that it never mixes with ``--json``."""
    sys.stdout.flush()
    _write(sys.stderr, [Styled(part, "dim") if isinstance(part, str) else part for part in parts])


def error(message: str) -> None:
    _write(sys.stderr, [Styled("whichspan: ", "bold red"), message])


def print_json(document: Any) -> None:
    """The one document of ``--json``: plain data, dataclasses or msgspec structs."""
    import msgspec

    from whichspan.values.snapshot import encode

    text = msgspec.json.format(encode(document), indent=2).decode()
    end_progress()
    sys.stdout.flush()
    sys.stdout.buffer.write(_UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode() + b"\n")


def table(
    rows: Iterable[Sequence[Text]],
    header: Sequence[str] = (),
    right: Sequence[int] = (),
    *,
    fit: bool = False,
    below: Sequence[Text | None] = (),
) -> None:
    """Aligned columns. ``right`` numbers those to align to the right; ``below`` has a line for each row.

    With ``fit``, empty columns are left out and the last one is shortened to the terminal's width.
    """
    body = [[_cell(cell) for cell in row] for row in rows]
    lines = [[Styled(title, "dim") for title in header], *body] if header else body
    columns = range(max(map(len, lines), default=0))
    used = [n for n in columns if not fit or any(line[n].text for line in body)]
    widths = {n: max(_width(line[n].text) for line in lines if n < len(line)) for n in used}
    room = max(width() - sum(widths[n] + 2 for n in used[:-1]), _NARROWEST) if fit else None
    for line, extra in itertools.zip_longest(lines, [None] * bool(header) + [*below]):
        cells = [(n, line[n]) for n in used if n < len(line)]
        while cells and not cells[-1][1].text:
            cells.pop()
        parts: list[Text] = []
        for number, cell in cells:
            if number == used[-1]:
                cell = Styled(one_line(cell.text, room), cell.style)
            padding = " " * (widths[number] - _width(cell.text))
            parts += [padding, cell, "  "] if number in right else [cell, padding + "  "]
        say(*parts[:-1])
        if extra:
            say(extra)


def wrap(text: str, columns: int) -> list[str]:
    return textwrap.wrap(text, columns, break_on_hyphens=False) or [""]


def width() -> int:
    """The columns that a line may take."""
    return max(shutil.get_terminal_size((120, 24)).columns, 60)


def safe(text: str) -> str:
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, limit: int | None = None) -> str:
    """For recorded text within a line, where a newline could pass for a line of ours."""
    text = safe(text if limit is None else text[: limit + 1]).replace("\n", "\\n").replace("\t", "\\t")
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


class _ProgressLine:
    def __init__(self) -> None:
        self.due: float | None = None
        self.showing = False


_progress = _ProgressLine()


def progress(doing: str, done: int, total: int | None = None) -> None:
    """Cheap to call often. Work that ends within a second shows nothing."""
    now = time.monotonic()
    if _progress.due is None:
        _progress.due = now + _QUIET_SECONDS
    if now < _progress.due:
        return
    line = f"{one_line(doing)}: " + (f"{min(done / total, 1):.0%}" if total else f"{done:,}")
    _progress.showing = sys.stderr.isatty()
    _progress.due = now + (0.1 if _progress.showing else 10)
    sys.stderr.write(f"\r\x1b[K{line[: width() - 1]}" if _progress.showing else line + "\n")
    sys.stderr.flush()


def end_progress() -> None:
    if _progress.showing:
        sys.stderr.write("\r\x1b[K")
        sys.stderr.flush()
    _progress.due, _progress.showing = None, False


def _write(stream: TextIO, parts: Iterable[Text]) -> None:
    if _progress.showing:
        end_progress()
    coloured = not os.environ.get("NO_COLOR") and (
        bool(os.environ.get("FORCE_COLOR")) or (stream.isatty() and os.environ.get("TERM") != "dumb")
    )
    line = "".join(_render(part, coloured) for part in parts) + "\n"
    encoding = stream.encoding or "utf-8"
    stream.write(line.encode(encoding, "backslashreplace").decode(encoding))


def _render(part: Text, coloured: bool) -> str:
    if isinstance(part, str):
        return safe(part)
    codes = ";".join(_STYLES[name] for name in part.style.split())
    return f"\x1b[{codes}m{safe(part.text)}\x1b[0m" if coloured and codes else safe(part.text)


def _cell(cell: Text) -> Styled:
    return Styled(one_line(cell), "") if isinstance(cell, str) else Styled(one_line(cell.text), cell.style)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text
    )
