"""A scoreboard's figures in words, alike in the terminal, in Markdown and on the page."""

import re

from whichspan.evaluate.scoreboard import Row, Scoreboard, Unit


def amount(row: Row, side: int) -> str:
    value = row.values[side]
    return "unknown" if value is None else _spell(value, row.unit)


def change(row: Row) -> str:
    if row.difference is None or row.interval is None:
        return ""
    if row.unit == "rate":
        low, high = (min(max(bound, -1), 1) * 100 for bound in row.interval)
        return f"{row.difference * 100:+.1f} points ({low:+.1f} to {high:+.1f})"
    figures = [
        ("-" if value < 0 else "+") + _spell(abs(value), row.unit)
        for value in (row.difference, *row.interval)
    ]
    return "{} ({} to {})".format(*figures)


def heading(board: Scoreboard) -> list[str]:
    sides = [f"{name} ({runs:,})" for name, runs in zip(board.sides, board.runs, strict=True)]
    return ["", *sides, *(["change", ""] if len(sides) == 2 else []), ""]


def cells(row: Row) -> list[str]:
    comparison = [change(row), row.verdict or ""] if len(row.values) == 2 else []
    return [row.name, *(amount(row, side) for side in range(len(row.values))), *comparison, row.note]


def markdown(board: Scoreboard, objections: list[str] | None) -> str:
    """``objections`` is None when there is no gate."""
    lines = [f"## {' → '.join(map(_inert, board.sides))}", ""]
    if objections is not None:
        lines += [f"**Gate {'failed' if objections else 'passed'}**", ""]
        lines += [*(f"- {_inert(objection)}" for objection in objections), ""] if objections else []
    for title, rows in board.boxes().items():
        table = [list(map(_inert, line)) for line in (heading(board), *map(cells, rows))]
        table.insert(1, ["---"] * len(table[0]))
        lines += [
            f"### {title}",
            "",
            *([f"| {' | '.join(line)} |" for line in table] if rows else ["None."]),
            "",
        ]
    return "\n".join([*lines, " ".join(map(_inert, board.notes))])


def _inert(text: str) -> str:
    """A name from a trace must not become a link, an image, a mention or a table cell of its own."""
    text = re.sub(r"([\\`*\[\]<>|~&!#$]|(?<!\w)_|_(?!\w)|_(?=_))", r"\\\1", " ".join(text.split()))
    return re.sub(r"(@|:(?=//)|(?<=www)\.|#(?=\d))", "\\1\u200b", text)


def _spell(value: float, unit: Unit) -> str:
    if unit == "rate":
        return f"{value:.1%}"
    if unit == "dollars":
        return f"${value:,.2f}" if value >= 1 else f"${value:.{4 if value >= 0.001 or not value else 6}f}"
    if unit == "seconds":
        return f"{value:,.1f} s" if value >= 1 else f"{value * 1000:.{0 if value >= 0.01 else 2}f} ms"
    return f"{value:,.0f}"
