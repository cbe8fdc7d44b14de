import pytest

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
