"""The whole product, up to the bytes that a collector receives and that the store keeps."""

import contextlib
import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings

import whichspan
from tests.redaction.planting import planted
from tests.support import cli, tau
from tests.support.otlp import HttpSink
from tests.support.tracing import stored_runs
from whichspan import attributes as names
from whichspan.values.paths import leaves


@pytest.fixture
def sink():
    with HttpSink() as sink:
        yield sink


def export_to(sink, **policy):
    whichspan.instrument({"export": {"endpoint": sink.url, "local": True}, **policy}, announce=False)


def received(sink):
    assert whichspan.flush(60)
    bodies = b"".join(request.body for request in sink.requests)
    sink.requests.clear()
    return bodies


@whichspan.tool
def takes(value):
    return "ok"


@whichspan.tool
def gives():
    return gives.value


@whichspan.tool
def fails():
    raise ValueError(gives.value if isinstance(gives.value, str) else json.dumps(gives.value))


@whichspan.tool(contract=whichspan.Contract(min=1))
def violates():
    return gives.value


def labels():
    whichspan.label(note=gives.value)


def test_a_planted_secret_is_in_no_exported_byte(sink):
    export_to(sink, capture={"max_value_bytes": 256})

    @settings(max_examples=120)
    @given(planted())
    def check(case):
        gives.value, secret = case
        # A run for each route, so that none is saved by what another taught.
        for route in (lambda: takes(gives.value), gives, fails, violates, labels):
            with whichspan.run("planted"), contextlib.suppress(ValueError, whichspan.ContractViolation):
                route()
        exported = received(sink)
        assert exported.count(b"invoke_workflow planted") == 5
        assert secret.encode() not in exported

    check()


def test_a_secret_given_by_position_is_gone_from_the_exception_that_quotes_it(sink):
    @whichspan.tool
    def log_in(user, password):
        raise PermissionError(f"{user} may not use {password}")

    export_to(sink)
    secret = "open" + "-sesame"
    with pytest.raises(PermissionError, match=secret), whichspan.run("login"):
        log_in("bob", secret)
    exported = received(sink)
    assert b"bob may not use [redacted:password]" in exported
    assert secret.encode() not in exported


def test_cutting_at_any_length_shows_no_part_of_a_secret(sink):
    export_to(sink, capture={"max_value_bytes": 128})
    for padding in range(40, 130):
        takes("." * padding + " sk-" + "Q7" * 20 + " 4111 1111 1111 1111")
    exported = received(sink)
    assert b"[cut:" in exported
    assert b"sk-Q" not in exported
    assert b"4111 " not in exported


def test_a_rate_hidden_by_path_is_gone_from_the_rest_of_its_run(sink):
    export_to(sink, redact={"paths": {"gives": ["result"]}})
    gives.value = 0.0109
    with whichspan.run("quote"):
        rate = gives()
        takes({"rate": rate, "note": f"at {rate:.6f}, not 10.0109"})
    exported = received(sink)
    assert b"at [redacted:path], not 10.0109" in exported
    assert b"0.0109" not in exported.replace(b"10.0109", b"")


@pytest.mark.parametrize("typed", ["Ada.Quill@example.org", "Ada Quill", "quill", "April 5, 1990"])
def test_find_takes_the_real_value(typed):
    whichspan.instrument({}, announce=False)
    gives.value = {"name": "Ada Quill", "email": "ada.quill@example.org", "dob": "1990-04-05"}
    gives()
    assert whichspan.flush(60)
    assert [found["name"] for found in cli.whichspan("find", typed, "--json").json] == ["gives"]


def test_no_customers_data_leaves_the_tau_bench_runs_once_a_tool_has_returned_it(data, sink):
    recordings = tau.load(data)
    users = json.loads(Path(data, "tau-bench", "airline-users.json").read_bytes()).values()
    private = {
        "email": {user["email"] for user in users},
        "street": {user["address"]["address1"] for user in users},
        "birth date": {person["dob"] for user in users for person in (user, *user["saved_passengers"])},
        "name": {part for user in users for part in user["name"].values()},
    }
    export_to(sink)
    tau.play(recordings)
    by_conversation = {tau.conversation(recording): recording for recording in recordings}
    looked_for, left, model_calls = Counter(), Counter(), 0
    for run in stored_runs():
        results = iter(result for _, _, result in tau.tool_calls(by_conversation[run.conversation]))
        returned = set()
        for step in run.steps:
            if step.kind == "tool":
                real = {value for _, value in leaves("", next(results)) if isinstance(value, str)}
                returned |= {(kind, value) for kind, values in private.items() for value in values & real}
                recorded = step.result
            elif step.kind == "model":
                model_calls += 1
                recorded = [step.model.input_messages, step.model.output_messages]
            else:
                continue
            text = json.dumps(recorded, default=str)
            words = set(text.replace("\\n", " ").translate(str.maketrans("\",.:!*()\\'", " " * 10)).split())
            for kind, value in returned:
                looked_for[kind] += 1
                left[kind] += value in (words if kind == "name" else text)
    print(f"\nlooked for in later spans: {dict(looked_for)}; left: {dict(left)}")
    assert model_calls == sum(message["role"] == "assistant" for r in recordings for message in r["traj"])
    assert min(looked_for[kind] for kind in private) > 500
    assert +left == Counter()
    exported = received(sink)
    assert names.INPUT_MESSAGES.encode() in exported
    assert b"@example.com" not in exported
