"""``whichspan replay``: one step, or a whole run, on today's code."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from whichspan import attributes as names
from whichspan.errors import InputError
from whichspan.investigate.differences import Difference
from whichspan.policy import Policy
from whichspan.policy.schema import name_matches
from whichspan.policy.table import suggest
from whichspan.replay.answers import Choices
from whichspan.replay.assertions import earlier_values
from whichspan.replay.comparison import Comparison
from whichspan.replay.dry_run import DryRun, Outcome, untraced_effects
from whichspan.replay.function import Function
from whichspan.replay.inputs import LOST, Changes, exact_value, list_placeholders, placeholders, whole_result
from whichspan.replay.net import Allowed
from whichspan.replay.project import Project
from whichspan.replay.recording import Recording
from whichspan.replay.stage import hash_key
from whichspan.runs.model import Run, Step
from whichspan.values import markers
from whichspan.values.paths import MISSING

Verdict = Literal["same", "changed", "stopped", "unknown"]
Cause = Literal["step", "input", "both", "neither"]


@dataclass(frozen=True)
class Options:
    changes: Changes = field(default_factory=Changes)
    choices: Choices = field(default_factory=Choices)
    allowed: Allowed = field(default_factory=Allowed)
    instance: str | None = None
    is_own_store: bool = False


@dataclass
class Replay:
    recorded: Step
    outcome: Outcome
    verdict: Verdict
    differences: list[Difference]  # of the output
    altered: list[Difference]  # of the input, by the user
    by_step: dict[Step, list[Difference]]  # today's steps that were given or gave something else
    notes: list[str]


@dataclass
class Against:
    """What sets a replayed step apart from the same step of another run."""

    other: Step
    cause: Cause
    input: list[Difference]
    output: list[Difference]  # from the other run's to the recorded one or, if those agree, to today's
    today: Replay | None  # the other run's input on today's code, where that input differs and could be run


def choose_step(run: Run, wanted: str) -> Step:
    """By name, model, span id, or ``name#2`` for the second call."""
    name, number = re.fullmatch(r"(.*?)(?:#([1-9]\d{0,8}))?", wanted, re.DOTALL).groups()  # type: ignore[union-attr]
    steps = run.named(name) or [s for s in run.model_calls if s.model and s.model.model == name]
    steps = steps or (run.select(name) if len(name) >= 4 else [])
    if not steps:
        known = {step.name for step in run.steps if step.kind != "other"}
        raise InputError(f"run {run.trace_id} has no step {name!r}; {suggest(name, known)}")
    if (number is None and len(steps) > 1) or int(number or 1) > len(steps):
        raise InputError(
            f"{name} was called {len(steps)} time{'s' * (len(steps) > 1)} in this run; choose one as "
            f"'{name}#1' to '{name}#{len(steps)}', or by its span id, which `whichspan show` lists"
        )
    return steps[int(number or 1) - 1]


def entry_of(project: Project, run: Run) -> Step | None:
    """The call that holds the whole run. A request or a framework's own run has no function to call again."""
    step = run.root
    if not step.function and step.arguments is not MISSING and project.has_block(step.name):
        return step
    while not step.function:
        inside = [child for child in step.children if any(each.kind != "other" for _, each in child.walk())]
        if len(inside) != 1:
            return None
        step = inside[0]
    return step


def replay_run(project: Project, run: Run, options: Options) -> Replay:
    entry = entry_of(project, run) or (run.root if options.changes and project.has_block(run.name) else None)
    if entry is None:
        steps = ", ".join(dict.fromkeys(step.name for step in run.steps if step.function))
        raise InputError(no_function(run) + (f", or replay one of its steps: {steps}" if steps else ""))
    return replay_step(project, run, entry, options, is_whole_run=entry.kind != "tool")


def no_function(run: Run) -> str:
    return (
        f"{run.name} is a `with` block, a request or a framework's own run, and does not record a function "
        "and its input; decorate the function that holds it with @whichspan.run"
    )


def replay_step(
    project: Project, run: Run, step: Step, options: Options, *, is_whole_run: bool = False
) -> Replay:
    marked = project.for_step(step.name, step.function, is_own_store=options.is_own_store)
    changes = options.changes
    choices = replace(
        options.choices, known_effects={each.name: each.effect for each in run.steps if each.effect}
    )
    # A value that stands in for a person gets a pseudonym of its own.
    has_our_key = hash_key(project.policy).fingerprint in run.key_fingerprints and not changes.values
    # Long values are read from the store on demand, which has to happen before the net is raised.
    recording = Recording.beneath(step, changes.values, has_our_key=has_our_key)
    recorded = exact_value(step, "arguments")
    before = [each for each in run.steps if each.start_ns < step.start_ns and each.values()]
    with DryRun(project, options.allowed, live_models=choices.live_models).begun() as dry:
        function = dry.load(marked, options.instance)
        if effect := function.target.plan_for(dry.stage.runtime).effect or step.effect:
            raise InputError(
                f"{step.name} has the effect {effect}, so a replay never runs it; a golden case can allow it"
            )
        require_effects_traced(project, dry.stage.policy, step)
        arguments = _input(
            step, recorded, function, changes, may_be_hidden=is_whole_run or step.kind == "run"
        )
        contracts = (*dry.stage.policy.contract, *function.target.contracts)
        earlier = earlier_values(contracts, step, before, Step.values)
        outcome = dry.call(function, arguments, dry.answers_from(recording, choices), earlier)
    if marked.kind == "block" and (block := next((s for s in outcome.steps if s.kind == "run"), None)):
        outcome.step, outcome.steps = block, outcome.steps[outcome.steps.index(block) :]
    return _judged(run, step, outcome, recording, replace(options, choices=choices))


def require_effects_traced(project: Project, policy: Policy, top: Step) -> None:
    still_untraced = (step for _, step in top.walk() if step.seen_in and not project.marks(step.name))
    for stop in untraced_effects(policy, still_untraced):
        raise InputError(f"{stop.message} {stop.option}")


def _judged(run: Run, step: Step, outcome: Outcome, recording: Recording, options: Options) -> Replay:
    comparison = recording.comparison()
    differences = output_differences(step, outcome.step, comparison)
    verdict: Verdict = "changed" if differences else "same"
    if outcome.stops:
        verdict, differences = "stopped", []
    elif step.result is MISSING and not step.error:
        verdict, differences = "unknown", []
    replay = Replay(step, outcome, verdict, differences, [], _by_step(outcome, recording), [])
    if options.changes:
        replay.altered = recording.comparison().differences(
            step.arguments, outcome.step.arguments, "arguments"
        )
    if verdict == "same" and comparison.unseen:
        replay.notes.append("Parts of the output were hidden or cut, and could not be compared.")
    if not outcome.stops:
        replay.notes += _notes(run, outcome, recording, options.choices)
    return replay


def replay_against(project: Project, replay: Replay, run: Run, other_run: Run, options: Options) -> Against:
    step = replay.recorded
    others = other_run.named(step.name)
    if not others:
        raise InputError(f"run {other_run.trace_id} has no step {step.name} to compare with")
    place = min(run.named(step.name).index(step), len(others) - 1)
    other = next((each for each in others if each.arguments == step.arguments), others[place])
    same_key = bool(run.key_fingerprints & other_run.key_fingerprints)
    comparison = Comparison(lambda _: not same_key)
    given = comparison.differences(other.arguments, step.arguments, "arguments")
    output = output_differences(other, step, comparison)
    if not given:
        if comparison.unseen:
            replay.notes.append(
                "Parts of the two runs' values were hidden or cut, and could not be compared."
            )
        output = output or output_differences(other, replay.outcome.step, comparison)
        return Against(other, "step" if output else "neither", [], output, None)
    # Only the other input, on today's code, can tell whether the step has changed as well.
    try:
        today = replay_step(
            project, other_run, other, replace(options, changes=Changes(values=options.changes.values))
        )
    except InputError as error:
        replay.notes.append(f"The other run's input could not be tried: {error}")
        return Against(other, "input", given, output, None)
    return Against(
        other, "both" if "changed" in (today.verdict, replay.verdict) else "input", given, output, today
    )


def output_differences(before: Step, after: Step, comparison: Comparison) -> list[Difference]:
    found = comparison.differences(whole_result(before), whole_result(after))
    if before.result is not MISSING and after.result is not MISSING and not before.streamed:
        return found  # whether a contract lets it pass is another matter
    return found + comparison.differences(_error(before), _error(after), "error")


def _error(step: Step) -> Any:
    # A script's classes move from __main__ to its own name when it is imported.
    return f"{step.error.type.rpartition('.')[2]}: {step.error.message}" if step.error else MISSING


def _input(
    step: Step, recorded: Any, function: Function, changes: Changes, *, may_be_hidden: bool
) -> dict[str, Any]:
    if not isinstance(recorded, dict) and not changes and function.target.signature.parameters:
        why = f' (its policy said "{step.capture}" under [capture])' if step.capture else ""
        raise InputError(f"the input of {step.name} was not recorded{why}; supply it with --input FILE")
    if step.capture == "only" and changes:  # what the user leaves out as well is named when it is bound
        recorded = {
            key: value
            for key, value in (recorded if isinstance(recorded, dict) else {}).items()
            if not LOST.fullmatch(key)
        }
    arguments = function.without_opaque_defaults(changes.applied_to(recorded))
    if found := list(placeholders(arguments, "arguments", LOST if may_be_hidden else markers.ANY)):
        raise InputError(
            f"the input of {step.name} is not all there: {list_placeholders(found)}. "
            f"Supply it with --set '{found[0][0].removeprefix('arguments.')}=VALUE' or --input FILE"
        )
    if step.call_id and (injected := function.missing_from(arguments)):
        raise InputError(
            f"{step.name} needs a value for {injected[0]!r}, which was not recorded. If its framework passes "
            f"that, replay the whole run with --live {step.name}; otherwise --set '{injected[0]}=VALUE'"
        )
    return arguments


def _by_step(outcome: Outcome, recording: Recording) -> dict[Step, list[Difference]]:
    changed = {}
    for step in outcome.steps:
        seen = outcome.seen.get(step.span_id)
        if seen is None or seen.how == "recorded" or seen.is_a_frameworks_own:
            continue
        if before := seen.recorded and seen.recorded.step:
            comparison = recording.comparison()
            found = comparison.differences(before.arguments, step.arguments, "arguments")
            found += (
                output_differences(before, step, comparison)
                if seen.how == "live" and not step.attributes.get(names.INTERRUPTED)
                else []
            )
            if found and before.values():
                changed[step] = found
    return changed


def _notes(run: Run, outcome: Outcome, recording: Recording, choices: Choices) -> list[str]:
    called = {step.name for step in outcome.steps}
    notes = [
        f"--live {glob} matched no call. One inside a tool is reached only if that tool is live too."
        for glob in choices.live
        if not any(name_matches(glob, [name]) for name in called)
    ]
    if left := dict.fromkeys(
        each.name for each in recording.left_over() if each.step and each.step.status == "ok"
    ):
        notes.append(f"Recorded calls that today's code did not make: {', '.join(left)}.")
    if run.dropped_spans:
        notes.append(f"{run.dropped_spans} spans of this run were not kept.")
    if isinstance(outcome.error, AttributeError | TypeError):
        answered = [each.recorded for each in outcome.seen.values() if each.how != "live" and each.recorded]
        if isinstance(outcome.error, TypeError):
            notes.append("A date or a Decimal is rebuilt only where an annotation declares it.")
        masked = (each for each in answered if markers.holds_marker(each.result, markers.HIDDEN))
        if hidden := ", ".join(dict.fromkeys(each.name for each in masked)):
            notes.append(f"The recorded result of {hidden} is partly hidden; --live runs it instead.")
    return notes
