from typing import Annotated

import typer

from whichspan.cli import terminal
from whichspan.cli.options import Json, PolicyFile
from whichspan.cli.terminal import Styled, say
from whichspan.cli.wording import plural, preview
from whichspan.policy import load_policy
from whichspan.setup.checkup import Checkup, examine, try_redaction

_STYLES = {"ok": "green", "note": "yellow", "problem": "bold red"}


def command(
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if there is a problem.")] = False,
    sample: Annotated[
        str | None,
        typer.Option("--sample", metavar="VALUE", help="Only show how this text or JSON would be redacted."),
    ] = None,
    tool: Annotated[
        str | None, typer.Option("--tool", metavar="NAME", help="Treat --sample as this tool's result.")
    ] = None,
    policy: PolicyFile = None,
    as_json: Json = False,
) -> None:
    """Show each setting and its source, what is traced, and what is reachable."""
    loaded = load_policy(policy)
    if sample is not None:
        shown = try_redaction(loaded, sample, tool)
        say(shown) if isinstance(shown, str) and not as_json else terminal.print_json(shown)
        return
    checkup = examine(loaded)
    if as_json:
        parts = {part: [row._asdict() for row in rows] for part, rows in vars(checkup).items()}
        terminal.print_json({"policy": loaded.file and str(loaded.file), **parts})
    else:
        say(Styled("Policy: ", "bold"), str(loaded.file or "none found; `whichspan init` writes one"))
        _print(checkup)
    if strict and checkup.problems:
        raise typer.Exit(1)


def _print(checkup: Checkup) -> None:
    say()
    terminal.table(
        [
            (name, value if isinstance(value, str) else preview(value), source)
            for name, value, source in checkup.settings
        ],
        ["SETTING", "VALUE", "FROM"],
    )
    say()
    if checkup.wrapped:
        rows = [(name, by, str(contracts or "")) for name, by, contracts in checkup.wrapped]
        terminal.table(rows, ["TRACED", "BY", "POLICY CONTRACTS"])
    else:
        say("No function is decorated or listed in [instrument]; model and framework calls need neither.")
    say()
    for level, text in checkup.checks:
        say(Styled(f"{level:9}", _STYLES[level]), text)
    say(f"\n{plural(len(checkup.problems), 'problem')}." if checkup.problems else "\nNo problems.")
