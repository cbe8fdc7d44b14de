"""A segment is a megabyte or so of consecutive batches. The index holds a summary of each."""

import bisect
import itertools
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import ArrayValue, KeyValueList
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1 import trace_pb2

from whichspan import attributes as names
from whichspan.runs.coverage import CUT_STARTS, MASK_START, Coverage
from whichspan.runs.formats.otlp_protobuf import read_attributes, read_value
from whichspan.runs.local import columns
from whichspan.runs.sieve import vocabulary
from whichspan.runs.span import ERROR
from whichspan.store.store import Store
from whichspan.values import markers
from whichspan.values.snapshot import encode

ID_BYTES = 16
FAILED = b"\x18\x02"  # a span's status code, when it is ERROR; and the word for that in a vocabulary

_CUT_KEY = names.CUT.encode()
_MAX_PATTERNS = 60  # past this, reading every run of the segment is quicker
_has_pseudonym = re.compile(markers.PSEUDONYM.pattern.encode()).search
_fingerprints = re.compile(
    re.escape(names.KEY_FINGERPRINT.encode()) + rb"\x12.\n.([0-9a-f]+)", re.DOTALL
).findall


class Segment(msgspec.Struct, array_like=True, gc=False):
    batches: list[int]
    damaged: list[int]  # the batches that cannot be read
    size: int
    first_ns: int  # when its earliest span started
    last_ns: int  # and its latest
    trace_ids: bytes  # each once, end to end
    services: list[str]
    has_wholes: bool
    coverage: Coverage

    def traces(self) -> set[bytes]:
        return set(struct.Struct(f"{ID_BYTES}s" * (len(self.trace_ids) // ID_BYTES)).unpack(self.trace_ids))

    def read(self, store: Store) -> bytes:
        """A batch that was evicted a moment ago is left out."""
        return b"".join(store.read(batch) or b"" for batch in self.batches if batch not in self.damaged)


def summarise(batches: dict[int, bytes], store: Store) -> tuple[Segment, bytes]:
    """The summary of these batches, and the vocabulary of all that can be searched in them."""
    try:
        return _summarise(batches, [], store)
    except DecodeError:
        return _summarise(batches, [batch for batch, data in batches.items() if not is_sound(data)], store)


def is_sound(batch: bytes) -> bool:
    try:
        trace_pb2.TracesData.FromString(batch)
    except DecodeError:
        return False
    return True


def traces_holding(patterns: set[bytes], segment: Segment, data: bytes) -> set[bytes]:
    """The traces with a span whose bytes match one of the patterns, or that has more than its bytes show."""
    if len(patterns) > _MAX_PATTERNS:
        return segment.traces()
    spans, ids = columns.raw_spans(data), columns.trace_ids(data)
    if len(ids) != len(spans):
        return segment.traces()
    joined, ends = b"".join(spans), list(itertools.accumulate(map(len, spans)))
    wanted = patterns | {re.escape(_CUT_KEY)} if segment.has_wholes else patterns
    places = (match.start() for pattern in wanted for match in re.finditer(pattern, joined))
    return {ids[bisect.bisect_right(ends, place)] for place in places}


def _summarise(batches: dict[int, bytes], damaged: list[int], store: Store) -> tuple[Segment, bytes]:
    data = b"".join(data for batch, data in batches.items() if batch not in damaged)
    resources, spans = columns.columns(data)
    keys = set(spans.attributes.keys[:])
    texts = {*_texts(spans.attributes.values), *_texts(spans.events.attributes.values)}
    texts.update(spans.names[:], spans.statuses.messages[:], keys)
    wholes = dict(_wholes(data, store)) if _CUT_KEY in keys else {}
    texts.difference_update(wholes.values())
    text = b" ".join([*texts, *wholes])
    coverage = Coverage(
        masked=MASK_START.encode() in text,
        pseudonyms=b"#" in text and bool(_has_pseudonym(text)),
        cut=b"[cut" in text and any(start.encode() in text for start in CUT_STARTS),
        sampled=names.SAMPLE_WEIGHT.encode() in keys,
        partial=names.CAPTURE.encode() in keys,
        fingerprints=_fingerprints_in(data) if names.KEY_FINGERPRINT.encode() in keys else set(),
    )
    services = (read_attributes(Resource.FromString(each).attributes) for each in set(resources))
    starts = spans.starts[:] or [0]
    segment = Segment(
        batches=list(batches),
        damaged=damaged,
        size=len(data),
        first_ns=min(starts),
        last_ns=max(starts),
        trace_ids=b"".join(each for each in set(spans.trace_ids[:]) if len(each) == ID_BYTES),
        services=sorted({str(service.get("service.name", "")) for service in services}),
        has_wholes=bool(wholes),
        coverage=coverage,
    )
    return segment, vocabulary([text]) + (b"\n" + FAILED if ERROR in spans.statuses.codes[:] else b"")


def _fingerprints_in(data: bytes) -> set[str]:
    return {fingerprint.decode() for fingerprint in set(_fingerprints(data))}


def _texts(values: Any) -> Iterable[bytes]:
    numbers: Sequence[float] = [*set(values.integers[:]), *set(values.doubles[:])]
    arrays = (
        [read_value(item) for item in ArrayValue.FromString(each).values] for each in set(values.arrays[:])
    )
    tables = (read_attributes(KeyValueList.FromString(each).values) for each in set(values.tables[:]))
    spelled = " ".join(map(repr, numbers)).encode()
    return itertools.chain(
        values.texts[:], values.blobs[:], [spelled], map(encode, arrays), map(encode, tables)
    )


def _wholes(data: bytes, store: Store) -> Iterator[tuple[bytes, bytes]]:
    """Each whole value that the store has, with the cut one that stands for it."""
    for raw in columns.raw_spans(data):
        if _CUT_KEY in raw:
            span = trace_pb2.Span.FromString(raw)
            attributes = read_attributes(span.attributes)
            for key in str(attributes.get(names.CUT, "")).split(","):
                if whole := store.whole(span.trace_id.hex(), span.span_id.hex(), key):
                    yield whole, str(attributes.get(key, "")).encode()
