"""``whichspan export``."""

import enum
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.terminal import Styled, note
from whichspan.cli.wording import plural
from whichspan.errors import InputError
from whichspan.policy import load_policy
from whichspan.runs.model import Run
from whichspan.runs.outgoing import Export
from whichspan.runs.sources import is_url, without_login


class Protocol(enum.StrEnum):
    http = "http/protobuf"
    grpc = "grpc"


def command(
    to: Annotated[
        str,
        typer.Option(
            "--to", metavar="FILE_OR_URL", help="A file (.gz compresses), '-', or an OTLP endpoint."
        ),
    ],
    traces: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TRACE]...", help="Only these runs. Default: all that match."),
    ] = None,
    protocol: Annotated[Protocol | None, typer.Option("--protocol", help="For an endpoint.")] = None,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    until: options.Until = None,
    name: options.Name = None,
    status: options.StatusFilter = None,
    labels: options.Labels = None,
    conversation: options.Conversation = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Write runs as OTLP JSON Lines, or send them to an endpoint. They are redacted by the policy.

    \b
    Examples:
      whichspan export --to runs.jsonl --since 1d
      whichspan export --to http://localhost:4318
      whichspan export 4bf92f35 --from jaeger --to incident.jsonl
    """
    query = options.make_query(
        service, since, until, labels, name=name, status=status, conversation=conversation
    )
    policy = load_policy(policy_file)
    path = Path(os.path.expanduser(to))
    if not is_url(to) and to != "-":
        _refuse_to_overwrite(path, where, policy.store_dir)
    elif to == "-" and as_json:
        raise InputError("--to - and --json would both print to standard output; give one of them")
    source = options.open_runs(where, policy)
    query = source.as_recorded(query)
    runs: Iterable[Run] = filter(query.matches, [*map(source.run, traces)]) if traces else source.runs(query)
    export = Export(runs, policy)
    if is_url(to):
        export.send(to, protocol.value if protocol else None)
    elif to == "-":
        export.write_lines(sys.stdout.buffer)
    else:
        export.write_file(path)
    target = without_login(to)
    if as_json:
        terminal.print_json({"runs": export.runs, "spans": export.spans, "to": target})
    elif export.runs and to != "-":
        verb = "Sent" if is_url(to) else "Wrote"
        terminal.say(f"{verb} {plural(export.runs, 'run')} ({plural(export.spans, 'span')}) to {target}")
    if not export.runs:
        note(Styled("No runs match, so nothing was exported.", "bold"))
    options.say_searched(source, query)
    if not export.runs:
        raise typer.Exit(1)


def _refuse_to_overwrite(path: Path, where: str | None, store_dir: Path) -> None:
    origin = Path(os.path.expanduser(where)) if where else store_dir
    if path.exists() and any(path.resolve().is_relative_to(each.resolve()) for each in (origin, store_dir)):
        raise InputError(f"--to {path}: that would overwrite what is being read; name another file")
