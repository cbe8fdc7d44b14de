"""The life of one span, shared by functions, generators, blocks and model calls."""

from __future__ import annotations

import os
from time import time_ns
from types import TracebackType
from typing import Any, Self
from weakref import ref

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import INVALID_SPAN, Span, SpanContext, SpanKind

from whichspan import attributes as names
from whichspan.contracts.violation import ContractViolation
from whichspan.guard import contain
from whichspan.sampling.held import sampled_copy
from whichspan.tracing import failure
from whichspan.tracing.blocks import current_context
from whichspan.tracing.run_state import RunState, unfinished
from whichspan.tracing.runtime import CALL_KEY, Runtime
from whichspan.tracing.sdk import FLAGS, SPAN_KEY, OwnSpan, set_in_new_context

Wholes = dict[str, Any]  # by attribute: the pieces of its uncut JSON, as bytes

_NO_CONTEXT = Context()


def current_call() -> Call | None:
    return current_context().get(CALL_KEY)  # type: ignore[return-value]


def interrupt_open_calls() -> None:
    """The process is ending, and a span that never ends is never sent."""
    for run in [each() for each in list(unfinished)]:
        for call in reversed(list(run.open if run else ())):
            call.end(failure.ProcessExit())


def _leave_the_parents_runs() -> None:
    """A pool's worker is forked inside one run, and goes on to serve others."""
    unfinished.clear()
    context = get_current()
    if CALL_KEY in context:
        attach(Context({key: value for key, value in context.items() if key not in (CALL_KEY, SPAN_KEY)}))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_parents_runs)


def _join_or_begin_run(runtime: Runtime, request: Span | None) -> RunState:
    pipeline = runtime.pipelines.current() if runtime.pipelines else None
    trace_id = request.get_span_context().trace_id if request else 0
    if pipeline is None or not trace_id:
        return RunState(runtime, pipeline)
    return pipeline.enclosed.get(trace_id) or pipeline.enclosed.add(trace_id, RunState(runtime, pipeline))


class Call:
    """Starts a span. A subclass freezes values as they pass, and makes them attributes in ``describe``.

    Nothing is set on the span before it ends, and an unsampled one is described only if its run is kept.
    Use ``context`` (or ``with call:``) while the traced code runs, and then call ``end`` once.
    """

    name = ""  # the tool's, step's or model's, without the operation
    size = 0  # bytes of frozen values
    shows_text = True  # whether an exception's message may be recorded
    is_outermost = False
    is_the_run = False  # outermost, and not merely one of the calls under a request
    entered_from: Context | None = None  # for a ``with`` block
    ended = False

    def __init__(
        self,
        runtime: Runtime,
        span_name: str,
        attributes: dict[str, Any],
        parent: Context | None = None,
        *,
        declares_run: bool = False,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> None:
        """``attributes`` becomes the call's own. Anything put there must already be redacted."""
        outer = current_context() if parent is None else parent
        caller: Any = outer.get(CALL_KEY)
        above: Any = outer.get(SPAN_KEY)
        if caller is None or caller.run.runtime is not runtime or (declares_run and caller.run_is_over()):
            if caller and above is caller.span:  # a worker that one run started goes on to serve others
                above, outer = None, Context({**outer, SPAN_KEY: None})
            run = _join_or_begin_run(runtime, None if declares_run else above)
            self.is_outermost = True
            self.is_the_run = not run.enclosed
        else:
            run = caller.run
            if not run.visible:
                above = caller.span
        self.run = run
        self.attributes = attributes
        self.span: Any = self._start_span(span_name, kind, above, outer) if run.pipeline else INVALID_SPAN
        self.context = context = Context(outer)
        set_in_new_context(context, CALL_KEY, self)
        if run.visible:
            set_in_new_context(context, SPAN_KEY, self.span)
        run.open[self] = None
        if len(run.open) == 1 and run.pipeline:
            unfinished.add(ref(run))
            if runtime.watchdog:
                run.watch()
            if above and not run.sampled and self.is_the_run and run.pipeline.joined and above.is_recording():
                run.pipeline.enclosed.add_declared(above.get_span_context().trace_id, run)

    def _start_span(self, name: str, kind: SpanKind, above: Span | None, outer: Context) -> OwnSpan:
        run = self.run
        spans = run.pipeline.spans  # type: ignore[union-attr]
        parent = above and above.get_span_context()
        if parent and parent.is_valid:
            trace_id, flags = parent.trace_id, parent.trace_flags & 2
        else:
            parent, trace_id, flags = None, spans.ids.generate_trace_id(), spans.random_flag
        if not run.is_decided and (from_sampler := run.decide(outer, trace_id, name, kind)):
            self.attributes.update(from_sampler)
        span_id = spans.ids.generate_span_id()
        identity = SpanContext(trace_id, span_id, False, FLAGS[flags | run.sampled], run.trace_state)
        return spans.start(name, kind, identity, parent, outer if run.announced else None)

    def run_is_over(self) -> bool:
        return not any(call.is_outermost for call in list(self.run.open))

    def describe(self, attributes: dict[str, Any], wholes: Wholes) -> None:
        """Add the redacted values, cut to ``run.pipeline.value_limit``, and the whole of each cut one."""

    def __enter__(self) -> Self:
        self.entered_from = get_current()
        attach(self.context)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        # A block may span a generator's yield and end in another context, where a token cannot be reset.
        if get_current().get(CALL_KEY) is self:
            outer: Any = self.entered_from
            while (block := outer.get(CALL_KEY)) and block.ended and block.entered_from is not None:
                outer = block.entered_from
            attach(outer)
        self.end(error)

    def end(self, error: BaseException | None = None) -> None:
        if self.ended:
            return
        self.ended = True
        self.context = _NO_CONTEXT  # it refers back to this call
        run = self.run
        try:
            ended_ns = time_ns()
            del run.open[self]
            if run.pipeline:
                if error is not None:
                    self._record_error(error)
                if self.span.was_renamed:
                    run.settle()
                    self.span.update_name(run.redactor.text(self.span.name))
                if not run.open:
                    unfinished.discard(ref(run))
                    if run.runtime.watchdog:
                        run.watch()
                if run.sampled:
                    self.ship(ended_ns)
                else:
                    self._hold(ended_ns)
        except Exception as fault:
            contain(fault, "ending a span")
        finally:
            if not (run.open or run.enclosed or run.sampled):
                run.close()

    def _record_error(self, error: BaseException) -> None:
        run = self.run
        assert run.pipeline
        if not failure.is_failure(error):
            self.attributes[names.INTERRUPTED] = type(error).__name__
            if self.is_outermost and failure.cuts_short(error):
                run.keep_for("errors", "interrupted")
            return
        self.attributes[names.ERROR_TYPE] = failure.type_name(error)
        run.keep_for("errors", "error")
        run.settle()
        self._spare_the_callers(error)
        failure.record_failure(
            self.span, error, run.redactor.text, run.pipeline.value_limit, with_text=self.shows_text
        )

    def _spare_the_callers(self, error: BaseException) -> None:
        """The exception goes on through their spans, which may not quote it if this one may not."""
        if not (self.shows_text or isinstance(error, ContractViolation)):
            for call in list(self.run.open):
                call.shows_text = False

    def _hold(self, ended_ns: int) -> None:
        self.span.end_unheard(ended_ns)
        if self.run.runtime.observers:
            self._show(*self._described())
        self.run.hold(self, self.size)

    def _show(self, attributes: dict[str, Any], wholes: Wholes) -> None:
        for observe in self.run.runtime.observers:
            try:
                observe(self.span, attributes, wholes)
            except Exception as fault:  # the span is exported all the same
                contain(fault, "showing a span")

    def _described(self) -> tuple[dict[str, Any], Wholes]:
        run = self.run
        attributes = self.attributes.copy()
        wholes: Wholes = {}
        if run.defers:
            run.settle()
        if run.kept:
            attributes[names.KEPT] = run.kept
        if self.is_outermost:
            attributes[names.KEY_FINGERPRINT] = run.runtime.key.fingerprint
            attributes |= run.notes
        self.describe(attributes, wholes)
        if wholes:
            attributes[names.CUT] = ",".join(wholes)
        return attributes, wholes

    def ship(self, ended_ns: int | None = None) -> None:
        """End a sampled span and send it on; or, with no time given, send one that was held."""
        span, run = self.span, self.run
        pipeline = run.pipeline
        assert pipeline
        if ended_ns and run.defers and (outbox := pipeline.outbox) and not run.runtime.observers:
            span.end_unheard(ended_ns)
            if outbox.put_undescribed(span, self._described, self.size):
                return
        attributes, wholes = self._described()
        if ended_ns:
            if run.announced:
                span.set_attributes(attributes)
                span.end(ended_ns)
            else:  # our own exporter takes the attributes as they are, without the SDK's checks
                span.end_unheard(ended_ns)
            if run.runtime.observers:
                self._show(attributes, wholes)
        elif pipeline.joined:
            pipeline.spans.processor.on_end(sampled_copy(span, attributes))
        if pipeline.outbox:
            pipeline.outbox.put(span, attributes, wholes, self.size)

    def report_running(self) -> None:
        """Show a call that hangs. Its own span can be sent only once, so a short child speaks for it."""
        parent = self.context
        if parent is not _NO_CONTEXT:
            label = f"still running: {self.name}"
            marker = Call(self.run.runtime, label, {names.RUNNING: self.name, **self.run.notes}, parent)
            described = self._described()[0]
            if arguments := described.get(names.TOOL_ARGUMENTS) or described.get(names.INPUT):
                marker.attributes[names.INPUT] = arguments
            marker.end()
