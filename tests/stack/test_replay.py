"""Replaying and promoting a run that only the real Jaeger has."""

import shutil
from pathlib import Path

from tests.replay.projects import EXAMPLES, edit
from tests.support.cli import whichspan_process as whichspan
from tests.support.tracing import execute


def test_an_incident_in_jaeger_is_replayed_and_promoted(jaeger, collector, service, monkeypatch):
    shutil.copy(EXAMPLES / "incident" / "quotes.py", ".")
    Path("whichspan.toml").write_text(
        f'service = "{service}"\n[export]\nendpoint = "{collector.http_endpoint}"'
    )
    assert execute("python", "quotes.py").returncode == 0
    jaeger.wait_for(service, 13 * 5)
    euro, *_ = jaeger.spans(service, {"whichspan.result": "0.0109"})
    monkeypatch.delenv("WHICHSPAN_HASH_KEY")  # a desk does not have the service's key
    there = ("--from", jaeger.url, "--json")

    assert whichspan("replay", euro.trace_id, *there).json["verdict"] == "same"
    assert whichspan("golden", "promote", euro.trace_id, *there).json["incident"]["step"] == "fx_rate"
    assert whichspan("golden").status == 1

    edit('Decimal("0.0109")', 'Decimal("91.8")', "quotes.py")
    replayed = whichspan("replay", euro.trace_id, "fx_rate", *there).json
    assert (replayed["verdict"], replayed["now"]) == ("changed", {"result": 91.8})
    assert whichspan("golden").status == 0
    assert len(jaeger.spans(service)) == 13 * 5
    assert len(Path("sent.txt").read_text().splitlines()) == 13
