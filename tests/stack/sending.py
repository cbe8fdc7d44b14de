"""Spans from the plain OpenTelemetry SDK, to test the stack apart from whichspan."""

from contextlib import contextmanager

from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


@contextmanager
def sdk_tracer(collector, service, protocol="http"):
    """A tracer whose spans the Collector has accepted by the end of the block."""
    if protocol == "grpc":
        exporter = over_grpc.OTLPSpanExporter(collector.grpc_endpoint, timeout=60)
    else:
        exporter = over_http.OTLPSpanExporter(f"{collector.http_endpoint}/v1/traces", timeout=60)
    provider = TracerProvider(resource=Resource({"service.name": service}))
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=100_000))
    try:
        yield provider.get_tracer("stack-tests")
    finally:
        provider.shutdown()


def send(collector, service, spans, protocol="http"):
    """One trace for each item of `spans`, which maps a span's name to its attributes."""
    with sdk_tracer(collector, service, protocol) as tracer:
        for name, attributes in spans.items():
            tracer.start_span(name, attributes=attributes).end()
