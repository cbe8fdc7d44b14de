"""Which runs to read, and what a line typed about one means."""

import heapq
import random
import re
from collections.abc import Container, Iterable, Sequence

from whichspan.errors import InputError
from whichspan.evaluate.notes import Entry, entry, step_of
from whichspan.runs.model import Run

_TAG = re.compile(r"(?<!\S)#([\w-]+(?:[./:][\w-]+)*)(?:@([\w-]+(?:[./:][\w-]+)*))?")


def representative_sample(
    runs: Iterable[Run], count: int, already_read: Container[str], seed: int | None
) -> list[Run]:
    """Drawn by sampling weight, or a sampled store would show mostly the failures that it keeps."""
    chance = random.Random(seed)
    unread = (run for run in runs if run.trace_id not in already_read)
    return heapq.nlargest(count, unread, key=lambda run: chance.random() ** (1 / run.weight))


def read_line(line: str, run: Run, numbered: Sequence[str]) -> list[Entry]:
    """Free text is a note. ``#tag`` is a tag, ``#tag@step`` places it, and ``#2`` is one of ``numbered``."""
    entries, trace_id = [], run.trace_id
    for word, step in _TAG.findall(line):
        if word.isdecimal() and not 0 < int(word) <= len(numbered):
            raise InputError(f"there is no tag number {word}; write a number in a note without the #")
        entries.append(
            entry(
                trace_id,
                "person",
                tag=numbered[int(word) - 1] if word.isdecimal() else word,
                step=step_of(run, step),
            )
        )
    if note := " ".join(_TAG.sub("", line).split()):
        entries.append(entry(trace_id, "person", note=note))
    return entries or [entry(trace_id, "person")]
