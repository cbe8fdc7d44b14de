"""Anthropic's own spans and the official GenAI instrumentation, running beside whichspan."""

import pytest
from opentelemetry.trace import StatusCode

import whichspan
from tests.models.support import (
    ANTHROPIC,
    CHAT,
    RESPONSES,
    inputs,
    said,
    streamed_or_not,
    sync_and_async,
    usage,
)
from tests.support.providers import Provider, fails, says
from tests.support.tracing import App, stored_runs
from whichspan import attributes as names
from whichspan.models.capture import CONTENT_VARIABLE


class Beside:
    def __init__(self, api, app, **options):
        self.api, self.app, self.options = api, app, options

    def ask(self, provider, *args, **kwargs):
        return self.api.ask(provider, *args, **kwargs, **self.options)

    def join(self, policy=None):
        self.app.exporter.clear()
        whichspan.instrument(policy or {}, tracer_provider=self.app.provider, announce=False)


@pytest.fixture(params=["anthropic", "official chat", "official responses"])
def other(request, monkeypatch):
    app = App()
    if request.param == "anthropic":
        pytest.importorskip("anthropic._tracing")
        yield Beside(ANTHROPIC, app, open_telemetry={"tracer_provider": app.provider})
        return
    monkeypatch.setenv(CONTENT_VARIABLE, "SPAN_ONLY")
    instrumentor = pytest.importorskip("opentelemetry.instrumentation.genai.openai").OpenAIInstrumentor()
    instrumentor.instrument(tracer_provider=app.provider)
    yield Beside(CHAT if "chat" in request.param else RESPONSES, app)
    instrumentor.uninstrument()


@streamed_or_not
@sync_and_async
def test_their_span_stays_the_only_one_and_gains_redacted_messages(other, stream, is_async):
    with Provider() as provider:
        other.ask(provider, "I am ann@example.org", stream, is_async)
        (before,) = other.app.spans
        other.join()
        with whichspan.run("quote"):
            assert other.ask(provider, "I am ann@example.org", stream, is_async) == "Hello there."

    span, run = other.app.spans
    assert (span.name, span.instrumentation_scope) == (before.name, before.instrumentation_scope)
    assert span.parent.span_id == run.context.span_id
    assert before.attributes.keys() <= span.attributes.keys()
    assert usage(before).items() <= usage(span).items()
    assert said(span) == "Hello there."
    assert inputs(span)[0]["parts"][0]["content"].startswith("I am [email#")


def test_a_stream_closed_early_has_its_text_on_their_span(other):
    other.join()
    api = other.api
    with (
        Provider(says("One two", trouble="stall")) as provider,
        api.send(api.client(provider, **other.options), [api.user("Hello?")], True) as stream,
    ):
        next(chunk for chunk in stream if api.piece_of(chunk) == " two")

    (span,) = other.app.spans
    assert said(span) == "One two"


def test_a_history_that_is_cut_on_their_span_is_whole_in_the_store(other):
    other.join({"export": {"local": True}, "capture": {"max_value_bytes": 1000}})
    with Provider() as provider:
        other.ask(provider, [other.api.user(f"Question {number}") for number in range(99)])

    (run,) = stored_runs()
    assert len(inputs(other.app.spans[0])) < 20
    assert [len(step.model.input_messages) for step in run.steps] == [99]


def test_a_failed_call_is_one_span(other):
    other.join()
    with Provider(fails(500)) as provider, pytest.raises(Exception, match="unwell"):
        other.ask(provider)

    (span,) = other.app.spans
    assert span.status.status_code is StatusCode.ERROR
    assert inputs(span)


@pytest.mark.parametrize("in_a_run", [True, False])
def test_our_sampling_takes_none_of_their_spans_away(other, in_a_run):
    other.join({"sample": {"rate": 0.5, "method": "every_nth"}})
    with Provider() as provider:
        for _ in range(6):
            in_run(other, provider) if in_a_run else other.ask(provider)

    assert [usage(span)["input_tokens"] for span in other.app.spans if "quote" not in span.name] == [11] * 6


def in_run(other, provider):
    with whichspan.run("quote"):
        other.ask(provider)


def test_a_run_kept_after_all_has_the_messages_and_counts_the_tokens_once(other):
    other.join({"sample": {"rate": 0}})
    with Provider() as provider, whichspan.run("quote"):
        other.ask(provider)
        whichspan.keep("the user complained")

    (ours,) = [span for span in other.app.named("m-1") if span.instrumentation_scope.name == names.SCOPE]
    assert said(ours) == "Hello there."
    assert sum(usage(span).get("input_tokens", 0) for span in other.app.spans) == 11


def test_when_theirs_goes_elsewhere_each_destination_gets_one_span(other):
    whichspan.instrument({}, announce=False)
    with Provider() as provider:
        in_run(other, provider)

    (run,) = stored_runs()
    (theirs,) = other.app.spans
    assert [call.parent for call in run.model_calls] == [run.root]
    assert run.usage.input_tokens == usage(theirs)["input_tokens"] == 11
