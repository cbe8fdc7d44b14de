"""Joins the app's OpenTelemetry where there is one, and otherwise runs a private provider."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, Tracer, TracerProvider

from whichspan import attributes as names
from whichspan.contracts.processor import ContractProcessor
from whichspan.errors import PolicyError
from whichspan.export import exporter
from whichspan.export.destinations import resolve_destinations
from whichspan.export.outbox import Outbox, outbox_for
from whichspan.policy import Policy
from whichspan.sampling.decision import HeadSampler
from whichspan.tracing import sdk
from whichspan.tracing.enclosed import EnclosedRuns
from whichspan.tracing.runtime import Runtime

_NO_PROVIDER = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)


class Pipeline:
    """Where the spans of a run are made, and where they go."""

    def __init__(self, runtime: Runtime, provider: Any) -> None:
        policy = runtime.policy
        self.joined = isinstance(provider, TracerProvider) and isinstance(
            provider.get_tracer(names.SCOPE), Tracer
        )
        # Another vendor's provider never sees our spans, so its own must not become their children.
        self.stays_out_of_context = not self.joined and not isinstance(provider, _NO_PROVIDER)
        self.provider = provider if self.joined else _private_provider(policy)
        self.sampler = HeadSampler(policy.sample, self.provider.sampler, base_is_the_apps=self.joined)
        self.enclosed = EnclosedRuns()
        # By span id: the attributes and whole values that we are adding to another library's span as it ends.
        self.added: dict[int, tuple[dict[str, Any], dict[str, Any]]] = {}
        self.contracts = ContractProcessor(policy, redactor=runtime.redactor)

        self.destinations = resolve_destinations(policy, app_exports=self.joined)
        self.outbox: Outbox | None = None
        if self.destinations and not (self.joined and exporter.in_use()):
            self.outbox = outbox_for(policy, self.destinations)
            self.outbox.redactor = runtime.redactor

        self.spans = sdk.Spans(self.provider, names.SCOPE)
        self.value_limit = min(policy.capture.max_value_bytes, self.spans.value_limit or sys.maxsize)
        if self.joined:
            _Watcher.of(provider).pipeline = self

    def describe(self) -> str:
        ours = [self.destinations.describe()] if self.outbox else []
        return " and ".join(["the app's exporters", *ours] if self.joined else ours) or "nowhere"

    def leave(self) -> None:
        """A processor cannot be taken off a provider, only made idle."""
        if self.joined and (watcher := _Watcher.of(self.provider)).pipeline is self:
            watcher.pipeline = None


class Pipelines:
    """Looks for the app's provider at the start of each run, since it may be set up after us."""

    def __init__(self, runtime: Runtime, provider: trace.TracerProvider | None) -> None:
        self._runtime = runtime
        self._find: Callable[[], Any] = (lambda: provider) if provider else trace.get_tracer_provider
        self._provider: Any = None
        self._lock = threading.RLock()
        self._latest: Pipeline

    def current(self) -> Pipeline:
        provider = self._find()
        if provider is not self._provider:
            with self._lock:
                if provider is not self._provider:
                    self._latest = Pipeline(self._runtime, provider)
                    self._provider = provider
        return self._latest


class _Watcher(SpanProcessor):
    """Our one processor on the app's provider, for the spans that others make there."""

    _installed: ClassVar[weakref.WeakKeyDictionary[TracerProvider, _Watcher]] = weakref.WeakKeyDictionary()
    pipeline: Pipeline | None = None

    @classmethod
    def of(cls, provider: TracerProvider) -> _Watcher:
        if provider not in cls._installed:
            cls._installed[provider] = cls()
            provider.add_span_processor(cls._installed[provider])
        return cls._installed[provider]

    def _on_ending(self, span: Span) -> None:
        if pipeline := self.pipeline:
            pipeline.contracts._on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        pipeline, scope = self.pipeline, span.instrumentation_scope
        if pipeline is None or (scope and scope.name == names.SCOPE):
            return
        if span.parent is None or span.parent.is_remote:
            pipeline.enclosed.request_ended(span)
        if pipeline.outbox and span.context.trace_flags.sampled:
            pipeline.outbox.put(span, *pipeline.added.get(span.context.span_id, (None, None)))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        outbox = self.pipeline and self.pipeline.outbox
        return outbox.flush(timeout_millis / 1000) if outbox else True


def service_name(policy: Policy) -> str:
    from_environment = OTELResourceDetector().detect().attributes.get(SERVICE_NAME)
    if policy.service and (policy.from_argument or not from_environment):
        return policy.service
    return str(from_environment or policy.folder.name or "unknown_service")


def _private_provider(policy: Policy) -> TracerProvider:
    try:
        resource = Resource.create({SERVICE_NAME: service_name(policy)})
        return TracerProvider(resource=resource, shutdown_on_exit=False)
    except ValueError as error:
        raise PolicyError(f"an OTEL_* variable cannot be understood: {error}") from None
