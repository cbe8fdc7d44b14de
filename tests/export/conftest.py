import pytest
from opentelemetry.sdk.trace import TracerProvider

from tests.support.otlp import GrpcSink, HttpSink
from whichspan import guard
from whichspan.export import drops
from whichspan.export.destinations import resolve_destinations
from whichspan.export.outbox import close_all, outbox_for
from whichspan.policy import load_policy


@pytest.fixture(autouse=True)
def _fresh_process_state(monkeypatch):
    monkeypatch.setattr(guard, "_said", set())
    for name in (
        "http_proxy",
        "https_proxy",
        "all_proxy",
        "no_proxy",
        "requests_ca_bundle",
        "curl_ca_bundle",
    ):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    drops._tally.reset()
    yield
    close_all()
    drops._tally.reset()


@pytest.fixture
def http():
    with HttpSink() as sink:
        yield sink


@pytest.fixture(params=[HttpSink, GrpcSink])
def sink(request):
    with request.param() as sink:
        yield sink


@pytest.fixture
def open_outbox():
    def open_outbox(sink=None, **tables):
        if sink:
            tables["export"] = {"endpoint": sink.url, "protocol": sink.protocol, **tables.get("export", {})}
        policy = load_policy(tables)
        return outbox_for(policy, resolve_destinations(policy, app_exports=False))

    return open_outbox


@pytest.fixture
def tracer():
    return TracerProvider(shutdown_on_exit=False).get_tracer("tests", "1.0")


@pytest.fixture
def ended(tracer):
    def ended(name="span", **options):
        span = tracer.start_span(name, **options)
        span.end()
        return span

    return ended
