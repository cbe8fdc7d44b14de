"""Which runs ``BASE`` and ``CANDIDATE`` stand for."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import NamedTuple

from whichspan.errors import InputError
from whichspan.evaluate.outcomes import Assessor
from whichspan.evaluate.scoreboard import Side
from whichspan.policy import Policy
from whichspan.policy.units import parse_duration
from whichspan.runs.query import Query, parse_labels, parse_time
from whichspan.runs.source import Progress, Source
from whichspan.runs.sources import open_source


class Selection(NamedTuple):
    name: str
    source: Source
    query: Query

    def assess(self, assessor: Assessor) -> Side:
        outcomes = assessor.outcomes(self.source, self.query)
        if not outcomes:
            conditions = f" with {self.query.describe()}" if self.query.describe() else ""
            raise NoRuns(f"there are no runs{conditions} in {self.source.description}")
        return Side(self.name, outcomes)


class NoRuns(InputError):
    pass


def windows(length: str) -> list[str]:
    """The latest window of this length, after the one before it."""
    return [f"{2 * parse_duration(length):.0f}s..{length}", f"{length}.."]


def select(
    words: Sequence[str],
    where: str | None,
    query: Query,
    policy: Policy,
    label: str | None,
    progress: Progress,
) -> list[Selection]:
    """Each word is a source, ``KEY=VALUE``, a time window ``FROM..TO``, or else a version."""
    opened = functools.cache(lambda place: open_source(place, policy, progress))

    # A file goes by its name alone, which keeps local paths out of a report, unless the other has the same.
    names = [os.path.basename(os.path.normpath(word)) for word in words]
    short = dict(zip(words, names if len(set(names)) == len(names) else words, strict=True))

    def one(word: str) -> Selection:
        is_url = word.startswith(("http://", "https://"))
        # A folder that happens to be named like a version is not what was meant.
        if is_url or os.path.isfile(word) or (os.path.isdir(word) and os.sep in word):
            source = opened(word)
            return Selection(source.description if is_url else short[word], source, query)
        if ".." in word and os.sep not in word:
            since, _, until = word.partition("..")
            times = {"since_ns": parse_time(since or None, word), "until_ns": parse_time(until or None, word)}
            return Selection(word, opened(where), dataclasses.replace(query, **times))  # type: ignore[arg-type]
        if os.sep in word and "=" not in word and os.path.splitext(word)[1].startswith((".json", ".gz")):
            raise InputError(f"there is no file {word}")
        wanted = parse_labels([word if "=" in word else f"{label or policy.evaluate.version}={word}"])
        return Selection(word, opened(where), dataclasses.replace(query, labels={**query.labels, **wanted}))

    return [one(word) for word in words] or [Selection("runs", opened(where), query)]
