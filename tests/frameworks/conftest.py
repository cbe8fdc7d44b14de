import asyncio

import pytest
from opentelemetry import context, trace

from tests.support.tracing import App


@pytest.fixture(autouse=True)
def _uploads_off(monkeypatch):
    monkeypatch.setenv("LOGFIRE_SEND_TO_LOGFIRE", "false")
    monkeypatch.setenv("FASTMCP_CHECK_FOR_UPDATES", "off")
    yield
    asyncio.set_event_loop(None)  # the synchronous runners leave one behind


@pytest.fixture(autouse=True)
def _no_context_is_left_behind():
    before = context.get_current()
    yield
    left = context.get_current()
    context.attach(before)
    assert left == before


@pytest.fixture
def global_app(monkeypatch):
    """An app whose provider is the global one, where libraries send their own spans."""
    app = App()
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", app.provider)
    # A tracer that a library made at import keeps the first provider that it sees.
    monkeypatch.setattr(
        trace.ProxyTracer,
        "_tracer",
        property(lambda tracer: app.provider.get_tracer(tracer._instrumenting_module_name)),
    )
    return app
