import time

import pytest

from tests.support.cli import whichspan
from tests.support.runs import make_run, store_runs, tool


@pytest.fixture
def runs():
    made = [
        make_run(name="old", start_ns=time.time_ns() - 3 * 86_400 * 10**9),
        make_run(
            tool("fx_rate", {"base": "EUR"}, 0.01, violation="min"), labels={"version": "v13", "trial": 2}
        ),
        make_run(tool("fx_rate", {"base": "EUR"}, 0.02, violation="min"), conversation="c-17"),
        make_run(tool("notify", {"to": "x"}, error="OSError: down"), service="mail"),
        make_run(tool("fx_rate", {"base": "USD"}, 83.2), result="8,320 INR"),
    ]
    store_runs(made)
    return [run.trace_id for run in made]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", [4, 3, 2, 1, 0]),
        ("-n 2", [4, 3]),
        ("--name ol*", [0]),
        ("--tool fx_rate", [4, 2, 1]),
        ("--status failed", [3, 2, 1]),
        ("--status error", [3]),
        ("--violation min", [2, 1]),
        ("--label version=v13 --label trial=2", [1]),
        ("--conversation c-17", [2]),
        ("--service mail", [3]),
        ("--until 2d", [0]),
        ("--since 2d --status ok", [4]),
    ],
)
def test_filters(runs, options, expected):
    listed = whichspan("runs", "--json", *options.split()).json
    assert [run["trace_id"] for run in listed] == [runs[number] for number in expected]


def test_each_row_says_how_the_run_ended(runs):
    rows = whichspan("runs").stdout.splitlines()[1:]
    assert [row.split()[0] for row in rows] == [trace[:12] for trace in reversed(runs)]
    assert '"8,320 INR"' in rows[0]
    assert "notify: OSError: down" in rows[1]
    assert "fx_rate: result = 0.02 broke min" in rows[2]


def test_failures_are_grouped_by_their_input(runs):
    groups = whichspan("runs", "--group", "--json").json
    assert [(group["name"], group["arguments"], group["trace_ids"]) for group in groups] == [
        ("fx_rate", {"base": "EUR"}, [runs[2], runs[1]]),
        ("notify", {"to": "x"}, [runs[3]]),
    ]


def test_it_says_when_there_are_more():
    store_runs([make_run() for _ in range(21)])
    outcome = whichspan("runs", "--json")
    assert (len(outcome.json), "--all" in outcome.stderr) == (20, True)
    outcome = whichspan("runs", "--json", "--all")
    assert (len(outcome.json), "--all" in outcome.stderr) == (21, False)


def test_no_match_and_bad_usage(runs):
    outcome = whichspan("runs", "--name", "none", "--json")
    assert (outcome.status, outcome.json) == (1, [])
    assert whichspan("runs", "--label", "version").status == whichspan("runs", "--status", "red").status == 2
