"""How likely a healthy call is to show something, given the calls seen so far."""

import math
from typing import NamedTuple

from whichspan.investigate.tally import Count

STANDS_OUT = 0.02  # anything likelier than this is not worth a mention

_COINCIDENCE = 30  # many things are tested for a sudden start, so one has to be this much rarer


class Prior(NamedTuple):
    """How natural a kind of oddity is in healthy data. At 1, it is as natural as any unseen event."""

    unseen: float
    # The same when a minority of the other calls show it too. They may share the fault, if nobody vouched
    # for them; that is believed only of oddities that are seldom natural.
    shared: float = math.inf


def chance(prior: Prior, alike: Count, everything: Count, trusted: bool) -> float:
    """``alike`` are the calls among ``everything`` that show the same oddity."""
    if not alike.calls:
        return prior.unseen / (everything.weight + 1)
    if trusted:
        return 1.0
    share = (alike.weight + 1) / (everything.weight + 1)
    is_minority = 2 * (alike.calls + 1) <= everything.calls + 1
    return min(prior.shared * share if is_minority else 1.0, _COINCIDENCE * _late_start(alike, everything))


def _late_start(alike: Count, everything: Count) -> float:
    """The chance that none of them came among the earliest calls, had they been spread evenly over time."""
    calls, odd = everything.weight + 1, alike.weight + 1
    later = calls - alike.before
    if later < odd - 1e-9:
        return 1.0
    return math.exp(_log_arrangements(later, odd) - _log_arrangements(calls, odd))


def _log_arrangements(places: float, taken: float) -> float:
    return math.lgamma(places + 1) - math.lgamma(max(places - taken, 0) + 1)
