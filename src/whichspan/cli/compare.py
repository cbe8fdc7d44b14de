from typing import Annotated

import typer

from whichspan.cli import options, terminal
from whichspan.cli.funnel import ByConversation
from whichspan.cli.terminal import Styled, note, say
from whichspan.errors import InputError
from whichspan.evaluate import wording
from whichspan.evaluate.gate import objections
from whichspan.evaluate.outcomes import Assessor
from whichspan.evaluate.scoreboard import Scoreboard, Scorer
from whichspan.evaluate.selection import NoRuns, Selection, select, windows
from whichspan.policy import Policy, load_policy

Sides = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[BASE] [CANDIDATE]",
        help="Each a version, a KEY=VALUE label, a time window such as 2d..1d, or a file, folder/ or URL.",
    ),
]
By = Annotated[str | None, typer.Option("--by", metavar="LABEL", help="The label that holds the version.")]

_STYLES = {"better": "green", "worse": "bold red", "up": "yellow", "down": "yellow", "unclear": "dim"}


def command(
    sides: Sides = None,
    gate: Annotated[
        bool, typer.Option("--gate", help="Exit with 1 on a regression or a [gate] threshold.")
    ] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="For a pull request.")] = False,
    window: Annotated[
        str | None,
        typer.Option("--window", metavar="LENGTH", help="Compare the last 1h, say, with the one before."),
    ] = None,
    webhook: Annotated[
        str | None,
        typer.Option(
            "--webhook", metavar="URL", envvar="WHICHSPAN_WEBHOOK", help="Call this if a milestone shifts."
        ),
    ] = None,
    judge: Annotated[
        str | None, typer.Option("--judge", metavar="NAME", help="Also ask which run of each task is better.")
    ] = None,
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
    """Score one version against another: success, milestones, tags, and cost. With one, score that alone.

    \b
    Examples:
      whichspan compare v12 v13 --gate
      whichspan compare arm=a arm=b
      whichspan compare before.jsonl after.jsonl --markdown
      whichspan compare --window 1h --webhook https://hooks.example.com/alerts
    """
    if window and sides:
        raise InputError("give either --window or BASE and CANDIDATE")
    words = windows(window) if window else sides or []
    if len(words) != 2 and (gate or judge or len(words) != 1):
        raise InputError("give BASE and CANDIDATE, as in: whichspan compare v12 v13")
    policy = load_policy(policy_file)
    query = options.make_query(service, since, None, labels, name=name)
    selections = select(words, where, query, policy, by, terminal.progress)
    scorer, board = score(policy, selections, by_conversation)
    found = list(objections(board, policy.gate)) if len(words) == 2 else []
    preferences = None
    if judge:
        from whichspan.evaluate.pairwise import judge_pairs

        preferences = judge_pairs(policy, judge, selections, scorer, terminal.progress)
        board.notes.append(str(preferences))
    if as_json:
        outcome = {"passed": not found, "objections": found} if len(words) == 2 else None
        terminal.print_json({**vars(board), "gate": outcome, "pairwise": preferences})
    elif markdown:
        say(wording.markdown(board, found if gate else None))
    else:
        _print(board, found if gate else None)
    if webhook and len(words) == 2:
        from whichspan.evaluate.alert import send_alert, shifts

        if shifts(board):
            send_alert(webhook, board)
        note("A milestone shifted, and the webhook was called." if shifts(board) else "No milestone shifted.")
    if gate and found:
        raise typer.Exit(1)


def score(policy: Policy, selections: list[Selection], by_conversation: bool) -> tuple[Scorer, Scoreboard]:
    assessor = Assessor(policy, terminal.progress)
    try:
        scorer = Scorer(
            policy, [each.assess(assessor) for each in selections], by_conversation=by_conversation
        )
    except NoRuns as error:
        terminal.error(str(error))
        raise typer.Exit(1) from None
    board = scorer.scoreboard()
    board.notes += assessor.notes
    for source in dict.fromkeys(each.source for each in selections):
        options.say_notes(source)
    return scorer, board


def _print(board: Scoreboard, found: list[str] | None) -> None:
    lines: list[list[terminal.Text]] = []
    for title, rows in board.boxes().items():
        lines.append([Styled(title, "bold"), *([] if rows else [Styled("none", "dim")])])
        for name, *figures, remark in map(wording.cells, rows):
            lines.append(
                [
                    f"  {name}",
                    *(Styled(cell, _STYLES.get(cell, "")) for cell in figures),
                    Styled(remark, "dim"),
                ]
            )
    heading = [terminal.one_line(c if len(c) <= 40 else f"…{c[-39:]}") for c in wording.heading(board)]
    terminal.table(lines, heading, right=range(1, 1 + len(board.sides)))
    say()
    for line in board.notes:
        say(Styled(terminal.one_line(line), "dim"))
    if found is not None:
        say()
        say(Styled("Gate failed:", "bold red") if found else Styled("Gate passed.", "bold green"))
        for objection in found:
            say("  ", terminal.one_line(objection))
