import sqlite3
from contextlib import closing

import pytest

import whichspan as tracing
from tests.support.cli import whichspan
from tests.support.runs import answers, asks, assistant, call, make_run, model, step, store_runs, tool, user


def test_a_run_reads_as_a_tree(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    exchange = [user("hi"), asks("lookup", {"id": 7}), answers('{"tier": "gold"}')]
    broken = {"rule": "min", "message": "fx_rate returned 0.0109", "blocked": True}
    run = make_run(
        call(
            "GET /rates",
            {},
            step("price", {}, None, tool("fx_rate", {"base": "EUR"}, 0.0109, violation=broken)),
        ),
        model(exchange, [assistant("Hello")], tokens=(12, 3)),
        tool("notify", error="OSError: down"),
        labels={"version": "v13"},
    )
    store_runs([run, run])
    outcome = whichspan("show", run.trace_id[:6])
    shown = outcome.stdout
    for each in run.steps:
        shown = shown.replace(f"  {each.span_id}", "")
    assert shown.splitlines()[2:] == [
        "labels: version=v13",
        "",
        "quote  run  11 ms",
        "├─ price  step  3.00 ms",
        "│  │ out   null",
        "│  └─ fx_rate  violation  tool  1.00 ms",
        '│       in    base="EUR"',
        "│       out   0.0109",
        "│       broke min (blocked): fx_rate returned 0.0109",
        "├─ lookup  tool  read from the model's messages",
        "│    in    id=7",
        '│    out   {"tier":"gold"}',
        "├─ chat gpt-4o  model  1.00 ms  12 + 3 tokens",
        '│    in    (2 earlier) tool: {"tier":"gold"}',
        '│    out   assistant: "Hello"',
        "└─ notify  error  tool  1.00 ms",
        "     error OSError: down",
    ]
    assert "1 span of other libraries" in outcome.stderr
    assert "GET /rates" in whichspan("show", run.trace_id, "--all").stdout


def test_a_step_is_chosen_by_name_or_id():
    store_runs([run := make_run(tool("a", {}, 1), tool("b", result=None))])
    for chosen in ("b", run.tools[1].span_id[:6]):
        [shown] = whichspan("show", run.trace_id, "--span", chosen, "--json").json["steps"]
        assert (shown["name"], shown["result"], "arguments" in shown) == ("b", None, False)
    outcome = whichspan("show", run.trace_id, "--span", "zz")
    assert (outcome.status, "it has: quote, a, b" in outcome.stderr) == (2, True)


def test_an_unknown_run_is_bad_input():
    outcome = whichspan("show", "abc123")
    assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)


@pytest.fixture
def long_run():
    tracing.instrument({})
    tracing.tool(name="read")(lambda: "word " * 20_000 + "THE-END")()
    assert tracing.flush(60)
    return whichspan("runs", "--json").json[0]["trace_id"]


def test_a_value_that_was_cut_is_printed_whole(long_run):
    assert "--full" in whichspan("show", long_run).stderr
    for options in (["--full"], ["--span", "read"], ["--json"]):
        outcome = whichspan("show", long_run, *options)
        assert "THE-END" in outcome.stdout
        assert "no whole copy" not in outcome.text


def test_it_says_when_no_whole_copy_exists(long_run):
    with closing(sqlite3.connect(".whichspan/store.db")) as database, database:
        database.execute("DELETE FROM wholes")
    assert "no whole copy exists" in whichspan("show", long_run).stdout
    assert whichspan("show", long_run, "--json").json["steps"][0]["cut"] == ["result"]
