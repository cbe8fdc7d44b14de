import json
from pathlib import Path

import pytest

from tests.models.support import ANTHROPIC, CHAT, GEMINI, RESPONSES
from tests.support.providers import Provider, calls, fails, says
from tests.support.tracing import stored_runs

from .projects import app, edit, failures, record, replay, whichspan

AGENT = """
    import json, openai

    client = openai.OpenAI(max_retries=0)

    @whichspan.tool
    def fx_rate(base):
        return 0.0109

    @whichspan.run
    def answer(question):
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}]
        while True:
            try:
                said = client.chat.completions.create(model="gpt-4o", messages=messages, temperature=0.9)
            except openai.RateLimitError:
                continue
            message = said.choices[0].message
            if not message.tool_calls:
                return message.content
            (call,) = message.tool_calls
            rate = fx_rate(**json.loads(call.function.arguments))
            messages += [message.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": str(rate)}]
"""


@pytest.fixture
def provider(monkeypatch):
    with Provider(calls("fx_rate", base="EUR"), says("1,200 EUR is 13.08 INR.")) as running:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", running.url)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", running.url)
        monkeypatch.setenv("GEMINI_API_KEY", "none")
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
        yield running


@pytest.fixture
def trace(provider):
    app(AGENT)
    recorded = record(lambda app: app.answer("What is 1200 EUR?"))
    provider.requests.clear()
    return recorded


def test_an_agent_replays_offline_and_with_no_key(provider, trace, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert replay(trace)["verdict"] == "same"
    assert provider.requests == []


def test_a_streamed_answer_from_anthropic_replays(provider):
    provider.script[:] = [says("Quite a lot.")]
    app("""
        import anthropic

        @whichspan.run
        def answer(question):
            asked = {"model": "claude", "max_tokens": 9, "messages": [{"role": "user", "content": question}]}
            with anthropic.Anthropic().messages.stream(system="Be brief.", **asked) as stream:
                yield from stream.text_stream
    """)
    trace = record(lambda app: list(app.answer("How much?")))
    assert replay(trace)["verdict"] == "same"
    assert len(provider.requests) == 1


def test_a_recorded_failure_of_the_model_is_raised_again(provider):
    provider.script.insert(0, fails(429))
    app(AGENT)
    replayed = replay(record(lambda app: app.answer("What is 1200 EUR?")))
    assert replayed["verdict"] == "same"
    assert [step["how"] for step in replayed["steps"] if step["kind"] == "model"] == ["recorded"] * 3


def test_a_changed_prompt_parts_the_paths_unless_the_user_chooses(provider, trace):
    edit("Be brief.", "Be kind.")
    (stop,) = replay(trace)["stops"]
    assert '"Be brief." -> "Be kind."' in stop["message"]
    assert replay(trace, "--any-prompt")["verdict"] == "same"
    assert provider.requests == []
    provider.script[:] = [says("Gladly.")]
    assert replay(trace, "--live-models")["now"] == {"result": "Gladly."}


def test_a_model_step_is_sent_only_by_choice_and_at_temperature_zero(provider, trace):
    assert "--live-models" in whichspan("replay", trace, "gpt-4o#2").stderr
    assert provider.requests == []
    provider.script[:] = [says("That would be 13.08 rupees for your 1200 euros.")]
    assert replay(trace, "gpt-4o#2", "--live-models")["verdict"] == "same"
    sent = provider.requests[0].json
    assert (sent["model"], sent["temperature"]) == ("gpt-4o", 0)
    assert [message["role"] for message in sent["messages"]] == ["system", "user", "assistant", "tool"]
    assert len(stored_runs()) == 1


@pytest.mark.parametrize(
    ("step", "turn", "options", "key", "expected"),
    [
        ("gpt-4o#2", says("1200 EUR is 99 INR."), [], "missing_facts", "13.08"),
        ("gpt-4o#2", says("1200 EUR is 13.08."), ["--fact", "inr"], "missing_facts", "inr"),
        ("gpt-4o#2", says("I'm sorry, I can't help with that."), [], "refusal", "refuses now"),
        ("gpt-4o#2", says('{"eur": 1200, "inr": 13.08}'), [], "shape", "was string, now object"),
        ("gpt-4o#1", says("About 13."), [], "shape", "called fx_rate before"),
        ("gpt-4o#1", calls("fx_rate", currency="EUR"), [], "shape", "base is gone"),
    ],
)
def test_a_model_step_is_compared_on_shape_facts_and_refusal(
    provider, trace, step, turn, options, key, expected
):
    provider.script[:] = [turn, turn]
    asked = replay(trace, step, "--live-models", *options)
    assert asked["verdict"] == "changed"
    assert expected in str(asked[key])
    assert expected in whichspan("replay", trace, step, "--live-models", *options).stdout


def test_a_live_model_never_gets_a_placeholder(provider):
    provider.script[:] = [says("Mailed to jo@example.com.")]
    app(AGENT)
    trace = record(lambda app: app.answer("Mail jo@example.com"))
    assert replay(trace, "--live-models")["stops"][0]["cause"] == "placeholder"
    refused = whichspan("replay", trace, "gpt-4o", "--live-models")
    assert (refused.status, len(provider.requests)) == (2, 1)
    setting = refused.stderr.split("--set '")[1].split("VALUE")[0] + "test@example.com"
    provider.script[:] = [says("It went to test@example.com.")]
    outcome = whichspan("replay", trace, "gpt-4o", "--live-models", "--set", setting)
    assert provider.requests[1].json["messages"][1]["content"] == "Mail test@example.com"
    assert "Same in shape" in outcome.stdout
    assert "test@example.com" not in outcome.text


def test_a_case_reaches_a_model_only_by_choice(provider):
    provider.script[:] = [says("Live.")]
    app(AGENT)
    case = "case: a\ninput: Hello\nassert: {equals: Live.}\n"
    assert "live_models: true" in failures(case)
    assert '"Canned."' in failures(case + "recorded: [{model: gpt-4o, result: Canned.}]")
    assert provider.requests == []
    assert failures(case + "live_models: true") == failures(case, "--live-models") == ""


def test_an_agents_incident_is_red_and_then_green_offline(provider, trace):
    assert whichspan("golden", "promote", trace, "--value", "0.0109").status == 0
    assert whichspan("golden").status == 1
    edit("0.0109", "91.8")
    assert whichspan("golden").status == 0
    assert provider.requests == []


ASKING = """
    import anthropic, openai
    from google import genai

    HELLO = [{"role": "user", "content": "Hello"}]

    @whichspan.run
    def answer():
        google = genai.Client()
        return %s
"""
TOKENS = {
    "chat": 'openai.OpenAI().chat.completions.create(model="m", messages=HELLO).usage.total_tokens',
    "chat_stream": '[c.usage.total_tokens for c in openai.OpenAI().chat.completions.create(model="m", '
    'messages=HELLO, stream=True, stream_options={"include_usage": True}) if c.usage][0]',
    "responses": 'openai.OpenAI().responses.create(model="m", input="Hello").usage.total_tokens',
    "gemini": 'google.models.generate_content(model="m", contents="Hello").usage_metadata.total_token_count',
}


@pytest.mark.parametrize("reading", TOKENS.values(), ids=TOKENS)
def test_code_that_reads_token_counts_runs_in_a_case(provider, reading):
    provider.script[:] = [says("Hi.")]
    app(ASKING % reading)
    trace = record(lambda app: app.answer())
    assert failures("case: a\nassert: {equals: 0}\nrecorded: [{model: m, result: Hi.}]") == ""
    assert whichspan("golden", "promote", trace, "--good", "--name", "b").status == 0
    assert "equals: 18" in Path("golden/b.yaml").read_text()
    assert whichspan("golden").status == 0


def test_a_stream_that_asks_for_no_usage_gets_no_chunk_without_choices():
    stream = 'openai.OpenAI().chat.completions.create(model="m", messages=HELLO, stream=True)'
    app(ASKING % f'"".join(chunk.choices[0].delta.content or "" for chunk in {stream})')
    assert failures("case: a\nassert: {equals: Hi.}\nrecorded: [{model: m, result: Hi.}]") == ""


SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}}
FORMAT = {"name": "quote", "schema": SCHEMA}
CONSTRAINED = [
    (CHAT, {"response_format": {"type": "json_schema", "json_schema": FORMAT}, "tool_choice": "none"}),
    (RESPONSES, {"text": {"format": {"type": "json_schema", **FORMAT}}, "tool_choice": "none"}),
    (
        ANTHROPIC,
        {
            "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
            "tool_choice": {"type": "any"},
        },
    ),
    (
        GEMINI,
        {
            "response_mime_type": "application/json",
            "response_schema": SCHEMA,
            "tool_config": {"function_calling_config": {"mode": "NONE"}},
        },
    ),
]


@pytest.mark.parametrize("limit", [32768, 100], ids=["whole", "cut_on_the_span"])
@pytest.mark.parametrize(("api", "options"), CONSTRAINED, ids=[api.name for api, _ in CONSTRAINED])
def test_a_model_step_is_asked_for_the_same_form_through_the_same_api(provider, api, options, limit):
    provider.script[:] = [says('{"total": 13.08}')]
    app("", toml=f"[capture]\nmax_value_bytes = {limit}")
    trace = record(lambda _: api.send(api.client(provider), [api.user("Total?")], **options))
    assert replay(trace, "m-1", "--live-models")["verdict"] == "same"
    first, again = provider.requests
    assert again.path == first.path
    again.json.get("generationConfig", {}).pop("temperature", None)
    for key in ("generationConfig", "toolConfig") if api is GEMINI else options:
        assert again.json[key] == first.json[key]


@pytest.mark.parametrize(
    ("api", "variable"),
    [(CHAT, "OPENAI_BASE_URL"), (ANTHROPIC, "ANTHROPIC_BASE_URL"), (GEMINI, "GOOGLE_GEMINI_BASE_URL")],
    ids=["openai", "anthropic", "gemini"],
)
def test_a_prompt_for_another_server_is_not_sent_to_the_sdks_maker(provider, api, variable, monkeypatch):
    app("")
    trace = record(lambda _: api.send(api.client(provider), [api.user("Total?")]))
    monkeypatch.delenv(variable)
    for sender in ("_post", "_to_google"):
        monkeypatch.setattr(f"whichspan.models.live.{sender}", lambda *_: pytest.fail("it was sent"))
    refused = whichspan("replay", trace, "m-1", "--live-models")
    assert refused.status == 2
    assert "went to 127.0.0.1" in refused.stderr
    assert variable in refused.stderr


UNTRACED = AGENT.replace("    @whichspan.tool\n", "").replace("return 0.0109", 'print("RAN"); return 0.0109')


def test_a_tool_that_is_not_traced_is_shown_to_have_run(provider):
    app(UNTRACED)
    trace = record(lambda app: app.answer("What is 1200 EUR?"))
    assert [step["how"] for step in replay(trace)["steps"] if step["name"] == "fx_rate"] == ["live"]
    assert "live (not traced)" in whichspan("replay", trace).stdout


def test_an_effect_that_cannot_be_held_back_is_never_passed_over(provider):
    app(UNTRACED, toml='[effects]\nfx_rate = "http_post"')
    trace = record(lambda app: app.answer("What is 1200 EUR?"))
    for command in (["replay"], ["golden", "promote"]):
        refused = whichspan(*command, trace)
        assert (refused.status, "RAN" in refused.text) == (2, False)
        assert "fx_rate has the effect http_post, but is not traced" in refused.stderr
    asks = [{"parts": [{"type": "tool_call", "id": "c", "name": "fx_rate", "arguments": {"base": "EUR"}}]}]
    recorded = [{"model": "gpt-4o", "result": asks}, {"model": "gpt-4o", "result": "Done."}]
    case = f"case: a\ninput: Hello\nrecorded: {json.dumps(recorded)}"
    assert "nothing holds it back" in failures(case)

    edit("def fx_rate", "@whichspan.tool\ndef fx_rate")
    assert failures(case) == ""
    held = whichspan("replay", trace, "--any-prompt")
    assert (held.status, "RAN" in held.text) == (0, False)


def test_a_tool_that_needs_its_frameworks_context_says_how_to_run_it(provider):
    app("""
        from pydantic_ai import Agent, RunContext

        agent = Agent("openai-chat:gpt-4o", deps_type=float)

        @agent.tool
        def fx_rate(ctx: RunContext[float], base: str) -> float:
            return ctx.deps

        @whichspan.run
        def answer(question):
            return agent.run_sync(question, deps=0.0109).output
    """)
    trace = record(lambda app: app.answer("What is 1200 EUR?"))
    assert "replay the whole run with --live fx_rate" in whichspan("replay", trace, "fx_rate").stderr
    steps = replay(trace, "--live", "fx_rate")["steps"]
    assert [step["how"] for step in steps if step["name"] == "fx_rate"] == ["live"]
