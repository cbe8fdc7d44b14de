"""The magnitudes seen at one place, in groups that lie far apart."""

import math
from collections.abc import Iterable

from whichspan.investigate.tally import Count, total

GAP = 100  # sizes that differ by this factor, with nothing between them, are of different groups


def groups(sizes: Iterable[Count]) -> list[Count]:
    """Smallest first."""
    runs: list[list[Count]] = []
    for size in sorted(sizes, key=lambda size: size.low):
        if runs and size.low < GAP * runs[-1][-1].high:
            runs[-1].append(size)
        else:
            runs.append([size])
    return list(map(total, runs))


def spread(group: Count) -> float:
    """In powers of ten."""
    return math.log10(group.high) - math.log10(group.low)


def distance(size: float, group: Count) -> float:
    """How many powers of ten a size lies outside a group."""
    power = math.log10(size)
    return max(math.log10(group.low) - power, power - math.log10(group.high), 0.0)
