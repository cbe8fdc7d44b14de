"""What enters the Collector reaches Jaeger, and stays there."""

import time

import pytest
from opentelemetry.trace import Status, StatusCode

from .programs import Collector, Jaeger
from .sending import sdk_tracer, send
from .servers import eventually

CUT = "[cut by the Collector]"


def numbered(count):
    return {f"span {number}": {} for number in range(count)}


def names(spans):
    return sorted(span.name for span in spans)


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_otlp_reaches_jaeger(collector, jaeger, service, protocol):
    send(collector, service, numbered(3), protocol)

    assert names(jaeger.wait_for(service, 3)) == sorted(numbered(3))


def test_a_jaeger_client_service_reaches_jaeger(collector, jaeger, service):
    from jaeger_client import Config

    agent = {"reporting_host": "127.0.0.1", "reporting_port": collector.jaeger_ports["thrift_compact"]}
    settings = {"sampler": {"type": "const", "param": 1}, "local_agent": agent}
    tracer = Config(settings, service_name=service).new_tracer()

    tracer.start_span("legacy", tags={"order": "A-17"}).finish()

    [span] = jaeger.wait_for(service, 1)
    tracer.close()
    assert (span.name, span.tags["order"]) == ("legacy", "A-17")


def test_values_too_long_for_badger_are_cut_and_the_span_is_kept(collector, jaeger, service):
    long = "é" * 100_000
    attributes = {"prompt": long, "embedding": [0.123456789] * 10_000, "tokens": 7, "last": True}
    with sdk_tracer(collector, service) as tracer:
        span = tracer.start_span("another library's", attributes=attributes)
        span.add_event("exception", {"exception.stacktrace": long})
        span.set_status(Status(StatusCode.ERROR, long))
        span.end()
        tracer.start_span(long).end()

    span, long_named = sorted(jaeger.wait_for(service, 2), key=lambda span: len(span.name))

    for text in (
        span.tags["prompt"],
        span.tags["otel.status_description"],
        span.logs[0]["exception.stacktrace"],
    ):
        assert text.endswith(CUT)
        assert set(text.removesuffix(CUT)) == {"é"}
    assert span.tags["embedding"].startswith("[0.123456789,")
    assert span.tags["embedding"].endswith(CUT)
    assert span.tags["tokens"] == 7
    assert span.tags["last"] is True
    assert long_named.name == "é" * 2000


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_a_request_of_16_megabytes_is_taken(collector, jaeger, service, protocol):
    send(collector, service, {name: {"text": "x" * 32_000} for name in numbered(500)}, protocol)

    assert len(jaeger.wait_for(service, 500)) == 500


@pytest.mark.parametrize("ending", [Jaeger.stop, Jaeger.kill])
def test_traces_survive_a_jaeger_restart(own_collector, own_jaeger, service, ending):
    send(own_collector, service, {"fx_rate": {"whichspan.result": "0.0109"}})
    before = own_jaeger.wait_for(service, 1)

    ending(own_jaeger)
    own_jaeger.start()

    assert own_jaeger.spans(service, {"whichspan.result": "0.0109"}) == before


def test_spans_wait_on_disk_for_jaeger_though_the_collector_is_killed(own_collector, own_jaeger, service):
    own_jaeger.stop()
    send(own_collector, service, numbered(2000))

    own_collector.kill()
    own_collector.start()
    own_jaeger.start()

    assert names(own_jaeger.wait_for(service, 2000)) == sorted(numbered(2000))


def test_traces_expire_after_the_retention_time(tmp_path, service):
    with (
        Jaeger(tmp_path / "jaeger", JAEGER_RETENTION="5s") as jaeger,
        Collector(tmp_path / "collector", jaeger) as collector,
    ):
        sent = time.monotonic()
        send(collector, service, numbered(1))
        eventually(lambda: collector.count("exporter_sent_spans"), "Jaeger to store the span")

        eventually(lambda: not jaeger.spans(service), "the span to expire")

        assert time.monotonic() - sent > 3
