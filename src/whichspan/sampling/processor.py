"""Sampling that keeps the failure, for a pipeline wired by hand."""

import functools
import threading
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import StatusCode

from whichspan import attributes as names
from whichspan.conventions import tool_call
from whichspan.guard import contain
from whichspan.policy import PolicySource, load_policy
from whichspan.sampling.held import Held, sampled_copy
from whichspan.sampling.unusual import Novelty
from whichspan.sampling.watchdog import Watchdog
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import snapshot

MAX_OPEN_TRACES = 10_000


class _Trace:
    def __init__(self, processor: "SamplingProcessor") -> None:
        self.held: Held[ReadableSpan] = Held()
        self.kept: str | None = None
        self.open = 0
        self.on_slow = functools.partial(processor._keep, self, "slow")


class SamplingProcessor(SpanProcessor):
    """Passes sampled spans on to ``downstream``, and unsampled ones too if their trace turns out to matter.

    The provider's sampler must record what it does not sample: wrap it in ``AlwaysRecordSampler``.
    ``[sample] keep`` and ``slower_than`` of the policy say what matters.
    """

    def __init__(self, downstream: SpanProcessor, policy: PolicySource = None) -> None:
        settings = load_policy(policy).sample
        slow = settings.slow_seconds()
        self._downstream = downstream
        self._reasons = settings.keep
        self._novelty = Novelty()
        self._watchdog = Watchdog(slow) if slow else None
        self._traces: dict[int, _Trace] = {}
        self._lock = threading.RLock()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not span.context.trace_flags.sampled:
            with self._lock:
                trace = self._traces.get(span.context.trace_id) or self._open(span)
                trace.open += 1
        self._downstream.on_start(span, parent_context)

    def _on_ending(self, span: Span) -> None:
        self._downstream._on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled:
            self._downstream.on_end(span)
        elif trace := self._traces.get(span.context.trace_id):
            try:
                self._hold(trace, span)
            except Exception as error:
                contain(error, "holding an unsampled span")

    def shutdown(self) -> None:
        if self._watchdog:
            self._watchdog.stop()
        self._downstream.shutdown()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._downstream.force_flush(timeout_millis)

    def _open(self, first: Span) -> _Trace:
        if len(self._traces) >= MAX_OPEN_TRACES:
            self._close(next(iter(self._traces)))
        trace = self._traces[first.context.trace_id] = _Trace(self)
        self._novelty.budget.earn()
        if self._watchdog:
            self._watchdog.watch(trace.on_slow, first.start_time or 0)
        return trace

    def _hold(self, trace: _Trace, span: ReadableSpan) -> None:
        attributes = span.attributes or {}
        trace.held.add(span, sum(len(value) for value in attributes.values() if isinstance(value, str)))
        if reason := trace.kept or self._reason(span, attributes):
            self._keep(trace, reason)
        with self._lock:
            trace.open -= 1
            if trace.open <= 0:
                self._close(span.context.trace_id)

    def _reason(self, span: ReadableSpan, attributes: Any) -> str | None:
        if attributes.get(names.VIOLATION) and "violations" in self._reasons:
            return "violation"
        if span.status.status_code is StatusCode.ERROR and "errors" in self._reasons:
            return "error"
        if self._watchdog and (span.end_time or 0) - (span.start_time or 0) > self._watchdog.limit_ns:
            return "slow"
        call = tool_call(span.name, attributes) if "unusual" in self._reasons else None
        if call and (result := call.result()) is not MISSING:
            return self._novelty.reason(call.name, snapshot(result), already_kept=False)
        return None

    def _keep(self, trace: _Trace, reason: str) -> None:
        trace.kept = trace.kept or reason
        for span in trace.held.take():
            self._downstream.on_end(sampled_copy(span, {names.KEPT: trace.kept}))

    def _close(self, trace_id: int) -> None:
        if trace := self._traces.pop(trace_id, None):
            trace.held.take()
            if self._watchdog:
                self._watchdog.release(trace.on_slow)
