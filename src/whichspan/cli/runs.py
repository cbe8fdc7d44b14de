"""``whichspan runs``."""

import itertools
from collections.abc import Iterable
from typing import Annotated, Any

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, Text, note, one_line
from whichspan.investigate.find_personal import key_trouble_with
from whichspan.policy import load_policy
from whichspan.runs.documents import run_summary
from whichspan.runs.groups import FailureGroup, group_failures, problem_of
from whichspan.runs.model import Run
from whichspan.runs.query import local_time
from whichspan.values.canonical import canonical_text
from whichspan.values.paths import MISSING

_RUNS_SHOWN = 20


def command(
    name: options.Name = None,
    tool: Annotated[
        str | None, typer.Option("--tool", metavar="GLOB", help="Only runs that called this tool or step.")
    ] = None,
    status: options.StatusFilter = None,
    violation: Annotated[
        str | None,
        typer.Option("--violation", metavar="RULE", help="Only runs that broke this rule; '*' for any."),
    ] = None,
    labels: options.Labels = None,
    conversation: options.Conversation = None,
    since: options.Since = None,
    until: options.Until = None,
    service: options.Service = None,
    group: Annotated[
        bool, typer.Option("--group", help="Group failures by the step that failed and its input digest.")
    ] = False,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, metavar="N", help="How many to list.")
    ] = _RUNS_SHOWN,
    everything: Annotated[bool, typer.Option("--all", help="List them all.")] = False,
    where: options.From = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """List recorded runs, newest first.

    \b
    Examples:
      whichspan runs --status failed --since 1h
      whichspan runs --tool fx_rate --label version=v13
      whichspan runs --group
    """
    wanted = status or ("failed" if group else None)
    query = options.make_query(
        service,
        since,
        until,
        labels,
        name=name,
        tool=tool,
        status=wanted,
        violation=violation,
        conversation=conversation,
    )
    policy = load_policy(policy_file)
    source = options.open_runs(where, policy)
    runs = source.runs(query)
    entries: Iterable[Any]
    if group:
        entries = map(_group_as_json if as_json else _group_row, group_failures(runs))
    else:
        entries = map(run_summary if as_json else _run_row, runs)
    shown = list(itertools.islice(entries, None if everything else limit))
    if as_json:
        terminal.print_json(shown)
    elif shown and group:
        terminal.table(
            shown, ["RUNS", "STEP", "INPUT DIGEST", "INPUT", "NEWEST", "PROBLEM"], right=[0], fit=True
        )
    elif shown:
        terminal.table(
            shown, ["TRACE", "STARTED", "NAME", "STATUS", "TOOK", "LABELS", "OUTCOME"], right=[4], fit=True
        )
    if not shown:
        note(Styled("No runs match." if query.describe() else "There are no runs.", "bold"))
        if trouble := key_trouble_with(query, source, policy):
            note(Styled(trouble, "yellow"))
    elif next(iter(entries), None):
        note(f"These are the {'largest' if group else 'newest'} {len(shown):,}; --all lists the rest.")
    options.say_searched(source, query)
    if not shown:
        raise typer.Exit(1)


def _run_row(run: Run) -> list[Text]:
    if run.failures:
        outcome = Styled(f"{run.failures[0].name}: {problem_of(run.failures[0])}"[:300], "red")
    else:
        outcome = Styled("" if run.root.result is MISSING else wording.preview(run.root.result, 300), "")
    return [
        Styled(wording.short_id(run.trace_id), "cyan"),
        Styled(local_time(run.start_ns) if run.timed else "", "dim"),
        one_line(run.name, 32),
        wording.status(run.status),
        wording.duration(run.duration) if run.timed else "",
        Styled(one_line(" ".join(f"{k}={canonical_text(v)}" for k, v in run.labels.items()), 36), "dim"),
        outcome,
    ]


def _group_row(group: FailureGroup) -> list[Text]:
    return [
        f"{len(group.trace_ids):,}",
        one_line(group.name, 32),
        Styled(group.input_digest or "", "dim"),
        wording.arguments(group.arguments, 40),
        Styled(wording.short_id(group.trace_ids[0]), "cyan"),
        Styled(group.problem[:300], "red"),
    ]


def _group_as_json(group: FailureGroup) -> dict[str, Any]:
    document = {**vars(group), "runs": len(group.trace_ids)}
    return {key: value for key, value in document.items() if value is not MISSING}
