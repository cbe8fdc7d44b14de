import base64
import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import pydantic
import pytest
from opentelemetry.trace import SpanKind, StatusCode, get_current_span

import whichspan
from tests.models.support import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    RESPONSES,
    each,
    inputs,
    outputs,
    parts,
    said,
    streamed_or_not,
    sync_and_async,
    usage,
)
from tests.support.providers import Provider, Verbatim, calls, fails, render, says
from tests.support.tracing import stored_runs, traced
from whichspan import attributes as names
from whichspan.tracing.patches import Patches

HELLO = [{"role": "user", "content": "Hello?"}]
TOKENS = {"input_tokens": 11, "output_tokens": 7}
PICTURE = base64.b64encode(bytes(range(256)) * 400).decode()


@each()
@streamed_or_not
@sync_and_async
def test_a_call_is_one_span_with_its_messages_and_usage(api, stream, is_async):
    app = traced()
    with Provider(says("One moment.") + calls("fx_rate", call_id="c9", base="EUR")) as provider:
        assert api.ask(provider, "Größe?", stream, is_async) == "One moment."

    (span,) = app.spans
    assert (span.name, span.kind, span.parent) == (f"{api.operation} m-1", SpanKind.CLIENT, None)
    assert span.attributes[names.PROVIDER] == api.provider
    assert f"http://{span.attributes['server.address']}:{span.attributes['server.port']}" == provider.url
    assert inputs(span) == [{"role": "user", "parts": [{"type": "text", "content": "Größe?"}]}]
    assert outputs(span) == [
        {
            "role": "assistant",
            "parts": [
                {"type": "text", "content": "One moment."},
                {"type": "tool_call", "id": "c9", "name": "fx_rate", "arguments": {"base": "EUR"}},
            ],
            "finish_reason": "tool_call",
        }
    ]
    assert TOKENS.items() <= usage(span).items()
    assert (span.attributes.get(names.TIME_TO_FIRST_CHUNK, 0) > 0) == stream


@each()
def test_a_call_outside_any_run_is_a_run_and_one_inside_is_its_step(api):
    whichspan.instrument({}, announce=False)
    with Provider() as provider:
        api.ask(provider)
        with whichspan.run("quote"):
            api.ask(provider, [api.user("Rate?"), *api.exchange("fx_rate", {"base": "EUR"}, "0.0109")])

    alone, quote = stored_runs()
    assert [step.kind for step in alone.steps] == ["model"]
    assert (alone.usage.input_tokens, quote.usage.output_tokens) == (11, 7)
    assert quote.model_calls[0].parent is quote.root
    assert "0.0109" in str(quote.named("fx_rate")[0].result)


@pytest.mark.parametrize(
    ("api", "options"),
    [
        (CHAT, {"temperature": 1, "max_completion_tokens": 50, "top_p": 0.5}),
        (RESPONSES, {"temperature": 1, "max_output_tokens": 50, "top_p": 0.5}),
        (ANTHROPIC, {"extra_body": {"temperature": 1, "top_p": 0.5}}),
        (GEMINI, {"temperature": 1, "max_output_tokens": 50, "top_p": 0.5}),
    ],
)
def test_parameters_have_the_conventions_names(api, options):
    app = traced()
    with Provider() as provider:
        api.send(api.client(provider), [api.user("Hello?")], **options)

    asked = {key[15:]: value for key, value in app.spans[0].attributes.items() if "gen_ai.request." in key}
    assert asked == {"model": "m-1", "temperature": 1.0, "max_tokens": 50, "top_p": 0.5}


SCHEMA = {"type": "object", "properties": {"password": {"type": "string"}, "email": {"type": "string"}}}
LOGIN = {"name": "log_in", "description": "Logs in."}


@pytest.mark.parametrize(
    ("api", "options"),
    [
        (
            RESPONSES,
            {"instructions": "Be brief.", "tools": [{"type": "function", **LOGIN, "parameters": SCHEMA}]},
        ),
        (ANTHROPIC, {"system": "Be brief.", "tools": [{**LOGIN, "input_schema": SCHEMA}]}),
        (
            GEMINI,
            {
                "system_instruction": "Be brief.",
                "tools": [{"function_declarations": [{**LOGIN, "parameters": SCHEMA}]}],
            },
        ),
    ],
)
def test_instructions_and_tools_are_recorded(api, options):
    app = traced({"redact": {"keys": ["name"]}})
    with Provider() as provider:
        api.send(api.client(provider), [api.user("Hello?")], **options)

    attributes = app.spans[0].attributes
    assert json.loads(attributes[names.SYSTEM_INSTRUCTIONS]) == [{"type": "text", "content": "Be brief."}]
    assert json.loads(attributes[names.TOOL_DEFINITIONS]) == [
        {"type": "function", **LOGIN, "parameters": SCHEMA}
    ]


@each()
@streamed_or_not
@sync_and_async
def test_retries_are_one_call(api, stream, is_async):
    app = traced()
    with Provider(fails(429), fails(429), says("At last.")) as provider:
        assert api.ask(provider, "Hello?", stream, is_async, max_retries=2) == "At last."

    (span,) = app.spans
    assert len(provider.requests) == 3
    assert (span.status.status_code, said(span), usage(span)["input_tokens"]) == (
        StatusCode.UNSET,
        "At last.",
        11,
    )


@each()
@streamed_or_not
@sync_and_async
def test_a_server_error_reaches_the_app_and_marks_the_span(api, stream, is_async):
    app = traced()
    with Provider(fails(500)) as provider, pytest.raises(Exception, match="the model is unwell") as caught:
        api.ask(provider, "Hello?", stream, is_async)

    (span,) = app.spans
    assert span.status.status_code is StatusCode.ERROR
    assert "the model is unwell" in span.status.description
    assert span.attributes[names.ERROR_TYPE].endswith(caught.type.__name__)
    assert inputs(span)[0]["parts"][0]["content"] == "Hello?"
    assert not usage(span)
    assert not get_current_span().is_recording()


@each()
def test_a_failed_call_keeps_its_unsampled_run(api):
    app = traced({"sample": {"rate": 0}})
    with Provider(says("Fine."), says("Fine again."), fails(500)) as provider:
        api.ask(provider, stream=True)
        with whichspan.run("quote"):
            api.ask(provider, "Mail ann@example.org")
            with pytest.raises(Exception, match="unwell"):
                api.ask(provider)

    assert len(app.spans) == 3
    assert said(app.spans[0]) == "Fine again."
    assert "ann@example.org" not in app.everything()


@each(CHAT, ANTHROPIC)
def test_an_iterable_of_messages_is_read_by_the_sdk_alone(api):
    app = traced()
    with Provider() as provider:
        api.ask(provider, (api.user(text) for text in ("One.", "Two.")))

    assert len(provider.requests[0].json["messages"]) == 2
    assert [part["content"] for part in parts(inputs(app.spans[0]), "text")] == ["One.", "Two."]


@each()
def test_the_span_shows_the_messages_as_they_were_sent(api):
    app = traced({"sample": {"rate": 0}})
    turns = [api.user("First.")]
    with Provider() as provider, whichspan.run("quote"):
        api.ask(provider, turns)
        turns[0].update(api.user("Changed."))
        whichspan.keep("for the test")

    assert inputs(app.spans[0])[0]["parts"][0]["content"] == "First."


@each(CHAT, RESPONSES, ANTHROPIC)
@streamed_or_not
@pytest.mark.parametrize("accessor", ["with_raw_response", "with_streaming_response"])
def test_raw_responses_work_also_through_an_accessor_used_before(api, stream, accessor):
    with Provider() as provider:
        client = getattr(api.client(provider), accessor)
        before = api.send(client, HELLO, stream)
        app = traced()
        raw = api.send(client, HELLO, stream)
        assert type(raw) is type(before)
        raw = raw.__enter__() if accessor == "with_streaming_response" else raw
        assert raw.headers["content-type"]
        parsed = raw.parse()
        assert ("".join(map(api.piece_of, parsed)) if stream else api.text_of(parsed)) == "Hello there."

    (span,) = app.spans
    assert (said(span), usage(span)["output_tokens"]) == ("Hello there.", 7)


def test_a_stream_read_as_lines_is_recorded():
    app = traced()
    with Provider() as provider, CHAT.send(provider.openai().with_streaming_response, HELLO, True) as raw:
        assert "data: [DONE]" in list(raw.iter_lines())
        assert raw.elapsed.total_seconds() > 0

    assert said(app.one("m-1")) == "Hello there."


class Quote(pydantic.BaseModel):
    total: float


def test_the_parse_and_stream_helpers_work():
    app = traced()
    with Provider(says('{"total": 91.8}')) as provider:
        openai, anthropic = provider.openai(), provider.anthropic()
        chat = openai.chat.completions.parse(model="m", messages=HELLO, response_format=Quote)
        response = openai.responses.parse(model="m", input="Hello?", text_format=Quote)
        with openai.chat.completions.stream(model="m", messages=HELLO, response_format=Quote) as stream:
            streamed = stream.get_final_completion()
        with anthropic.messages.stream(
            model="m", messages=HELLO, max_tokens=9, output_format=Quote
        ) as stream:
            message = stream.get_final_message()

    parsed = [chat.choices[0].message.parsed, response.output_parsed, streamed.choices[0].message.parsed]
    assert [*parsed, message.parsed_output] == [Quote(total=91.8)] * 4
    assert [(said(span), span.attributes["gen_ai.output.type"]) for span in app.spans] == [
        ('{"total": 91.8}', "json")
    ] * 4


def test_an_answer_that_cannot_be_parsed_is_still_on_the_span():
    app = traced()
    with Provider(says("No JSON here.")) as provider, pytest.raises(pydantic.ValidationError):
        provider.openai().chat.completions.parse(model="m", messages=HELLO, response_format=Quote)

    (span,) = app.spans
    assert (span.status.status_code, said(span), usage(span)) == (StatusCode.ERROR, "No JSON here.", TOKENS)


@pytest.mark.parametrize(
    ("api", "content"),
    [
        (
            CHAT,
            {"content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PICTURE}"}}]},
        ),
        (RESPONSES, {"content": [{"type": "input_image", "image_url": f"data:image/png;base64,{PICTURE}"}]}),
        (
            ANTHROPIC,
            {
                "content": [
                    {
                        "type": "image",
                        "source": {"type": "base64", "media_type": "image/png", "data": PICTURE},
                    }
                ]
            },
        ),
        (GEMINI, {"parts": [{"inline_data": {"mime_type": "image/png", "data": base64.b64decode(PICTURE)}}]}),
    ],
    ids=["chat", "responses", "anthropic", "gemini"],
)
def test_an_image_is_summarised(api, content):
    app = traced()
    with Provider() as provider:
        api.ask(provider, [{"role": "user", **content}])

    summary = {
        "type": "blob",
        "modality": "image",
        "mime_type": "image/png",
        "content": "[object:102400 bytes]",
    }
    assert inputs(app.spans[0])[0]["parts"] == [summary]


def test_embeddings_show_their_texts_and_the_size_of_their_vectors():
    app = traced()
    with Provider() as provider:
        google = provider.google()
        vector = provider.openai().embeddings.create(model="e", input=["one", "two"]).data[0].embedding
        assert google.models.embed_content(model="e", contents=["one", "two"]).embeddings[0].values == vector
        provider.openai().embeddings.create(model="e", input=[101, 102, 103])

    for span in app.spans[:2]:
        assert span.name == "embeddings e"
        assert [part["content"] for part in parts(inputs(span), "text")] == ["one", "two"]
        assert span.attributes["gen_ai.embeddings.dimension.count"] == 3
        assert span.attributes["whichspan.embeddings.count"] == 2
    assert usage(app.spans[0]) == {"input_tokens": 11}
    assert parts(inputs(app.spans[2]), "text") == [{"type": "text", "content": "[object:tokens]"}]
    assert "0.125" not in app.everything()


def test_azure_is_named():
    import openai

    app = traced()
    with Provider() as provider:
        CHAT.send(openai.AzureOpenAI(azure_endpoint=provider.url, api_key="none", api_version="1"), HELLO)

    assert "/deployments/m-1/" in provider.requests[0].path
    assert app.one("m-1").attributes[names.PROVIDER] == "azure.ai.openai"


def test_claude_on_bedrock_is_named_and_keeps_its_model():
    import anthropic

    app = traced()
    with Provider(render(says("Hi."), ANTHROPIC.path, {})) as provider:
        client = anthropic.AnthropicBedrock(base_url=provider.url, api_key="none", aws_region="us-east-1")
        ANTHROPIC.send(client, HELLO)

    span = app.one("m-1")
    assert provider.requests[0].path == "/model/m-1/invoke"
    assert (span.attributes[names.PROVIDER], said(span), usage(span)) == ("aws.bedrock", "Hi.", TOKENS)


def test_a_compressed_stream_is_read():
    body = gzip.compress(b"".join(render(says("Squeezed text."), "/completions", {"stream": True})))
    app = traced()
    with Provider(Verbatim(200, "text/event-stream", body, {"content-encoding": "gzip"})) as provider:
        assert CHAT.ask(provider, stream=True) == "Squeezed text."
        with CHAT.send(provider.openai().with_streaming_response, HELLO, True) as raw:
            raw.read()

    assert list(map(said, app.spans)) == ["Squeezed text."] * 2


def test_a_background_response_is_counted_once_however_often_it_is_fetched():
    done = json.loads(render(says("Done."), "/responses", {}).body) | {
        "background": True,
        "id": "resp_polled",
    }
    queued = done | {"status": "queued", "output": [], "usage": None}
    app = traced()
    with Provider(
        *(Verbatim(200, "application/json", json.dumps(r).encode()) for r in (queued, done))
    ) as provider:
        client = provider.openai()
        client.responses.create(model="m", input="Hello?", background=True)
        client.responses.retrieve("resp_polled")
        client.responses.retrieve("resp_polled")

    assert [usage(span).get("input_tokens") for span in app.spans] == [None, 11, None]
    assert said(app.spans[2]) == "Done."


def test_other_requests_of_the_sdk_are_left_alone():
    app = traced()
    with Provider(Verbatim(200, "application/json", b'{"data": [], "input_tokens": 3}')) as provider:
        provider.openai().models.list()
        provider.openai().chat.completions.list()
        provider.anthropic().messages.count_tokens(model="m", messages=HELLO)

    assert app.spans == []


def test_a_request_or_a_response_of_the_wrong_shape_is_still_a_span():
    app = traced()
    with Provider(Verbatim(200, "text/html", b"<html>Sign in</html>")) as provider:
        assert CHAT.send(provider.openai(), ["not a message"], tools=["nor a tool"]) == "<html>Sign in</html>"

    assert inputs(app.one("m-1"))[0]["parts"][0]["content"] == "[object:unreadable]"


@each()
def test_uninstrument_and_disable_leave_the_sdk_alone(api):
    adapter = {"anthropic": "anthropic", "gcp.gemini": "google_genai"}.get(api.provider, "openai")
    with Provider() as provider:
        undone = traced()
        whichspan.uninstrument()
        api.ask(provider)
        disabled = traced({"instrument": {"disable": [adapter]}})
        api.ask(provider)

    assert undone.spans == disabled.spans == []


def test_the_documented_adapter_for_another_sdk_works():
    class Client:
        host, port = "acme.test", 443

        def chat(self, **request):
            return json.loads(render(says("Hi."), CHAT.path, request).body)

    page = (Path(__file__).parents[2] / "docs" / "models.md").read_text()
    exec(page.split("```python")[1].split("```")[0], adapter := {})
    adapter["install"](SimpleNamespace(Client=Client), Patches())
    app = traced()
    Client().chat(model="a-1", messages=HELLO)

    assert (said(app.one("chat a-1")), usage(app.spans[0])) == ("Hi.", TOKENS)
