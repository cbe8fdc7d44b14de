"""Proposes contracts from good runs, reading one run at a time."""

import glob
import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from whichspan import attributes as names
from whichspan.investigate.profile import Profile, has_values
from whichspan.investigate.proposals import Proposal, Proposer
from whichspan.investigate.traits import ERROR_OPENING, TEXTS, without_cut
from whichspan.policy.schema import name_matches
from whichspan.runs.model import Run, Step
from whichspan.values import markers

MIN_CALLS = 6
MIN_RUNS = 3

_MAX_OPENINGS = 10


@dataclass(slots=True)
class Learned:
    proposals: list[Proposal] = field(default_factory=list)
    runs: int = 0
    failed_runs: int = 0  # left out
    too_few: dict[str, int] = field(default_factory=dict)  # calls, by the name of a tool that had too few
    is_partial: bool = False  # there were more names than a profile holds


def learn(
    runs: Iterable[Run], *, tool: str = "*", arguments: bool = False, min_calls: int = MIN_CALLS
) -> Learned:
    """Runs that broke a contract or ended in an error are left out, and so is any call that raised."""
    learned, profile = Learned(), Profile()
    runs_with: Counter[str] = Counter()
    foreign: set[str] = set()  # recorded by a tracer that does not tell text from the JSON in it
    openings: set[str] = set()
    for run in runs:
        if run.status == "violation" or run.root.error:
            learned.failed_runs += 1
            continue
        learned.runs += 1
        calls = [step for step in run.steps if _teaches(step) and name_matches(tool, [step.name])]
        for step in calls:
            profile.add(step.name, _values(step, arguments))
            if step.span.scope != names.SCOPE and step.name in profile.calls:
                foreign.add(step.name)
        # A failed call teaches nothing else, but a contract would see the words in which it failed.
        for step in filter(has_values, run.steps):
            texts = (value for _, value in _values(step, False) if isinstance(value, str))
            found = (opening[0] for text in texts if (opening := ERROR_OPENING.match(text)))
            openings.update(itertools.islice(found, max(_MAX_OPENINGS - len(openings), 0)))
        runs_with.update({step.name for step in calls if step.name in profile.calls})
    profile.settle()
    learned.is_partial = profile.is_full

    for (name, root), shape in sorted(profile.shapes.items()):
        relatives = profile.with_relatives(name, shape) if root == "result" else None
        # Other tools that return the same record can supply half of the evidence.
        if profile.calls[name] * (2 if relatives else 1) < min_calls or runs_with[name] < min(
            MIN_RUNS, min_calls
        ):
            learned.too_few[name] = profile.calls[name]
            continue
        # Where one tool answers in words when it fails, the others that return text will too.
        gives_text = root == "result" and (name in foreign or shape.kinds.of(*TEXTS).calls)
        proposer = Proposer(
            tool=glob.escape(name),
            min_calls=min_calls,
            error_text="|".join(f"^{opening}" for opening in sorted(openings))
            if openings and gives_text
            else None,
            may_be_text=name in foreign,
        )
        learned.proposals += proposer.propose(root, shape, relatives or shape)
    return learned


def _teaches(step: Step) -> bool:
    return (
        has_values(step)
        and step.status == "ok"
        and bool(step.values())
        and not markers.holds_marker(step.name)
    )


def _values(step: Step, with_arguments: bool) -> list[tuple[str, Any]]:
    """A contract sees a generator's items one by one."""
    results = (
        without_cut(step.result)[0] if step.streamed and isinstance(step.result, list) else [step.result]
    )
    return [("arguments", step.arguments)] * with_arguments + [("result", result) for result in results]
