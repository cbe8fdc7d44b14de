"""``whichspan init`` and ``whichspan doctor``."""

import socket
import stat
from pathlib import Path

import pytest

import whichspan as product
from tests.support.cli import whichspan
from tests.support.otlp import HttpSink
from tests.support.tracing import write
from whichspan.policy import load_policy
from whichspan.setup import checkup

PROJECT = {
    "quotes/tools.py": "raise SystemExit('never run')\ndef fx_rate(base): ...\ndef lookup(query): ...",
    "quotes/agent.py": "import whichspan\n@whichspan.step(name='planning')\ndef plan(question): ...",
}
LISTED = '[instrument]\ntools = ["quotes.tools:*"]\n'


@pytest.fixture(autouse=True)
def _no_libraries(request, monkeypatch):
    """Importing every installed SDK takes seconds, and one test does."""
    if "installed" not in request.node.name:
        monkeypatch.setattr(checkup, "available", list)


def test_init_writes_a_policy_that_passes_and_a_private_key_that_it_does_not_print(monkeypatch):
    monkeypatch.delenv("WHICHSPAN_HASH_KEY")
    printed = whichspan("init").stdout
    key = Path(".whichspan/hash.key")
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    assert key.read_text().strip() not in printed
    assert load_policy().export.endpoint is None
    assert whichspan("doctor", "--strict").status == 0


def test_init_with_the_stack_points_the_policy_at_it():
    assert whichspan("init", "--compose").status == 0
    assert load_policy().export.endpoint == "http://localhost:4318"
    assert "collector.yaml" in Path("docker-compose.yml").read_text()
    assert Path("collector/collector.yaml").stat().st_mode & stat.S_IROTH


def test_init_overwrites_nothing():
    write({"whichspan.toml": 'service = "mine"', "compose.yaml": "services: {}"})
    refused = whichspan("init", "--compose")
    assert (refused.status, "--compose-dir" in refused.stderr) == (2, True)
    assert whichspan("init", "--compose-dir", "tracing").status == 0
    assert load_policy().service == "mine"
    assert Path("tracing/collector/jaeger.yaml").exists()


def test_doctor_names_each_settings_source_and_what_is_wrapped(monkeypatch):
    write(
        PROJECT | {"whichspan.toml": LISTED + '[sample]\nrate = 0.1\n[[contract]]\ntool = "fx_rate"\nmin = 1'}
    )
    monkeypatch.setenv("OTEL_SERVICE_NAME", "quotes")
    found = whichspan("doctor", "--json", "--strict")
    settings = {each["name"]: (each["value"], each["source"]) for each in found.json["settings"]}
    assert found.status == 0
    assert settings["service"] == ("quotes", "OTEL_SERVICE_NAME")
    assert settings["sample.rate"] == (0.1, "whichspan.toml")
    assert settings["redact.preset"] == ("standard", "default")
    assert {each["name"]: each["contracts"] for each in found.json["wrapped"]} == {
        "planning": 0,
        "fx_rate": 1,
        "lookup": 0,
    }


@pytest.mark.parametrize(
    ("policy", "problem"),
    [
        ('steps = ["quotes.agent:paln"]', "'quotes.agent:paln' matches no function"),
        ('[[contract]]\ntool = "fx_rat"\nmin = 1', "did you mean 'fx_rate'?"),
        (
            '[[contract]]\ntool = "fx_rate"\ncheck = "quotes.tools:gone"',
            "'quotes.tools:gone' matches no function",
        ),
        ('[redact.paths]\nlookup = ["arguments.qurey"]', "did you mean 'query'?"),
        (
            '[redact.paths]\nlookup = ["result.ntoes"]',
            "'result.ntoes' matched nothing in the 1 latest results",
        ),
    ],
)
def test_strict_fails_on_whatever_matches_nothing(policy, problem):
    product.instrument({})
    product.tool(lambda query: {"notes": "late"}, name="lookup")("shop")
    product.uninstrument()
    write(PROJECT | {"whichspan.toml": LISTED + policy})
    assert problem in whichspan("doctor").stdout
    assert (whichspan("doctor").status, whichspan("doctor", "--strict").status) == (0, 1)


def test_doctor_tries_the_endpoint_and_prints_no_credentials(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=tr0ub4dor")
    with HttpSink() as sink:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.url.replace("//", "//user:tr0ub4dor@"))
        reached = whichspan("doctor", "--strict")
    assert (reached.status, "accepts spans" in reached.stdout, "tr0ub4dor" in reached.stdout) == (
        0,
        True,
        False,
    )


@pytest.mark.parametrize("table", ["[export]\nendpoint", "[jaeger]\nurl"])
def test_an_address_that_does_not_answer_is_a_problem(table):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        write({"whichspan.toml": f'{table} = "http://{address}"'})
        found = whichspan("doctor", "--strict", "--json")
    assert found.status == 1
    assert any(check["level"] == "problem" and address in check["text"] for check in found.json["checks"])


def test_doctor_lists_the_adapters_of_installed_libraries():
    assert any("openai" in check["text"] for check in whichspan("doctor", "--json").json["checks"])


def test_doctor_shows_what_the_policy_does_to_a_sample():
    write({"whichspan.toml": '[redact.paths]\nlookup = ["result.notes"]'})
    sample = '{"notes": "late twice", "apiKey": "abc123", "max_tokens": 5}'
    shown = whichspan("doctor", "--sample", sample, "--tool", "lookup").json
    assert (shown["notes"], shown["apiKey"][:10], shown["max_tokens"]) == ("[redacted:path]", "[redacted:", 5)


def test_a_broken_policy_gets_one_message():
    write({"whichspan.toml": "[redcat]"})
    refused = whichspan("doctor")
    assert (refused.status, len(refused.stderr.splitlines())) == (2, 1)
