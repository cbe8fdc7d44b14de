"""Opens whatever ``--from`` names. Each reader is imported only when it is needed."""

from pathlib import Path

from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.runs.query import Query
from whichspan.runs.source import MemorySource, Progress, Source, no_progress

__all__ = ["MemorySource", "Query", "Source", "open_source"]


def open_source(where: str | None, policy: Policy, progress: Progress = no_progress) -> Source:
    """The local store, or else ``jaeger``, a Jaeger URL, a store's folder, or a file or folder of traces."""
    if where is None:
        raise InputError("the store reader lands next")
    if where == "jaeger" or where.lower().startswith(("http://", "https://")):
        from whichspan.runs.jaeger import JaegerSource

        return JaegerSource(policy.jaeger.url if where == "jaeger" else where, policy, progress)
    from whichspan.runs.files import read_files

    return read_files(Path(where).expanduser(), progress)
