"""What the store, Jaeger and trace files have in common."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.runs.coverage import Coverage
from whichspan.runs.model import Run
from whichspan.runs.query import EVERYTHING, Query
from whichspan.runs.sieve import Sieve

# Told what is being done, how much of it is done, and how much there is in all, if that is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(doing: str, done: int, total: int | None) -> None:
    pass


def newest_first(run: Run) -> tuple[int, int]:
    return -run.start_ns, -int(run.trace_id, 16)


class Source(ABC):
    """Somewhere that runs can be read from. ``sources.open_source`` makes one."""

    description: str  # such as "the local store .whichspan"; never holds a credential
    is_own_store = False  # the project's own store, as opposed to data that anyone could have written
    address: str | None = None  # what to give as --from, without any login; None for the default
    store_dir: Path | None = None  # if it is a store at all
    jaeger_url: str | None = None  # where these runs can be opened, if they were sent there
    in_jaeger = False  # whether they are known to be there
    policy: Policy | None = None  # without one, a query must give personal data as it was recorded

    @abstractmethod
    def runs(self, query: Query = EVERYTHING) -> Iterator[Run]:
        """The matching runs, newest first. They are read as they are asked for, so ``islice`` is cheap."""

    @abstractmethod
    def with_id(self, prefix: str) -> list[Run]:
        """The runs whose trace id starts with these hex digits; a few are enough if there are many."""

    @cached_property
    def notes(self) -> list[str]:
        """What the user should know about the reading so far, such as lines that were skipped."""
        return []

    def as_recorded(self, query: Query) -> Query:
        """The query, matching the pseudonyms of its values too."""
        if not self.policy or query.hidden_as.keys() >= set(query.values()):
            return query
        from whichspan.runs.pseudonyms import Pseudonyms

        spellings = Pseudonyms(self.policy, self.store_dir).spellings
        return dataclasses.replace(query, hidden_as={value: spellings(value) for value in query.values()})

    def search(self, query: Query, sieve: Sieve | None, coverage: Coverage) -> Iterator[Run]:
        """The matching runs, less any that ``sieve`` rules out. ``coverage`` learns what they do not show."""
        for run in self.runs(query):
            coverage.add_run(run)
            yield run

    def close(self) -> None:  # noqa: B027 - most sources hold nothing
        """Let go of open files."""

    def count(self, query: Query = EVERYTHING) -> int:
        return sum(1 for _ in self.runs(query))

    def run(self, trace: str) -> Run:
        """The one run with this trace id, prefix of one, or Jaeger link. Raises ``InputError`` otherwise."""
        match = re.fullmatch(r"(?:https?://.*/trace/|0x)?([0-9a-f]{1,32})(?:[?#].*)?", trace.strip().lower())
        if not match:
            raise InputError(f"{trace!r} is not a trace id; give its hex digits, or the first few of them")
        # Jaeger drops the leading zeros of a short id.
        found = self.with_id(match[1]) or (self.with_id(match[1].zfill(32)) if len(match[1]) >= 16 else [])
        if not found:
            raise InputError(
                f"no run {match[1]} in {self.description}; `whichspan runs` lists the ones there"
            )
        if len(found) > 1:
            examples = ", ".join(run.trace_id for run in found[:3])
            raise InputError(f"several trace ids start with {match[1]}, such as {examples}; give more digits")
        return found[0]

    def link(self, trace_id: str, span_id: str | None = None) -> str | None:
        """The address that opens a run, or one span of it (``step.recorded_span_id``), in Jaeger."""
        if not self.jaeger_url:
            return None
        return f"{self.jaeger_url.rstrip('/')}/trace/{trace_id}" + (f"?uiFind={span_id}" if span_id else "")


class MemorySource(Source):
    def __init__(self, runs: Iterable[Run], description: str = "the runs in memory") -> None:
        self._runs = sorted(runs, key=newest_first)
        self.description = description

    def runs(self, query: Query = EVERYTHING) -> Iterator[Run]:
        return filter(self.as_recorded(query).matches, self._runs)

    def with_id(self, prefix: str) -> list[Run]:
        return [run for run in self._runs if run.trace_id.startswith(prefix)]
