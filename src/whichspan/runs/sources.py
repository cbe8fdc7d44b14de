"""Opens whatever ``--from`` names."""

from whichspan.policy import Policy
from whichspan.runs.query import Query
from whichspan.runs.source import MemorySource, Progress, Source, no_progress

__all__ = ["MemorySource", "Query", "Source", "open_source"]


def open_source(where: str | None, policy: Policy, progress: Progress = no_progress) -> Source:
    """The local store, or else ``jaeger``, a Jaeger URL, a store's folder, or a file or folder of traces."""
    raise NotImplementedError("the readers land next")
