"""Starts a model call: on a span of its own, or on the one that another instrumentation has opened for it.

Anthropic's SDK and the official GenAI packages make their span before we see the call. The app's exporters,
dashboards and metrics rely on that span, so it stays, and we add to it.
"""

from __future__ import annotations

from typing import Any

from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace import Span
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, SpanKind

from whichspan import attributes as names
from whichspan.guard import contain
from whichspan.models.call import ModelCall, Route
from whichspan.models.record import Json
from whichspan.tracing import runtime as process
from whichspan.tracing.call import Wholes
from whichspan.tracing.failure import is_failure
from whichspan.tracing.run_state import RunState
from whichspan.tracing.runtime import CALL_KEY, Runtime
from whichspan.tracing.sdk import SPAN_KEY

_OPERATIONS = ("chat", "generate_content", "text_completion", "embeddings", "fetch_response")
_CONTENT = (names.INPUT_MESSAGES, names.OUTPUT_MESSAGES, names.SYSTEM_INSTRUCTIONS, names.TOOL_DEFINITIONS)


def begin(route: Route) -> ModelCall | None:
    """Start a call, or return None if the request should simply be sent."""
    runtime = process.current
    if not (runtime.pipelines or runtime.interceptor):
        return None
    try:
        parent = get_current()
        theirs: Any = parent.get(SPAN_KEY)
        if isinstance(theirs, Span) and theirs.kind is SpanKind.CLIENT and _is_open_model_span(theirs):
            return _begin_beside(theirs, runtime, route, parent)
        return ModelCall(runtime, route, parent)
    except Exception as fault:
        contain(fault, "starting a model span")
        return None


def _is_open_model_span(span: Span) -> bool:
    attributes = span.attributes or {}
    return span.is_recording() and attributes.get(names.OPERATION) in _OPERATIONS and "end" not in vars(span)


def _begin_beside(theirs: Span, runtime: Runtime, route: Route, parent: Context) -> ModelCall:
    pipeline = runtime.pipelines.current() if runtime.pipelines else None
    goes_with_ours = (
        pipeline is not None and pipeline.joined and theirs.resource is pipeline.provider.resource
    )
    if not goes_with_ours or runtime.interceptor:
        above = NonRecordingSpan(theirs.parent) if theirs.parent else INVALID_SPAN
        return ModelCall(runtime, route, Context({**parent, SPAN_KEY: above}))
    assert pipeline
    caller: Any = parent.get(CALL_KEY)
    trace_id = theirs.context.trace_id
    run = caller.run if caller and caller.run.runtime is runtime else pipeline.enclosed.get(trace_id)
    if run is None:
        run = RunState(runtime, pipeline)
        run.decide(parent, trace_id, theirs.name, theirs.kind)
        pipeline.enclosed.add(trace_id, run)
    if run.sampled and theirs.context.trace_flags.sampled:
        return _GuestCall(theirs, run, route, parent)
    # Theirs is exported whatever our rate. Ours follows if the run is kept, and must not count tokens again.
    call = ModelCall(runtime, route, parent)
    call.shows_usage = not theirs.context.trace_flags.sampled
    return call


class _GuestCall(ModelCall):
    """Makes no span. What ours would hold is set on theirs, at the moment that they end it."""

    def __init__(self, theirs: Span, run: RunState, route: Route, parent: Context) -> None:
        self.span, self.run = theirs, run
        super().__init__(run.runtime, route, parent)

    def _start(self, runtime: Runtime, span_name: str, attributes: Json, parent: Context) -> None:
        self.attributes = attributes
        self.context = parent
        self.is_outermost = CALL_KEY not in parent
        self.is_the_run = self.is_outermost and self.span.parent is None
        self.span.end = self._end_theirs

    def end(self, error: BaseException | None = None) -> None:
        if not self.ended:
            self.ended = True
            if (error := self._conclude(error)) and is_failure(error):
                self.run.keep_for("errors", "error")
                self._spare_the_callers(error)

    def _end_theirs(self, end_time: int | None = None) -> None:
        span, pipeline = self.span, self.run.pipeline
        assert pipeline
        del span.end
        wholes: Wholes = {}
        try:
            if self.reading:
                self.reading.end()
            self.end()
            ours, wholes = self._described()
            ours.pop(names.ERROR_TYPE, None)
            theirs = span.attributes
            added = {key: value for key, value in ours.items() if key in _CONTENT or key not in theirs}
            span.set_attributes(added)
            pipeline.added[span.context.span_id] = added, wholes
        except Exception as fault:
            contain(fault, "adding to a model span")
        finally:
            span.end(end_time)
            pipeline.added.pop(span.context.span_id, None)
        if self.run.runtime.observers:
            self._show(dict(span.attributes), wholes)
