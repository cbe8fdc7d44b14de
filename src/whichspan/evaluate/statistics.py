"""Weighted means, and confidence intervals for the difference between two."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import NormalDist, fmean, harmonic_mean, variance
from typing import NamedTuple

MIN_SHARED = 0.5  # of each side's runs must be on shared tasks for a comparison to be paired
FEWEST_TASKS = 10
RUNS_OF_A_KIND = 10


class Observation(NamedTuple):
    value: float
    weight: float
    task: Hashable  # trials of one task are not independent


class Difference(NamedTuple):
    estimate: float
    centre: float  # of the interval, which for rates is pulled towards zero
    error: float
    freedom: float  # degrees of freedom; infinite where the normal distribution is used

    def interval(self, confidence: float) -> tuple[float, float]:
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        # Student's t, by the Cornish-Fisher series.
        t = z + (z**3 + z) / (4 * self.freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * self.freedom**2)
        return self.centre - t * self.error, self.centre + t * self.error


def mean(observations: Sequence[Observation]) -> float | None:
    total = sum(each.weight for each in observations)
    return sum(each.value * each.weight for each in observations) / total if total else None


def percentile(observations: Sequence[Observation], share: float) -> float | None:
    left = share * sum(each.weight for each in observations)
    for value, weight, _ in sorted(observations, key=lambda each: each.value):
        left -= weight
        if left <= 1e-9:
            return value
    return None


def are_kinds(tasks: Sequence[Hashable]) -> bool:
    """Whether a label names a few kinds of work. As clusters, so few would hide any change, however large."""
    count = len(set(tasks))
    return count < FEWEST_TASKS and len(tasks) >= RUNS_OF_A_KIND * count


def shared_tasks(base: Sequence[Observation], candidate: Sequence[Observation]) -> set[Hashable]:
    """Empty unless pairing is sound. In a sampled store, which tasks appear depends on how they went."""
    shared = {each.task for each in base} & {each.task for each in candidate}
    for side in (base, candidate):
        if any(each.weight != 1 for each in side) or sum(
            each.task in shared for each in side
        ) < MIN_SHARED * len(side):
            return set()
    return shared if len(shared) > 1 else set()


def difference(
    base: Sequence[Observation], candidate: Sequence[Observation], *, is_rate: bool
) -> Difference | None:
    """Candidate less base. None if there is too little to say."""
    if shared := shared_tasks(base, candidate):
        before, after = _by_task(base), _by_task(candidate)
        changes = [after[task][0] / after[task][1] - before[task][0] / before[task][1] for task in shared]
        trials = harmonic_mean([side[task][1] for side in (before, after) for task in shared])
        return _paired(sorted(changes), is_rate, trials)
    sides = [list(_by_task(side).values()) for side in (base, candidate)]
    fewest = min(map(len, sides))
    if fewest < (1 if is_rate else 3):
        return None
    (first, first_variance), (second, second_variance) = (_estimate(side, is_rate) for side in sides)
    estimate = (mean(candidate) or 0) - (mean(base) or 0)
    error = math.sqrt(first_variance + second_variance)
    return Difference(estimate, second - first, error, math.inf if is_rate else fewest - 1)


def _paired(changes: list[float], is_rate: bool, trials: float) -> Difference | None:
    count = len(changes)
    if not is_rate:
        return (
            Difference(fmean(changes), fmean(changes), math.sqrt(variance(changes) / count), count - 1)
            if count > 2
            else None
        )
    # Agresti and Min: half a pair in each of the four cells keeps a small sample from looking certain.
    # It is half a trial, not half a task, or many trials would bring no more certainty than one.
    size = count + 2 / trials
    centre = sum(changes) / size
    spread = (sum(change**2 for change in changes) + 1 / trials) / size - centre**2
    return Difference(fmean(changes), centre, math.sqrt(spread / size), count + 1 if trials > 1 else math.inf)


def _estimate(tasks: list[tuple[float, float]], is_rate: bool) -> tuple[float, float]:
    """A ratio of totals and its variance, with each task as one cluster."""
    if is_rate:  # Agresti and Caffo: one more success and one more failure
        typical = sum(weight**2 for _, weight in tasks) / sum(weight for _, weight in tasks)
        tasks = [*tasks, (typical, typical), (0, typical)]
    total = sum(weight for _, weight in tasks)
    centre = sum(amount for amount, _ in tasks) / total
    spread = sum((amount - centre * weight) ** 2 for amount, weight in tasks) / total**2
    return centre, spread * len(tasks) / (len(tasks) - 1)


def _by_task(observations: Iterable[Observation]) -> dict[Hashable, tuple[float, float]]:
    totals: dict[Hashable, tuple[float, float]] = defaultdict(lambda: (0, 0))
    for value, weight, task in observations:
        totals[task] = totals[task][0] + value * weight, totals[task][1] + weight
    return totals


def pass_at_every_trial(observations: Sequence[Observation], most: int = 8) -> list[float]:
    """pass^1, pass^2, ...: the chance that all of k trials of a task succeed, as far as every task has k."""
    tasks = [(round(passed), round(trials)) for passed, trials in _by_task(observations).values()]
    fewest = min((trials for _, trials in tasks), default=0)
    if fewest < 2 or any(each.weight != 1 for each in observations):
        return []
    return [
        fmean(math.comb(passed, k) / math.comb(trials, k) for passed, trials in tasks)
        for k in range(1, min(fewest, most) + 1)
    ]
