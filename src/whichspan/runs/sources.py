"""Opens whatever ``--from`` names. Each reader is imported only when it is needed."""

import os
import re
from pathlib import Path

from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.policy.schema import Jaeger
from whichspan.runs.query import Query
from whichspan.runs.source import MemorySource, Progress, Source, no_progress
from whichspan.store.folder import DATABASE

__all__ = ["MemorySource", "Query", "Source", "is_url", "open_source", "without_login"]

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def open_source(where: str | None, policy: Policy, progress: Progress = no_progress) -> Source:
    """The local store, or else ``jaeger``, a Jaeger URL, a store's folder, or a file or folder of traces."""
    source = _open(where, policy, progress)
    source.policy = policy
    source.address = where and without_login(where)
    source.jaeger_url = source.jaeger_url or without_login(policy.jaeger.url)
    return source


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def without_login(text: str) -> str:
    return re.sub(r"//.*@", "//", text).partition("?")[0] if is_url(text) else text


def _open(where: str | None, policy: Policy, progress: Progress) -> Source:
    if where is not None and (where == "jaeger" or is_url(where)):
        from whichspan.runs.jaeger import JaegerSource

        return JaegerSource(policy.jaeger.url if where == "jaeger" else where, policy, progress)
    source: Source
    if folder := policy.store_dir if where is None else _store_at(where):
        from whichspan.runs.local.source import StoreSource

        source = StoreSource(folder, progress)
        source.is_own_store = folder.resolve() == policy.store_dir.resolve()
        exports = policy.export.endpoint or any(map(os.environ.get, _ENDPOINT_VARIABLES))
        source.in_jaeger = source.is_own_store and bool(exports or policy.jaeger != Jaeger())
    else:
        from whichspan.runs.files import read_files

        source = read_files(Path(os.path.expanduser(where or "")), progress)
    return source


def _store_at(where: str) -> Path | None:
    path = Path(os.path.expanduser(where)).absolute()
    if not where or not (where == "-" or path.exists()):
        if re.fullmatch(r"(.*@)?[\w.-]+:\d+(/.*)?", where):
            raise InputError("start the address of Jaeger with http:// or https://")
        raise InputError(f"no such file or folder: {where!r}; give one, a Jaeger URL, or 'jaeger'")
    if path.name == DATABASE:
        return path.parent
    return path if (path / DATABASE).is_file() else None
