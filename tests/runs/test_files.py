import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support.cli import whichspan
from tests.support.runs import make_run, tool, write_runs
from tests.support.tracing import execute, write
from whichspan.errors import InputError
from whichspan.runs import files
from whichspan.runs.files import read_files
from whichspan.runs.formats import otlp_json

SAMPLES = Path(__file__).parent / "samples"


def calls(path):
    return [
        (each.name, each.arguments, each.result)
        for run in read_files(Path(path)).runs()
        for each in run.tools
    ]


def saved(content, name="traces.json"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


THE_CALL = [("fx_rate", {"base": "EUR", "city": "Zürich"}, 0.0109)]
RUN = make_run(tool(*THE_CALL[0]))
OTLP = otlp_json.write(RUN.spans).decode()


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
@pytest.mark.parametrize(
    "change",
    [
        bytes,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: b"\n\n" + data.rstrip(),
    ],
    ids=["as it is", "from Windows", "with stray blank lines"],
)
def test_each_format_gives_the_same_call(sample, change):
    assert calls(saved(change(sample.read_bytes()))) == THE_CALL


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(json.loads(OTLP), indent=2) * 2,
        f"[{OTLP},\n{OTLP}]",
        f'{{"result": {OTLP}}}',
        OTLP.replace(RUN.trace_id, base64.b64encode(bytes.fromhex(RUN.trace_id)).decode()),
        OTLP.replace(RUN.trace_id, RUN.trace_id.upper(), 1),
        OTLP.replace('"quotes"', '"half \\ud83d a pair"'),
    ],
    ids=["as jq prints it", "a list", "Jaeger's version 3", "base64 ids", "upper case", "a lone surrogate"],
)
def test_the_forms_of_otlp(text):
    assert calls(saved(text)) == THE_CALL
    assert whichspan("show", RUN.trace_id, "--from", "traces.json", "--json").json["spans"] == 2


def test_a_folder_joins_its_files_and_says_what_it_skipped(tmp_path):
    (tmp_path / "old").mkdir()
    saved(otlp_json.write(RUN.spans[:1]))
    saved(gzip.compress(otlp_json.write(RUN.spans[1:])), "old/rest.jsonl.gz")
    saved('{\n"name": "a package"\n}', "package.json")
    saved(b"\0\5", "._traces.json")
    source = read_files(tmp_path)
    assert [len(run.spans) for run in source.runs()] == [2]
    assert source.notes == ["No traces in package.json."]


def test_standard_input():
    assert whichspan("find", "0.0109", "--from", "-", "--json", input=OTLP).json[0]["name"] == "fx_rate"


def test_the_echo_of_a_real_run_reads_as_the_store_does():
    write(
        {
            "app.py": """
                import logging, whichspan
                whichspan.instrument()

                @whichspan.tool(contract=whichspan.Contract(min=1))
                def fx_rate(base):
                    logging.warning("asked for {%s}", base)
                    return 0.0109

                @whichspan.step
                def fail():
                    raise KeyError("no rate")

                with whichspan.run("quote", labels={"version": "v13"}):
                    for attempt in (fail, lambda: fx_rate("EUR")):
                        try:
                            attempt()
                        except Exception:
                            pass
            """
        }
    )
    saved(execute("python", "app.py", WHICHSPAN_ECHO="1").stderr, "app.log")
    [stored], [echoed] = (
        whichspan("runs", "--json").json,
        whichspan("runs", "--json", "--from", "app.log").json,
    )
    for key in ("trace_id", "name", "status", "labels", "violations", "spans"):
        assert echoed[key] == stored[key]
    assert (
        whichspan("find", "0.0109", "--json", "--from", "app.log").json
        == whichspan("find", "0.0109", "--json").json
    )
    assert "KeyError" in whichspan("show", stored["trace_id"], "--from", "app.log").stdout


def test_a_torn_echo_line_is_owned_up_to():
    source = read_files(Path(saved((SAMPLES / "echo.log").read_text() + '{"step": "summar\n')))
    assert "1 broken echo line" in source.notes[0]


def test_transcripts_have_labels_lasting_ids_and_no_times():
    saved((SAMPLES / "transcripts.jsonl").read_text() * 2)
    runs = list(read_files(Path("traces.json")).runs())
    assert len({run.trace_id for run in runs}) == 2
    assert [run.trace_id for run in read_files(Path("traces.json")).runs()] == [run.trace_id for run in runs]
    assert (runs[0].labels, runs[0].timed, runs[0].root.result) == (
        {"task": 7, "reward": 0.5},
        False,
        "It is 0.0109.",
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "traces.json: is empty"),
        (f"{OTLP}\n{OTLP[:90]}", "line 2"),
        (f"{OTLP}\nsome words\n{OTLP}", "line 2, column 1: is not valid JSON"),
        (f'{OTLP}\n{{"name": 1}}', "line 2: is not OTLP JSON"),
        ('{\n "resourceSpans": [\n  {,}\n ]\n}', "line 3, column 4: is not valid JSON"),
        ('{\n "resourceSpans": [\n', "line 2: the JSON stops short"),
        (OTLP.replace('"spanId"', '"id"'), "missing required field `spanId` - at `$.resourceSpans[0]"),
        (OTLP.replace(RUN.trace_id, "nonsense"), "'nonsense' is not a trace id"),
        ('{"messages": [{"role": "user"}, 7]}', "messages[1] should be an object"),
        (json.dumps({"messages": [{"role": "user"}] * 2001}), "2,000 messages at most"),
        ("[" * 100_000, "nested too deeply"),
        ("a,b\n1,2\n", "line 1: is not OTLP JSON"),
        (OTLP.encode("utf-16"), "line 1: is not UTF-8"),
    ],
    ids=range(13),
)
def test_a_bad_file_gets_a_message_that_names_the_place(content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        calls(saved(content))


def test_a_gzip_file_that_was_cut_off_is_refused():
    with pytest.raises(InputError, match="not a whole gzip file"):
        calls(saved(gzip.compress(OTLP.encode())[:-20], "traces.json.gz"))


@pytest.mark.parametrize(
    ("limit", "text", "message"),
    [
        ("MAX_DOCUMENT_BYTES", OTLP, "split it"),
        ("MAX_DOCUMENT_BYTES", json.dumps(json.loads(OTLP), indent=1), "split it"),
        ("MAX_TOTAL_BYTES", OTLP, "fewer or smaller files"),
    ],
    ids=range(3),
)
def test_limits_apply_to_what_a_file_unpacks_to(monkeypatch, limit, text, message):
    monkeypatch.setattr(files, limit, len(OTLP) - 1)
    with pytest.raises(InputError, match=message):
        calls(saved(gzip.compress(text.encode()), "traces.json.gz"))


def test_what_is_written_is_read_back_unchanged(tmp_path):
    run = make_run(
        tool("fx_rate", error="OSError: down"), labels={"n": 3, "share": 0.5, "on": False, "all": ["a"]}
    )
    [read] = read_files(write_runs(tmp_path / "out.jsonl", [run])).runs()
    assert read.spans == run.spans


@pytest.mark.parametrize(
    ("file", "runs", "tools"),
    [
        ("traces-agentevals/helm.json", 1, {"helm_list_releases"}),
        ("traces-agentevals/k8s.json", 1, set()),
        ("traces-agentevals/tempo_export_with_batches.json", 1, {"helm_list_releases"}),
        ("traces-agent-prism/smol_deep_research_agent.json", 1, {"web_search"}),
        ("traces-agent-prism/rag_earnings_agent.json", 1, set()),
        ("format-examples", 3, {"list_dashboards", "search_traces"}),
    ],
)
def test_public_traces_open_with_their_tools(data, file, runs, tools):
    read = list(read_files(data / file).runs())
    assert len(read) == runs
    assert {each.name for run in read for each in run.tools if len(each.values()) == 2} >= tools
    assert any(each.values() for run in read for each in run.steps)
    for run in read:
        for options in ([], ["--full", "--all"], ["--json"]):
            assert whichspan("show", run.trace_id, "--from", data / file, *options).status == 0


def test_all_tool_calls_of_the_public_transcripts_are_read(data):
    assert len(calls(data / "tau-bench" / "gpt-4o-airline.json")) == 1164


def test_an_unknown_role_is_owned_up_to():
    saved(
        (SAMPLES / "transcripts.jsonl").read_text().replace('"tool"', '"Tool"').replace('"user"', '"critic"')
    )
    assert calls("traces.json") == THE_CALL
    assert "'critic'" in read_files(Path("traces.json")).notes[0]
