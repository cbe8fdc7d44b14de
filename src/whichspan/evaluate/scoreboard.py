"""Two releases side by side in four boxes, and never as one number."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from whichspan.evaluate import statistics
from whichspan.evaluate.funnel import Funnel, first_failure, funnel
from whichspan.evaluate.outcomes import (
    SAMPLED_CONVERSATIONS,
    Outcome,
    asked_again,
    conversations,
    milestone_order,
    success_test,
    task_label,
)
from whichspan.evaluate.prices import have_prices
from whichspan.evaluate.statistics import Difference, Observation
from whichspan.policy import Policy

MAX_TAGS = 30

Unit = Literal["rate", "dollars", "tokens", "seconds"]
Measure = Callable[[Outcome], float | None]


@dataclass
class Side:
    name: str
    outcomes: list[Outcome]


@dataclass
class Row:
    name: str
    unit: Unit
    values: list[float | None]  # one for each side; None is unknown
    difference: float | None = None
    interval: tuple[float, float] | None = None
    verdict: Literal["better", "worse", "up", "down", "unclear"] | None = None
    note: str = ""


@dataclass
class Scoreboard:
    sides: list[str]
    runs: list[int]
    confidence: float
    success: list[Row] = field(default_factory=list)
    milestones: list[Row] = field(default_factory=list)
    tags: list[Row] = field(default_factory=list)
    costs: list[Row] = field(default_factory=list)
    funnels: list[Funnel] = field(default_factory=list)
    # Milestones whose change is significant even allowing for how many of them were looked at.
    shifted: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def boxes(self) -> dict[str, list[Row]]:
        return {
            "Task success": self.success,
            "Milestones": self.milestones,
            "Tags": self.tags,
            "Cost, tokens and latency": self.costs,
        }


class Scorer:
    """Scores one side, or a base and a candidate."""

    def __init__(self, policy: Policy, sides: Sequence[Side], *, by_conversation: bool = False) -> None:
        self._policy = policy
        self._names = [side.name for side in sides]
        self._by_conversation = by_conversation
        self.units = [conversations(side.outcomes) if by_conversation else side.outcomes for side in sides]
        everything = [outcome for side in self.units for outcome in side]
        self.order = milestone_order(policy, everything)
        self.task = task_label(policy, everything)
        tasks = [each.labels[self.task] for each in everything if self.task and self.task in each.labels]
        self._paired_by = None if statistics.are_kinds(tasks) else self.task
        self._success_means, self._success = success_test(policy, self.order, everything)
        self._ungraded = [sum(self._success(each) is None for each in side) for side in self.units]
        self._confidence = policy.gate.confidence

    def succeeded(self, outcome: Outcome) -> bool:
        return bool(self._success(outcome))

    def scoreboard(self) -> Scoreboard:
        board = Scoreboard(self._names, [len(side) for side in self.units], self._confidence)
        board.funnels = [funnel(side, self.order) for side in self.units]
        # A side of which no run says how it went has no success rate, not one of zero.
        graded = [[] if len(side) == n else side for side, n in zip(self.units, self._ungraded, strict=True)]
        board.success = [
            self._row("success", "rate", self.succeeded, True, graded)[0],
            *self._trials(graded),
            *self._conversations(all(graded)),
        ]
        for index, name in enumerate(self.order):
            row, change = self._row(name, "rate", lambda o, i=index: first_failure(o, self.order) > i, True)  # type: ignore[misc]
            lost = (f"{each.milestones[index].first_failed / each.runs:.0%}" for each in board.funnels)
            row.note = f"first fail here: {' → '.join(lost)}"
            board.milestones.append(row)
            if change and _sign(change, 1 - (1 - self._confidence) / len(self.order)):
                board.shifted.append(row)
        board.tags = list(self._tags())
        board.costs = list(self._costs())
        board.notes = list(self._notes(board))
        return board

    def _observe(
        self, measure: Measure, units: Sequence[list[Outcome]] | None = None, task: str | None = None
    ) -> list[list[Observation]]:
        label = task or self._paired_by or ""
        return [
            [
                Observation(
                    value,
                    each.weight,
                    each.labels.get(label) or (number, each.conversation or each.trace_id),
                )
                for each in side
                if (value := measure(each)) is not None
            ]
            for number, side in enumerate(units or self.units)
        ]

    def _row(
        self,
        name: str,
        unit: Unit,
        measure: Measure,
        more_is_better: bool | None,
        units: Sequence[list[Outcome]] | None = None,
    ) -> tuple[Row, Difference | None]:
        sides = self._observe(measure, units)
        row = Row(name, unit, [statistics.mean(side) for side in sides])
        totals = [len(side) for side in units or self.units]
        if any(0 < len(side) < total for side, total in zip(sides, totals, strict=True)):
            row.note = "known for " + " and ".join(
                f"{len(s):,} of {n:,}" for s, n in zip(sides, totals, strict=True)
            )
        change = statistics.difference(*sides, is_rate=unit == "rate") if len(sides) == 2 else None
        if change:
            sign = _sign(change, self._confidence)
            row.difference, row.interval = change.estimate, change.interval(self._confidence)
            if more_is_better is None:
                row.verdict = "unclear" if not sign else "up" if sign > 0 else "down"
            else:
                row.verdict = "unclear" if not sign else "better" if (sign > 0) == more_is_better else "worse"
        return row, change

    def _trials(self, graded: list[list[Outcome]]) -> Iterator[Row]:
        sides = [
            statistics.pass_at_every_trial(side) if self.task else []
            for side in self._observe(self.succeeded, graded, self.task)
        ]
        for index in range(max(map(len, sides))):
            yield Row(
                f"pass^{index + 1}", "rate", [side[index] if index < len(side) else None for side in sides]
            )

    def _conversations(self, is_graded: bool) -> Iterator[Row]:
        joined = self.units if self._by_conversation else [conversations(side) for side in self.units]
        talks = [[each for each in side if each.conversation or each.questions] for side in joined]
        if all(talks):
            if any(len(each.questions) > 1 for side in talks for each in side):
                yield self._row("asked again", "rate", asked_again, False, talks)[0]
            if is_graded and all(each.conversation for side in talks for each in side):
                yield self._row("abandoned", "rate", lambda each: not self.succeeded(each), False, talks)[0]

    def _tags(self) -> Iterator[Row]:
        counts = Counter(tag for side in self.units for each in side for tag in each.tags)
        for tag in dict.fromkeys(
            [*(tag for tag, _ in counts.most_common(MAX_TAGS)), *self._policy.gate.max_tags]
        ):
            row = self._row(tag, "rate", lambda each, tag=tag: tag in each.tags, None)[0]  # type: ignore[misc]
            steps = Counter(step for side in self.units for each in side if (step := each.tags.get(tag)))
            row.note = ", ".join(f"{n / counts[tag]:.0%} at {step}" for step, n in steps.most_common(2))
            yield row

    def _costs(self) -> Iterator[Row]:
        yield self._row("cost", "dollars", lambda each: each.cost, False)[0]
        yield self._row("tokens", "tokens", lambda each: each.tokens, False)[0]
        yield self._row("latency", "seconds", lambda each: each.seconds, False)[0]
        times = self._observe(lambda each: each.seconds)
        yield Row("latency p95", "seconds", [statistics.percentile(side, 0.95) for side in times])

    def _notes(self, board: Scoreboard) -> Iterator[str]:
        unit = "conversation" if self._by_conversation else "run"
        yield f"Success means {self._success_means}. Cost, tokens and latency are for each {unit}."
        for name, side, ungraded in zip(self._names, self.units, self._ungraded, strict=True):
            if ungraded == len(side):
                yield f"No {unit} of {name} says if it succeeded: add a success label or a [[milestone]]."
            elif ungraded:
                yield f"{ungraded:,} of {name} do not say whether they succeeded, and count as failures."
        if len(self.units) == 2:
            shared = statistics.shared_tasks(*self._observe(self.succeeded))
            pairing = (
                f"paired on {len(shared):,} shared tasks (label {self.task})"
                if shared
                else "not paired by task"
            )
            yield f"Intervals are {self._confidence:.0%}, {pairing}."
        if any(each.weighted for each in board.funnels):
            yield "These runs were sampled, so rates are corrected by sampling weight."
            if self._by_conversation or len(board.success) > 1:
                yield SAMPLED_CONVERSATIONS
        if any(stage.unknown for each in board.funnels for stage in each.milestones):
            yield "Where a value was hidden or a judge gave no verdict, the milestone counts as not passed."
        if not have_prices() and any(board.costs[1].values):
            yield "For prices: pip install 'whichspan[evaluate]'"


def _sign(change: Difference, confidence: float) -> int:
    low, high = change.interval(confidence)
    return (low > 0) - (high < 0)
