"""Against a stand-in, for what one real Jaeger cannot show: other versions, storages and proxies."""

import base64
import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.cli import whichspan
from tests.support.otlp import free_port
from tests.support.runs import make_run, tool
from tests.support.tracing import write
from whichspan.policy import load_policy
from whichspan.runs import jaeger as reading
from whichspan.runs.formats import otlp_json
from whichspan.runs.sources import open_source


class NewJaeger(ThreadingHTTPServer):
    """Has only the version 3 API."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs = [make_run(tool("fx_rate", {}, 0.0109))]
        self.choose = lambda runs, limit: runs[-limit:]
        self.intercept = lambda request, query: None
        self.logins = []

    def answer(self, path, query):
        if path == "/api/v3/services":
            return 200, json.dumps({"services": sorted({run.service for run in self.runs})}).encode()
        if not path.startswith("/api/v3/traces"):
            return 200, b"<html>the UI answers every other path</html>"
        if path == "/api/v3/traces":
            first, last = (datetime.fromisoformat(query[f"query.start_time_{end}"]) for end in ("min", "max"))
            runs = [
                run
                for run in self.runs
                if run.service == query["query.service_name"]
                and round(first.timestamp() * 1e6) <= run.start_ns // 1000 < round(last.timestamp() * 1e6)
            ]
            runs = self.choose(runs, int(query["query.search_depth"]))
        else:
            runs = [run for run in self.runs if path.endswith(run.trace_id)]
        chunks = b"\n".join(b'{"result": %s}' % otlp_json.write(run.spans) for run in runs)
        return (200, chunks) if runs else (404, b'{"error": {"httpCode": 404}}')


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        self.server.logins.append(self.headers["authorization"])
        status, body = self.server.intercept(self, query) or self.server.answer(url.path, query)
        self.send_response(status)
        self.send_header("location", "/login?state=1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with NewJaeger() as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.mark.parametrize(
    "choose",
    [
        lambda runs, limit: runs[-limit:],
        lambda runs, limit: runs[:limit],
        lambda runs, limit: sorted(runs, key=lambda run: run.trace_id)[:limit],
        lambda runs, limit: runs[-3:],
    ],
    ids=["newest", "oldest", "any", "a lower limit of its own"],
)
def test_no_run_is_lost_at_the_result_limit(server, monkeypatch, choose):
    monkeypatch.setattr(reading, "PAGE", 10)
    server.runs = [make_run(service=f"service-{number % 2}") for number in range(70)]
    server.choose = choose
    read = open_source(server.url, load_policy()).runs()
    assert [run.trace_id for run in read] == [run.trace_id for run in reversed(server.runs)]


def test_more_runs_in_one_microsecond_than_an_answer_holds(server, monkeypatch):
    monkeypatch.setattr(reading, "PAGE", 5)
    server.runs = [make_run(start_ns=server.runs[0].start_ns) for _ in range(30)]
    assert open_source(server.url, load_policy()).count() == 30


def test_a_run_is_found_by_id_by_prefix_and_from_a_copied_address(server):
    trace = server.runs[0].trace_id
    for given, where in ((trace, server.url), (trace[:5], f"{server.url}/search?service=quotes")):
        assert (
            whichspan("show", given, "--from", where, "--json").json["link"] == f"{server.url}/trace/{trace}"
        )
    assert whichspan("show", "0" * 31 + "1", "--from", server.url).status == 2


def test_a_storage_that_cannot_search_all_time_is_asked_for_recent_days(server):
    server.intercept = lambda _, query: (
        query.get("query.start_time_min", "").startswith("1970") and (500, b"too long")
    )
    outcome = whichspan("find", "0.0109", "--from", server.url)
    assert outcome.status == 0
    assert "only the last 30 days" in outcome.stderr


def test_an_unknown_service_is_answered_with_the_known_ones(server):
    outcome = whichspan("runs", "--from", server.url, "--service", "quote")
    assert (outcome.status, "it has: quotes" in outcome.stderr) == (1, True)


def test_a_password_in_the_address_is_sent_and_never_printed(server):
    outcome = whichspan("find", "0.0109", "--from", server.url.replace("//", "//ana:s3cr%40t@"))
    assert set(server.logins) == {"Basic " + base64.b64encode(b"ana:s3cr@t").decode()}
    assert (outcome.status, "s3cr" in outcome.text) == (0, False)


def test_the_policy_s_login_goes_only_to_the_policy_s_jaeger(server, monkeypatch):
    policy = '[jaeger]\nurl = "{}"\nheaders = {{ Authorization = "Bearer ${{TOKEN}}" }}'
    write({"whichspan.toml": policy.format(server.url)})
    assert "TOKEN" in whichspan("runs", "--from", "jaeger").stderr
    monkeypatch.setenv("TOKEN", "t0ken\n")
    whichspan("runs", "--from", "jaeger")
    assert set(server.logins) == {"Bearer t0ken"}
    server.logins.clear()
    write({"whichspan.toml": policy.format("https://jaeger.example")})
    whichspan("runs", "--from", server.url)
    assert set(server.logins) == {None}


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, b""), "wants a valid login"),
        ((302, b""), "redirects to /login;"),
        ((200, b"<html>Sign in</html>"), "does not answer as Jaeger does"),
        ((404, b""), "does not answer as Jaeger does"),
        ((503, b"storage is down"), "HTTP 503: storage is down"),
    ],
)
def test_a_bad_answer_gets_one_message(server, answer, message):
    server.intercept = lambda *_: answer
    outcome = whichspan("runs", "--from", server.url)
    assert (outcome.status, outcome.stderr.count("\n")) == (2, 1)
    assert message in outcome.stderr


def test_a_search_that_fails_half_way_is_not_taken_for_an_empty_one(server):
    server.intercept = lambda _, query: query and (200, b'{"error": {"message": "shard lost"}}')
    outcome = whichspan("find", "1", "--from", server.url)
    assert (outcome.status, "shard lost" in outcome.stderr) == (2, True)


def test_an_unreachable_jaeger_gets_one_message():
    outcome = whichspan("find", "1", "--from", f"http://ana:s3cret@127.0.0.1:{free_port()}")
    assert (outcome.status, outcome.stdout, "s3cret" in outcome.stderr) == (2, "", False)
    assert "cannot reach Jaeger" in outcome.stderr
