import os
from collections import Counter
from typing import Annotated, Any

import typer

from whichspan.cli import terminal
from whichspan.cli.options import Json
from whichspan.cli.terminal import Styled, say
from whichspan.cli.wording import plural, preview, short_id
from whichspan.demo import agent
from whichspan.demo.story import CONTRACT, WRONG_RATE, Act, demo_policy, play, play_aside
from whichspan.export.destinations import resolve_destinations
from whichspan.policy import Policy, load_policy
from whichspan.values.paths import MISSING


def command(
    contract: Annotated[
        bool, typer.Option("--contract", help="Hold fx_rate to 1-500 from the start.")
    ] = False,
    detail: Annotated[
        str, typer.Option("--detail", metavar="values|calls|final", help="What to record.")
    ] = "values",
    redact: Annotated[bool, typer.Option("--redact", help="Hide fx_rate's result by path.")] = False,
    rate: Annotated[float, typer.Option("--rate", metavar="SHARE", help="The share of runs to trace.")] = 1.0,
    method: Annotated[
        str, typer.Option("--method", metavar="random|every_nth", help="How to choose them.")
    ] = "random",
    keep: Annotated[
        str, typer.Option("--keep", metavar="LIST", help="Runs to trace at any rate, or 'none'.")
    ] = "violations,errors,unusual",
    echo: Annotated[bool, typer.Option("--echo", help="Only print a JSON line for each step.")] = False,
    as_json: Json = False,
) -> None:
    """Twenty quote runs, a wrong exchange rate, the span that returned it, and the contract that stops it."""
    project = load_policy()
    tables: dict[str, Any] = {
        "capture": {"detail": detail},
        "redact": {"paths": {"fx_rate": ["result"]} if redact else {}},
        "sample": {"rate": rate, "method": method, "keep": [] if keep in ("none", "") else keep.split(",")},
    }
    guarded = demo_policy(project, tables | {"contract": [CONTRACT]})
    policy = guarded if contract else demo_policy(project, tables)
    if echo:
        os.environ["WHICHSPAN_ECHO"] = "stdout"
        play_aside(policy)
        return
    act = play(policy)
    if as_json:
        traces = {number: run.trace_id for number, run in act.traced.items()}
        terminal.print_json({"wrong": act.wrong, "stopped": act.stopped, "traced": traces, "found": act.hits})
        return
    if act.wrong:
        _tell_fault(act)
    _tell_search(act, rate)
    _tell_contract(act if contract else play_aside(guarded))
    _tell_next(act, policy)


def _tell_fault(act: Act) -> None:
    say(Styled(f"An agent gave 20 quotes. None raised an error, and {len(act.wrong)} are wrong:", "bold"))
    questions = agent.questions()
    terminal.table(
        (
            f"  run {number}",
            questions[number],
            Styled(answer, "red"),
            "" if number in act.traced else "not traced",
        )
        for number, answer in act.wrong.items()
    )
    say()


def _tell_search(act: Act, rate: float) -> None:
    faulty = [number for number in (*act.wrong, *act.stopped) if number in act.traced]
    if rate < 1:
        say(f"At rate {rate:g}, these runs were traced: {', '.join(map(str, act.traced)) or 'none'}.")
    if not faulty:
        say(Styled("No trace holds the fault.\n", "bold"))
        return
    run = act.traced[faulty[0]]
    say(Styled(f"The trace of run {faulty[0]}:", "bold"), f"  $ whichspan show {short_id(run.trace_id)}")
    origins = {hit.span_id for hit in act.hits if hit.role == "origin"}
    terminal.table(
        (
            "  " * (depth + 1) + step.name,
            "" if step.arguments is MISSING else preview(step.arguments, 44),
            Styled(f"→ {preview(step.result)}", "bold red" if step.span_id in origins else ""),
        )
        for depth, step in run.walk()
    )
    say(Styled(f"\nWhich span returned {WRONG_RATE}?", "bold"), f"  $ whichspan find {WRONG_RATE}")
    places = Counter((hit.role, hit.name, hit.path) for hit in act.hits if hit.path != "error")
    terminal.table(
        (Styled(f"  {role}", "bold red" if role == "origin" else ""), name, path, plural(count, "span"))
        for (role, name, path), count in places.items()
    )
    if not places:
        say("  None shows it: under these settings the value is hidden, or was not recorded.")
    say()


def _tell_contract(act: Act) -> None:
    stopped, shipped = plural(len(act.stopped), "run"), plural(len(act.wrong), "wrong total")
    say(
        Styled(
            f"Under a contract (fx_rate, 1 to 500), {stopped} stop at the tool and {shipped} ship.", "bold"
        )
    )
    for message in list(act.stopped.values())[:1]:
        fact, _, advice = message.partition(". ")
        say("  The model is told: ", Styled(f"{fact}.", "green"))
        say("  ", Styled(advice, "green"))


def _tell_next(act: Act, policy: Policy) -> None:
    traces = [short_id(act.traced[number].trace_id) for number in act.wrong if number in act.traced]
    say(f"\nTry it: whichspan find {WRONG_RATE}", *(f"    whichspan why {trace}" for trace in traces[:1]))
    if endpoint := resolve_destinations(policy, app_exports=False).endpoint:
        say(f"Spans also go to {endpoint.label}. In Jaeger, search for whichspan.result={WRONG_RATE}")
