"""Runs read from the local store."""

import functools
import heapq
import re
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError

from whichspan import attributes as names
from whichspan.runs import sieve as sieves
from whichspan.runs.coverage import Coverage
from whichspan.runs.formats import otlp_protobuf
from whichspan.runs.local.index import Index
from whichspan.runs.local.segment import FAILED, Segment, is_sound, traces_holding
from whichspan.runs.model import Run, runs_from
from whichspan.runs.query import EVERYTHING, Query
from whichspan.runs.sieve import Sieve
from whichspan.runs.source import Progress, Source, newest_first, no_progress
from whichspan.runs.span import Span
from whichspan.store.store import Store

_ENOUGH_EXAMPLES = 3


class StoreSource(Source):
    def __init__(self, folder: Path, progress: Progress = no_progress) -> None:
        self.store = Store(folder)
        self.store_dir = folder
        self.description = f"the local store {_nearby(folder)}"
        self._progress = progress

    def close(self) -> None:
        if "_index" in vars(self):
            self._index.close()
        self.store.close()

    def runs(self, query: Query = EVERYTHING) -> Iterator[Run]:
        return self._matching(query, None)

    def search(self, query: Query, sieve: Sieve | None, coverage: Coverage) -> Iterator[Run]:
        coverage.runs = self.count() if query == EVERYTHING else None
        for segment in self._in_time(query):
            if _has_service(segment, query):
                coverage.include(segment.coverage)
        return self._matching(query, sieve)

    def count(self, query: Query = EVERYTHING) -> int:
        return self._index.census.traces if query == EVERYTHING else super().count(query)

    def with_id(self, prefix: str) -> list[Run]:
        start = bytes.fromhex(prefix[: len(prefix) // 2 * 2])
        holders = [segment for segment in self._segments if start in segment.trace_ids]
        found: set[bytes] = set()
        for segment in holders:
            found.update(each for each in segment.traces() if each.hex().startswith(prefix))
            if len(found) >= _ENOUGH_EXAMPLES:
                break
        wanted = set(sorted(found)[:_ENOUGH_EXAMPLES])
        parts = (segment for segment in holders if any(each in segment.trace_ids for each in wanted))
        return runs_from(span for segment in parts for span in self._spans(segment, wanted))

    @functools.cached_property
    def _index(self) -> Index:
        return Index(self.store, self._progress)

    @functools.cached_property
    def _segments(self) -> list[Segment]:
        """Latest first."""
        segments = sorted(self._index.segments, key=lambda segment: -segment.last_ns)
        if any(segment.damaged for segment in segments):
            self._note_damage()
        if not segments:
            self.notes.append(
                "It is empty. `whichspan demo` makes some runs, and `--from jaeger` reads those in Jaeger."
            )
        return segments

    def _in_time(self, query: Query) -> list[Segment]:
        """The segments that can hold a span of a run which started in the query's time."""
        segments = [segment for segment in self._segments if segment.last_ns >= (query.since_ns or 0)]
        if (until := query.until_ns) is None:
            return segments
        groups = map(self._index.shared_by, self._index.census.spread)
        continued = {id(each) for group in groups if any(s.first_ns < until for s in group) for each in group}
        return [segment for segment in segments if segment.first_ns < until or id(segment) in continued]

    def _matching(self, query: Query, sieve: Sieve | None) -> Iterator[Run]:
        query = self.as_recorded(query)
        sieve = sieve or _sieve_for(query)
        segments = self._in_time(query)
        waiting: list[tuple[tuple[int, int], Run]] = []
        loaded: set[bytes] = set()  # only those that will come up again
        for done, segment in enumerate(segments):
            # No run still to be read can have started after this segment's last span.
            while waiting and waiting[0][1].start_ns > segment.last_ns:
                yield heapq.heappop(waiting)[1]
            self._progress("Reading runs", done, len(segments))
            if sieve is None and not _has_service(segment, query):
                continue
            patterns = sieve(self._index.words(segment)) if sieve else None
            if patterns is None or patterns:
                for run in filter(query.matches, self._load(segment, patterns, loaded)):
                    heapq.heappush(waiting, (newest_first(run), run))
        while waiting:
            yield heapq.heappop(waiting)[1]

    def _load(self, segment: Segment, patterns: set[bytes] | None, loaded: set[bytes]) -> list[Run]:
        data = segment.read(self.store)
        traces = (traces_holding(patterns, segment, data) if patterns else segment.traces()) - loaded
        spans = self._spans(segment, traces, data) if traces else []
        elsewhere: dict[int, tuple[Segment, set[bytes]]] = {}
        for trace in traces:
            for other in self._index.shared_by(trace):
                loaded.add(trace)
                if other is not segment:
                    elsewhere.setdefault(id(other), (other, set()))[1].add(trace)
        for other, wanted in elsewhere.values():
            spans += self._spans(other, wanted)
        return runs_from(spans)

    def _spans(self, segment: Segment, traces: set[bytes], data: bytes | None = None) -> list[Span]:
        try:
            return list(otlp_protobuf.read(data or segment.read(self.store), traces, self.store.whole))
        except DecodeError:  # damage inside a text, which the index does not look for
            self._note_damage()
            batches = filter(is_sound, (self.store.read(batch) or b"" for batch in segment.batches))
            return list(otlp_protobuf.read(b"".join(batches), traces, self.store.whole))

    def _note_damage(self) -> None:
        self.notes.append("Part of the store is damaged, and the spans in that part were left out.")


def _has_service(segment: Segment, query: Query) -> bool:
    return query.service is None or query.service in segment.services


def _sieve_for(query: Query) -> Sieve | None:
    """From the condition that is likely to rule out the most."""
    values = [query.conversation, *query.labels.values()]
    if query.violation is not None or query.status == "violation":
        values.insert(1, names.VIOLATION)
    elif query.status in ("error", "failed") and not query.conversation:
        failed: Sieve = lambda words: {FAILED} if words.endswith(FAILED) else set()  # noqa: E731
        return sieves.either(failed, sieves.for_text(names.VIOLATION))
    values += [re.sub(r"\[.*|[*?]", " ", glob) for glob in (query.tool, query.name) if glob]
    each = (sieves.either(*map(sieves.for_text, query.spellings(value))) for value in values if value)
    return next(filter(None, each), None)


def _nearby(folder: Path) -> Path:
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
