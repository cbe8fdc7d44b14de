"""``whichspan replay``."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from whichspan.cli import options, terminal, wording
from whichspan.cli.terminal import Styled, note, one_line, say
from whichspan.errors import InputError
from whichspan.investigate.differences import Difference
from whichspan.policy import load_policy
from whichspan.replay.answers import Choices
from whichspan.replay.comparison import in_words
from whichspan.replay.documents import model_document, replay_document
from whichspan.replay.inputs import Changes
from whichspan.replay.model_step import ModelReplay, replay_model
from whichspan.replay.net import Allowed
from whichspan.replay.project import Project
from whichspan.replay.rerun import (
    Against,
    Options,
    Replay,
    choose_step,
    replay_against,
    replay_run,
    replay_step,
)
from whichspan.replay.stage import environment
from whichspan.runs.messages import parts_of, text_of
from whichspan.runs.model import Step
from whichspan.values.paths import MISSING

LiveModels = Annotated[
    bool, typer.Option("--live-models", help="Let models answer. This uses the network, and costs money.")
]

_DIFFERENCES_SHOWN = 8
_STEPS_SHOWN = 40
_STYLES = {"same": "bold green", "changed": "bold yellow", "stopped": "bold red", "unknown": "bold"}
_CAUSES = {
    "step": "The step changed: the same input gives another output.",
    "input": "Its input changed. The step itself gives what it gave before.",
    "both": "Its input changed, and the step changed too.",
    "neither": "Nothing changed: the same input gives the same output.",
}


def _repeatable(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{text} Repeatable.")


def command(
    trace: options.Trace,
    step: Annotated[
        str | None,
        typer.Argument(metavar="[STEP]", help="A name, name#2 or a span id. Default: the whole run."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option("--against", metavar="TRACE", help="Another run: did the step change, or its input?"),
    ] = None,
    input_file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Arguments by name, in JSON or YAML.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        _repeatable("--set", "PATH=VALUE", "Change part of the input, or fill a placeholder."),
    ] = None,
    live: Annotated[
        list[str] | None, _repeatable("--live", "NAME", "Run this tool too. Globs allowed.")
    ] = None,
    live_from: Annotated[
        str | None,
        typer.Option(
            "--live-from", metavar="STEP", help="Use the recording up to this step, and run the rest."
        ),
    ] = None,
    live_models: LiveModels = False,
    any_prompt: Annotated[
        bool,
        typer.Option("--any-prompt", help="Give the model's recorded answers even if its prompts differ."),
    ] = False,
    facts: Annotated[
        list[str] | None, _repeatable("--fact", "TEXT", "What a model step's answer must hold.")
    ] = None,
    instance: Annotated[
        str | None,
        typer.Option(
            "--instance", metavar="MODULE:NAME", help="For a method: its object, or what makes one."
        ),
    ] = None,
    hosts: Annotated[
        list[str] | None, _repeatable("--allow-host", "HOST", "Allow connections to HOST or HOST:PORT.")
    ] = None,
    programs: Annotated[
        list[str] | None, _repeatable("--allow-program", "NAME", "Allow starting this program.")
    ] = None,
    folders: Annotated[
        list[Path] | None, _repeatable("--allow-folder", "PATH", "Allow writing in this folder.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 unless the output is the same.")
    ] = False,
    where: options.From = None,
    as_json: options.Json = False,
    policy_file: options.PolicyFile = None,
) -> None:
    """Run today's code on the input that a step, or a whole run, really received.

    The tools and models that it calls are answered from the recording, and nothing touches the world.

    \b
    Examples:
      whichspan replay 3fa9c2d1 fx_rate
      whichspan replay 3fa9c2d1 compute_total --against 77b0e4aa
      whichspan replay 3fa9c2d1 fx_rate --set base=USD
      whichspan replay 3fa9c2d1 --live-from fx_rate
    """
    policy = load_policy(policy_file)
    source = options.open_runs(where, policy)
    run = source.run(trace)
    other = source.run(against) if against else None
    chosen = choose_step(run, step) if step else None
    changes = Changes.parse(input_file, settings or ())
    if other and changes:
        raise InputError("--against compares two recorded inputs, so it cannot go with a changed one")
    if chosen and chosen.model:
        if not live_models:
            raise InputError(
                f"replaying {chosen.name} sends its prompt to the model; allow that with --live-models"
            )
        if other:
            raise InputError("--against is for tools and steps; `whichspan diff` compares two runs' prompts")
        asked = replay_model(policy, chosen, changes, facts or ())
        terminal.print_json(model_document(asked)) if as_json else _print_model(asked)
        raise typer.Exit(int(check and asked.verdict != "same"))
    if facts:
        raise InputError("--fact is for a model step; name one as STEP")

    choices = Choices(
        tuple(live or ()), choose_step(run, live_from) if live_from else None, live_models, any_prompt
    )
    allowed = Allowed(tuple(hosts or ()), tuple(programs or ()), tuple(folders or ()))
    project, how = Project(policy), Options(changes, choices, allowed, instance, source.is_own_store)
    with quietly():
        replay = replay_step(project, run, chosen, how) if chosen else replay_run(project, run, how)
        compared = (
            replay_against(project, replay, run, other, how) if other and not replay.outcome.stops else None
        )
    if as_json:
        terminal.print_json(replay_document(replay, compared))
    else:
        _print_replay(replay, compared)
    options.say_notes(source)
    raise typer.Exit(int(replay.verdict == "stopped" or (check and replay.verdict != "same")))


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """What the app prints stays out of the answer, and a tracer that it sets up exports nothing."""
    with contextlib.redirect_stdout(sys.stderr), environment({"OTEL_SDK_DISABLED": "true"}):
        yield


def _print_replay(replay: Replay, compared: Against | None) -> None:
    recorded, outcome = replay.recorded, replay.outcome
    name, room = one_line(recorded.name, 60), terminal.width() - 14
    say("Replayed ", Styled(name, "bold"), f" of run {wording.short_id(recorded.trace_id)}")
    rows = [("input", wording.preview(outcome.step.arguments, room)), ("recorded", _output(recorded, room))]
    if not outcome.stops or outcome.step.result is not MISSING:
        rows.append(("now", _output(outcome.step, room)))
    for title, text in rows:
        say(Styled(f"  {title:<10}", "dim"), text)
    if len(outcome.steps) > 1:
        say()
        _print_steps(replay)
    say()
    for stop in outcome.stops:
        first, *rest = stop.message.split("\n")
        say(Styled(f"Stopped: {first}", "bold red"))
        for line in filter(None, (*rest, stop.option)):
            say(line)
    if not outcome.stops:
        say(Styled(_verdict(replay), _STYLES[replay.verdict]))
        _print_differences(
            [
                each
                for each in replay.differences
                if each.path not in ("result", "error") or max(len(row[1]) for row in rows[1:]) >= room
            ]
        )
    for _, violation in ((step, each) for step in outcome.steps for each in step.violations):
        say(Styled(one_line(violation.message), "red"))
    if outcome.error and outcome.frames and not outcome.stops and replay.verdict != "same":
        say(Styled(outcome.frames, "dim"))
    if compared:
        say()
        say(
            f"Against run {wording.short_id(compared.other.trace_id)}: ",
            Styled(_CAUSES[compared.cause], "bold"),
        )
        _print_differences(compared.input + compared.output)
    if replay.verdict == "same" and any(seen.how == "recorded" for seen in outcome.seen.values()):
        note("The calls marked recorded did not run. To try today's code for one, add --live NAME.")
    for line in replay.notes:
        note(Styled(one_line(line), "yellow"))


def _verdict(replay: Replay) -> str:
    if replay.verdict == "unknown":
        return "Unknown: the output was not recorded, so there is nothing to compare with."
    if replay.verdict == "same":
        return "Same output" + (", although the input was changed." if replay.altered else ".")
    if replay.altered:
        return "Changed: its input changed, and so did its output."
    what = "run" if replay.recorded.kind == "run" else "step"
    return f"Changed: the {what} changed. The same input now gives another output."


def _print_steps(replay: Replay) -> None:
    outcome = replay.outcome
    rows: list[tuple[str, Styled, Styled]] = []
    for step in outcome.steps[1:]:
        seen, found = outcome.seen.get(step.span_id), replay.by_step.get(step, [])
        how: str = outcome.how(step) or "stopped"
        if seen and how == "suppressed":
            how = f"held back ({seen.effect})"
        elif step.seen_in:
            how += " (not traced)"
        telling = next(
            (each for each in found if not each.path.startswith("arguments")), found[0] if found else None
        )
        depth = sum(1 for _ in step.ancestors()) - sum(1 for _ in outcome.step.ancestors())
        name = "  " * max(depth, 1) + one_line(step.name, 40)
        rows.append((name, Styled(how, "dim"), Styled(in_words(telling) if telling else "", "yellow")))
    shown = rows if len(rows) <= _STEPS_SHOWN else [row for row in rows if row[2].text][:_STEPS_SHOWN]
    terminal.table(shown, fit=True)
    if len(shown) < len(rows):
        say(Styled(f"  {wording.plural(len(rows) - len(shown), 'call')} not listed", "dim"))


def _print_differences(differences: list[Difference]) -> None:
    for difference in differences[:_DIFFERENCES_SHOWN]:
        say(f"  {one_line(in_words(difference))}")
    if (more := len(differences) - _DIFFERENCES_SHOWN) > 0:
        say(Styled(f"  and {more} more", "dim"))


def _output(step: Step, room: int) -> str:
    is_raised = step.error and step.result is MISSING
    return one_line(f"raised {step.error}", room) if is_raised else wording.preview(step.result, room)


def _print_model(asked: ModelReplay) -> None:
    recorded = asked.recorded
    assert recorded.model
    say(
        "Asked ",
        Styled(one_line(asked.model), "bold"),
        f" again for run {wording.short_id(recorded.trace_id)}",
    )
    for title, messages in (("recorded", recorded.model.output_messages), ("now", asked.messages)):
        calls = [
            f"{part.get('name')}({wording.preview(part.get('arguments'))})"
            for part in parts_of(messages, "tool_call")
        ]
        say(
            Styled(f"  {title:<10}", "dim"),
            one_line(" ".join([text_of(messages), *calls]).strip(), terminal.width() - 14),
        )
    say()
    if asked.verdict == "same":
        facts = wording.plural(len(asked.required), "required fact")
        say(
            Styled(
                f"Same in shape, refusal and {facts}. Wording is not compared.",
                "bold green",
            )
        )
        return
    say(Styled("Changed: the same prompt now gets another answer.", "bold yellow"))
    for title, lines in (
        ("shape", asked.shape),
        ("missing fact", asked.facts),
        ("refusal", filter(None, [asked.refusal])),
    ):
        for line in lines:
            say(f"  {title}: {one_line(line, 200)}")
