"""A case's result in lines, for the terminal and for pytest."""

from collections.abc import Iterator

from whichspan.replay.golden import Result

Line = tuple[str, str]  # the text, and its style

_DIFF_LINES_SHOWN = 60
_DIFF_LINE_LENGTH = 400
_DIFF_STYLES = {"-": "red", "+": "green"}


def failure_lines(result: Result) -> Iterator[Line]:
    for failure in result.failures:
        first, *rest = failure.split("\n")
        yield first, "red"
        yield from ((f"  {line}", "") for line in rest)


def drift_lines(result: Result) -> Iterator[Line]:
    if result.case.keys.exact and result.last_good is None and result.passed:
        yield "exact: there is no last known good to match yet.", "yellow"
    for drift in result.drifts:
        answer = f"The answer of turn {drift.turn}" if drift.turn else "The answer"
        yield f"{answer} has changed since {result.last_good}:", "bold"
        yield from ((f"  {each.kind}: {each.detail}", "yellow") for each in drift.callouts)
        for line in drift.diff[:_DIFF_LINES_SHOWN]:
            shown = line if len(line) <= _DIFF_LINE_LENGTH else line[:_DIFF_LINE_LENGTH] + "…"
            yield f"  {shown}", _DIFF_STYLES.get(line[0], "dim")
        if (more := len(drift.diff) - _DIFF_LINES_SHOWN) > 0:
            yield f"  … and {more} more lines", "dim"
