"""Runs read from a Jaeger server."""

import heapq
import itertools
import time
from collections.abc import Iterator

from whichspan.policy import Policy
from whichspan.runs.jaeger_api import JaegerApi, Refused, TooLarge
from whichspan.runs.model import Run, runs_from
from whichspan.runs.query import EVERYTHING, Query
from whichspan.runs.source import Progress, Source, newest_first, no_progress

PAGE = 100  # traces in one request
RECENT_DAYS = 30

_DAY_US = 86_400 * 10**6
_LONGEST_RUN_US = 3600 * 10**6
# Jaeger can trace itself, and then each of our requests adds a trace.
_JAEGERS_OWN = ("jaeger", "jaeger-all-in-one", "jaeger-query")
_SURELY_UNIQUE = 12


class JaegerSource(Source):
    in_jaeger = True

    def __init__(self, url: str, policy: Policy, progress: Progress = no_progress) -> None:
        self._api = JaegerApi(url, policy)
        self._progress = progress
        self.jaeger_url = self._api.url
        self.description = f"Jaeger at {self._api.url}"

    def runs(self, query: Query = EVERYTHING) -> Iterator[Run]:
        query, services = self.as_recorded(query), self._api.services()
        if query.service is None:
            services = [service for service in services if service not in _JAEGERS_OWN]
        elif query.service in services:
            services = [query.service]
        else:
            self.notes.append(
                f"Jaeger has no service {query.service}; it has: {', '.join(services) or 'none'}."
            )
            return
        seen: set[str] = set()
        for run in heapq.merge(*(self._of_service(name, query) for name in services), key=newest_first):
            if run.trace_id not in seen:
                seen.add(run.trace_id)
                self._progress("Reading runs from Jaeger (--since narrows this)", len(seen), None)
                if query.matches(run):
                    yield run

    def with_id(self, prefix: str) -> list[Run]:
        found = runs_from(self._api.trace(prefix.zfill(32))) if len(prefix) in (16, 31, 32) else []
        if found or len(prefix) == 32:
            return found
        # Jaeger cannot look up a prefix.
        matching = (run for run in self.runs() if run.trace_id.startswith(prefix))
        return list(itertools.islice(matching, 1 if len(prefix) >= _SURELY_UNIQUE else 3))

    def _of_service(self, service: str, query: Query) -> Iterator[Run]:
        if query.until_ns is None:
            last_us = time.time_ns() // 1000 + _DAY_US  # the service's clock may be ahead
        else:
            # One service's span can start well after its run did.
            last_us = query.until_ns // 1000 + (_LONGEST_RUN_US if query.service else 0)
        windows = self._windows(service, max((query.since_ns or 0) // 1000, 1), last_us)
        try:
            opening = list(itertools.islice(windows, 1))
        except Refused:
            if query.since_ns is not None:
                raise
            # OpenSearch has an index for each day, and cannot be asked about every day since 1970.
            self.notes.append(
                f"Jaeger refused a search of all time, so only the last {RECENT_DAYS} days were read; "
                "--since chooses another span."
            )
            opening, windows = [], self._windows(service, last_us - (RECENT_DAYS + 1) * _DAY_US, last_us)
        waiting: list[Run] = []
        for first_us, runs in itertools.chain(opening, windows):
            waiting = sorted([*waiting, *runs], key=newest_first, reverse=True)
            while waiting and waiting[-1].start_ns >= first_us * 1000:
                yield waiting.pop()
        yield from reversed(waiting)

    def _windows(self, service: str, first_us: int, last_us: int) -> Iterator[tuple[int, list[Run]]]:
        """Stretches of time, latest first, each as its start and all its runs.

        Jaeger has no next page, so a stretch that fills an answer is split, and each part is asked for.
        """
        pending = [(first_us, last_us, PAGE)] if first_us <= last_us else []
        while pending:
            first_us, last_us, limit = pending.pop()
            try:
                # Storages differ on whether the end is included, and a span starts between microseconds.
                runs = runs_from(self._api.search(service, first_us, last_us + 1, limit))
            except TooLarge:
                if not 1 < limit <= PAGE:
                    raise
                pending.append((first_us, last_us, limit // 2))
                continue
            starts = sorted(us for run in runs if first_us < (us := run.start_ns // 1000) <= last_us)
            if len(runs) < limit:
                if starts and len(starts) == len(runs):
                    # A server with a lower limit of its own has left out older ones.
                    pending.append((first_us, starts[0] - 1, limit))
                    first_us = starts[0]
                yield first_us, runs
            elif first_us == last_us:
                pending.append((first_us, last_us, limit * 4))
            else:
                split = starts[len(starts) // 5] if starts else (first_us + last_us + 1) // 2
                pending += [(first_us, split - 1, limit), (split, last_us, limit)]
