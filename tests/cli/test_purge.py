import time
from pathlib import Path

import pytest

import whichspan as tracing
from tests.support.cli import whichspan
from tests.support.runs import call, make_run, store_runs, tool
from whichspan.runs.formats import otlp_protobuf
from whichspan.store.batches import Batch
from whichspan.store.store import Store


def left():
    return {run["name"] for run in whichspan("runs", "--json").json}


def on_disk():
    return b"".join(file.read_bytes() for file in Path(".whichspan").iterdir())


@pytest.fixture
def runs():
    made = [
        make_run(name="old", start_ns=time.time_ns() - 10 * 86_400 * 10**9),
        make_run(tool("lookup", {"id": "CUST-77"}), name="argument", conversation="c-17"),
        make_run(call("GET", {"url.full": "https://shop.example/CUST-77"}), name="url", conversation="c-170"),
        make_run(name="label", labels={"customer": "CUST-77"}),
        make_run(tool("lookup", {"id": "CUST-777"}), name="other"),
    ]
    store_runs(made)
    return made


@pytest.mark.parametrize(
    ("options", "erased"),
    [
        ("--value CUST-77", {"argument", "url", "label"}),
        ("--conversation c-17", {"argument"}),
        ("--before 7d", {"old"}),
        ("--value CUST-77 --conversation c-170", {"url"}),
        ("--all", {"old", "argument", "url", "label", "other"}),
    ],
)
def test_it_erases_what_matches_and_no_more(runs, options, erased):
    before = left()
    assert whichspan("purge", "--yes", *options.split()).status == 0
    assert before - left() == erased


def test_no_file_holds_a_byte_of_an_erased_run(runs):
    left()
    assert on_disk().count(b"CUST-777") == 2  # in the store and in its index
    assert whichspan("purge", runs[4].trace_id[:8], "-y", "--json").json["trace_ids"] == [runs[4].trace_id]
    assert b"CUST-777" not in on_disk()


@pytest.mark.parametrize(
    ("answer", "status", "remaining"), [("y\n", 0, 4), ("n\n", 1, 5), ("\n", 1, 5), ("", 2, 5)]
)
def test_it_asks_first(runs, answer, status, remaining):
    outcome = whichspan("purge", "--before", "7d", input=answer)
    assert "Erase 1 run" in outcome.stderr
    assert (outcome.status, len(left())) == (status, remaining)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 2),
        (["--conversation", ""], 2),
        (["--value", ""], 2),
        (["--value", "absent"], 1),
        (["--all", "--dry-run"], 0),
    ],
)
def test_nothing_is_erased_by_accident(runs, options, status):
    assert whichspan("purge", "--yes", *options).status == status
    assert len(left()) == 5


def test_a_person_is_erased_by_the_real_value_even_from_a_whole_copy(monkeypatch):
    tracing.instrument({})
    tracing.tool(name="ana")(lambda: ["row"] * 30_000 + ["ana@example.com"])()
    tracing.tool(name="bo")(lambda: "bo@example.com")()
    assert tracing.flush(60)
    with monkeypatch.context() as patch:
        patch.setenv("WHICHSPAN_HASH_KEY", "another-key-0123456789abcdef")
        assert "different hash key" in whichspan("purge", "--value", "ana@example.com", "-y").stderr
    assert whichspan("purge", "--value", "ana@example.com", "-y").status == 0
    assert left() == {"bo"}


def test_spans_that_still_wait_for_an_endpoint_are_erased_too():
    run = make_run(tool("lookup", {"id": "CUST-77"}))
    with Store(Path(".whichspan")) as store:
        store.waiting.add("an endpoint", [Batch(otlp_protobuf.write(run.spans), 2)])
    assert whichspan("purge", "--value", "CUST-77", "-y").status == 0
    assert b"CUST-77" not in on_disk()
