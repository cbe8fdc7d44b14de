import json
import stat
from pathlib import Path

import pytest

import whichspan as tracing
from tests.support.cli import whichspan
from tests.support.otlp import GrpcSink, HttpSink, free_port
from tests.support.runs import make_run, step, store_runs, tool, write_runs
from tests.support.tracing import write


@pytest.fixture
def runs():
    made = [make_run(tool("fx_rate", {"base": "EUR"}, 0.0109), labels={"n": number}) for number in range(3)]
    store_runs(made)
    return made


@pytest.mark.parametrize("file", ["out.jsonl", "out.jsonl.gz"])
def test_a_file_gives_the_same_answers_as_the_store(runs, file):
    assert whichspan("export", "--to", file).stdout == f"Wrote 3 runs (6 spans) to {file}\n"
    assert stat.S_IMODE(Path(file).stat().st_mode) == 0o600
    for command in (["runs"], ["find", "0.0109"], ["show", runs[0].trace_id]):
        assert whichspan(*command, "--json", "--from", file).json == whichspan(*command, "--json").json


def test_runs_are_chosen_by_id_or_filter(runs):
    for choice in ([runs[1].trace_id[:8]], ["--label", "n=1"]):
        [line] = whichspan("export", "--to", "-", *choice).stdout.splitlines()
        assert runs[1].trace_id in line


def test_an_earlier_file_survives_an_export_that_fails_or_is_empty(runs):
    write({"out.jsonl": "earlier", "broken.json": "{"})
    assert whichspan("export", "--to", "out.jsonl", "--name", "none").status == 1
    assert whichspan("export", "--to", "out.jsonl", "--from", "broken.json").status == 2
    assert sorted(file.name for file in Path().iterdir()) == [".whichspan", "broken.json", "out.jsonl"]
    assert Path("out.jsonl").read_text() == "earlier"


@pytest.mark.parametrize(
    "arguments", ["--to .whichspan/store.db", "--to in.jsonl --from in.jsonl", "--to .", "--to no/x"]
)
def test_a_bad_target_is_refused(runs, arguments):
    write_runs(Path("in.jsonl"), runs)
    assert whichspan("export", *arguments.split()).status == 2
    assert len(whichspan("runs", "--json").json) == 3


def test_other_tracers_runs_are_redacted_by_the_policy():
    write({"whichspan.toml": '[redact.paths]\nscore = ["result.grade"]'})
    tags = {"whichspan.result.grade": "B-"}
    run = make_run(
        tool("greet", {}, "Hello Wilhelmina"),
        tool(
            "login", {"password": "hunter2-hunter2"}, {"email": "ana@example.com", "first_name": "Wilhelmina"}
        ),
        step(
            "score", {}, {"grade": "B-"}, attributes=tags, violation={"rule": "one_of", "message": "got B-"}
        ),
        error="Denied: hunter2-hunter2 is wrong",
    )
    write_runs(Path("in.jsonl"), [run])
    exported = whichspan("export", "--from", "in.jsonl", "--to", "-").stdout
    assert [text for text in ("hunter2", "ana@example.com", "Wilhelmina", "B-") if text in exported] == []
    hits = whichspan("find", "ana@example.com", "--from", "-", "--json", input=exported).json
    assert [hit["name"] for hit in hits] == ["login"]
    [listed] = whichspan("runs", "--from", "-", "--json", input=exported).json
    assert listed["violations"] == [{"name": "score", "rule": "one_of", "path": "result"}]


def test_a_long_value_is_whole_in_a_file_and_cut_for_an_endpoint():
    tracing.instrument({})
    tracing.tool(name="read")(lambda: ["row"] * 30_000 + ["THE-END"])()
    assert tracing.flush(60)
    assert "THE-END" in whichspan("export", "--to", "-").stdout
    with HttpSink() as sink:
        whichspan("export", "--to", sink.url)
        [span] = sink.spans()
    assert json.loads(span.attributes["gen_ai.tool.call.result"])[-1].startswith("[cut:")
    assert span.attributes["whichspan.cut"] == "gen_ai.tool.call.result"


@pytest.mark.parametrize(("make_sink", "protocol"), [(HttpSink, "http/protobuf"), (GrpcSink, "grpc")])
def test_runs_are_sent_to_an_endpoint(runs, make_sink, protocol):
    with make_sink() as sink:
        outcome = whichspan("export", "--to", sink.url, "--protocol", protocol, "--json")
        assert {span.span_id for span in sink.spans()} == {span.span_id for run in runs for span in run.spans}
    assert (outcome.json["runs"], outcome.json["spans"]) == (3, 6)


def test_an_unreachable_endpoint_gets_one_message(runs):
    outcome = whichspan("export", "--to", f"http://127.0.0.1:{free_port()}")
    assert (outcome.status, outcome.stdout, outcome.stderr.count("\n")) == (2, "", 1)
