"""Whether a candidate may ship."""

from collections.abc import Iterator

from whichspan.errors import InputError
from whichspan.evaluate.scoreboard import Row, Scoreboard
from whichspan.evaluate.wording import amount, change
from whichspan.policy.evaluation import Gate
from whichspan.policy.table import suggest

_ROUNDING = 1e-9


def objections(board: Scoreboard, gate: Gate) -> Iterator[str]:
    """Success takes one tail of the interval and the milestones share the other, so that together they raise
    a false alarm no more often than ``1 - confidence``."""
    success = board.success[0]
    for row in (success, *board.shifted):
        if row.verdict == "worse":
            yield f"{row.name} fell from {amount(row, 0)} to {amount(row, 1)}: {change(row)}"
    yield from _too_little(success, gate)
    for name, least in gate.min_milestones.items():
        if ((row := _named(board.milestones, name)).values[1] or 0) < least - _ROUNDING:
            yield f"{name} is reached by {amount(row, 1)}, below its minimum of {least:.0%}"
    for name, most in gate.max_tags.items():
        if ((row := _named(board.tags, name)).values[1] or 0) > most + _ROUNDING:
            yield f"the tag {name} is on {amount(row, 1)}, above its maximum of {most:.0%}"
    for name in ("cost", "tokens", "latency"):
        if (limit := getattr(gate, f"max_{name}_increase")) is not None:
            yield from _too_much(_named(board.costs, name), limit)


def _too_little(success: Row, gate: Gate) -> Iterator[str]:
    before, after = success.values
    if before is None or after is None:
        yield "success is unknown, so a regression cannot be ruled out"
        return
    if gate.min_success is not None and after < gate.min_success - _ROUNDING:
        yield f"success is {amount(success, 1)}, below min_success = {gate.min_success}"
    if gate.max_success_drop is not None and before - after > gate.max_success_drop + _ROUNDING:
        yield f"success fell by {before - after:.1%}, more than max_success_drop = {gate.max_success_drop}"


def _too_much(row: Row, limit: float) -> Iterator[str]:
    before, after = row.values
    setting = f"max_{row.name}_increase = {limit}"
    if before is None or after is None:
        yield f"{row.name} is unknown, so {setting} cannot be shown to hold"
    elif after > before * (1 + limit) * (1 + _ROUNDING):
        yield f"{row.name} rose from {amount(row, 0)} to {amount(row, 1)}, more than {setting} allows"


def _named(rows: list[Row], name: str) -> Row:
    for row in rows:
        if row.name == name:
            return row
    hint = suggest(name, [row.name for row in rows]) if rows else "these runs have none"
    raise InputError(f"[gate] names the milestone {name!r}, which is unknown; {hint}")
