import contextlib
import json
import random
import sqlite3
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import whichspan
from tests.models.support import ANTHROPIC, CHAT, each, inputs, parts, said
from tests.support.otlp import HttpSink
from tests.support.providers import Provider, says
from tests.support.tracing import stored_runs, traced
from whichspan import attributes as names
from whichspan.models import history, record
from whichspan.models.capture import capture_for
from whichspan.models.shorten import shorten_choices, shorten_history, shorten_parts
from whichspan.store.store import Store
from whichspan.tracing import runtime
from whichspan.values.snapshot import encode


def prose(number, words=80):
    chance = random.Random(number)
    return f"Turn {number}: " + " ".join("".join(chance.choices("aeioulmnrst", k=5)) for _ in range(words))


def texts(messages):
    return [part["content"] for part in parts(messages, "text")]


@each()
def test_a_cut_history_keeps_its_beginning_and_its_latest_messages(api):
    app = traced({"capture": {"max_value_bytes": 4000}})
    sent = [prose(number) for number in range(60)]
    with Provider() as provider:
        api.ask(provider, [api.user(text) for text in sent])

    (span,) = app.spans
    first, marker, *latest = texts(inputs(span))
    assert 3000 < len(span.attributes[names.INPUT_MESSAGES].encode()) <= 4000
    assert (first, latest) == (sent[0], sent[-len(latest) :])
    assert marker == f"[cut:{59 - len(latest)} messages]"
    assert span.attributes[names.CUT] == names.INPUT_MESSAGES


@pytest.mark.parametrize("limit", range(3000, 4500, 300))
def test_a_cut_never_parts_a_result_from_its_call(limit):
    app = traced({"capture": {"max_value_bytes": limit}})
    turns = [turn for n in range(9) for turn in CHAT.exchange("read", {"at": prose(n)}, prose(n), f"c{n}")]
    with Provider() as provider:
        CHAT.ask(provider, [CHAT.user("Task."), *turns])

    asked, answered = (parts(inputs(app.spans[0]), kind) for kind in ("tool_call", "tool_call_response"))
    assert [part["id"] for part in asked] == [part["id"] for part in answered] != []


def cut_everywhere(provider):
    tools = [
        {"name": f"tool_{n}", "description": prose(n), "input_schema": {"type": "object"}} for n in range(90)
    ]
    turns = [ANTHROPIC.user("Task."), *ANTHROPIC.exchange("read", {"page": 1}, prose(1, 9000))]
    ANTHROPIC.send(provider.anthropic(), turns, system=prose(2, 9000), tools=tools)


def test_huge_messages_instructions_and_tools_are_cut_on_the_span_and_whole_in_the_store():
    whichspan.instrument({"capture": {"max_value_bytes": 4000}}, announce=False)
    with Provider(says(prose(3, 9000), "")) as provider:
        cut_everywhere(provider)

    (run,) = stored_runs()
    shown, model = run.root.span.attributes, run.root.model
    assert len(shown[names.CUT].split(",")) == 4
    assert all(len(shown[key]) <= 4000 for key in shown[names.CUT].split(","))
    assert [
        part["type"] for message in json.loads(shown[names.INPUT_MESSAGES]) for part in message["parts"]
    ] == [
        "text",
        "tool_call",
        "tool_call_response",
    ]
    assert model.input_messages[2]["parts"][0]["response"] == prose(1, 9000)
    assert (model.system[0]["content"], model.text, len(model.tools)) == (prose(2, 9000), prose(3, 9000), 90)


@pytest.mark.parametrize("limit", [64, 600, 4000])
def test_what_is_cut_stays_valid(check_schemas, limit):
    app = traced({"capture": {"max_value_bytes": limit}})
    with Provider(says(prose(3, 9000), "")) as provider:
        cut_everywhere(provider)

    check_schemas(app.spans[0].attributes)
    assert limit < 600 or said(app.spans[0]).startswith("Turn 3")


_texts = st.builds(lambda text, times: text * times, st.text(max_size=8), st.integers(0, 600))
_parts = st.one_of(
    _texts.map(record.text),
    st.builds(record.tool_response, st.just("c1"), st.one_of(_texts, st.lists(_texts, max_size=4))),
    st.builds(
        record.server_call,
        st.just("c1"),
        _texts,
        st.just("search"),
        st.dictionaries(_texts, _texts, max_size=3),
    ),
)
_messages = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "system"]), "parts": st.lists(_parts, max_size=9)}
)


@given(st.lists(_messages, min_size=1, max_size=8), st.integers(64, 5000))
def test_shortened_messages_always_fit_and_keep_their_form(messages, limit):
    for shorten in (shorten_history, shorten_choices):
        data = shorten(list(map(encode, messages)), limit)
        assert len(data) <= limit
        assert all(part["type"] for message in json.loads(data) for part in message["parts"])
    assert len(shorten_parts(encode(messages[0]["parts"]), limit)) <= limit


@pytest.mark.parametrize("one_run", [True, False], ids=["one run", "a run for each turn"])
def test_a_resent_history_is_scanned_and_stored_once(one_run, monkeypatch):
    def converse():
        for number in range(100):
            turns.append(CHAT.user(prose(number)))
            client.post("/chat/completions", body={"model": "m", "messages": turns}, cast_to=object)

    whichspan.instrument({}, announce=False)
    rules, scanned = runtime.current.redactor.rules, []
    rules.suspect(b"so that the scanner is built")
    scan = rules.suspect
    monkeypatch.setattr(rules, "suspect", lambda data: scanned.append(data) or scan(data))
    turns = [CHAT.user("Write to ann@example.org")]
    with Provider() as provider:
        client = provider.openai()
        whichspan.run(converse)() if one_run else converse()

    last = stored_runs()[-1].model_calls[-1].model.input_messages
    assert texts(last)[1:] == [prose(number) for number in range(100)]
    assert "ann@" not in texts(last)[0]
    assert sum(b"Turn 0:" in data for data in scanned) == 1
    at_full_price = sum(len(encode(last[:count])) for count in range(2, 102))
    whichspan.uninstrument()
    with Store(Path(".whichspan")) as store:
        assert sum(len(data) for _, data in store.batches()) < at_full_price / 8
    (database,) = [file for file in Path(".whichspan").glob("*.db") if file.name != "index.db"]
    with contextlib.closing(sqlite3.connect(database)) as tables:
        assert tables.execute("SELECT sum(length(data)) FROM pieces").fetchone()[0] < 1.1 * len(encode(last))


def test_an_endpoint_gets_all_that_fits_on_the_span():
    with HttpSink() as sink, Provider() as provider:
        whichspan.instrument({"export": {"endpoint": sink.url, "local": True}}, announce=False)
        CHAT.ask(provider, [CHAT.user(prose(number)) for number in range(50)])
        assert whichspan.flush(30)
        assert len(json.loads(sink.spans()[0].attributes[names.INPUT_MESSAGES])) == 50


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(history, "MAX_REMEMBERED_BYTES", 40_000)
    app = traced()
    with Provider() as provider:
        CHAT.ask(provider, [CHAT.user(prose(number)) for number in range(50)])

    assert len(inputs(app.spans[0])) == 50
    assert 0 < sum(map(len, capture_for(runtime.current).history._entries.values())) < 30
