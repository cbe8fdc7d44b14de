"""whichspan joins the app's OpenTelemetry, and every span reaches each destination once."""

import collections
import sysconfig

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from opentelemetry import trace
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import whichspan
from tests.support.otlp import HttpSink
from tests.support.tracing import App, execute, result_of, stored_runs, traced, write

RANGE = [{"tool": "fx_rate", "min": 1, "on_violation": "mark"}]


@whichspan.tool
def fx_rate(base, api_key="none"):
    return 0.0109 if base == "EUR" else 83.2


@whichspan.step
def summarise(text):
    return text


def service(app):
    """No run is declared, so each request is one."""
    api = FastAPI()

    @api.get("/{base}")
    def quote(base: str):
        summarise("starting")
        fx_rate(base, "tr0ub4dor")
        whichspan.label(base=base)
        if base == "XXX":
            raise LookupError
        return summarise("used tr0ub4dor")

    FastAPIInstrumentor.instrument_app(api, tracer_provider=app.provider, exclude_spans=["send", "receive"])
    return TestClient(api, raise_server_exceptions=False)


def test_the_enclosing_request_is_the_run():
    app = traced()
    assert service(app).get("/USD").json() == "used tr0ub4dor"
    request = app.one("GET /{base}")
    assert {span.context.trace_id for span in app.spans} == {request.context.trace_id}
    assert result_of(app.named("summarise")[-1]).startswith("used [redacted:")
    assert any(span.attributes.get("whichspan.label.base") == "USD" for span in app.spans)


def test_a_rate_thins_our_spans_under_a_sampled_request_and_leaves_the_apps_alone():
    app = traced({"sample": {"rate": 0.1}})
    with service(app) as client:
        for _ in range(1000):
            client.get("/USD")
    assert len(app.named("GET /{base}")) == 1000
    assert 60 < len(app.named("fx_rate")) < 140
    assert len(app.named("summarise")) == 2 * len(app.named("fx_rate"))


def test_the_apps_spans_inside_a_thinned_run_are_exported_as_before():
    app = traced({"sample": {"rate": 0}})
    with app.tracer.start_as_current_span("request") as request:
        whichspan.tool(lambda: app.tracer.start_span("query").end())()
    assert app.names == ["query", "request"]
    assert app.one("query").parent.span_id == request.context.span_id


@pytest.mark.parametrize("dropped_by", ["the app's sampler", "our rate"])
def test_a_dropped_request_that_violates_reaches_the_apps_exporters_whole_and_once(dropped_by):
    if dropped_by == "our rate":
        app = traced({"contract": RANGE, "sample": {"rate": 0}})
    else:
        app = traced({"contract": RANGE}, sampler=ALWAYS_OFF)
    ended = []
    app.provider.add_span_processor(
        type("Custom", (SpanProcessor,), {"on_end": lambda _, span: ended.append(span)})()
    )
    client = service(app)
    client.get("/USD")
    client.get("/EUR")
    ours = [span for span in ended if span.instrumentation_scope.name == "whichspan"]
    assert [span.name for span in ours] == [
        "step summarise",
        "execute_tool fx_rate",
        "label",
        "step summarise",
    ]
    assert app.one("fx_rate").attributes["whichspan.violation"] is True
    assert "tr0ub4dor" not in app.everything()


def test_a_request_that_fails_outside_any_tool_is_kept():
    app = traced({"sample": {"rate": 0}})
    service(app).get("/XXX")
    assert app.one("fx_rate").attributes["whichspan.kept"] == "error"


def test_a_local_copy_holds_the_apps_spans_too_redacted():
    app = traced({"export": {"local": True}})
    with app.tracer.start_as_current_span("request", attributes={"db_password": "tr0ub4dor"}):
        fx_rate("USD")
    (run,) = stored_runs()
    assert len(run.spans) == len(app.spans) == 2
    assert "tr0ub4dor" not in repr([dict(span.attributes) for span in run.spans])
    assert app.one("request").attributes["db_password"] == "tr0ub4dor"


def test_another_vendors_provider_is_left_intact_and_we_still_work():
    inner = App()

    class Vendor(trace.TracerProvider):
        def get_tracer(self, *_, **__):
            return inner.tracer

    whichspan.instrument({}, tracer_provider=Vendor())
    with inner.tracer.start_as_current_span("request") as request:
        whichspan.tool(lambda: inner.tracer.start_span("query").end(), name="lookup")()
    assert inner.one("query").parent.span_id == request.context.span_id
    assert [step.name for run in stored_runs() for step in run.tools] == ["lookup"]


APP = """
    import os, sys, httpx, whichspan
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    def own_setup():
        provider = TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(os.environ.get("ENDPOINT_IN_CODE"))))
        trace.set_tracer_provider(provider)
        assert trace.get_tracer_provider() is provider
        HTTPXClientInstrumentor().instrument()

    for step in sys.argv[1:]:
        {"app": own_setup, "whichspan": whichspan.instrument}[step]()

    @whichspan.tool(contract=whichspan.Contract(min=1, on_violation="mark"))
    def fx_rate(api_key):
        httpx.get(os.environ["RATES"])
        return 0.0109

    with whichspan.run("quote"):
        fx_rate("tr0ub4dor")
"""


def assert_each_span_came_once(sink, done):
    assert done.returncode == 0, done.stderr
    spans = {span.name: span for span in sink.spans()}
    counts = collections.Counter(span.name for span in sink.spans())
    assert counts == {"invoke_workflow quote": 1, "execute_tool fx_rate": 1, "GET": 1}
    assert spans["GET"].parent_id == spans["execute_tool fx_rate"].span_id
    assert spans["execute_tool fx_rate"].attributes["whichspan.violation"] is True
    assert "tr0ub4dor" not in repr([span.attributes for span in spans.values()])


@pytest.mark.parametrize("endpoint", ["in code", "in the environment"])
@pytest.mark.parametrize("order", [("app", "whichspan"), ("whichspan", "app")])
def test_the_apps_exporter_gets_each_span_once_whoever_starts_first(order, endpoint, tmp_path):
    write({"app.py": APP})
    with HttpSink() as sink:
        setting = {"ENDPOINT_IN_CODE": f"{sink.url}/v1/traces"}
        if endpoint == "in the environment":
            setting = {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url}
        assert_each_span_came_once(sink, execute("python", "app.py", *order, RATES=sink.url, **setting))
    assert not list(tmp_path.glob(".whichspan/*.db"))


@pytest.mark.parametrize("exporter", ["otlp", "whichspan"])
def test_under_opentelemetry_instrument_each_span_comes_once(exporter):
    with HttpSink() as sink:
        write({"app.py": APP, "whichspan.toml": f'[export]\nendpoint = "{sink.url}"'})
        done = execute(
            "opentelemetry-instrument",
            "python",
            "app.py",
            PATH=sysconfig.get_path("scripts"),
            RATES=sink.url,
            OTEL_TRACES_EXPORTER=exporter,
            OTEL_METRICS_EXPORTER="none",
            OTEL_LOGS_EXPORTER="none",
            OTEL_EXPORTER_OTLP_ENDPOINT=sink.url,
            OTEL_EXPORTER_OTLP_PROTOCOL="http/protobuf",
        )
        assert_each_span_came_once(sink, done)


def test_the_policy_can_name_a_second_destination():
    write({"app.py": APP})
    with HttpSink() as apps, HttpSink() as ours:
        write({"whichspan.toml": f'[export]\nendpoint = "{ours.url}"'})
        done = execute(
            "python", "app.py", "app", "whichspan", RATES=apps.url, OTEL_EXPORTER_OTLP_ENDPOINT=apps.url
        )
        assert_each_span_came_once(apps, done)
        assert_each_span_came_once(ours, done)
