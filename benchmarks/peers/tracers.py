"""Each tracer, set up as its own documentation says, recording arguments and results, with uploads off.

This file runs in the peer's environment, so each function imports only its own library.
"""

import functools
import json
import os
from collections import namedtuple

# ``run`` and ``tool`` are decorators. ``openai`` switches on model tracing and returns the module to use.
Tracer = namedtuple("Tracer", "run tool flush openai")


def environment(sink):
    return {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{sink}/v1/traces",
        "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
        "LANGFUSE_BASE_URL": sink,
        "LANGFUSE_PUBLIC_KEY": "public",
        "LANGFUSE_SECRET_KEY": "secret",
        "LANGFUSE_MEDIA_UPLOAD_ENABLED": "false",
        "LOGFIRE_SEND_TO_LOGFIRE": "false",
        "LOGFIRE_BASE_URL": sink,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_TRACKING_URI": sink,
        "TRACELOOP_BASE_URL": sink,
        "TRACELOOP_METRICS_ENABLED": "false",
        "TRACELOOP_TELEMETRY": "false",
        "DO_NOT_TRACK": "1",
    }


def _openai(switch_on=lambda: None):
    def load():
        import openai

        switch_on()
        return openai

    return load


def untraced(contract=None):
    return Tracer(lambda function: function, lambda function: function, lambda: None, _openai())


def whichspan(contract=None, **policy):
    import whichspan

    contracts = [{"tool": "*_tool", **contract}] if contract else []
    whichspan.instrument(
        {"capture": {"max_value_bytes": 2_000_000}, "contract": contracts, **policy}, announce=False
    )
    return Tracer(whichspan.run, whichspan.tool, lambda: whichspan.flush(60), _openai())


def whichspan_discarding(contract=None):
    return whichspan(contract, sample={"rate": 0})


def _provider():
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider


def _by_hand(record):
    def decorate(function):
        names = function.__code__.co_varnames

        @functools.wraps(function)
        def traced(*args, **kwargs):
            return record(function, dict(zip(names, args, strict=False), **kwargs), args, kwargs)

        return traced

    return decorate


def sdk(contract=None):
    provider = _provider()
    tracer = provider.get_tracer("benchmark")

    def record(function, arguments, args, kwargs):
        with tracer.start_as_current_span(f"execute_tool {function.__name__}") as span:
            span.set_attribute("gen_ai.operation.name", "execute_tool")
            span.set_attribute("gen_ai.tool.name", function.__name__)
            span.set_attribute("gen_ai.tool.call.arguments", json.dumps(arguments))
            result = function(*args, **kwargs)
            span.set_attribute("gen_ai.tool.call.result", json.dumps(result))
            return result

    return Tracer(_by_hand(record), _by_hand(record), provider.force_flush, None)


def genai(contract=None):
    from opentelemetry.util.genai.handler import get_telemetry_handler

    provider = _provider()
    handler = get_telemetry_handler()

    def record_run(function, _arguments, args, kwargs):
        with handler.workflow(function.__name__):
            return function(*args, **kwargs)

    def record_tool(function, arguments, args, kwargs):
        with handler.tool(function.__name__) as invocation:
            invocation.arguments = arguments
            invocation.tool_result = result = function(*args, **kwargs)
            return result

    def switch_on():
        from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

        OpenAIInstrumentor().instrument()

    return Tracer(_by_hand(record_run), _by_hand(record_tool), provider.force_flush, _openai(switch_on))


def openinference(contract=None):
    from openinference.instrumentation import OITracer, TraceConfig

    provider = _provider()
    tracer = OITracer(provider.get_tracer("benchmark"), TraceConfig())

    def switch_on():
        from openinference.instrumentation.openai import OpenAIInstrumentor

        OpenAIInstrumentor().instrument()

    return Tracer(tracer.agent, tracer.tool, provider.force_flush, _openai(switch_on))


def traceloop(contract=None):
    from opentelemetry import trace
    from traceloop.sdk import Traceloop
    from traceloop.sdk.decorators import tool, workflow
    from traceloop.sdk.instruments import Instruments

    endpoint = os.environ["TRACELOOP_BASE_URL"]
    Traceloop.init(
        "benchmark", api_endpoint=endpoint, telemetry_enabled=False, instruments={Instruments.OPENAI}
    )
    return Tracer(workflow(), tool(), trace.get_tracer_provider().force_flush, _openai())


def langfuse(contract=None):
    from langfuse import get_client, observe

    def load():
        from langfuse.openai import openai

        return openai

    return Tracer(observe(), observe(as_type="tool"), get_client().flush, load)


def logfire(contract=None, **options):
    import logfire

    logfire.configure(send_to_logfire=False, console=False, metrics=False, **options)
    decorate = logfire.instrument(record_return=True)
    return Tracer(decorate, decorate, logfire.force_flush, _openai(logfire.instrument_openai))


def logfire_discarding(contract=None):
    from logfire import SamplingOptions

    return logfire(sampling=SamplingOptions.level_or_duration())


def mlflow(contract=None):
    import mlflow
    from mlflow.tracing.provider import provider

    def flush():
        provider.get().force_flush()

    tool = mlflow.trace(span_type="TOOL")
    return Tracer(mlflow.trace, tool, flush, _openai(lambda: mlflow.openai.autolog()))
