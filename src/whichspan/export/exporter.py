"""whichspan's delivery, for an OpenTelemetry pipeline that is wired by hand."""

from collections.abc import Sequence
from weakref import WeakSet

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from whichspan.export.destinations import resolve_destinations
from whichspan.export.outbox import install_exit_hooks, outbox_for
from whichspan.policy import PolicySource, load_policy

_open: "WeakSet[Exporter]" = WeakSet()


class Exporter(SpanExporter):
    """Redacts every span by the policy, and delivers it to the endpoint, the local store, or both.

    It queues and batches by itself, so a ``SimpleSpanProcessor`` is the best one to put in front of it.
    """

    def __init__(self, policy: PolicySource = None) -> None:
        loaded = load_policy(policy)
        self.destinations = resolve_destinations(loaded, app_exports=False)
        self._outbox = outbox_for(loaded, self.destinations)
        install_exit_hooks()
        _open.add(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self not in _open:
            return SpanExportResult.FAILURE
        self._outbox.put_all(spans)
        return SpanExportResult.SUCCESS

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._outbox.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        _open.discard(self)
        self._outbox.settle_up()


def in_use() -> bool:
    """Whether the application ships its spans through an ``Exporter``."""
    return bool(_open)
