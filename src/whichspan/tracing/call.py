"""The life of one span, shared by functions, generators, blocks and model calls."""

from __future__ import annotations

from time import time_ns
from types import TracebackType
from typing import Any, Self

from opentelemetry.context import Context, attach, get_current
from opentelemetry.trace import INVALID_SPAN, SpanKind, get_current_span

from whichspan import attributes as names
from whichspan.guard import contain
from whichspan.sampling.held import sampled_copy
from whichspan.tracing import failure
from whichspan.tracing.run_state import RunState
from whichspan.tracing.runtime import CALL_KEY, Runtime
from whichspan.tracing.sdk import SPAN_KEY, set_in_new_context

Wholes = dict[str, list[bytes]]

_NO_CONTEXT = Context()


def current_call() -> Call | None:
    return get_current().get(CALL_KEY)  # type: ignore[return-value]


class Call:
    """Starts a span. A subclass freezes values as they pass, and makes them attributes in ``describe``.

    Nothing is set on the span before it ends, and an unsampled one is described only if its run is kept.
    Use ``context`` (or ``with call:``) while the traced code runs, and then call ``end`` once.
    """

    name = ""  # the tool's, step's or model's, without the operation
    size = 0  # bytes of frozen values
    shows_text = True  # whether an exception's message may be recorded
    is_outermost = False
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
        outer = get_current() if parent is None else parent
        caller: Any = outer.get(CALL_KEY)
        self.attributes = attributes
        self.context = context = Context(outer)
        set_in_new_context(context, CALL_KEY, self)
        if caller is None or caller.run.runtime is not runtime or (declares_run and caller.run_is_over()):
            self.run = run = self._join_or_begin_run(runtime, caller, declares_run)
            starting = context
        else:
            self.run = run = caller.run
            starting = context if run.visible else Context({**context, SPAN_KEY: caller.span})
        pipeline = run.pipeline
        self.span: Any = pipeline.tracer.start_span(span_name, starting, kind) if pipeline else INVALID_SPAN
        if run.visible:
            set_in_new_context(context, SPAN_KEY, self.span)
        elif pipeline and run.decision is None:  # the app has switched our tracer off
            run.go_untraced()
        run.open[self] = None
        if runtime.watchdog and len(run.open) == 1:
            run.watch()

    def _join_or_begin_run(self, runtime: Runtime, caller: Call | None, declares_run: bool) -> RunState:
        self.is_outermost = True
        if caller and self.context.get(SPAN_KEY) is caller.span:
            # A worker that was started inside one run goes on to serve others.
            set_in_new_context(self.context, SPAN_KEY, None)
        pipeline = runtime.pipelines.current() if runtime.pipelines else None
        if pipeline is None or declares_run or not self.context.get(SPAN_KEY):
            return RunState(runtime, pipeline)
        trace_id = get_current_span(self.context).get_span_context().trace_id
        run = pipeline.enclosed.get(trace_id)
        if run is None:
            run = RunState(runtime, pipeline)
            if trace_id:
                pipeline.enclosed.add(trace_id, run)
        return run

    def run_is_over(self) -> bool:
        return not any(call.is_outermost for call in list(self.run.open))

    def describe(self, attributes: dict[str, Any], wholes: Wholes) -> None:
        """Add the redacted values, cut to ``run.pipeline.value_limit``, and the whole of each cut one."""

    def __enter__(self) -> Self:
        self._outer = get_current()
        attach(self.context)
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: TracebackType | None) -> None:
        # A block may span a generator's yield and end in another context, where a token cannot be reset.
        if current_call() is self:
            attach(self._outer)
        del self._outer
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
                if not run.open and run.runtime.watchdog:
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
            return
        self.attributes[names.ERROR_TYPE] = failure.type_name(error)
        run.keep_for("errors", "error")
        run.settle()
        failure.record_failure(
            self.span, error, run.redactor.text, run.pipeline.value_limit, with_text=self.shows_text
        )

    def _hold(self, ended_ns: int) -> None:
        self.span.end(ended_ns)
        if observers := self.run.runtime.observers:
            described = self._described()
            for observe in observers:
                observe(self.span, *described)
        self.run.hold(self, self.size)

    def _described(self) -> tuple[dict[str, Any], Wholes]:
        run = self.run
        attributes = self.attributes.copy()
        wholes: Wholes = {}
        if not run.sampled:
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
        attributes, wholes = self._described()
        if ended_ns:
            if pipeline.app:
                span.set_attributes(attributes)
            span.end(ended_ns)
            for observe in run.runtime.observers:
                observe(span, attributes, wholes)
        elif pipeline.app:
            pipeline.app.on_end(sampled_copy(span, attributes))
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
