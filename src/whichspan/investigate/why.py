"""Walks a run back from its symptom to the first step whose output was invalid."""

from collections import deque
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from whichspan.investigate.baseline import Baseline
from whichspan.investigate.causes import Causes, Hop, chain, upstream_of
from whichspan.investigate.differences import spell
from whichspan.investigate.evidence import CERTAIN, Evidence, hides_values
from whichspan.investigate.find_targets import Target, exactly, near
from whichspan.investigate.flow import Flow, Place
from whichspan.investigate.oddities import Oddity
from whichspan.investigate.profile import has_values
from whichspan.runs.model import Run, Step
from whichspan.runs.numbers import parse_number
from whichspan.values import markers
from whichspan.values.paths import MISSING

MAX_SUSPECTS = 10

_CAPTURE_SETTINGS = {
    "final": 'detail = "final" keeps only the answer',
    "calls": 'detail = "calls" keeps no values',
    "only": "[capture.only] keeps only the listed values",
    "no_messages": "messages = false keeps no prompts or completions",
}
_POLICY_MASKS = tuple(map(markers.mask, ("path", "key", "pattern", "not_listed", "field")))


@dataclass(frozen=True, slots=True)
class Suspect:
    step: Step
    path: str
    value: Any
    kind: str  # of the oddity, or else "origin", "supplied", "hidden" or "answer"
    reason: str
    more: tuple[str, ...] = ()  # what else stands out about the step


@dataclass(slots=True)
class Explanation:
    run: Run
    baseline: Baseline
    suspects: list[Suspect] = field(default_factory=list)  # likeliest first
    candidates: int = 1  # how many of the first suspects the trace cannot tell apart
    affected: list[Suspect] = field(default_factory=list)  # odd too, but downstream of a suspect
    chain: list[Hop] = field(default_factory=list)  # the symptom first
    limits: list[str] = field(default_factory=list)  # what the trace cannot show
    value_is_absent: bool = False


def explain(run: Run, baseline: Baseline, value: str | Target | None = None) -> Explanation:
    """``value`` is one that the user calls wrong. Without it, the whole run is in question."""
    flow = Flow(run)
    explanation = Explanation(run, baseline)
    wrong = exactly(value) if isinstance(value, str) else value
    places = _places_of(flow, wrong) if wrong else []
    if wrong and not places:
        explanation.value_is_absent = True
        explanation.limits = _limits(explanation)
        return explanation

    evidence = Evidence(run, flow, baseline)
    odd = {step: found for step in run.steps if (found := evidence.against(step))}
    causes = Causes(flow, odd)
    related = upstream_of(flow, places[0]) if places else set(run.steps)
    suspects = [_suspect(step, odd[step]) for step in causes.ranked() if step in related]
    elsewhere = [_suspect(step, odd[step]) for step in causes.ranked() if step not in related]
    if wrong and not suspects:
        suspects = [_origin(places[0], wrong.description), *_ingredients(flow, places[0])]
    if suspects:
        if suspects[0].step is run.root and run.root.capture == "final" and run.root.status == "ok":
            suspects[0] = replace(suspects[0], kind="answer")
        suspects = _suppliers(flow, suspects[0]) + suspects
        unseen = [suspect for suspect in _unseen(run, flow, suspects[0]) if suspect.step not in odd]
        explanation.candidates += len(unseen)
        symptom = places[-1].step if places else run.root
        is_input = suspects[0].kind == "origin" and places[0].is_given
        explanation.chain = [] if is_input else chain(flow, symptom, suspects[0].step)
        explanation.chain += [Hop(suspect.step, None) for suspect in unseen[:1]]
        suspects = unseen + suspects
    explanation.suspects = (suspects + elsewhere)[:MAX_SUSPECTS]
    named = {suspect.step for suspect in explanation.suspects}
    explanation.affected = [_suspect(step, odd[step]) for step in causes.effects if step not in named]
    explanation.limits = _limits(explanation)
    return explanation


def _places_of(flow: Flow, wrong: Target) -> list[Place]:
    """A number is also followed back to the more exact one that it was rounded from."""
    number = parse_number(wrong.description.strip())
    exact = flow.places_of(wrong)
    # A round number that is really there would too easily be taken for the rounding of some other.
    if number is None or len(number.normalize().as_tuple().digits) < (3 if exact else 2):
        return exact
    half_a_unit = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1)
    close = flow.places_of(near(wrong.description, f"{half_a_unit:f}"))
    return close if len(close) >= len(exact) else exact


def _suspect(step: Step, found: list[Oddity]) -> Suspect:
    # Where a value is odd in several ways, its size says the most.
    first = next((o for o in found if o.kind == "magnitude" and o.path == found[0].path), found[0])
    first = found[0] if found[0].chance == CERTAIN else first
    others = {o.evidence if o.kind == "violation" else o.path: o for o in reversed(found) if o is not first}
    others.pop(first.path, None)
    more = tuple(_in_words(step, oddity) for oddity in sorted(others.values(), key=found.index)[:3])
    return Suspect(step, first.path, first.value, first.kind, _in_words(step, first), more)


def _in_words(step: Step, oddity: Oddity) -> str:
    if oddity.kind == "violation":
        return oddity.evidence or f"{step.name} broke its contract at {oddity.path}."
    if oddity.kind == "exception":
        return f"{step.name} {oddity.evidence}"
    return f"{_fact(step, oddity.path, oddity.value)}; {oddity.evidence}."


def _fact(step: Step, path: str, value: Any) -> str:
    verb = "was called with" if path.startswith("arguments") else "wrote" if step.model else "returned"
    return f"{step.name} {verb} {spell(value)}" + ("" if path in ("result", "arguments") else f" at {path}")


def _origin(place: Place, typed: str) -> Suspect:
    where = "was given to the run" if place.is_given else "first appears"
    reason = f"{_fact(place.step, place.path, place.value)}; this is where {typed} {where}."
    return Suspect(place.step, place.path, place.value, "origin", reason)


def _ingredients(flow: Flow, origin: Place) -> list[Suspect]:
    """With no evidence against any of them, what a value was made from is all in question; nearest first."""
    found: dict[Step, Suspect] = {}
    pending = deque([] if origin.is_given else [origin.step])
    while pending and len(found) < MAX_SUSPECTS:
        user = pending.popleft()
        for link in sorted(flow.links.get(user, ()), key=lambda link: -link.source.step.end_ns):
            step, path, value, is_given = link.source
            if not (is_given or step in found):
                reason = f"{_fact(step, path, value)}, which {user.name} used."
                found[step] = Suspect(step, path, value, "supplied", reason)
                pending.append(step)
    return list(found.values())


def _suppliers(flow: Flow, suspect: Suspect) -> list[Suspect]:
    """A contract on arguments stops a value that some earlier step made."""
    if suspect.kind != "violation" or not suspect.path.startswith("arguments"):
        return []
    links = (link for link in flow.links.get(suspect.step, ()) if link.use.path == suspect.path)
    link = next((link for link in links if not link.source.is_given and not link.source.step.model), None)
    if link is None or link.through:  # a model that passes a value on has also chosen it
        return []
    step, path, value, _ = link.source
    reason = f"{_fact(step, path, value)}, which then broke a contract of {suspect.step.name}."
    return [Suspect(step, path, value, "supplied", reason)]


def _unseen(run: Run, flow: Flow, suspect: Suspect) -> list[Suspect]:
    """Earlier steps whose hidden results may be what the suspect was given."""
    step = suspect.step
    given = spell(step.arguments, 100_000)
    is_hidden = any(mask in given for mask in _POLICY_MASKS) or bool(step.capture)
    is_untraced = suspect.path.startswith("arguments") and not any(
        link.use.path == suspect.path for link in flow.links.get(step, ())
    )
    if not (is_hidden or is_untraced):
        return []
    earlier = [
        other
        for other in run.steps
        if other.end_ns <= step.start_ns and other.kind in ("tool", "step") and hides_values(other)
    ]
    found = []
    for other in earlier[::-1][: MAX_SUSPECTS // 2]:
        how = "not recorded" if other.result is MISSING else "cut" if other.is_cut("result") else "hidden"
        reason = f"{other.name} may have handed {step.name} a wrong value: its result was {how}."
        found.append(Suspect(other, "result", other.result, "hidden", reason))
    return found


def _limits(explanation: Explanation) -> list[str]:
    run, baseline, limits = explanation.run, explanation.baseline, []
    hidden = explanation.candidates > 1
    if hidden:
        names = list(dict.fromkeys(s.step.name for s in explanation.suspects[: explanation.candidates]))
        limits.append(
            f"The cause is {' or '.join(names)}. It cannot be narrowed further, because what passed between "
            "them was hidden by redaction, cut or not recorded."
        )
    for setting in dict.fromkeys(step.capture for step in run.steps if step.capture in _CAPTURE_SETTINGS):
        is_blind = setting in ("final", "calls")
        lead = (
            "The cause was not recorded" if is_blind and explanation.suspects else "Values were not recorded"
        )
        limits.append(f"{lead}: {_CAPTURE_SETTINGS[setting or '']}.")
    calls = [step for step in run.steps if has_values(step) and not step.capture]
    if not hidden and (names := list(dict.fromkeys(s.name for s in calls if _is_unreadable(s)))):
        limits.append(f"Results that were hidden, cut or not recorded were not compared: {_listed(names)}.")
    if run.dropped_spans:
        limits.append(
            f"{run.dropped_spans:,} of this run's spans were dropped, and the cause may be among them."
        )
    unknown = [s.name for s in calls if s.kind != "run" and s.name not in baseline.calls]
    if not baseline.runs:
        limits.append("There are no other runs to compare with; name some good ones with --baseline.")
    elif unknown:
        limits.append(f"No other run to compare with calls {_listed(list(dict.fromkeys(unknown)))}.")
    return limits


def _is_unreadable(step: Step) -> bool:
    if step.result is MISSING:
        return hides_values(step)
    return step.is_cut("result") or any(mask in spell(step.result, 100_000) for mask in _POLICY_MASKS)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
