"""A recorded reply given back through the SDK, and a recorded request sent to a model again."""

import dataclasses

import pytest

from tests.models.support import (
    ANTHROPIC,
    CHAT,
    GEMINI,
    RESPONSES,
    each,
    outputs,
    parts,
    streamed_or_not,
    sync_and_async,
    usage,
)
from tests.models.test_recorded_exchanges import FOLDERS, exchanges, outcome
from tests.support.providers import Provider, calls, fails, says
from tests.support.tracing import traced
from whichspan import attributes as names
from whichspan.errors import InputError
from whichspan.models.live import ask
from whichspan.models.record import Reply, Request
from whichspan.tracing import runtime

TEXT = {"type": "text", "content": "From the recording."}
CALL = {"type": "tool_call", "id": "c7", "name": "fx_rate", "arguments": {"base": "EUR"}}
REPLY = Reply(
    [{"role": "assistant", "parts": [TEXT, CALL], "finish_reason": "tool_call"}],
    usage={names.INPUT_TOKENS: 30, names.OUTPUT_TOKENS: 9, names.CACHE_READ_TOKENS: 20},
)


def answer_with(reply):
    runtime.current.interceptor = lambda call: lambda: reply


@each()
@streamed_or_not
@sync_and_async
def test_a_stand_in_answers_as_the_provider_would_and_nothing_is_sent(api, stream, is_async):
    app = traced()
    answer_with(REPLY)
    with Provider() as provider:
        assert api.ask(provider, "Hello?", stream, is_async) == "From the recording."

    (span,) = app.spans
    assert provider.requests == []
    assert outputs(span) == REPLY.messages
    assert {key[13:]: count for key, count in REPLY.usage.items()}.items() <= usage(span).items()


def test_the_sdks_helpers_work_on_a_played_back_stream():
    traced()
    answer_with(REPLY)
    with Provider() as provider:
        with provider.openai().chat.completions.stream(model="m", messages=[]) as stream:
            assert stream.get_final_completion().choices[0].message.tool_calls[0].function.name == "fx_rate"
        with provider.openai().responses.stream(model="m", input="Hello?") as stream:
            assert stream.get_final_response().output[1].arguments == '{"base":"EUR"}'
        with provider.anthropic().messages.stream(model="m", messages=[], max_tokens=9) as stream:
            assert stream.get_final_message().content[1].input == {"base": "EUR"}
        assert (
            CHAT.send(provider.openai().with_raw_response, []).parse().choices[0].finish_reason
            == "tool_calls"
        )


@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_real_replies_are_the_same_when_played_back(data, folder):
    app = traced()
    with Provider() as provider:
        for exchange in (one for one in exchanges(data, folder) if one["response"]["status"] == 200):
            runtime.current.interceptor = None
            outcome(provider, exchange, False)
            recorded, sent = app.spans[-1], len(provider.requests)
            answer_with(Reply(outputs(recorded)))
            outcome(provider, exchange, False)

            assert len(provider.requests) == sent
            played = outputs(app.spans[-1])
            assert [m["finish_reason"] for m in played] == [m["finish_reason"] for m in outputs(recorded)]
            assert parts(played, "tool_call") == parts(outputs(recorded), "tool_call")
            for kind in ("text", "reasoning"):
                texts = (
                    "".join(p["content"] for p in parts(side, kind)) for side in (played, outputs(recorded))
                )
                assert len(set(texts)) == 1


@each()
def test_the_interceptor_sees_the_request_once_and_may_let_it_go_live(api):
    seen = []
    traced()
    runtime.current.interceptor = lambda call: seen.append((call.name, call.request, call.redacted_request()))
    with Provider(fails(429), says("Live.")) as provider:
        assert api.ask(provider, "I am ann@example.org", max_retries=1) == "Live."

    ((name, real, redacted),) = seen
    assert (name, real.provider) == ("m-1", api.provider)
    assert real.messages[0]["parts"][0]["content"] == "I am ann@example.org"
    assert redacted.messages[0]["parts"][0]["content"].startswith("I am [email#")


@each()
@streamed_or_not
def test_what_a_stand_in_raises_reaches_the_app(api, stream):
    def refuse():
        raise LookupError("not recorded")

    app = traced()
    runtime.current.interceptor = lambda call: refuse
    with Provider() as provider, pytest.raises(LookupError, match="not recorded"):
        api.ask(provider, stream=stream, max_retries=2)

    assert (len(app.spans), provider.requests) == (1, [])


def test_embeddings_are_not_made_up():
    traced()
    answer_with(Reply())
    with Provider() as provider, pytest.raises(InputError, match="vectors are not recorded"):
        provider.openai().embeddings.create(model="e", input="text")


@pytest.fixture
def keys(monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(variable, "none")


@each(CHAT, RESPONSES, ANTHROPIC, GEMINI)
def test_a_recorded_request_reaches_a_live_model_as_it_was(api, keys):
    requests = []
    traced()
    runtime.current.interceptor = lambda call: requests.append(call.request)
    with Provider(says("Again.") + calls("fx_rate", call_id="c2", base="USD")) as provider:
        api.ask(provider, [api.user("Rate?"), *api.exchange("fx_rate", {"base": "EUR"}, "0.0109")])
        recorded = dataclasses.replace(
            requests[0],
            tools=[{"type": "function", "name": "fx_rate", "parameters": {"type": "object"}}],
            parameters={"temperature": 0.0, "max_tokens": 20},
        )
        if api is not CHAT:
            recorded.system = [{"type": "text", "content": "Be brief."}]
        if api is RESPONSES:
            recorded.parameters["previous_response.id"] = "resp_0"
        reply = ask(recorded, provider.url)

    assert requests[1] == recorded
    assert [part.get("content") or part["arguments"] for part in reply.messages[0]["parts"]] == [
        "Again.",
        {"base": "USD"},
    ]
    assert reply.usage[names.INPUT_TOKENS] == 11


def test_a_refused_temperature_is_left_out_and_other_failures_are_explained(keys):
    request = Request("openai", "chat", "m", {"temperature": 0}, messages=[{"role": "user", "parts": [TEXT]}])
    with Provider(
        fails(400, "temperature is not supported"), says("Fine."), fails(401, "bad key")
    ) as provider:
        assert ask(request, provider.url).messages[0]["parts"][0]["content"] == "Fine."
        assert "temperature" not in provider.requests[1].json
        with pytest.raises(InputError, match=r"m at openai did not answer: .*bad key"):
            ask(request, provider.url)


def test_a_prompt_for_vertex_goes_to_vertex_again(keys):
    messages = [{"role": "user", "parts": [TEXT]}]
    with Provider() as provider:
        ask(Request("gcp.vertex_ai", "generate_content", "m", messages=messages), provider.url)
    assert "publishers/google/models/m" in provider.requests[0].path
