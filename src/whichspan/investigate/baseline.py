"""The other runs that a run is compared with: a bounded number, however many there are."""

import glob
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from whichspan.investigate.flow import Flow
from whichspan.investigate.profile import Profile, has_values
from whichspan.runs.model import Run, Step
from whichspan.runs.query import EVERYTHING, Query
from whichspan.runs.source import Source
from whichspan.values.snapshot import encode

MAX_RUNS = 400
MAX_SPANS = 6_000
MAX_VALUE_BYTES = 4_000_000
ENOUGH_CALLS = 40  # of one tool

_MINUTE_NS = 60 * 10**9
# Where to look, as minutes before the run's start, and the part of the room that may be used by then. The
# older runs are there for a fault that every recent run shares.
_LOOKS = ((24 * 60, 0.08), (60, 0.16), (5, 0.24), (0, 0.6))
_SAME_NAME_SHARE = 0.8
_MAX_RARE_TOOLS = 8
_MAX_PASSED_OVER = 4_000  # spans of unwanted runs, in one look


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
    picked, query = _Picked(source, run), source.as_recorded(query)
    if source.in_jaeger:  # it cannot search by name, so each further look could read all that it holds
        picked.take(replace(query, service=query.service or run.service or None), share=1)
        return Baseline(picked.runs.values(), trusted=trusted, is_sample=picked.is_sample)
    alike = replace(query, name=glob.escape(run.name))
    for minutes, share in _LOOKS:
        until_ns = min(run.start_ns - minutes * _MINUTE_NS, query.until_ns or run.start_ns)
        picked.is_sample = False
        if until_ns > (query.since_ns or 0):
            picked.take(replace(alike, until_ns=until_ns), share)
    if not picked.is_sample:
        picked.take(alike, _SAME_NAME_SHARE)
    names = dict.fromkeys(step.name for step in run.steps if step.kind in ("tool", "step"))
    for name in sorted(names, key=picked.calls.__getitem__)[:_MAX_RARE_TOOLS]:
        if picked.calls[name] < ENOUGH_CALLS:
            picked.take(replace(query, tool=glob.escape(name)), share=1, until_enough_of=name)
    return Baseline(picked.runs.values(), trusted=trusted, is_sample=picked.is_sample)


class _Candidates(Query):
    """Lets the store's index use a name, but hands over every run that it reads, so the reader can stop."""

    def matches(self, run: Run) -> bool:
        return True


class _Picked:
    def __init__(self, source: Source, run: Run) -> None:
        self.runs: dict[str, Run] = {}
        self.calls: Counter[str] = Counter()
        self.is_sample = False
        self._source = source
        self._own_id = run.trace_id
        self._spans = self._bytes = 0

    def take(self, query: Query, share: float, until_enough_of: str | None = None) -> None:
        passed_over = 0
        for run in self._candidates(query):
            if run.trace_id in self.runs or run.trace_id == self._own_id:
                continue
            used = max(len(self.runs) / MAX_RUNS, self._spans / MAX_SPANS, self._bytes / MAX_VALUE_BYTES)
            has_enough = until_enough_of and self.calls[until_enough_of] >= ENOUGH_CALLS
            if passed_over > _MAX_PASSED_OVER:
                return
            if not query.matches(run) or run.status == "violation":
                passed_over += len(run.spans)
            elif used >= share or has_enough:
                self.is_sample = True
                return
            else:
                self.runs[run.trace_id] = run
                self._spans += len(run.spans)
                self._bytes += sum(len(encode(step.values())) for step in run.steps if has_values(step))
                self.calls.update(step.name for step in run.steps)

    def _candidates(self, query: Query) -> Iterator[Run]:
        if self._source.store_dir is None:
            return self._source.runs(query)
        if query.until_ns:  # a search by time alone goes straight there; one by name would read up to it
            return self._source.runs(Query(since_ns=query.since_ns, until_ns=query.until_ns))
        return self._source.runs(_Candidates(**vars(query)))
