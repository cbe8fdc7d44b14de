"""Which runs ``purge`` would erase. It looks in every part of a span, and at spans that wait to be sent."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from whichspan.errors import InputError
from whichspan.investigate.find_places import Places
from whichspan.investigate.find_targets import Target
from whichspan.runs.coverage import Coverage
from whichspan.runs.formats import otlp_protobuf
from whichspan.runs.local.segment import is_sound
from whichspan.runs.local.source import StoreSource
from whichspan.runs.model import Run, runs_from
from whichspan.runs.query import Query
from whichspan.runs.source import MemorySource, Source

EXAMPLES = 5


@dataclass
class Erasable:
    trace_ids: set[str] = field(default_factory=set)
    examples: list[Run] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)


def find_erasable(
    source: StoreSource, query: Query, target: Target | None, traces: Sequence[str] = ()
) -> Erasable:
    """The runs that meet the query, and also the target and ``traces`` where those are given."""
    erasable, query = Erasable(), source.as_recorded(query)
    batches = filter(is_sound, source.store.waiting.batches())
    waiting = MemorySource(runs_from(span for batch in batches for span in otlp_protobuf.read(batch)))
    runs: Iterable[Run]
    if traces:
        runs = filter(query.matches, [_named(trace, source, waiting) for trace in traces])
    else:
        sieve = target.sieve if target else None
        runs = (run for each in (source, waiting) for run in each.search(query, sieve, erasable.coverage))
    for run in runs:
        if run.trace_id not in erasable.trace_ids and (target is None or _holds(run, target)):
            erasable.trace_ids.add(run.trace_id)
            erasable.examples += [run][: EXAMPLES - len(erasable.examples)]
    return erasable


def _named(trace: str, stored: Source, waiting: Source) -> Run:
    try:
        return stored.run(trace)
    except InputError as error:
        if not waiting.with_id(trace.lower()):
            raise error from None
        return waiting.run(trace)


def _holds(run: Run, target: Target) -> bool:
    return any(map(Places(target).within, _contents(run)))


def _contents(run: Run) -> Iterator[Any]:
    yield list(run.labels.values())
    for step in run.steps:
        yield list(step.values().values())
    for span in run.spans:
        yield [span.name, span.status_message]
        for attributes in (span.attributes, *(event.attributes for event in span.events)):
            # A number that is an attribute of its own is a count or a port, not somebody's data.
            yield [value for value in attributes.values() if isinstance(value, str | list | dict)]
