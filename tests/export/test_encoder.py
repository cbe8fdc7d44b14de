import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceState

from tests.support.otlp import decode
from whichspan.export import drops
from whichspan.export.encoder import Encoder
from whichspan.export.spans import encode_if_bare
from whichspan.policy.schema import Redact
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.store.batches import MAX_BATCH_BYTES, join

SECRET = "AKIA" + "IOSFODNN7EXAMPLQ"
REDACTORS = {preset: Redactor(Redact(preset=preset), HashKey.ephemeral()) for preset in ("standard", "off")}
TRACER = TracerProvider(shutdown_on_exit=False).get_tracer("tests")

texts = st.text(max_size=200) | st.integers(0, 20_000).map("x".__mul__)
scalars = [texts, st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False)]
values = st.one_of(*scalars, *(st.lists(each, max_size=3) for each in scalars))
attribute_sets = st.dictionaries(st.text(min_size=1, max_size=150), values, max_size=8)


def encode(*puts, preset="standard", limit=32_768):
    """As the outbox does it. Each of ``puts`` is a span, or a span and our attributes."""
    entries = []
    for put in puts:
        span, ours = put if isinstance(put, tuple) else (put, None)
        entry = ours is not None and encode_if_bare(span, ours)
        entries.append(entry or (span.resource, span.instrumentation_scope, (span, ours, None)))
    return Encoder(REDACTORS[preset], limit).encode(entries)


def sent(*puts, **options):
    return decode(join(encode(*puts, **options)[0]).data)


def comparable(request):
    """Attributes have no order, an empty status means none, and we also send the W3C flags."""
    for span in request.resource_spans[0].scope_spans[0].spans:
        span.attributes.sort(key=lambda pair: pair.key)
        span.status.SetInParent()
        span.flags &= ~0xFF
    return request


def assert_same(put, span):
    [batch], _ = encode(put, preset="off", limit=10**6)
    assert comparable(ExportTraceServiceRequest.FromString(batch.data)) == comparable(encode_spans([span]))


@given(attribute_sets, st.sampled_from(SpanKind), st.none() | st.booleans(), st.text(max_size=200))
def test_our_attributes_are_encoded_as_the_official_encoder_would(attributes, kind, remote, name):
    parent = None
    if remote is not None:
        flags = trace.TraceFlags(1)
        parent = trace.set_span_in_context(
            NonRecordingSpan(SpanContext(2**127 + 7, 2**63 + 9, remote, flags))
        )
    span = TRACER.start_span(name, parent, kind)
    span.end()
    with_attributes = ReadableSpan(
        *(name, span.context, span.parent, span.resource, attributes),
        kind=kind,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
    assert_same((span, attributes), with_attributes)


@settings(max_examples=50)
@given(attribute_sets, attribute_sets)
def test_a_foreign_span_is_encoded_as_the_official_encoder_would(attributes, more):
    provider = TracerProvider(
        resource=Resource({"service.name": "shop", "cores": 2}, "https://example.com/resource"),
        span_limits=SpanLimits(max_attributes=5, max_events=1, max_links=1),
        shutdown_on_exit=False,
    )
    parent = SpanContext(5, 6, True, trace.TraceFlags(1), TraceState([("vendor", "a"), ("other", "b")]))
    span = provider.get_tracer("lib", "2", "https://example.com/scope", {"a": 1}).start_span(
        "GET /",
        trace.set_span_in_context(NonRecordingSpan(parent)),
        attributes=attributes,
        links=[Link(SpanContext(1, 2, False)), Link(SpanContext(3, 4, True), more)],
    )
    span.add_event("first")
    span.add_event("second", more)
    span.set_status(StatusCode.ERROR, "it broke")
    span.end()
    assert_same(span, span)


def test_the_sdk_still_has_the_private_fields_that_the_quick_way_reads(ended):
    assert encode_if_bare(ended(), {"a": "b"})
    assert encode_if_bare(ended()._readable_span(), {"a": "b"})


@pytest.mark.parametrize(
    "taint",
    [
        lambda span: span.set_attribute("note", SECRET),
        lambda span: span.set_attribute("notes", ["fine", SECRET]),
        lambda span: span.set_attribute("nested", {"deep": [SECRET]}),
        lambda span: span.set_attribute("raw", SECRET.encode()),
        lambda span: span.set_attribute(SECRET, "as a key"),
        lambda span: span.add_event(SECRET),
        lambda span: span.add_event("exception", {"exception.message": SECRET}),
        lambda span: span.add_link(SpanContext(1, 2, False), {"note": SECRET}),
        lambda span: span.add_link(SpanContext(1, 2, False, trace_state=TraceState([("a", SECRET)]))),
        lambda span: span.set_status(StatusCode.ERROR, SECRET),
        lambda span: span.set_attribute("long", "x " * 16_355 + SECRET + " y" * 100),
    ],
)
@pytest.mark.parametrize("ours", [None, {"ours": b"1"}])
def test_whatever_others_put_on_a_span_is_redacted(tracer, taint, ours):
    span = tracer.start_span("span")
    taint(span)
    span.end()
    [batch], wholes = encode((span, ours))
    assert batch.spans == 1
    assert SECRET[:8].encode() not in batch.data + b"".join(piece for w in wholes for piece in w.pieces)


def test_a_foreign_name_resource_and_scope_are_redacted():
    provider = TracerProvider(
        resource=Resource({"process.command_line": f"app {SECRET}"}), shutdown_on_exit=False
    )
    span = provider.get_tracer("lib", attributes={"a": SECRET}).start_span(f"GET /{SECRET}")
    span.end()
    [batch], _ = encode(span)
    assert SECRET.encode() not in batch.data
    assert decode(batch.data)[0].name.startswith("GET /[redacted:")


def test_long_foreign_values_are_cut_marked_and_kept_whole(ended):
    rows = json.dumps([{"n": n} for n in range(500)])
    span = ended(attributes={"rows": rows, "prose": "é" * 600, "vector": [0.5] * 600, "fits": "x" * 1000})
    [batch], wholes = encode(span, limit=1000)
    attributes = decode(batch.data)[0].attributes
    assert attributes["whichspan.cut"] == "rows,prose,vector"
    assert attributes["fits"] == "x" * 1000
    assert all(len(attributes[key].encode()) <= 1000 for key in ("rows", "prose", "vector"))
    assert json.loads(attributes["rows"])[-1].startswith("[cut:")
    assert {whole.attribute: json.loads(b"".join(whole.pieces)) for whole in wholes} == {
        "rows": json.loads(rows),
        "prose": "é" * 600,
        "vector": [0.5] * 600,
    }


def test_our_value_wins_over_the_spans_own(ended):
    [span] = sent((ended(attributes={"a": "theirs", "b": "kept"}), {"a": b"ours"}))
    assert span.attributes == {"a": "ours", "b": "kept"}
    assert len(span.message.attributes) == 2


def test_an_unsampled_span_is_sent_as_sampled():
    span = ReadableSpan("held", SpanContext(1, 2, False), resource=Resource({}), start_time=1, end_time=2)
    assert sent((span, {}))[0].message.flags & 1


def test_awkward_values_are_sent_rather_than_lost(ended):
    awkward = {"lone\ud800": "a\udc00", "big": 2**70, "none": None}
    span = ended("x\ud800", attributes=awkward)
    ours, theirs = sent((ended("x\ud800"), {**awkward, "raw": b"\xff"}), span)
    assert ours.name == theirs.name == "x\\ud800"
    expected = {"lone\\ud800": "a\\udc00", "big": str(2**70), "none": None}
    assert ours.attributes == {**expected, "raw": "\ufffd"}
    if "none" not in span.attributes:  # an older SDK refuses it before we see it
        del expected["none"]
    assert theirs.attributes == expected


def test_a_span_that_cannot_be_encoded_costs_only_itself(ended):
    spans = sent(ended("before"), (ended("bad"), {"a": object()}), ReadableSpan("no ids"), ended("after"))
    assert [span.name for span in spans] == ["before", "after"]
    assert "2 unencodable" in drops.take_report()


def test_batches_are_split_by_bytes_and_keep_their_order(ended):
    batches, _ = encode(*((ended(str(n)), {"value": b"x" * 30_000}) for n in range(400)))
    assert len(batches) > 3
    assert max(len(batch.data) for batch in batches) <= MAX_BATCH_BYTES + 10
    assert [span.name for span in decode(*(batch.data for batch in batches))] == [str(n) for n in range(400)]


def test_redaction_by_path_knows_a_foreign_tool_by_its_spans_name(ended):
    redactor = Redactor(Redact(paths={"lookup": ("result.notes",)}), HashKey.ephemeral())
    values = {"openinference.span.kind": "TOOL", "output.value": '{"notes": "confidential", "id": 7}'}
    span = ended("lookup", attributes=values)
    [batch], _ = Encoder(redactor, 1000).encode([(span.resource, None, (span, None, None))])
    result = json.loads(decode(batch.data)[0].attributes["output.value"])
    assert (result["notes"][:10], result["id"]) == ("[redacted:", 7)
