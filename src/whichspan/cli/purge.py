"""``whichspan purge``."""

from typing import Annotated

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, note, one_line, say
from whichspan.cli.wording import plural
from whichspan.errors import InputError
from whichspan.investigate.find_erasable import Erasable, find_erasable
from whichspan.investigate.find_personal import key_trouble_with, look_up
from whichspan.policy import load_policy
from whichspan.runs.local.source import StoreSource
from whichspan.runs.query import Query, local_time, parse_labels, parse_time


def command(
    traces: Annotated[list[str] | None, typer.Argument(metavar="[TRACE]...", help="These runs.")] = None,
    value: Annotated[
        str | None,
        typer.Option("--value", metavar="VALUE", help="Runs that hold this value, or its pseudonym."),
    ] = None,
    conversation: options.Conversation = None,
    before: Annotated[
        str | None,
        typer.Option("--before", "--until", metavar="WHEN", help="Only runs before then: 7d or 2026-03-01."),
    ] = None,
    since: options.Since = None,
    service: options.Service = None,
    labels: options.Labels = None,
    everything: Annotated[bool, typer.Option("--all", help="Every run.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be erased.")] = False,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Erase runs from the local store, for good. A run must meet all the conditions that are given.

    \b
    Examples:
      whichspan purge --value ana@example.com
      whichspan purge --conversation c-17
      whichspan purge --before 2026-03-01 --yes
    """
    if "" in (conversation, service):
        raise InputError("a condition is empty; was a shell variable not set?")
    query = Query(
        service=service,
        since_ns=parse_time(since),
        until_ns=parse_time(before, "--before"),
        labels=parse_labels(labels),
        conversation=conversation,
    )
    if not (traces or value is not None or query.describe() or everything):
        raise InputError("say what to erase: trace ids, --value, --conversation, --before, or --all")
    policy = load_policy(policy_file)
    source = StoreSource(policy.store_dir, terminal.progress)
    source.policy = policy
    lookup = None if value is None else look_up(options.typed(value) or "", source, policy)
    erasable = find_erasable(source, query, lookup.target if lookup else None, traces or ())
    key_trouble = lookup and lookup.key_trouble(erasable.coverage)
    key_trouble = key_trouble or key_trouble_with(query, source, policy)
    source.close()
    if key_trouble:
        note(Styled(key_trouble, "yellow"))
    erase = bool(erasable.trace_ids) and not dry_run
    if erasable.trace_ids and not as_json:
        _print_examples(erasable)
    if erase and not yes:
        _confirm(len(erasable.trace_ids), source.description)
    if erase:
        with source.store as store:
            purged = store.purge(erasable.trace_ids)
        for folder in purged.set_aside:
            note(
                Styled(
                    f"{folder} is a damaged copy that may still hold these runs; delete it by hand.", "yellow"
                )
            )
    if as_json:
        terminal.print_json(
            {"erased": erase, "runs": len(erasable.trace_ids), "trace_ids": sorted(erasable.trace_ids)}
        )
    elif erasable.trace_ids:
        verb = "Erased" if erase else "Would erase"
        say(f"{verb} {plural(len(erasable.trace_ids), 'run')} from {source.description}.")
    if erase:
        note("Copies in Jaeger, exported files, golden cases and notes are not touched.")
    if not erasable.trace_ids:
        note(Styled("No runs match, so nothing was erased.", "bold"))
        options.say_searched(source, query)
        raise typer.Exit(1)


def _print_examples(erasable: Erasable) -> None:
    terminal.table(
        [
            "",
            Styled(wording.short_id(run.trace_id), "cyan"),
            Styled(local_time(run.start_ns), "dim"),
            one_line(run.name, 60),
        ]
        for run in erasable.examples
    )
    if more := len(erasable.trace_ids) - len(erasable.examples):
        say(Styled(f"  and {more:,} more", "dim"))


def _confirm(runs: int, store: str) -> None:
    try:
        agreed = typer.confirm(
            terminal.safe(f"Erase {plural(runs, 'run')} from {store}, for good?"), err=True
        )
    except typer.Abort:
        note("")
        raise InputError("nothing was erased, as there was no answer; in a script, give --yes") from None
    if not agreed:
        note("Nothing was erased.")
        raise typer.Exit(1)
