"""``whichspan find``."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, Text, note, one_line, say
from whichspan.errors import InputError
from whichspan.investigate import find_targets as targets
from whichspan.investigate.find import Findings, Hit, find
from whichspan.investigate.find_personal import Lookup, look_up
from whichspan.policy import load_policy
from whichspan.runs.query import Query, local_time
from whichspan.runs.source import Source

CONTEXT_SETTINGS = options.NEGATIVE_NUMBERS

_RUNS_READ = 200
_ROWS_SHOWN = 10
_LONGEST_JSON_VALUE = 2000


def command(
    value: Annotated[str | None, typer.Argument(metavar="VALUE", help="A number or some text.")] = None,
    low: Annotated[
        str | None, typer.Option("--min", metavar="N", help="Any number from this one up.")
    ] = None,
    high: Annotated[str | None, typer.Option("--max", metavar="N", help="Any number up to this one.")] = None,
    tolerance: Annotated[
        str | None,
        typer.Option("--tolerance", metavar="N|N%", help="Numbers this close to VALUE: 0.001 or 1%."),
    ] = None,
    contains: Annotated[
        bool, typer.Option("--contains", help="VALUE is part of a text, in any case.")
    ] = False,
    regex: Annotated[bool, typer.Option("--regex", help="VALUE is an RE2 pattern.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every place, in every run.")] = False,
    limit: Annotated[
        int | None,
        typer.Option("--limit", min=1, metavar="N", help="Stop after the newest N runs that hold it."),
    ] = None,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    until: options.Until = None,
    name: options.Name = None,
    labels: options.Labels = None,
    conversation: options.Conversation = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Find which span returned a value, and which only carried it.

    A number matches however it is written, also within text. Text matches as whole words. Personal data is
    found through its pseudonym.

    \b
    Examples:
      whichspan find 0.0109
      whichspan find 0.011 --tolerance 2%
      whichspan find --min 0 --max 1 --since 2h --from jaeger
      whichspan find 'ACME-\\d{8}' --regex
    """
    value = options.typed(value)
    target = _target(value, low, high, tolerance, contains, regex)
    query = options.make_query(service, since, until, labels, name=name, conversation=conversation)
    policy = load_policy(policy_file)
    source = options.open_runs(where, policy)
    lookup = Lookup(target, may_be_personal=False) if target else look_up(value or "", source, policy)
    findings = find(source, lookup.target, query, limit or (None if everything or as_json else _RUNS_READ))
    if as_json:
        terminal.print_json([_as_json(hit, source) for hit in findings.hits])
    elif findings.hits:
        _print_findings(findings, lookup.target.description, source, everything)
    _print_limits(findings, lookup, source, query)
    if not findings.hits:
        raise typer.Exit(1)


def _target(
    value: str | None, low: str | None, high: str | None, tolerance: str | None, contains: bool, regex: bool
) -> targets.Target | None:
    """None for a plain value."""
    is_range = low is not None or high is not None
    if sum([is_range, tolerance is not None, contains, regex]) > 1 or is_range == (value is not None):
        raise InputError(
            "give a VALUE, with one of --tolerance, --contains and --regex at most; or --min and --max"
        )
    if value is None:
        return targets.between(low, high)
    options.reject_unknown_option(value)
    if tolerance is not None:
        return targets.near(value, tolerance)
    return targets.containing(value) if contains else targets.matching(value) if regex else None


def _as_json(hit: Hit, source: Source) -> dict[str, Any]:
    is_long = isinstance(hit.value, str) and len(hit.value) > _LONGEST_JSON_VALUE
    return {
        "trace_id": hit.trace_id,
        "span_id": hit.span_id,
        "name": hit.name,
        "path": hit.path,
        "value": _around(hit, _LONGEST_JSON_VALUE) if is_long else hit.value,
        "role": hit.role,
        "match": hit.match,
        "kind": hit.kind,
        "inferred": hit.inferred,
        "certain": hit.certain,
        "link": source.link(hit.trace_id, hit.span_id),
    }


def _print_findings(findings: Findings, wanted: str, source: Source, everything: bool) -> None:
    origins, carriers = findings.origins, findings.carriers
    wanted = one_line(wanted, 60)
    if origins:
        spans = Counter(
            name for name, _, _ in dict.fromkeys((h.name, h.trace_id, h.span_id) for h in origins)
        )
        culprits = [
            name if len(spans) == 1 else f"{name} ({count:,})" for name, count in spans.most_common(5)
        ]
        culprits += [f"{len(spans) - 5} more"] if len(spans) > 5 else []
        amount = wording.plural(_runs(origins), "run") + ("" if findings.complete else " or more")
        say(
            Styled(wanted, "bold"),
            " came from ",
            Styled(one_line(", ".join(culprits)), "bold red"),
            f" in {amount}",
        )
        _print_hits(origins, source, everything)
    else:
        say(
            Styled(wanted, "bold"),
            " came from no recorded step: it was in a run's input, or untraced code made it",
        )
        _print_hits(carriers, source, everything)
    if origins and carriers:
        say()
        say(Styled("Only carried by", "bold"))
        if everything:
            _print_hits(carriers, source, everything)
        else:
            _print_summary(carriers)
    first = (origins or carriers)[0]
    say()
    trace = wording.short_id(first.trace_id)
    rows: list[list[Text]] = [
        [Styled("See the run:", "dim"), f"whichspan show {trace}{options.from_option(source)}"]
    ]
    if not source.in_jaeger and (link := source.link(first.trace_id, first.span_id)):
        rows.append([Styled("If it went to Jaeger:", "dim"), link])
    terminal.table(rows)


def _print_hits(hits: Sequence[Hit], source: Source, everything: bool) -> None:
    shown = hits if everything else hits[:_ROWS_SHOWN]
    used = sum(max(len(getattr(hit, column)) for hit in shown) for column in ("name", "path")) + 44
    rows: list[list[Text]] = [
        [
            "",
            Styled(wording.short_id(hit.trace_id), "cyan"),
            Styled("" if hit.start_ns is None else local_time(hit.start_ns), "dim"),
            hit.name + "*" * hit.inferred + "?" * (not hit.certain),
            hit.path,
            _shown_value(hit, max(terminal.width() - used, 30)),
        ]
        for hit in shown
    ]
    links = [source.link(hit.trace_id, hit.span_id) if source.in_jaeger else None for hit in shown]
    terminal.table(rows, below=[link and Styled(f"    {link}", "blue") for link in links])
    if len(hits) > len(shown):
        say(Styled(f"  and {len(hits) - len(shown):,} more; --all lists them", "dim"))
    if any(hit.inferred for hit in shown):
        say(
            Styled(
                "  * has no span of its own; its call and result were read from the model's messages", "dim"
            )
        )
    if not all(hit.certain for hit in shown):
        say(Styled("  ? not all of its input was recorded, so it may only have passed the value on", "dim"))


def _print_summary(carriers: Sequence[Hit]) -> None:
    by_name: dict[str, list[Hit]] = {}
    for hit in carriers:
        by_name.setdefault(hit.name, []).append(hit)
    rows: list[list[Text]] = []
    for name, hits in list(by_name.items())[:_ROWS_SHOWN]:
        paths = dict.fromkeys(hit.path.partition("[")[0] for hit in hits)
        rows.append(
            ["", name, wording.plural(_runs(hits), "run"), Styled(one_line(", ".join(paths), 60), "dim")]
        )
    terminal.table(rows, right=[2])
    if len(by_name) > len(rows):
        say(Styled(f"  and {len(by_name) - len(rows):,} more; --all lists them", "dim"))


def _runs(hits: Sequence[Hit]) -> int:
    return len({hit.trace_id for hit in hits})


def _shown_value(hit: Hit, room: int) -> str:
    return wording.preview(_around(hit, room - 6) if isinstance(hit.value, str) else hit.value, room)


def _around(hit: Hit, room: int) -> str:
    """The part of a text that holds the match."""
    text: str = hit.value
    place = text.find(hit.match) if hit.match in text else text.lower().find(hit.match.lower())
    start = max(min(place - max(room - len(hit.match), 0) // 3, len(text) - room), 0)
    return "…" * (start > 0) + text[start : start + room] + "…" * (start + room < len(text))


def _print_limits(findings: Findings, lookup: Lookup, source: Source, query: Query) -> None:
    coverage, wanted = findings.coverage, one_line(lookup.target.description, 60)
    by_pseudonym = any(hit.match.startswith("[") and "#" in hit.match for hit in findings.hits)
    key_trouble = lookup.key_trouble(coverage) if by_pseudonym or not findings.hits else None
    if key_trouble:
        note(Styled(key_trouble, "yellow"))
    elif not findings.hits:
        is_empty = coverage.runs == 0 or (coverage.runs is None and not next(source.runs(query), None))
        note(
            Styled(
                "There are no runs to search." if is_empty else f"No recorded value holds {wanted}.", "bold"
            )
        )
    if by_pseudonym:
        note(f"{wanted} is recorded as a pseudonym, and was found through that.")
    options.say_searched(source, query, coverage.runs if findings.complete else None)
    if not findings.complete:
        note("Stopped early: older runs hold it too. --all reads them all.")
    gaps = {
        "some values are masked by redaction": coverage.masked,
        "personal data is pseudonymised, and found only by its whole value": coverage.pseudonyms
        and not findings.hits,
        "some long values were cut, and have no whole copy": coverage.cut,
        "[capture] left some values out": coverage.partial,
        "runs were sampled, so others left no trace": coverage.sampled,
    }
    if any(gaps.values()):
        note(f"Not everything could be searched: {'; '.join(gap for gap, met in gaps.items() if met)}.")
