"""A balancer, two samplers, and Jaeger on OpenSearch."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from opentelemetry import trace

from .programs import Collector, Jaeger, OpenSearch
from .sending import sdk_tracer, send


@pytest.fixture(scope="module")
def opensearch():
    with tempfile.TemporaryDirectory() as folder, OpenSearch(Path(folder)) as running:
        yield running


def jaeger_on(opensearch, folder):
    return Jaeger(folder, "scale-out/jaeger-opensearch.yaml", OPENSEARCH_URL=opensearch.url)


@pytest.fixture
def tiers(tmp_path, opensearch):
    with ExitStack() as running:
        jaeger = running.enter_context(jaeger_on(opensearch, tmp_path / "jaeger"))
        settings = {"TAIL_SAMPLING_PERCENT": "0", "TAIL_SAMPLING_WAIT": "5s"}
        samplers = [
            running.enter_context(Collector(tmp_path / name, jaeger, "tail-sampling.yaml", **settings))
            for name in ["sampler-1", "sampler-2"]
        ]
        addresses = f"[{', '.join(sampler.grpc_address for sampler in samplers)}]"
        balancers = [
            running.enter_context(
                Collector(tmp_path / name, jaeger, "scale-out/balancer.yaml", SAMPLERS=addresses)
            )
            for name in ["balancer-1", "balancer-2"]
        ]
        yield balancers, samplers, jaeger


def test_a_trace_sent_through_two_balancers_meets_at_one_sampler(tiers, service):
    balancers, samplers, jaeger = tiers
    with sdk_tracer(balancers[0], service) as gateway, sdk_tracer(balancers[1], service) as agent:
        for number in range(200):
            with gateway.start_as_current_span("request"), agent.start_as_current_span("fx_rate") as span:
                span.set_attribute("whichspan.violation", number % 2 == 0)

    spans = jaeger.wait_for(service, 200)

    # A request is kept only by a sampler that has also seen its violation.
    requests = {span.trace_id for span in spans if span.name == "request"}
    assert requests == {span.trace_id for span in spans if span.name == "fx_rate"}
    assert len(requests) == 100
    assert all(sampler.count("receiver_accepted_spans") for sampler in samplers)


def test_spans_wait_on_disk_for_a_sampler_though_the_balancer_is_killed(tiers, service):
    [balancer, _], samplers, jaeger = tiers
    violations = {f"span {number}": {"whichspan.violation": True} for number in range(100)}
    samplers[0].kill()
    send(balancer, service, violations)

    balancer.kill()
    balancer.start()
    samplers[0].start()

    assert sorted(span.name for span in jaeger.wait_for(service, 100)) == sorted(violations)


def test_a_second_jaeger_finds_a_nested_number_that_the_first_stored(tiers, opensearch, tmp_path, service):
    [balancer, _], _, jaeger = tiers
    with sdk_tracer(balancer, service) as tracer:
        for name, price in [("cheap", 0.0109), ("dear", 10.0109)]:
            span = tracer.start_span(name)
            span.set_attribute("gen_ai.tool.call.result", f'{{"items": [{{"price": {price}}}]}}')
            span.set_status(trace.StatusCode.ERROR)
            span.end()
    jaeger.wait_for(service, 2)

    with jaeger_on(opensearch, tmp_path / "second") as second:
        found = second.spans(service, {"whichspan.result.items[0].price": "0.0109"})

    assert [span.name for span in found] == ["cheap"]
