"""The optional tail sampler thins whole traces, and never hides a failure."""

import pytest
from opentelemetry import trace

from .programs import Collector
from .sending import sdk_tracer
from .servers import eventually

DECIDED = "processor_tail_sampling_global_count_traces_sampled"


def sampler(folder, jaeger, percent, wait="2s"):
    settings = {"TAIL_SAMPLING_PERCENT": str(percent), "TAIL_SAMPLING_WAIT": wait}
    return Collector(folder, jaeger, "tail-sampling.yaml", **settings)


def violate(span):
    span.set_attribute("whichspan.violation", True)


def keep(span):
    span.set_attribute("whichspan.kept", "user complained")


def fail(span):
    span.set_status(trace.StatusCode.ERROR)


@pytest.mark.parametrize("matter", [violate, keep, fail])
def test_a_trace_that_matters_arrives_whole_and_once(tmp_path, jaeger, service, matter):
    with sampler(tmp_path, jaeger, percent=0, wait="5s") as collector:
        with (
            sdk_tracer(collector, "gateway") as gateway,
            sdk_tracer(collector, service) as agent,
        ):
            with gateway.start_as_current_span("request"):
                with agent.start_as_current_span("fx_rate") as span:
                    matter(span)
                agent.start_span("summarise").end()
            agent.start_span("uneventful").end()

        eventually(lambda: collector.count(DECIDED) == 2, "both decisions")
        spans = jaeger.wait_for(service, 3)
        eventually(lambda: collector.count("exporter_queue_size") == 0, "the queue to empty")

        assert sorted(span.name for span in spans) == ["fx_rate", "request", "summarise"]
        assert collector.count("exporter_sent_spans") == 3  # Jaeger would hide an exact copy


@pytest.mark.parametrize("matter", [violate, keep, fail])
def test_a_span_that_matters_arrives_though_its_trace_was_dropped(tmp_path, jaeger, service, matter):
    with sampler(tmp_path, jaeger, percent=0) as collector:
        with sdk_tracer(collector, service) as tracer, tracer.start_as_current_span("plan") as early:
            same_trace = trace.set_span_in_context(early)
        eventually(lambda: collector.count(DECIDED) == 1, "the decision to drop")

        with sdk_tracer(collector, service) as tracer:
            tracer.start_span("summarise", same_trace).end()
            with tracer.start_as_current_span("fx_rate", same_trace) as late:
                late.set_attribute("gen_ai.tool.call.result", '{"rate": 0.0109}')
                matter(late)

        [span] = jaeger.wait_for(service, 1)
        assert (span.name, span.tags["whichspan.result.rate"]) == ("fx_rate", "0.0109")


def test_a_share_of_other_traces_is_kept_whole(tmp_path, jaeger, service):
    with sampler(tmp_path, jaeger, percent=10) as collector:
        with sdk_tracer(collector, service) as tracer:
            for _ in range(1000):
                with tracer.start_as_current_span("run"):
                    tracer.start_span("tool").end()
        eventually(lambda: collector.count(DECIDED) == 1000, "all decisions")
        collector.restart()  # which hands over whatever the sampler still held
        eventually(lambda: collector.count("exporter_queue_size") == 0, "the queue to empty")

    spans = jaeger.spans(service)
    traces = {span.trace_id for span in spans}
    assert 50 < len(traces) < 160
    assert len(spans) == 2 * len(traces)
