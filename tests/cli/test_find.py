import pytest

import whichspan as tracing
from tests.support.cli import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.runs import make_run, store_runs, tool
from tests.support.tracing import write


def quote(rate, **more):
    return make_run(
        tool("fx_rate", {"base": "EUR"}, rate), tool("compute_total", {"rate": rate}, 1.5), **more
    )


def record(result, policy=None):
    """Really traces one call."""
    tracing.instrument(policy or {})
    tracing.tool(name="lookup")(lambda: result)()
    assert tracing.flush(60)


def test_it_names_the_origin_the_carrier_and_what_it_searched():
    store_runs([quote(91.8), run := quote(0.0109)])
    outcome = whichspan("find", "0.0109")
    assert outcome.stdout.startswith("0.0109 came from fx_rate in 1 run\n")
    assert "compute_total" in outcome.stdout.partition("Only carried by")[2]
    assert f"/trace/{run.trace_id}?uiFind={run.tools[0].span_id}" in outcome.stdout
    assert (outcome.status, outcome.stderr) == (0, "Searched 2 runs in the local store .whichspan.\n")


def test_json_lists_origins_first():
    store_runs([quote(0.0109), run := quote(0.0109)])
    hits = whichspan("find", "1.09e-2", "--json").json
    assert [hit["role"] for hit in hits] == ["origin", "origin", "carried", "carried"]
    ids = {"trace_id": run.trace_id, "span_id": run.tools[0].span_id}
    assert hits[0].items() >= {**ids, "name": "fx_rate", "path": "result", "value": 0.0109}.items()


def test_each_origin_has_its_link_when_runs_go_to_jaeger():
    write({"whichspan.toml": '[jaeger]\nurl = "https://ana:s3cret@jaeger.example/ui/"'})
    store_runs([quote(0.0109), quote(0.0109)])
    assert whichspan("find", "0.0109").stdout.count("https://jaeger.example/ui/trace/") == 2


def test_a_value_that_no_step_returned_is_said_to_be_so():
    store_runs([quote(91.8)])
    assert "came from no recorded step" in whichspan("find", "EUR").stdout


def test_a_negative_number_is_a_value_and_a_misspelled_option_is_not():
    store_runs([quote(-0.5)])
    assert whichspan("find", "-0.5").status == whichspan("find", "--max", "-0.1").status == 0
    assert whichspan("find", "--jsn").status == whichspan("find", "1", "--jsn").status == 2


@pytest.mark.parametrize(
    "arguments", ["", "1 --min 0", "a --regex --contains", "1 --since yesterdy", "1 --from nowhere"]
)
def test_bad_usage(arguments):
    outcome = whichspan("find", *arguments.split())
    assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)


def test_an_empty_store_a_filter_and_an_absent_value_are_told_apart():
    outcome = whichspan("find", "7", "--json")
    assert (outcome.status, outcome.json, "whichspan demo" in outcome.stderr) == (1, [], True)
    store_runs([quote(91.8, weight=10.0)])
    assert "no runs to search" in whichspan("find", "91.8", "--service", "other").stderr
    outcome = whichspan("find", "7", "--since", "1h")
    assert outcome.status == 1
    assert all(words in outcome.stderr for words in ("No recorded value holds 7", "since 20", "were sampled"))


def test_a_long_list_is_shortened_only_on_screen():
    store_runs([quote(0.0109) for _ in range(205)])
    outcome = whichspan("find", "0.0109")
    assert "200 runs or more" in outcome.stdout
    assert "Stopped early" in outcome.stderr
    assert whichspan("find", "0.0109", "--all").stdout.count("fx_rate  result") == 205
    assert len(whichspan("find", "0.0109", "--json").json) == 410


def test_a_value_past_the_cut_is_found_in_the_whole_copy():
    record({"rows": ["filler"] * 20_000 + [0.0109]})
    outcome = whichspan("find", "0.0109", "--json")
    assert [hit["path"] for hit in outcome.json] == ["result.rows[20000]"]
    assert "cut" not in outcome.stderr


@pytest.mark.parametrize(
    ("value", "path"),
    [
        ("Ana@Example.com", "result.email"),
        ("4111111111111111", "result.note"),
        ("Ana Silva", "result.first_name"),
    ],
)
def test_personal_data_is_found_by_its_real_value(value, path):
    record(
        {"email": "ana@example.com", "first_name": "Ana", "last_name": "Silva", "note": "4111 1111 1111 1111"}
    )
    [hit] = whichspan("find", value, "--json").json
    assert (hit["path"], hit["role"], "#" in hit["value"]) == (path, "origin", True)


@pytest.mark.parametrize(
    ("key", "ours"), [("another-key-0123456789abcdef", "has fingerprint"), ("", "no key here")]
)
def test_the_wrong_key_is_not_taken_for_nothing_found(monkeypatch, key, ours):
    record({"email": "ana@example.com"})
    assert "hash key" not in whichspan("find", "bo@example.com").stderr
    monkeypatch.setenv("WHICHSPAN_HASH_KEY", key)
    outcome = whichspan("find", "ana@example.com")
    assert (outcome.status, "different hash key" in outcome.stderr, ours in outcome.stderr) == (1, True, True)
    assert "No recorded value" not in outcome.stderr


def test_a_tool_that_a_hand_written_loop_ran_untraced_is_named():
    tracing.instrument({})
    messages = [{"role": "user", "content": "Quote it in euros"}]
    with Provider(calls("fx_rate", base="EUR"), says("It is 0.0109."), says("Bye.")) as provider:
        client = provider.openai()
        for follow_up in ("tool", "user", None):
            message = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
            messages.append(message.model_dump(exclude_none=True))
            if follow_up == "tool":
                messages.append(
                    {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "0.0109"}
                )
            else:
                messages.append({"role": "user", "content": "Thanks"})
    assert tracing.flush(60)
    hits = whichspan("find", "0.0109", "--json").json
    assert [(hit["name"], hit["inferred"]) for hit in hits if hit["role"] == "origin"] == [("fx_rate", True)]
