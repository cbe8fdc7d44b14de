from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.terminal import Styled, note, say
from whichspan.cli.wording import plural, short_id
from whichspan.evaluate.funnel import Funnel, funnel, slices
from whichspan.evaluate.outcomes import SAMPLED_CONVERSATIONS, Assessor, conversations, milestone_order
from whichspan.policy import load_policy

ByConversation = Annotated[bool, typer.Option("--conversations", help="Count whole conversations, not runs.")]

_BAR = 24


def command(
    by: Annotated[str | None, typer.Option("--by", metavar="LABEL", help="A funnel for each value.")] = None,
    by_conversation: ByConversation = False,
    where: options.From = None,
    service: options.Service = None,
    since: options.Since = None,
    until: options.Until = None,
    name: options.Name = None,
    labels: options.Labels = None,
    policy_file: options.PolicyFile = None,
    as_json: options.Json = False,
) -> None:
    """Show how many runs reach each milestone, and where the others first fail."""
    policy = load_policy(policy_file)
    source = options.open_runs(where, policy)
    query = options.make_query(service, since, until, labels, name=name)
    assessor = Assessor(policy, terminal.progress, in_full=False)
    runs = assessor.outcomes(source, query)
    units = conversations(runs) if by_conversation else runs
    order = milestone_order(policy, units)
    whole, parts = funnel(units, order), slices(units, order, by) if by else {}
    unit = "conversation" if by_conversation else "run"
    if as_json:
        terminal.print_json({**vars(whole), "unit": unit, **({"slices": parts} if by else {})})
    elif runs and order:
        _print(whole, unit, "")
        for value, part in parts.items():
            say()
            _print(part, unit, f"{by}={value}: ")
    options.say_searched(source, query, len(runs))
    if left_out := {name for run in runs for name in run.milestones}.difference(order):
        note(f"Set in code, but not among the policy's [[milestone]] tables: {', '.join(sorted(left_out))}.")
    is_torn = by_conversation and any(run.conversation and run.weight != 1 for run in runs)
    for line in [*assessor.notes, *[SAMPLED_CONVERSATIONS] * is_torn]:
        note(Styled(line, "yellow"))
    if runs and not order:
        note(
            Styled(
                "No milestones: call whichspan.milestone(), or add [[milestone]] to the policy.",
                "bold",
            )
        )
    if not (runs and order):
        raise typer.Exit(1)


def _print(funnel: Funnel, unit: str, title: str) -> None:
    counted = plural(funnel.recorded, unit)
    if funnel.weighted:
        counted = f"about {funnel.runs:,.0f} {unit}s, corrected by sampling weight from {counted} recorded"
    say(Styled(terminal.one_line(title) + counted, "bold"))
    terminal.table(
        (
            (
                stage.name,
                Styled("█" * round(_BAR * stage.reached / funnel.runs), "blue"),
                f"{stage.reached:,.0f}",
                f"{stage.reached / funnel.runs:.0%}",
                Styled(f"{stage.first_failed:,.0f}", "bold red" if stage.name == funnel.biggest_leak else ""),
                Styled(" ".join(map(short_id, stage.examples[:2])), "cyan"),
                f"{stage.unknown:,.0f} unknown" if stage.unknown else "",
            )
            for stage in funnel.milestones
        ),
        ["MILESTONE", "", "REACHED", "", "FIRST FAIL HERE", "SUCH AS"],
        right=(2, 3, 4),
    )
    leaks = sorted(
        (stage for stage in funnel.milestones if stage.first_failed), key=lambda s: -s.first_failed
    )
    for lead, stage in zip(("The biggest leak is", "The next is"), leaks, strict=False):
        share = stage.first_failed / (stage.first_failed + stage.reached)
        say(
            f"{lead} ",
            Styled(terminal.one_line(stage.name), "bold"),
            f": it loses {stage.first_failed:,.0f}, or {share:.0%} of those that get there.",
        )
