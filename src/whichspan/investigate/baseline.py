"""The other runs that a run is compared with: a bounded number, however many there are."""

import glob
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from whichspan.investigate.flow import Flow
from whichspan.investigate.profile import Profile, has_values
from whichspan.runs.model import Run, Step
from whichspan.runs.query import EVERYTHING, Query
from whichspan.runs.source import Source

MAX_RUNS = 400
MAX_SPANS = 6_000
ENOUGH_CALLS = 40  # of one tool

_HOUR_NS = 3_600 * 10**9
# Where to look, as an age at the run's start, and the part of the room that may be used by then. The older
# runs are there for a fault that every recent run shares.
_LOOKS = ((24 * _HOUR_NS, 0.1), (_HOUR_NS, 0.2), (0, 0.6))
_SAME_NAME_SHARE = 0.8
_MAX_RARE_TOOLS = 8


class Baseline:
    """``trusted`` runs are known to be good. Others may share the fault that is being looked for."""

    def __init__(self, runs: Iterable[Run], *, trusted: bool = False, is_sample: bool = False) -> None:
        self.runs = sorted(runs, key=lambda run: (run.start_ns, run.trace_id))
        self.trusted = trusted
        self.is_sample = is_sample  # the source had more
        self.calls: dict[str, list[tuple[Run, Step]]] = {}
        for run in self.runs:
            for step in filter(has_values, run.steps):
                self.calls.setdefault(step.name, []).append((run, step))
        self._flows: dict[str, Flow] = {}

    @cached_property
    def profile(self) -> Profile:
        profile = Profile(in_detail=True)
        for name, calls in self.calls.items():
            for _, step in calls:
                if step.status == "ok":
                    profile.add(name, list(step.values().items()))
        profile.settle()
        return profile

    def flow(self, run: Run) -> Flow:
        if run.trace_id not in self._flows:
            self._flows[run.trace_id] = Flow(run)
        return self._flows[run.trace_id]


def gather(source: Source, run: Run, *, trusted: bool = False, query: Query = EVERYTHING) -> Baseline:
    """Runs of the same name from around the same time, and then any others that call its rarer tools."""
    picked = _Picked(run)
    if source.in_jaeger:  # it cannot search by name, so each further look could read all that it holds
        picked.take(source.runs(replace(query, service=query.service or run.service or None)), 1)
        return Baseline(picked.runs.values(), trusted=trusted, is_sample=picked.is_sample)
    alike = replace(query, name=glob.escape(run.name))
    for age, share in _LOOKS:
        until_ns = min(run.start_ns - age, query.until_ns or run.start_ns)
        if until_ns > (query.since_ns or 0):
            picked.take(source.runs(replace(alike, until_ns=until_ns)), share)
    picked.is_sample = False
    picked.take(source.runs(alike), _SAME_NAME_SHARE)
    names = dict.fromkeys(step.name for step in run.steps if step.kind in ("tool", "step"))
    rare = sorted((name for name in names if picked.calls[name] < ENOUGH_CALLS), key=picked.calls.__getitem__)
    for name in rare[:_MAX_RARE_TOOLS]:
        callers = source.runs(replace(query, tool=glob.escape(name)))
        picked.take(callers, 1, enough=None if len(picked.runs) == 0 or trusted else name)
    return Baseline(picked.runs.values(), trusted=trusted, is_sample=picked.is_sample)


class _Picked:
    def __init__(self, run: Run) -> None:
        self.runs: dict[str, Run] = {}
        self.calls: Counter[str] = Counter()
        self.is_sample = False
        self._spans = 0
        self._own_id = run.trace_id

    def take(self, runs: Iterator[Run], share: float, enough: str | None = None) -> None:
        for run in itertools.islice(runs, 2 * MAX_RUNS):
            if run.trace_id in self.runs or run.trace_id == self._own_id or run.status == "violation":
                continue
            is_full = len(self.runs) >= share * MAX_RUNS or self._spans >= share * MAX_SPANS
            if is_full or (enough and self.calls[enough] >= ENOUGH_CALLS):
                self.is_sample = True
                return
            self.runs[run.trace_id] = run
            self._spans += len(run.spans)
            self.calls.update(step.name for step in run.steps)
