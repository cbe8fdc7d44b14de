"""Reading from the real Jaeger, and exporting to it."""

import base64
import threading
import urllib.error
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.cli import whichspan
from tests.support.runs import answers, asks, assistant, make_run, model, store_runs, tool, user
from whichspan.runs.jaeger import PAGE

from .programs import Jaeger
from .servers import eventually, fetch

LOGIN = "Basic " + base64.b64encode(b"ana:s3cret").decode()


@contextmanager
def behind_a_login(jaeger, removed=()):
    """A proxy for Jaeger. ``removed`` are the routes that a later Jaeger no longer has."""

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = (404 if self.headers["authorization"] == LOGIN else 401), b""
            if status == 404 and not self.path.startswith(removed):
                try:
                    status, body = 200, fetch(jaeger.url + self.path)
                except urllib.error.HTTPError as error:
                    status, body = error.code, error.read()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://ana:s3cret@127.0.0.1:{server.server_port}"
        server.shutdown()


def quote(service, number):
    rate = 0.0109 if number % 3 == 0 else 91.8
    return make_run(
        tool("fx_rate", {"base": "EUR"}, rate, violation="min" if number % 6 == 0 else None),
        model(
            [user("Zürich"), asks("fee", {}), answers(f'{{"rate": {rate}}}')],
            [assistant("ok")],
            tokens=(9, 1),
        ),
        tool("notify", {"rate": rate}, error="OSError: down" if number == 1 else None),
        labels={"n": number, "euro": rate < 1, "share": number / 8},
        conversation=f"c-{number}",
        service=service,
    )


def answers_from(service, trace, *source):
    commands = (["runs", "--all"], ["runs", "--group"], ["find", "0.0109"], ["find", "Zürich"])
    found = [whichspan(*command, "--service", service, "--json", *source).json for command in commands]
    found.append([whichspan("show", trace, "--json", *source).json])
    return [[{**entry, "link": None} for entry in answer] for answer in found]


@pytest.mark.parametrize("removed", [(), ("/api/services", "/api/traces?")], ids=["older API", "version 3"])
def test_jaeger_gives_the_store_s_answers_past_its_result_limit(collector, jaeger, service, removed):
    runs = [quote(service, number) for number in range(2 * PAGE + 30)]
    store_runs(runs)
    for _ in range(2):  # as when a batch is delivered again
        assert whichspan("export", "--to", collector.http_endpoint).status == 0
    eventually(lambda: len({span.span_id for span in jaeger.spans(service)}) == 4 * len(runs), "all spans")
    expected = answers_from(service, runs[0].trace_id)
    assert len(expected[0]) == len(runs)
    with behind_a_login(jaeger, removed) as url:
        assert answers_from(service, runs[0].trace_id, "--from", url) == expected
        assert whichspan("show", runs[7].trace_id[:10], "--from", url).status == 0
        assert whichspan("show", "f" * 32, "--from", url).status == 2
        refused = whichspan("runs", "--from", url.replace("s3cret", "wrong"))
    assert (refused.status, "valid login" in refused.stderr) == (2, True)


def test_a_base_path(tmp_path, service):
    store_runs([run := quote(service, 0)])
    with Jaeger(tmp_path / "jaeger", base_path="/tracing") as jaeger:
        assert whichspan("runs", "--from", jaeger.url).status == 1
        assert whichspan("export", "--to", f"http://{jaeger.otlp_address}", "--protocol", "grpc").status == 0
        jaeger.wait_for(service, 4)
        shown = whichspan("find", "0.0109", "--from", jaeger.url, "--since", "1h").stdout
        assert f"{jaeger.url}/trace/{run.trace_id}?uiFind={run.tools[0].span_id}" in shown
        assert whichspan("runs", "--from", jaeger.url.removesuffix("/tracing")).status == 2


def test_the_exported_file_is_otlp_that_the_collector_and_jaeger_accept(collector, jaeger, service):
    store_runs([quote(service, number) for number in range(2)])
    whichspan("export", "--to", "runs.jsonl")
    for line in Path("runs.jsonl").read_bytes().splitlines():
        fetch(f"{collector.http_endpoint}/v1/traces", line, {"content-type": "application/json"})
    results = [span.tags.get("gen_ai.tool.call.result") for span in jaeger.wait_for(service, 8)]
    assert sorted(filter(None, results)) == ["0.0109", "91.8"]


@pytest.mark.parametrize(
    "file", ["traces-agentevals/helm.json", "traces-agent-prism/smol_deep_research_agent.json"]
)
def test_other_tracers_files_arrive_with_their_tools(data, own_collector, own_jaeger, file):
    sent = whichspan("export", "--from", data / file, "--to", own_collector.http_endpoint, "--json").json

    def arrived():
        runs = whichspan("runs", "--from", own_jaeger.url, "--json").json
        return runs if sum(run["spans"] for run in runs) == sent["spans"] else None

    [run] = eventually(arrived, "all spans")
    tools = [
        [
            step["name"]
            for step in whichspan("show", run["trace_id"], "--from", where, "--json").json["steps"]
            if step["kind"] == "tool"
        ]
        for where in (own_jaeger.url, data / file)
    ]
    assert tools[0] == tools[1] != []
