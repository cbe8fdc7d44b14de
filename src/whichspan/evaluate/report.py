"""One HTML page, with no script and nothing to load."""

import html
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from whichspan.evaluate import wording
from whichspan.evaluate.funnel import first_failure
from whichspan.evaluate.notes import Notebook
from whichspan.evaluate.outcomes import Outcome
from whichspan.evaluate.scoreboard import Scoreboard, Scorer
from whichspan.evaluate.transcript import redacting
from whichspan.policy import Policy
from whichspan.runs.model import Step
from whichspan.runs.source import Source
from whichspan.values.cut import cut_json, cut_text
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode

MAX_FAILING_RUNS = 40
MAX_STEPS = 150
_VALUE_BYTES = 600


class Html(str):
    """Markup. Any other string is text, and is escaped."""


def tag(name: str, *children: str | Iterable[str], **attributes: str) -> Html:
    parts = itertools.chain.from_iterable([child] if isinstance(child, str) else child for child in children)
    inside = "".join(part if isinstance(part, Html) else html.escape(part) for part in parts)
    written = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{written}>{inside}</{name}>")


def page(board: Scoreboard, scorer: Scorer, objections: list[str], source: Source, policy: Policy) -> str:
    """``source`` holds the last side's runs."""
    title = " → ".join(board.sides)
    head = Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    )
    style = tag("style", Html(Path(__file__).with_name("report.css").read_text()))
    body = tag(
        "body",
        tag("h1", title),
        tag("p", " ".join(board.notes), class_="dim"),
        _gate(objections) if len(board.sides) == 2 else "",
        _boxes(board),
        _section("Funnel", *_funnel(board)) if board.milestones else "",
        _section("Violations by tool", _violations(board, scorer)),
        _section(f"Failing runs of {board.sides[-1]}", *_failing(scorer, source, policy)),
    )
    return "<!doctype html>\n" + tag(
        "html", tag("head", head, tag("title", f"whichspan: {title}"), style), body, lang="en"
    )


def _section(title: str, *content: str) -> Html:
    return tag("section", tag("h2", title), content if any(content) else tag("p", "None.", class_="dim"))


def _table(heading: Sequence[str], rows: Iterable[tuple[Sequence[str], str]], style: str = "") -> Html:
    lines = [tag("tr", (tag("td", cell) for cell in cells), class_=kind) for cells, kind in rows]
    return (
        tag("table", tag("tr", (tag("th", cell) for cell in heading)), lines, class_=style)
        if lines
        else Html()
    )


def _gate(objections: list[str]) -> Html:
    verdict = tag(
        "h2", f"The gate {'fails' if objections else 'passes'}", class_="failed" if objections else "passed"
    )
    reasons = tag("ul", (tag("li", objection) for objection in objections))
    return tag(
        "section", verdict, reasons if objections else "No significant regression, and no threshold crossed."
    )


def _boxes(board: Scoreboard) -> Iterator[Html]:
    style = "box pair" if len(board.sides) == 2 else "box"
    for title, rows in board.boxes().items():
        yield _section(
            title,
            _table(wording.heading(board), ((wording.cells(row), row.verdict or "") for row in rows), style),
        )


def _funnel(board: Scoreboard) -> Iterator[Html]:
    styles = ["base", ""][-len(board.sides) :]
    for side, style, funnel in zip(board.sides, styles, board.funnels, strict=True):
        leak = f": the biggest leak is {funnel.biggest_leak}" if funnel.biggest_leak else ""
        yield tag("div", tag("span", class_=f"key {style}"), side + leak, class_="dim")
    for row in board.milestones:
        bars = (
            tag(
                "div",
                tag("i", style=f"width:{(value or 0) * 88:.1f}%"),
                f"{value or 0:.1%}",
                class_=f"bar {style}",
            )
            for value, style in zip(row.values, styles, strict=True)
        )
        yield tag("div", tag("div", row.name), bars, class_="stage")


def _violations(board: Scoreboard, scorer: Scorer) -> Html:
    counts: list[Counter[tuple[str, str]]] = [Counter() for _ in scorer.units]
    for count, side in zip(counts, scorer.units, strict=True):
        count.update(violation for outcome in side for violation in outcome.violations)
    rows = (
        ([*key, *(f"{count[key]:,}" for count in counts)], "")
        for key, _ in sum(counts, Counter()).most_common(50)
    )
    return _table(["tool", "rule", *board.sides], rows)


def _failing(scorer: Scorer, source: Source, policy: Policy) -> Iterator[Html]:
    notebook, redacted = Notebook.of(policy), redacting(policy)
    by_stage: dict[int, list[Outcome]] = {}
    for outcome in scorer.units[-1]:
        if not scorer.succeeded(outcome):
            by_stage.setdefault(first_failure(outcome, scorer.order), []).append(outcome)
    # In turns, so that the commonest failure does not crowd out the others.
    failing = [outcome for turn in itertools.zip_longest(*by_stage.values()) for outcome in turn if outcome]
    if len(failing) > MAX_FAILING_RUNS:
        yield tag(
            "p", f"{MAX_FAILING_RUNS} of {len(failing):,}, from each place where runs fail.", class_="dim"
        )
    for outcome in sorted(failing[:MAX_FAILING_RUNS], key=lambda each: first_failure(each, scorer.order)):
        run = redacted(source.run(outcome.trace_id))
        stage = scorer.order[first_failure(outcome, scorer.order) :][:1]
        facts = [run.name, *(f"fails at {name}" for name in stage), *(f"#{name}" for name in outcome.tags)]
        link = source.link(run.trace_id, run.failures[0].recorded_span_id if run.failures else None)
        steps = [(depth, step) for depth, step in run.walk() if step.kind != "other" or step.status != "ok"]
        yield tag(
            "details",
            tag("summary", tag("code", run.trace_id[:12]), " ", " · ".join(facts)),
            tag("p", tag("a", "Open in Jaeger", href=link, rel="noreferrer")) if link else "",
            (tag("p", f"Note: {each.note}") for each in notebook.about(run.trace_id) if each.note),
            _table(["step", "in", "out"], itertools.starmap(_step, steps[:MAX_STEPS]), "steps"),
            tag("p", f"and {len(steps) - MAX_STEPS:,} more steps", class_="dim")
            if len(steps) > MAX_STEPS
            else "",
        )


def _step(depth: int, step: Step) -> tuple[list[str], str]:
    def shown(value: object) -> str:
        return "" if value is MISSING else cut_json(encode(value), _VALUE_BYTES).decode()

    if step.model:
        asked = ", ".join(str(call.get("name")) for call in step.model.tool_calls)
        given, ending = "", cut_text(step.model.text, _VALUE_BYTES) or (asked and f"calls {asked}")
    else:
        given, ending = shown(step.arguments), shown(step.result)
    trouble = [violation.message for violation in step.violations] or [str(step.error or "")]
    ending = " ".join([ending, cut_text(" ".join(trouble), _VALUE_BYTES)])
    return ["  " * min(depth, 12) + step.name, given, ending], step.status
