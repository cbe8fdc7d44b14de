"""The places where we rely on more of the OpenTelemetry SDK than it promises."""

import os
import random
from collections.abc import Callable
from time import time_ns
from typing import Any, cast

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator

# Knowing the key lets a call build its context with one copy instead of two.
(SPAN_KEY,) = trace.set_span_in_context(trace.INVALID_SPAN, Context())

# A Context refuses assignment, so that nobody changes one that is in use. This is for one that is not yet.
set_in_new_context: Callable[[Context, str, Any], None] = dict.__setitem__


# By the sampled and random-trace-id bits.
FLAGS = [trace.TraceFlags(bits) for bits in range(4)]

_NOBODY = SpanProcessor()


class OwnSpan(Span):
    """An SDK span that we start ourselves.

    ``Tracer.start_span`` would ask the sampler again for each span of a run, and show an unsampled span to
    the app's processors, which would then see it a second time if it is rescued.
    """

    was_renamed = False

    def update_name(self, name: str) -> None:
        self.was_renamed = True
        super().update_name(name)

    def end_unheard(self, end_time: int) -> None:
        """``end`` for a span that no processor is waiting for, at a tenth of the cost."""
        self._end_time = end_time


class Spans:
    """Starts spans with a provider's resource, limits, ids and processors."""

    def __init__(self, provider: TracerProvider, scope: str) -> None:
        self._tracer = cast(Any, provider.get_tracer(scope))
        self._limits: SpanLimits = self._tracer._span_limits
        self._scope = self._tracer._instrumentation_scope
        self.processor: SpanProcessor = self._tracer.span_processor
        is_stock = type(provider.id_generator) is RandomIdGenerator
        self.ids = PrivateIds() if is_stock else provider.id_generator
        self.random_flag = 2 if is_stock else 0
        # The SDK cuts a longer attribute blindly, leaving JSON that no longer parses.
        self.value_limit = self._limits.max_span_attribute_length

    def start(
        self,
        name: str,
        kind: trace.SpanKind,
        identity: trace.SpanContext,
        parent: trace.SpanContext | None,
        announce_in: Context | None,
    ) -> OwnSpan:
        """The provider's processors hear of it only if there is a context to announce it in."""
        span = OwnSpan(
            name,
            identity,
            parent,
            resource=self._tracer.resource,
            kind=kind,
            span_processor=_NOBODY if announce_in is None else self.processor,
            instrumentation_info=self._tracer.instrumentation_info,
            limits=self._limits,
            instrumentation_scope=self._scope,
        )
        if announce_in is None:
            span._start_time = time_ns()
        else:
            span.start(None, announce_in)
        return span


class PrivateIds(IdGenerator):
    """The SDK draws from the global ``random``, which would disturb an app that seeds it, and repeat ids."""

    _random = random.Random()

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=PrivateIds._random.seed)
