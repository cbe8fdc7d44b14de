"""The inverted exchange rate under each setting, read back through the command line."""

import collections
import json

import pytest

from tests.support.cli import whichspan
from tests.support.otlp import HttpSink
from tests.support.tracing import execute

EURO_RUNS = [3, 6, 9, 12, 15, 18]


def traced():
    return {int(run["labels"]["run"]): run["trace_id"] for run in whichspan("runs", "--all", "--json").json}


def places(value="0.0109"):
    return collections.Counter((hit["role"], hit["name"]) for hit in whichspan("find", value, "--json").json)


def runs_with_the_fault():
    found = {hit["trace_id"] for hit in whichspan("find", "0.0109", "--json").json}
    return sorted(number for number, trace in traced().items() if trace in found)


def test_the_story_fits_one_screen_and_leaves_six_origins_to_find_however_often_it_is_told():
    whichspan("demo")
    told = whichspan("demo")
    assert (told.status, told.stderr) == (0, "")
    assert len(told.stdout.splitlines()) <= 28
    assert max(map(len, told.stdout.splitlines())) <= 100
    assert "6 are wrong" in told.stdout
    assert "6 runs stop at the tool and 0 wrong totals ship" in told.stdout
    assert places() == {("origin", "fx_rate"): 6, ("carried", "compute_total"): 6}
    assert runs_with_the_fault() == EURO_RUNS


def test_why_needs_neither_the_value_nor_a_contract():
    whichspan("demo")
    assert whichspan("why", traced()[3], "--json").json["suspects"][0]["name"] == "fx_rate"
    assert whichspan("why", traced()[4], "--json").json["suspects"] == []


def test_echo_lines_hold_the_value_among_all_the_others():
    lines = [json.loads(line) for line in execute("whichspan", "demo", "--echo").stdout.splitlines()]
    assert len(lines) == 100
    assert [line["step"] for line in lines if line["output"] == 0.0109] == ["fx_rate"] * 6


def test_with_only_the_final_answer_the_total_is_visible_and_its_cause_is_not():
    whichspan("demo", "--detail", "final")
    assert places("13.08") == {("origin", "quote"): 1}
    assert whichspan("find", "0.0109").status == 1


def test_a_redacted_result_is_hidden_in_the_next_tool_too_and_the_cause_narrows_to_two():
    whichspan("demo", "--redact")
    assert whichspan("find", "0.0109").status == 1
    assert "0.0109" not in whichspan("show", traced()[3]).stdout
    suspects = whichspan("why", traced()[3], "--json").json["suspects"]
    assert {suspect["name"] for suspect in suspects} == {"fx_rate", "compute_total"}


@pytest.mark.parametrize(
    ("rate", "runs", "faulty"),
    [("0.25", [0, 4, 8, 12, 16], [12]), ("0.20", [0, 5, 10, 15], [15]), ("0.10", [0, 10], [])],
)
def test_plain_sampling_holds_the_fault_only_by_luck(rate, runs, faulty):
    whichspan("demo", "--method", "every_nth", "--keep", "none", "--rate", rate)
    assert (sorted(traced()), runs_with_the_fault()) == (runs, faulty)


def test_under_a_contract_each_euro_run_stops_at_the_tool():
    outcome = whichspan("demo", "--contract", "--json").json
    assert (outcome["wrong"], list(map(int, outcome["stopped"]))) == ({}, EURO_RUNS)
    assert all("fx_rate returned 0.0109" in message for message in outcome["stopped"].values())
    assert ("carried", "compute_total") not in places()


def test_under_a_contract_at_a_tenth_all_euro_runs_are_traced_whole():
    whichspan("demo", "--contract", "--rate", "0.1")
    assert runs_with_the_fault() == EURO_RUNS
    assert all("plan" in whichspan("show", traced()[number]).stdout for number in EURO_RUNS)


def test_with_no_contract_at_a_tenth_a_euro_run_is_traced_as_unusual():
    whichspan("demo", "--rate", "0.1", "--method", "every_nth")
    assert runs_with_the_fault()
    assert "unusual" in whichspan("show", traced()[3]).stdout


def test_an_endpoint_gets_the_runs_with_and_without_the_contract(monkeypatch):
    with HttpSink() as sink:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url)
        whichspan("demo")
        wrong = [span for span in sink.spans() if span.attributes.get("whichspan.result") == "0.0109"]
    assert collections.Counter("whichspan.violation" in span.attributes for span in wrong) == {
        False: 6,
        True: 6,
    }
    assert len(traced()) == 20


def test_a_bad_option_gets_one_message():
    refused = whichspan("demo", "--rate", "10")
    assert (refused.status, len(refused.stderr.splitlines())) == (2, 1)
