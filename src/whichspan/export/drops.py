"""Counts what is lost, by cause: in a metric, in the store for ``doctor``, and in one line at exit."""

import threading
from collections import Counter
from functools import cache
from typing import Any

from whichspan import attributes as names
from whichspan.store.forks import in_forked_child

METRIC = "whichspan.dropped"


class _Causes(dict[str, str]):
    def __missing__(self, cause: str) -> str:
        return cause.replace("_", " ")


CAUSES = _Causes(
    queue_full="made faster than they could be encoded",
    unencodable="could not be encoded",
    refused="refused by the endpoint",
    undelivered="the endpoint was down, and the disk could not take them",
    unstored="the store could not be written",
    waited_too_long="waited for the endpoint past the store's limits",
    exit="still in memory when the process ended",
)


class _Tally:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.total = 0
        self.unreported: Counter[str] = Counter()
        self.unsaved: Counter[str] = Counter()


_tally = _Tally()
in_forked_child(_tally.reset)


def count_drop(cause: str, spans: int = 1, *, saved: bool = False) -> None:
    """``saved`` says that the store has this count already."""
    if spans > 0:
        with _tally.lock:
            _tally.total += spans
            _tally.unreported[cause] += spans
            if not saved:
                _tally.unsaved[cause] += spans
        _metric().add(spans, {"cause": cause})


def total() -> int:
    return _tally.total


def has_unsaved() -> bool:
    return bool(_tally.unsaved)


def take_unsaved() -> dict[str, int]:
    with _tally.lock:
        counts, _tally.unsaved = _tally.unsaved, Counter()
    return counts


def give_back_unsaved(counts: dict[str, int]) -> None:
    with _tally.lock:
        _tally.unsaved.update(counts)


def take_report() -> str | None:
    """One line on the drops since the last report, if there were any."""
    with _tally.lock:
        counts, _tally.unreported = _tally.unreported, Counter()
    if not counts:
        return None
    causes = "; ".join(f"{count:,} {cause} ({CAUSES[cause]})" for cause, count in counts.most_common())
    return f"whichspan: dropped {counts.total():,} span{'s' * (counts.total() != 1)}: {causes}"


@cache
def _metric() -> Any:
    from opentelemetry.metrics import get_meter

    return get_meter(names.SCOPE).create_counter(METRIC, "{span}", "Spans that whichspan lost, by cause")
