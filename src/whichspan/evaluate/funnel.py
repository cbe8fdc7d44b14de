"""How many runs get to each milestone, and where the rest first fail."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from whichspan.evaluate.outcomes import Outcome

EXAMPLES = 3


@dataclass
class Stage:
    """Counts are corrected by sampling weight."""

    name: str
    reached: float = 0  # passed this milestone and all before it
    first_failed: float = 0
    unknown: float = (
        0  # of those that first failed here, how many only for want of a recorded value or verdict
    )
    examples: list[str] = field(default_factory=list)


@dataclass
class Funnel:
    runs: float
    recorded: int
    weighted: bool
    milestones: list[Stage]
    biggest_leak: str | None


def first_failure(outcome: Outcome, order: Sequence[str]) -> int:
    """The index of the first milestone not passed, or their number if all were."""
    return next((index for index, name in enumerate(order) if not outcome.milestones.get(name)), len(order))


def funnel(outcomes: Sequence[Outcome], order: Sequence[str]) -> Funnel:
    stages = [Stage(name) for name in order]
    for outcome in outcomes:
        weight = _whole(outcome.weight)
        index = first_failure(outcome, order)
        for stage in stages[:index]:
            stage.reached += weight
        for stage in stages[index : index + 1]:
            stage.first_failed += weight
            stage.unknown += weight * (outcome.milestones.get(stage.name, False) is None)
            if len(stage.examples) < EXAMPLES:
                stage.examples.append(outcome.trace_id)
    worst = max(stages, key=lambda stage: stage.first_failed, default=None)
    return Funnel(
        sum(_whole(outcome.weight) for outcome in outcomes),
        len(outcomes),
        any(outcome.weight != 1 for outcome in outcomes),
        stages,
        worst.name if worst and worst.first_failed else None,
    )


def slices(outcomes: Sequence[Outcome], order: Sequence[str], label: str) -> dict[str, Funnel]:
    groups: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.labels.get(label, "(none)")].append(outcome)
    return {value: funnel(groups[value], order) for value in sorted(groups)}


def _whole(weight: float) -> float:
    return int(weight) if weight.is_integer() else weight
