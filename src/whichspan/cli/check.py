"""``whichspan check``."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, note, one_line, say
from whichspan.cli.wording import plural
from whichspan.investigate.check import Trial, Verdict
from whichspan.policy import load_policy
from whichspan.policy.schema import Jaeger

_ROWS_SHOWN = 20


def command(
    trace: Annotated[
        str | None, typer.Argument(metavar="[TRACE]", help="Only this run. Default: all of them.")
    ] = None,
    unknown: Annotated[
        bool, typer.Option("--unknown", help="List what could not be checked, in place of violations.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every one.")] = False,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    until: options.Until = None,
    name: options.Name = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Try a policy's contracts on recorded runs, to see what they would mark or block.

    The exit status is 1 if a contract is broken, or if there was no call to check.

    \b
    Examples:
      whichspan check --since 7d
      whichspan check --policy learned.toml --from jaeger
    """
    query = options.make_query(service, since, until, labels, name=name)
    policy = load_policy(policy_file)
    trial = Trial(policy)
    # A file of nothing but contracts does not say where the project's Jaeger is.
    source = options.open_runs(where, None if where == "jaeger" and policy.jaeger == Jaeger() else policy)
    runs = source.runs(query) if trace is None else [source.run(trace)]
    verdicts = (verdict for run in runs for verdict in trial.check(run) if verdict.unknown == unknown)
    if as_json:
        _print_json(verdicts)
    else:
        _print_verdicts(verdicts, everything)
    _say_outcome(trial, as_json)
    options.say_searched(source, query, trial.runs)
    if trial.calls["violated"] or not trial.calls.total():
        raise typer.Exit(1)


def _print_json(verdicts: Iterator[Verdict]) -> None:
    """One item at a time, since there may be millions."""
    say("[")
    waiting = None
    for verdict in verdicts:
        if waiting:
            say(waiting, ",")
        item = {
            "trace_id": verdict.step.trace_id,
            "span_id": verdict.step.recorded_span_id,
            "name": verdict.step.name,
            "path": verdict.path,
            "rule": verdict.rule,
            "value": verdict.value,
            "message": verdict.message,
            "on_violation": verdict.contract.on_violation,
        }
        waiting = "  " + json.dumps(item)
    say(f"{waiting}\n]" if waiting else "]")


def _print_verdicts(verdicts: Iterable[Verdict], everything: bool) -> None:
    by_contract: Counter[tuple[str, str, str, str]] = Counter()
    total = 0
    for total, verdict in enumerate(verdicts, 1):
        contract = verdict.contract
        by_contract[contract.tool or "", contract.path, verdict.rule, contract.on_violation] += 1
        if everything or total <= _ROWS_SHOWN:
            trace = wording.short_id(verdict.step.trace_id)
            first, *rest = terminal.wrap(one_line(verdict.message), terminal.width() - len(trace) - 2)
            say(Styled(trace, "cyan"), "  ", first)
            for line in rest:
                say(" " * (len(trace) + 2), line)
    if total > _ROWS_SHOWN and not everything:
        say(Styled(f"and {total - _ROWS_SHOWN:,} more; --all lists them", "dim"))
    if total:
        say()
        rows = ([f"{count:,}", *contract] for contract, count in by_contract.most_common())
        terminal.table(rows, header=["TIMES", "TOOL", "PATH", "RULE", "ON VIOLATION"], right=[0])
        say()


def _say_outcome(trial: Trial, as_json: bool) -> None:
    calls, tell = trial.calls, note if as_json else say
    if not calls.total():
        tell(Styled("No recorded call falls under these contracts.", "bold"))
    else:
        blocked = f" ({trial.blocked:,} would be blocked)" if calls["violated"] else ""
        tell(
            f"{plural(calls.total(), 'call')}: {calls['passed']:,} passed, ",
            Styled(f"{calls['violated']:,} broke a contract{blocked}", "bold red" * bool(calls["violated"])),
            f", {calls['unknown']:,} unknown.",
        )
    if trial.open_calls:
        note(
            Styled(
                f"Unknown: in {plural(trial.open_calls, 'call')}, a value under contract was hidden, cut "
                "or not recorded. --unknown lists them.",
                "yellow",
            )
        )
    if calls.total() and (unused := trial.unused()):
        note(Styled(f"No recorded call matches: {one_line(', '.join(unused), 300)}.", "yellow"))
