"""200 real agent runs reach the store and Jaeger alike."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass

import pytest

from tests.support import tau
from tests.support.cli import whichspan
from whichspan import flush, instrument
from whichspan.policy import load_policy
from whichspan.runs.query import Query
from whichspan.runs.sources import open_source
from whichspan.values import paths
from whichspan.values.canonical import canonical_text

from .programs import PROJECT, Collector, Jaeger
from .servers import eventually

pytestmark = pytest.mark.timeout(900)

SPANS = 200 + 1164 + 2454  # runs, tool calls, model calls

# The customers are invented. With their details left in, each value can be compared with its recording.
POLICY = """
service = "airline"
redact.preset = "secrets"
export.local = true
"""


@dataclass
class Played:
    recordings: list
    jaeger: Jaeger
    store: str


def find(value, source):
    found = whichspan("find", value, "--from", source, "--json").json
    return [
        {key: match[key] for key in ("trace_id", "span_id", "name", "path", "value", "role")}
        for match in found
    ]


@pytest.fixture(scope="module")
def played(tmp_path_factory, data):
    folder = tmp_path_factory.mktemp("tau")
    (folder / "whichspan.toml").write_text(POLICY)
    with Jaeger(folder / "jaeger") as jaeger, Collector(folder / "collector", jaeger) as collector:
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(PROJECT),
            "WHICHSPAN_STRICT": "1",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_endpoint,
        }
        command = [sys.executable, "-m", "tests.support.tau", data]
        subprocess.run(command, cwd=folder, env=environment, check=True)
        eventually(lambda: collector.count("exporter_sent_spans") >= SPANS, "every span to be stored")
        yield Played(tau.load(data), jaeger, str(folder / ".whichspan"))


@pytest.mark.parametrize("where", ["store", "jaeger"])
def test_every_tool_call_arrives_with_its_values(played, where):
    source = open_source(played.store if where == "store" else played.jaeger.url, load_policy({}))
    runs = list(source.runs(Query()))

    arrived = {
        run.conversation: [(step.name, step.arguments, step.result) for step in run.tools] for run in runs
    }

    assert arrived == {tau.conversation(each): tau.tool_calls(each) for each in played.recordings}
    assert sum(map(len, arrived.values())) == 1164
    assert sum(len(run.steps) for run in runs) == SPANS


def test_every_tag_in_jaeger_is_the_value_at_its_path(played):
    tools = [span for span in played.jaeger.spans("airline") if span.name.startswith("execute_tool")]
    nested = 0
    for span in tools:
        for root in "result", "arguments":
            leaves = dict(paths.leaves(root, json.loads(span.tags[f"gen_ai.tool.call.{root}"])))
            for key, text in span.tags.items():
                if key.startswith((f"whichspan.{root}.", f"whichspan.{root}[")):
                    assert text == canonical_text(leaves[key.removeprefix("whichspan.")]), key
                    nested += "[" in key
    assert len(tools) == 1164
    assert nested > 5000


@pytest.mark.parametrize(
    "value", ["HAT069", "mia_li_3668", "121", "1.21e2", "2024-05-20", "gift_card_7091239"]
)
def test_find_answers_the_same_from_both(played, value):
    from_the_store = find(value, played.store)

    assert from_the_store
    assert find(value, played.jaeger.url) == from_the_store


def test_by_default_jaeger_holds_no_e_mail_address_and_find_still_takes_one(data, collector, jaeger, service):
    recordings = tau.load(data)[:20]
    addresses = set(re.findall(r"[\w.]+@example\.com", json.dumps([each["traj"] for each in recordings])))
    instrument({"service": service, "export": {"endpoint": collector.http_endpoint, "local": True}})

    tau.play(recordings)

    assert flush(timeout=120)
    turns = sum(message["role"] in ("assistant", "tool") for each in recordings for message in each["traj"])
    stored = repr(jaeger.wait_for(service, len(recordings) + turns))
    assert len(addresses) > 5
    assert [address for address in addresses if address in stored] == []
    found = find("mia.li3818@example.com", jaeger.url)
    assert (found[0]["name"], found[0]["path"]) == ("get_user_details", "result.email")
    assert found == find("mia.li3818@example.com", ".whichspan")
