import json
import os

import pytest

import whichspan
from tests.models.support import CHAT, RESPONSES, each, inputs, outputs, parts, said, streamed_or_not, usage
from tests.support.providers import Provider, calls, fails, says
from tests.support.tracing import result_of, traced
from whichspan import attributes as names
from whichspan.models.capture import CONTENT_VARIABLE

KEY = "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4z" * 2
REPORT = {"score": 712, "grade": "B", "notes": "missed two payments in Lisbon"}
HIDE_NOTES = {"redact": {"paths": {"credit": ["result.notes", "result.score", "arguments.query"]}}}


@pytest.fixture(params=["messages", "calls", "final", "NO_CONTENT", "EVENT_ONLY"])
def without_messages(request, monkeypatch):
    if request.param.isupper():
        monkeypatch.setenv(CONTENT_VARIABLE, request.param)
        return {}
    return {"capture": {"messages": False} if request.param == "messages" else {"detail": request.param}}


@each()
def test_with_messages_off_nothing_of_them_is_sent_not_even_in_an_error(api, without_messages):
    @whichspan.run
    def quote():
        turns = [api.user("zebra question"), *api.exchange("look", {"for": "zebra stripes"}, "zebra found")]
        api.ask(provider, turns, stream=True)
        try:
            api.ask(provider, turns)
        except Exception as error:
            raise RuntimeError(f"gave up: {error}") from error

    app = traced(without_messages)
    script = says("zebra answer") + calls("look", what="zebra"), fails(400, "cannot read 'zebra question'")
    with Provider(*script) as provider, pytest.raises(RuntimeError, match="zebra"):
        quote()

    events = [dict(event.attributes) for span in app.spans for event in span.events]
    assert len(events) == 2
    assert "zebra" not in app.everything()
    assert usage(app.spans[0])["input_tokens"] == 11
    assert app.spans[0].attributes[names.CAPTURE] in ("no_messages", "calls", "final")


def test_a_call_that_is_the_whole_run_shows_its_answer_under_final():
    app = traced({"capture": {"detail": "final"}})
    with Provider(says("The answer.")) as provider:
        CHAT.ask(provider, "zebra question")

    assert said(app.spans[0]) == "The answer."
    assert "zebra" not in app.everything()


@each()
@streamed_or_not
def test_secrets_are_hidden_both_ways_also_when_split_over_chunks(api, stream):
    app = traced()
    answer = says("Use ", KEY[:6], KEY[6:30], KEY[30:], " now.") + calls("log_in", password="hunter2-horse")
    with Provider(answer) as provider:
        assert api.ask(provider, f"I am ann@example.org, with {KEY}", stream) == f"Use {KEY} now."

    assert said(app.spans[0]) == "Use [redacted:api_key] now."
    assert not any(secret in app.everything() for secret in ("ann@", KEY[10:22], "hunter2"))


@each()
@pytest.mark.parametrize("half", [KEY[:20], "4111 1111 1111 11", "ann.smith@exam"])
def test_half_a_secret_at_the_end_of_a_broken_stream_is_left_out(api, half):
    app = traced()
    with Provider(says("It is ", half, trouble="hangup")) as provider, pytest.raises(Exception):  # noqa: B017, PT011
        api.ask(provider, stream=True)

    assert said(app.spans[0]) == "It is [cut:unfinished]"


@each()
def test_a_value_that_a_tool_hid_stays_hidden_in_messages_that_were_sent_before(api):
    @whichspan.tool
    def look_up():
        return {"password": "correct-horse-77"}

    app = traced()
    with Provider(says("Noted: correct-horse-77")) as provider:
        with whichspan.run("earlier"):
            api.ask(provider, "Is correct-horse-77 good?")
        assert "correct-horse-77" in app.everything()
        app.exporter.clear()
        with whichspan.run("later"):
            look_up()
            api.ask(provider, "Is correct-horse-77 good?", stream=True)

    assert len(app.spans) == 3
    assert "correct-horse-77" not in app.everything()


@each()
def test_a_value_named_in_a_resent_history_is_hidden_in_every_run_and_earlier_message(api):
    app = traced()
    found = json.dumps({"first_name": "Yevgenia", "last_name": "Okonkwo"})
    turns = [api.user("I am Yevgenia Okonkwo."), *api.exchange("look_up", {}, found)]
    with Provider(says("Hello, Yevgenia.")) as provider:
        api.ask(provider, turns[:1])
        app.exporter.clear()
        api.ask(provider, turns)
        api.ask(provider, turns)

    assert inputs(app.spans[0]) == inputs(app.spans[1])
    assert "Yevgenia" not in app.everything()


def test_messages_that_are_not_shown_still_teach_the_run():
    @whichspan.run
    def quote():
        return CHAT.ask(provider, CHAT.exchange("credit", {}, json.dumps(REPORT)))

    app = traced({"capture": {"messages": False}, **HIDE_NOTES})
    with Provider(says("They missed two payments in Lisbon")) as provider:
        quote()

    assert result_of(app.one("quote")) == "They [redacted:path]"


def response_of(span):
    response = parts(inputs(span), "tool_call_response")[0]["response"]
    return response["result"] if isinstance(response, dict) and "result" in response else response


@each()
@streamed_or_not
def test_a_tools_hidden_paths_apply_inside_messages_though_the_tool_is_not_traced(api, stream):
    app = traced(HIDE_NOTES)
    turns = [
        *api.exchange("credit", {"query": "ab", "depth": 2}, json.dumps(REPORT)),
        *api.exchange("weather", {"query": "sun"}, '{"notes": "warm"}', "c2"),
    ]
    with Provider(calls("credit", query="cd", depth=3)) as provider:
        api.ask(provider, turns, stream)

    (span,) = app.spans
    mask = "[redacted:path]"
    assert json.loads(response_of(span)) == {"score": mask, "grade": "B", "notes": mask}
    assert [call["arguments"] for call in parts(inputs(span) + outputs(span), "tool_call")] == [
        {"query": mask, "depth": 2},
        {"query": "sun"},
        {"query": mask, "depth": 3},
    ]
    assert "warm" in app.everything()


@each()
def test_a_result_that_paths_cannot_reach_into_is_hidden_whole(api):
    app = traced(HIDE_NOTES)
    with Provider() as provider:
        api.ask(provider, api.exchange("credit", {}, str(REPORT)))

    assert response_of(app.spans[0]) == "[redacted:path]"


@each()
def test_a_tools_allow_list_applies_inside_messages(api):
    app = traced({"capture": {"only": {"cred*": ["result.grade"]}}})
    with Provider(calls("credit", query="zebra")) as provider:
        api.ask(provider, api.exchange("credit", {"query": "zebra"}, json.dumps(REPORT)))

    assert response_of(app.spans[0]) == {"grade": "B", "[cut:keys not listed]": None}
    assert not any(text in app.everything() for text in ("zebra", "Lisbon", '"score'))


def test_where_the_provider_keeps_the_history_a_result_is_matched_with_the_earlier_reply():
    app = traced(HIDE_NOTES)
    with Provider(calls("credit", call_id="c1"), says("Thanks.")) as provider:
        RESPONSES.ask(provider)
        for call_id in ("c1", "made-by-another-process"):
            RESPONSES.ask(provider, RESPONSES.exchange("credit", {}, json.dumps(REPORT), call_id)[1:])

    assert json.loads(response_of(app.spans[1]))["grade"] == "B"
    assert response_of(app.spans[2]) == "[redacted:unknown_tool]"
    assert "Lisbon" not in app.everything()


def test_one_message_is_judged_anew_when_it_answers_another_tool():
    app = traced(HIDE_NOTES)
    with Provider() as provider:
        for tool in ("weather", "credit"):
            CHAT.ask(provider, CHAT.exchange(tool, {}, json.dumps(REPORT)))

    assert ["Lisbon" in span.to_json() for span in app.spans] == [True, False]


def test_a_hosted_tools_credentials_and_a_secret_among_the_parameters_are_not_recorded():
    app = traced()
    server = {
        "type": "mcp",
        "server_label": "crm",
        "server_url": "http://crm",
        "headers": {"x-pass": "zebra"},
    }
    with Provider() as provider:
        RESPONSES.send(provider.openai(), "Hello?", tools=[server])
        CHAT.send(provider.openai(), [], stop=KEY)

    assert json.loads(app.spans[0].attributes[names.TOOL_DEFINITIONS]) == [{"type": "mcp", "name": "crm"}]
    assert app.spans[1].attributes["gen_ai.request.stop_sequences"] == ("[redacted:api_key]",)


def test_a_response_format_is_redacted_and_goes_with_the_messages(without_messages):
    asked = {"type": "json_schema", "json_schema": {"name": "zebra", "description": f"Signed with {KEY}"}}
    with Provider() as provider:
        for policy, is_shown in ((without_messages, False), ({}, CONTENT_VARIABLE not in os.environ)):
            app = traced(policy)
            CHAT.send(provider.openai(), [CHAT.user("Hello?")], response_format=asked)
            assert ("zebra" in app.everything()) == is_shown
            assert KEY not in app.everything()
