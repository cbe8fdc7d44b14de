"""``whichspan why``."""

from typing import Annotated, Any

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, Text, note, one_line, say
from whichspan.investigate.baseline import Baseline, gather
from whichspan.investigate.causes import Hop
from whichspan.investigate.find_personal import look_up
from whichspan.investigate.why import Explanation, Suspect, explain
from whichspan.policy import load_policy
from whichspan.runs.source import Source
from whichspan.values.paths import MISSING

CONTEXT_SETTINGS = options.NEGATIVE_NUMBERS

_LONGEST_CHAIN = 12


def command(
    trace: options.Trace,
    value: Annotated[
        str | None, typer.Argument(metavar="[VALUE]", help="The value that is wrong, if you know it.")
    ] = None,
    good: Annotated[
        str | None,
        typer.Option(
            "--baseline", metavar="SOURCE", help="Runs known to be good. Default: the others beside it."
        ),
    ] = None,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    until: options.Until = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Walk a wrong value back to the step that caused it.

    Each step is compared with the same step in other runs. --service, --since, --until and --label choose
    those runs. The exit status is 1 when nothing stands out.

    \b
    Examples:
      whichspan why 3fa9c2d1
      whichspan why 3fa9c2d1 13.08
      whichspan why 3fa9c2d1 --label version=v12
      whichspan why 3fa9c2d1 --from jaeger --baseline good-runs.jsonl
    """
    for argument in filter(None, (trace, value)):
        options.reject_unknown_option(argument)
    query = options.make_query(service, since, until, labels)
    policy = load_policy(policy_file)
    source = options.open_runs(where, policy)
    run = source.run(trace)
    others = source if good is None else options.open_runs(good, policy)
    baseline = gather(others, run, trusted=good is not None, query=query)
    explanation = explain(run, baseline, None if value is None else look_up(value, source, policy).target)
    if as_json:
        terminal.print_json(_as_json(explanation, source))
    elif explanation.value_is_absent:
        say(Styled(f"No recorded value of this run holds {one_line(value or '', 60)}.", "bold"))
        _print_limits(explanation)
    else:
        print_explanation(explanation, source)
    _say_baseline(baseline, others, query.describe())
    options.say_notes(source)
    if not explanation.suspects:
        raise typer.Exit(1)


def print_explanation(explanation: Explanation, source: Source) -> None:
    run, suspects = explanation.run, explanation.suspects
    where = f"run {wording.short_id(run.trace_id)} ({one_line(run.name, 40)})"
    if not suspects:
        say(Styled(f"In {where}, nothing stands out.", "bold"))
        _print_limits(explanation)
        return
    leading = suspects[: explanation.candidates]
    names = Styled(one_line(" or ".join(dict.fromkeys(s.step.name for s in leading)), 80), "bold red")
    if suspects[0].kind == "origin":
        say(f"In {where}, nothing stands out on the way to that value. It starts at ", names)
    elif suspects[0].kind == "answer":
        say(f"In {where}, the answer stands out, but its cause was not recorded")
    else:
        say(f"In {where}, the first step to go wrong is ", names)
    for suspect in leading:
        _print_reasons(suspect)
    _print_limits(explanation)
    if len(explanation.chain) > 1:
        say(Styled("\nFrom the symptom back to the cause", "bold"))
        _print_chain(explanation.chain)
    if rest := suspects[len(leading) :]:
        say(Styled("\nIt was made from" if suspects[0].kind == "origin" else "\nLess likely", "bold"))
        for suspect in rest:
            _print_wrapped(suspect.reason)
    if broken := [suspect for suspect in explanation.affected if suspect.kind == "violation"]:
        say(Styled("\nContracts broken further on", "bold"))
        for suspect in broken[:_LONGEST_CHAIN]:
            _print_reasons(suspect)
    show = f"whichspan show {wording.short_id(run.trace_id)}{options.from_option(source)}"
    rows: list[list[Text]] = [[Styled("See the run:", "dim"), show]]
    if link := source.link(run.trace_id, suspects[0].step.recorded_span_id):
        rows.append([Styled("In Jaeger:" if source.in_jaeger else "If it went to Jaeger:", "dim"), link])
    say()
    terminal.table(rows)


def _print_reasons(suspect: Suspect) -> None:
    for sentence in (suspect.reason, *suspect.more):
        _print_wrapped(sentence)


def _print_wrapped(sentence: str, style: str = "") -> None:
    for number, line in enumerate(terminal.wrap(one_line(sentence, 1000), terminal.width() - 6)):
        say("    " if number else "  ", Styled(line, style))


def _print_limits(explanation: Explanation) -> None:
    for limit in explanation.limits:
        _print_wrapped(limit, "yellow")


def _print_chain(chain: list[Hop]) -> None:
    half = _LONGEST_CHAIN // 2
    room = (terminal.width() - max(min(len(hop.step.name), 30) for hop in chain) - 10) // 2
    rows = [_row(hop, room, is_cause=hop is chain[-1]) for hop in chain]
    if len(rows) > _LONGEST_CHAIN:
        rows[half:-half] = [["", Styled(f"{len(rows) - 2 * half:,} more", "dim")]]
    terminal.table(rows)


def _row(hop: Hop, room: int, is_cause: bool) -> list[Text]:
    step, link = hop.step, hop.link
    result = step.model.text or step.result if step.model else step.result
    gave = (
        f"raised {step.error}" if step.error and result is MISSING else f"→ {wording.preview(result, room)}"
    )
    if link is None or link.use.path.startswith("result"):
        given = (
            "" if step.model or step.arguments is MISSING or link else wording.arguments(step.arguments, room)
        )
    else:
        given = f"{link.use.path.removeprefix('arguments.')}={wording.preview(link.use.value, room)}"
    ways = ["rounded"] * bool(link and link.rounded) + ["through the model"] * bool(link and link.through)
    how = f" ({', '.join(ways)})" if ways else ""
    style = "bold red" if is_cause else ""
    return [
        "",
        Styled(one_line(step.name, 30), style),
        Styled(one_line(given, room - len(how)) + how, "dim"),
        Styled(one_line(gave, room + 2), style),
    ]


def _say_baseline(baseline: Baseline, source: Source, conditions: str) -> None:
    if baseline.runs:
        runs = wording.plural(len(baseline.runs), "good run" if baseline.trusted else "other run")
        sample = "a sample of " * baseline.is_sample
        note(f"Compared with {sample}{runs} in {source.description}{conditions and f' ({conditions})'}.")
    if baseline.trusted:
        options.say_notes(source)


def _as_json(explanation: Explanation, source: Source) -> dict[str, Any]:
    trace_id = explanation.run.trace_id

    def described(suspect: Suspect) -> dict[str, Any]:
        return {
            "span_id": suspect.step.recorded_span_id,
            "name": suspect.step.name,
            "path": suspect.path,
            "reason": suspect.reason,
            "kind": suspect.kind,
            "value": None if suspect.value is MISSING else suspect.value,
            "more": suspect.more,
            "link": source.link(trace_id, suspect.step.recorded_span_id),
        }

    return {
        "trace_id": trace_id,
        "suspects": list(map(described, explanation.suspects)),
        "affected": list(map(described, explanation.affected)),
        "chain": [
            {
                "span_id": hop.step.recorded_span_id,
                "name": hop.step.name,
                "path": hop.link and hop.link.use.path,
            }
            for hop in explanation.chain
        ],
        "limits": explanation.limits,
        "value_is_absent": explanation.value_is_absent,
        "baseline": {"runs": len(explanation.baseline.runs), "is_sample": explanation.baseline.is_sample},
    }
