import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from tests.support.otlp import GrpcSink, Reply, free_port
from whichspan.errors import InputError
from whichspan.export import courier
from whichspan.export.courier import Courier, probe, send_all
from whichspan.export.destinations import endpoint_at
from whichspan.store.batches import Batch

Code = grpc.StatusCode


@pytest.fixture
def batch(ended):
    def batch(*names, **options):
        return Batch(encode_spans([ended(name, **options) for name in names]).SerializeToString(), len(names))

    return batch


def deliver(sink, batch):
    carrier = Courier(endpoint_at(sink.url, sink.protocol))
    try:
        return carrier.deliver(batch)
    finally:
        carrier.close()


def test_both_protocols_send_the_bytes_as_they_are(sink, batch):
    one = batch("a")
    assert deliver(sink, one)[:2] == (0, [])
    assert [request.body for request in sink.requests] == [one.data]


@pytest.mark.parametrize("status", [302, 400, 401, 404, 413, 429, 500, 502, 503, 504])
def test_only_the_http_statuses_that_otlp_names_are_retried(http, batch, status):
    http.respond = lambda _: Reply(status, {"retry-after": "7", "location": "/elsewhere"})
    refused, left, answer = deliver(http, batch("a"))
    assert (refused, len(left)) == ((0, 1) if status in (429, 502, 503, 504) else (1, 0))
    assert (answer.retry_after, len(http.requests)) == (7, 1)


def test_only_the_grpc_codes_that_otlp_names_are_retried(batch):
    retried = set()
    with GrpcSink() as sink:
        for code in set(Code) - {Code.OK}:
            sink.respond = lambda _, code=code: Reply(code)
            if deliver(sink, batch("a")).left:
                retried.add(code.name)
    assert retried == {
        "CANCELLED",
        "DEADLINE_EXCEEDED",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNAVAILABLE",
        "DATA_LOSS",
    }


def test_resource_exhausted_is_retried_when_it_says_when(batch):
    info, status = RetryInfo(), Status(code=Code.RESOURCE_EXHAUSTED.value[0], message="as the test asked")
    info.retry_delay.FromMilliseconds(2500)
    status.details.add().Pack(info)
    with GrpcSink() as sink:
        for name, message in {"grpc-status-details-bin": status, "google.rpc.retryinfo-bin": info}.items():
            reply = Reply(Code.RESOURCE_EXHAUSTED, {name: message.SerializeToString()})
            sink.respond = lambda _, reply=reply: reply
            _, left, answer = deliver(sink, batch("a"))
            assert (len(left), answer.retry_after) == (1, 2.5)


def test_a_partial_success_is_counted_and_not_retried(sink, batch):
    body = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()
    sink.respond = lambda _: Reply(body=body)
    assert deliver(sink, batch("a", "b", "c"))[:2] == (2, [])
    assert len(sink.requests) == 1


def test_a_success_in_words_is_a_success(http, batch):
    http.respond = lambda _: Reply(body=b'{"partialSuccess":{}}')
    assert deliver(http, batch("a"))[:2] == (0, [])


def test_a_refused_span_costs_only_itself(sink, batch):
    refusal = Reply(Code.INVALID_ARGUMENT if sink.protocol == "grpc" else 400)
    sink.respond = lambda request: refusal if b"poison" in request.body else None
    names = [str(n) for n in range(500)]
    assert deliver(sink, batch("poison", *names[:300], "poison", *names[300:]))[:2] == (2, [])
    assert [span.name for span in sink.spans()] == names


def test_an_endpoint_that_refuses_everything_is_not_asked_about_each_span(http, batch):
    http.respond = lambda _: Reply(400)
    assert deliver(http, batch(*"a" * 2000)).refused == 2000
    assert len(http.requests) < 50


def test_a_batch_too_large_for_a_proxy_is_split(http, batch):
    http.respond = lambda request: Reply(413) if len(request.body) > 2000 else None
    assert deliver(http, batch(*"a" * 200))[:2] == (0, [])
    assert len(http.spans()) == 200


def test_an_outage_in_mid_split_leaves_only_what_was_not_accepted(http, batch):
    replies = iter([Reply(413), None, Reply(503)])
    http.respond = lambda _: next(replies)
    refused, [left], _ = deliver(http, batch(*"aabb"))
    assert (refused, left.spans, [span.name for span in http.spans()]) == (0, 2, ["a", "a"])


def test_send_all_splits_what_is_over_the_grpc_limit(batch):
    with GrpcSink() as sink:
        large = batch(*"a" * 100, attributes={"value": "x" * 100_000})
        assert send_all(endpoint_at(sink.url, "grpc"), [batch("b"), large]) == len(sink.spans()) == 101


def test_send_all_says_what_went_wrong(http, batch, monkeypatch):
    monkeypatch.setattr(courier, "_PAUSES", (0.01,))
    http.respond = lambda _: Reply(401)
    with pytest.raises(InputError, match=r"refused 1 spans? \(HTTP 401\)"):
        send_all(endpoint_at(http.url), [batch("a")])
    nobody = endpoint_at(f"http://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match=r"cannot be reached \(Connection refused\)"):
        send_all(nobody, [batch("a")])
    assert probe(nobody) == "Connection refused"
