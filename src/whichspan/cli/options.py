"""The options that reading commands share."""

import enum
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from whichspan.cli import terminal
from whichspan.cli.wording import plural
from whichspan.errors import InputError
from whichspan.policy import Policy, load_policy
from whichspan.runs.query import EVERYTHING, Query, parse_labels, parse_time
from whichspan.runs.sources import Source, open_source


class Status(enum.StrEnum):
    ok = enum.auto()
    error = enum.auto()
    violation = enum.auto()
    failed = enum.auto()


From = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="SOURCE",
        help="A Jaeger URL, 'jaeger', a trace file or a folder. Default: the local store.",
    ),
]
Service = Annotated[str | None, typer.Option("--service", metavar="NAME", help="Only runs of this service.")]
Since = Annotated[
    str | None,
    typer.Option("--since", metavar="WHEN", help="Only runs since then: 30m, 2h, 7d or 2026-03-01."),
]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Only runs before then.")]
Name = Annotated[str | None, typer.Option("--name", metavar="GLOB", help="Only runs of this name.")]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="KEY=VALUE", help="Only runs with this label. Repeatable."),
]
Conversation = Annotated[
    str | None, typer.Option("--conversation", metavar="ID", help="Only runs of this conversation.")
]
StatusFilter = Annotated[
    Status | None, typer.Option("--status", help="Only runs of this status; failed is error or violation.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
PolicyFile = Annotated[
    Path | None, typer.Option("--policy", metavar="FILE", help="Default: the nearest whichspan.toml.")
]
Trace = Annotated[str, typer.Argument(metavar="TRACE", help="A trace id, or its first few digits.")]

# As a command's CONTEXT_SETTINGS, this lets a value such as -0.5 be an argument.
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def open_runs(where: str | None, policy: Path | Policy | None = None) -> Source:
    """The source that ``--from`` names, showing progress while it works."""
    return open_source(where, load_policy(policy), terminal.progress)


def typed(argument: str | None) -> str | None:
    """An argument as UTF-8, which is what terminals send even where the locale says ASCII."""
    return argument and argument.encode(errors="surrogateescape").decode(errors="replace")


def reject_unknown_option(argument: str) -> None:
    """Under ``NEGATIVE_NUMBERS`` a misspelled option arrives as an argument, and would pass for a value."""
    if re.fullmatch(r"--[a-z][\w-]*(=.*)?", argument) and "--" not in sys.argv:
        raise InputError(f"no such option: {argument}; if it is the value, put -- before it")


def from_option(source: Source) -> str:
    """What a suggested command needs in order to read the same runs."""
    return f" --from {shlex.quote(source.address)}" if source.address else ""


def make_query(
    service: str | None = None,
    since: str | None = None,
    until: str | None = None,
    labels: Sequence[str] | None = None,
    **conditions: Any,
) -> Query:
    return Query(
        service=service,
        since_ns=parse_time(since),
        until_ns=parse_time(until, "--until"),
        labels=parse_labels(labels),
        **conditions,
    )


def say_searched(source: Source, query: Query = EVERYTHING, runs: int | None = None) -> None:
    """Tell the user, on standard error, what was read and what was noticed on the way."""
    amount = "" if runs is None else f"{plural(runs, 'run')} in "
    conditions = f" ({query.describe()})" if query.describe() else ""
    terminal.note(f"Searched {amount}{source.description}{conditions}.")
    say_notes(source)


def say_notes(source: Source) -> None:
    for line in dict.fromkeys(source.notes):
        terminal.note(terminal.Styled(line, "yellow"))
