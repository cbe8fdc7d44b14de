from pathlib import Path
from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.compare import By, Sides, score
from whichspan.cli.funnel import ByConversation
from whichspan.errors import InputError
from whichspan.evaluate.gate import objections
from whichspan.evaluate.report import page
from whichspan.evaluate.selection import select
from whichspan.policy import load_policy


def command(
    sides: Sides = None,
    output: Annotated[
        Path, typer.Option("--output", "--to", "-o", metavar="FILE", help="Where to write it.")
    ] = Path("whichspan-report.html"),
    by: By = None,
    by_conversation: ByConversation = False,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    name: options.Name = None,
    labels: options.Labels = None,
    policy_file: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Write the scoreboard, the funnel and the failing runs of one or two versions as an HTML page."""
    if len(sides or ()) > 2:
        raise InputError("give at most two versions, as in: whichspan report v12 v13")
    policy = load_policy(policy_file)
    query = options.make_query(service, since, None, labels, name=name)
    selections = select(sides or [], where, query, policy, by, terminal.progress)
    scorer, board = score(policy, selections, by_conversation)
    found = list(objections(board, policy.gate)) if len(selections) == 2 else []
    output.write_text(page(board, scorer, found, selections[-1].source, policy), "utf-8", "backslashreplace")
    if as_json:
        terminal.print_json({"file": str(output)})
    else:
        terminal.say(f"Wrote {output}")
