"""Stands in for the spans that a library makes of the same calls as we do."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, NoOpTracer, Span, get_current_span

from whichspan.tracing import runtime as process


def shares_provider() -> bool:
    """Whether our spans go to the app's provider, where a library's own would count each call twice."""
    pipelines = process.current.pipelines
    return bool(pipelines and pipelines.current().joined)


class SilentTracer(NoOpTracer):
    """Makes no span, and leaves the parent in place for those that would have been its children."""

    def start_span(self, name: str, context: Context | None = None, *args: Any, **kwargs: Any) -> Span:
        return NonRecordingSpan(get_current_span(context).get_span_context())
