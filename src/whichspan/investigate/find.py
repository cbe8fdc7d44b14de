"""Which span returned a value, and which only carried it."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from whichspan.investigate.find_places import Place, Places
from whichspan.investigate.find_repeats import Calls
from whichspan.investigate.find_targets import Target, exactly
from whichspan.runs.coverage import Coverage
from whichspan.runs.messages import place_as_sent
from whichspan.runs.model import Run, Step
from whichspan.runs.query import EVERYTHING, Query
from whichspan.runs.source import Source, newest_first
from whichspan.values.paths import MISSING

Role = Literal["origin", "carried"]

_MESSAGE = re.compile(r"arguments\.messages\[(\d+)\]")


@dataclass(frozen=True, slots=True)
class Hit:
    trace_id: str
    span_id: str  # for a tool call without a span, that of the model call whose request showed it
    name: str
    path: str  # starts with "arguments", "result" or "error"
    value: Any  # the scalar at the path, which may be a text that holds the match
    role: Role
    match: str
    kind: str
    start_ns: int | None  # None in a transcript, which has no times
    inferred: bool = False  # the call is known only from a model's messages
    certain: bool = (
        True  # False for an origin that may have received the value in a way that was not recorded
    )


@dataclass
class Findings:
    hits: list[Hit] = field(default_factory=list)  # origins first, then the newest run first
    coverage: Coverage = field(default_factory=Coverage)
    complete: bool = True  # False if the search stopped at its limit

    @property
    def origins(self) -> list[Hit]:
        return [hit for hit in self.hits if hit.role == "origin"]

    @property
    def carriers(self) -> list[Hit]:
        return [hit for hit in self.hits if hit.role == "carried"]


def find(
    source: Source, target: Target | str, query: Query = EVERYTHING, limit: int | None = None
) -> Findings:
    """``limit`` stops the search after so many runs with a hit, newest first."""
    target = exactly(target) if isinstance(target, str) else target
    findings = Findings()
    found: list[tuple[tuple[int, int], list[tuple[str, Hit]]]] = []
    calls = Calls()
    for run in source.search(query, target.sieve, findings.coverage):
        if pairs := list(hits_in(run, target)):
            if len(found) == limit:
                findings.complete = False
                break
            found.append((newest_first(run), [(step.span_id, hit) for step, hit in pairs]))
            calls.add(run, {step for step, _ in pairs})
    found.sort(key=lambda each: each[0])
    repeats = calls.repeats()
    hits = (hit for _, hits in found for step_id, hit in hits if (hit.trace_id, step_id) not in repeats)
    findings.hits = sorted(hits, key=lambda hit: hit.role != "origin")
    return findings


def hits_in(run: Run, target: Target) -> Iterator[tuple[Step, Hit]]:
    places = Places(target)
    steps = [*run.history, *run.steps]
    received = {step: places.within(step.arguments) for step in steps}
    returned = {step: places.within(step.result) for step in steps}
    raised = {step: places.within(step.error.message) if step.error else [] for step in steps}
    from_below: dict[Step, set[Hashable]] = {}
    first_given: dict[Hashable, int] = {}
    for step in steps:
        for identity in _identities(returned[step] + raised[step]):
            first_given[identity] = min(step.end_ns, first_given.get(identity, step.end_ns))
            for outer in step.ancestors():
                if identity in from_below.setdefault(outer, set()):
                    break
                from_below[outer].add(identity)
    for step in steps:
        known = _identities(received[step]) | from_below.get(step, set())
        for place in received[step]:
            yield step, _hit(run, step, "arguments", place, "carried")
        for root, given in (("result", returned[step]), ("error", raised[step])):
            for place in given:
                # A model can be told things in ways that its span does not show, such as a stored history.
                told = step.kind == "model" and first_given[place.identity] <= step.start_ns < step.end_ns
                yield (
                    step,
                    _hit(run, step, root, place, "carried" if told or place.identity in known else "origin"),
                )
            # The message of a blocked call quotes the value, which is one finding and not two.
            if given and step.violations:
                break


def _identities(places: Iterable[Place]) -> set[Hashable]:
    return {place.identity for place in places}


def _hit(run: Run, step: Step, root: str, place: Place, role: Role) -> Hit:
    return Hit(
        trace_id=step.trace_id,
        span_id=step.recorded_span_id,
        name=step.name,
        path=_path(step, root + place.path),
        value=place.value,
        role=role,
        match=place.written,
        kind=step.kind,
        start_ns=step.start_ns if run.timed else None,
        inferred=step.seen_in is not None,
        certain=role == "carried" or _shows_its_inputs(step),
    )


def _path(step: Step, path: str) -> str:
    """A message has the same path whether or not the history around it was cut."""
    message = _MESSAGE.match(path)
    if not (message and step.model):
        return path
    place = place_as_sent(step.model.input_messages, int(message[1]))
    return f"arguments.messages[{place}]{path[message.end() :]}"


def _shows_its_inputs(step: Step) -> bool:
    if step.arguments is MISSING or step.capture or step.is_cut("arguments"):
        return False
    return not any(child.capture or child.is_cut("result") for child in step.children)
