"""Runs a golden case as a dry run, and sets it beside its last known good."""

import itertools
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from msgspec import UNSET

from whichspan.contracts.violation import ContractViolation
from whichspan.errors import InputError
from whichspan.investigate.differences import differences
from whichspan.policy.schema import name_matches
from whichspan.replay import drift
from whichspan.replay.answers import Choices
from whichspan.replay.assertions import Assertion, failures
from whichspan.replay.cases import Case, CaseTables, Turn
from whichspan.replay.comparison import in_words
from whichspan.replay.dry_run import DryRun, Outcome
from whichspan.replay.function import Function
from whichspan.replay.inputs import LOST, list_placeholders, placeholders, whole_result
from whichspan.replay.langchain_messages import without_fresh_parts
from whichspan.replay.net import Allowed
from whichspan.replay.project import Project
from whichspan.replay.recording import Recording
from whichspan.replay.snapshots import Snapshot, Snapshots, without_pseudonyms
from whichspan.replay.yaml_files import settled
from whichspan.runs.model import Step
from whichspan.values.paths import MISSING


@dataclass(frozen=True)
class Drift:
    turn: int | None  # from 1, in a case of several
    diff: list[str]
    callouts: list[drift.Callout]


@dataclass
class Result:
    """Everything in it is redacted."""

    case: Case
    workflow: str
    snapshot: Snapshot
    failures: list[str]
    suppressed: list[str]  # such as "notify (send_email)"
    last_good: str | None = None  # its version
    drifts: list[Drift] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.failures


def run_case(project: Project, case: Case, *, live_models: bool = False) -> Result:
    """Raises ``InputError`` if the case cannot be run at all."""
    keys = case.keys
    live_models = live_models or keys.live_models
    try:
        marked = project.for_case(keys.run, case.file)
        with DryRun(project, _allowed(keys, project.folder), live_models=live_models).begun() as dry:
            function = dry.load(marked, keys.instance, in_a_case=True)
            outcomes, found = _converse(dry, function, keys, live_models)
            found = list(dict.fromkeys(map(dry.redact, found)))
    except InputError as error:
        raise InputError(f"{case.file}: {error}") from None
    seen = outcomes[-1].seen
    steps = [step for outcome in outcomes for step in outcome.steps]
    held = [
        f"{step.name} ({each.effect})"
        for step in steps
        if (each := seen.get(step.span_id)) and each.how == "suppressed"
    ]
    exact = keys.exact if isinstance(keys.exact, tuple) else ()
    results = {glob: [_given(step) for step in steps if name_matches(glob, [step.name])] for glob in exact}
    if not found:
        found += [f"exact: {glob} was never called." for glob, given in results.items() if not given]
    snapshot = Snapshot(answers=[_given(outcome.step) for outcome in outcomes], steps=results)
    workflow = marked.name if marked.kind == "block" else outcomes[-1].step.name
    return Result(case, workflow, snapshot, found, list(dict.fromkeys(held)))


def compare(project: Project, result: Result, version: str | None = None, *, strict: bool = False) -> None:
    """Add what has changed since the last known good. Only ``exact`` and ``strict`` make that a failure."""
    good = Snapshots(project.folder).last_good(result.workflow, result.case.name, version)
    if good is None:
        return
    now, since = result.snapshot, f"since {good.version}"
    result.last_good = good.version
    changed: list[str] = []
    for number, (before, after) in enumerate(zip(good.answers, now.answers, strict=False), 1):
        if found := list(differences(before, after)):
            turn = number if len(now.answers) > 1 else None
            result.drifts.append(Drift(turn, drift.diff_lines(before, after), drift.callouts(before, after)))
            if result.case.keys.exact is True:
                changed.append(
                    f"the answer must match exactly, and has changed {since}: {in_words(found[0])}"
                )
    for name in now.steps.keys() & good.steps.keys():
        pairs = itertools.zip_longest(good.steps[name], now.steps[name], fillvalue=MISSING)
        if first := next((each for pair in pairs for each in differences(*pair)), None):
            changed.append(f"{name} must match exactly, and has changed {since}: {in_words(first)}")
    if strict and (kinds := dict.fromkeys(each.kind for found in result.drifts for each in found.callouts)):
        changed.append(f"the answer has drifted {since}: {', '.join(kinds)}.")
    result.failures += changed


def _converse(
    dry: DryRun, function: Function, keys: CaseTables, live_models: bool
) -> tuple[list[Outcome], list[str]]:
    choices = Choices(
        live=keys.live,
        live_models=live_models,
        any_prompt=True,
        as_stubs=True,
        effects=frozenset(name for name, happens in keys.side_effects.items() if happens),
        # A tool can also be held back by its own name.
        known_effects={name: name for name, happens in keys.side_effects.items() if not happens}
        | {call.tool: call.effect for call in keys.recorded if call.tool and call.effect},
    )
    answers = dry.answers_from(Recording(call.recorded(keys.supply) for call in keys.recorded), choices)
    shared = keys.input if keys.turns and keys.input is not UNSET else {}
    turns = keys.turns or (Turn(input={} if keys.input is UNSET else keys.input),)
    outcomes: list[Outcome] = []
    found: list[str] = []
    history: list[dict[str, Any]] = []
    for number, turn in enumerate(turns, 1):
        known = shared | ({keys.history: list(history)} if keys.history else {})
        # What promote wrote has the types that were recorded, even where the function declares others.
        given = settled(turn.input, Decimal) if keys.incident else turn.input
        arguments = function.without_opaque_defaults(function.by_parameter(given, known))
        if lost := list(placeholders(arguments, "input", LOST)):
            raise InputError(f"input: is not all there: {list_placeholders(lost)}; write the value in")
        try:
            outcomes.append(outcome := dry.call(function, arguments, answers))
        except InputError as error:
            raise InputError(f"{f'turns #{number}' if keys.turns else 'input'}: {error}") from None
        is_last = number == len(turns)
        problems = _judge(outcome, turn.assertions + (keys.assertions if is_last else ()), keys.assertions)
        if not outcome.stops:
            problems += failures(turn.assertions, outcome.step, outcome.steps, outcome.real_values)
        found += [f"turn {number}: {problem}" if keys.turns else problem for problem in problems]
        if outcome.stops:
            return outcomes, found
        said = [value for name, value in arguments.items() if name not in known]
        history += [
            {"role": "user", "content": getattr(said[0], "text", said[0]) if len(said) == 1 else said},
            {"role": "assistant", "content": outcome.real_values(outcome.step).get("result")},
        ]
    steps = [step for each in outcomes for step in each.steps]
    return outcomes, found + failures(keys.assertions, outcome.step, steps, outcome.real_values)


def _judge(
    outcome: Outcome, on_this_answer: tuple[Assertion, ...], on_all: tuple[Assertion, ...]
) -> list[str]:
    """What fails a case without being asserted: a stop, a broken contract, an exception."""
    if outcome.stops:
        return ["\n".join(filter(None, (stop.message, stop.key))) for stop in outcome.stops]
    expected = {rule for assertion in on_this_answer + on_all for rule in assertion.violates}
    broken = [
        each for step in sorted(outcome.steps, key=lambda step: step.end_ns) for each in step.violations
    ]
    found = [each.message for each in broken if each.rule not in expected]
    may_raise = any(each.raises and not each.subject for each in on_this_answer)
    if outcome.error and not may_raise and not (broken and isinstance(outcome.error, ContractViolation)):
        raised = outcome.step.error or type(outcome.error).__name__
        found.append(f"{outcome.step.name} raised {raised}\n{outcome.frames}".rstrip())
    return found


def _allowed(keys: CaseTables, project: Path) -> Allowed:
    folders = [project / Path(folder).expanduser() for folder in keys.allow.folders]
    everywhere = [Path(project.anchor)] if keys.side_effects.get("write_files") else []
    return Allowed(keys.allow.hosts, keys.allow.programs, (*folders, *everywhere))


def _given(step: Step) -> Any:
    given = {"raised": str(step.error)} if step.result is MISSING else whole_result(step)
    return without_pseudonyms(without_fresh_parts(given))
