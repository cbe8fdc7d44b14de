"""``whichspan learn``."""

from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.terminal import Styled, note, one_line
from whichspan.cli.wording import plural
from whichspan.investigate.learn import MIN_CALLS, MIN_RUNS, Learned, learn
from whichspan.investigate.profile import MAX_NAMES
from whichspan.investigate.toml_text import to_toml


def command(
    tool: Annotated[str, typer.Option("--tool", metavar="GLOB", help="Only these tools and steps.")] = "*",
    arguments: Annotated[bool, typer.Option("--arguments", help="Also learn from arguments.")] = False,
    min_calls: Annotated[
        int,
        typer.Option("--min-calls", min=1, metavar="N", help=f"The least evidence. Default: {MIN_CALLS}."),
    ] = MIN_CALLS,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    until: options.Until = None,
    name: options.Name = None,
    labels: options.Labels = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Propose contracts from good runs, as TOML.

    Every run that you give it is taken to be good, unless it broke a contract or ended in an error.

    \b
    Examples:
      whichspan learn --until 2026-03-01 > learned.toml
      whichspan check --policy learned.toml
      whichspan learn --tool fx_rate --label version=v12 >> whichspan.toml
    """
    query = options.make_query(service, since, until, labels, name=name)
    source = options.open_runs(where, policy_file)
    learned = learn(source.runs(query), tool=tool, arguments=arguments, min_calls=min_calls)
    if as_json:
        terminal.print_json([p.table | {"evidence": " ".join(p.evidence)} for p in learned.proposals])
    elif learned.proposals:
        heading = [
            f"Learned from {plural(learned.runs, 'run')}. Read these, try them with `whichspan check`,",
            'and change "mark" to "block" on the ones that should stop a call.',
        ]
        # The empty line ends an unfinished last line of the file that this is appended to.
        terminal.say("\n" + to_toml(learned.proposals, heading))
    _say_outcome(learned, min_calls)
    options.say_searched(source, query, learned.runs + learned.failed_runs)
    if not learned.proposals:
        raise typer.Exit(1)


def _say_outcome(learned: Learned, min_calls: int) -> None:
    tools = {proposal.table["tool"] for proposal in learned.proposals}
    if tools:
        steps = "1 tool or step" if len(tools) == 1 else f"{len(tools):,} tools and steps"
        note(f"Proposed {plural(len(learned.proposals), 'contract')} for {steps}.")
    else:
        note(Styled("There is not enough evidence to propose any contract.", "bold"))
    if doubtful := [p.table["tool"] for p in learned.proposals if p.is_doubtful]:
        names = one_line(", ".join(dict.fromkeys(doubtful)), 200)
        note(Styled(f"Numbers from {names} lie far apart. Were all of these runs good?", "yellow"))
    if learned.too_few:
        names = one_line(", ".join(f"{name} ({calls})" for name, calls in learned.too_few.items()), 300)
        note(f"Fewer than {min_calls} calls, or than {min(MIN_RUNS, min_calls)} runs, with values: {names}.")
    if learned.failed_runs:
        note(f"Left out {plural(learned.failed_runs, 'run')} that broke a contract or ended in an error.")
    if learned.is_partial:
        note(Styled(f"Only the first {MAX_NAMES} names were learned; choose others with --tool.", "yellow"))
