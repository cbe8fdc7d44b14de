"""Recorded runs on their way out, to a file or an endpoint, redacted by today's policy."""

import contextlib
import dataclasses
import gzip
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from whichspan import attributes as names
from whichspan import conventions
from whichspan.errors import InputError
from whichspan.policy import Policy
from whichspan.redaction import Redactor, RunRedactor
from whichspan.redaction.key import HashKey
from whichspan.runs.formats import otlp_json
from whichspan.runs.model import Run
from whichspan.runs.span import Event, Link, Span, as_attribute
from whichspan.runs.step import Step, classify, whole_attribute
from whichspan.store.batches import Batch
from whichspan.values import markers
from whichspan.values.cut import cut_json, cut_text
from whichspan.values.snapshot import encode

_BATCH_BYTES = 1_000_000
_VALUE_KEYS = {"arguments": conventions.ARGUMENT_KEYS, "result": conventions.RESULT_KEYS}


class Export:
    """Counts what has passed through it."""

    def __init__(self, runs: Iterable[Run], policy: Policy) -> None:
        self.runs = self.spans = 0
        self._runs = runs
        self._policy = policy

    def write_lines(self, stream: IO[bytes] | gzip.GzipFile) -> None:
        """One line for each run, with whole values."""
        for spans in self._redacted():
            stream.write(otlp_json.write(spans) + b"\n")

    def write_file(self, path: Path) -> None:
        """The file is private, and replaces an earlier one only once it is complete and holds a run."""
        path = path.resolve()
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"--to {path}: give the name of a file in a folder that exists")
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as stream:
                return self.write_lines(stream)
        handle, draft = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
        try:
            with open(handle, "wb") as file:
                packed = path.suffix.lower() == ".gz"
                with (
                    gzip.GzipFile(path.stem, "wb", 6, file)
                    if packed
                    else contextlib.nullcontext(file) as output
                ):
                    self.write_lines(output)
            if self.runs:
                os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        return None

    def send(self, url: str, protocol: str | None = None) -> None:
        """Long values are cut as the service would cut them. Raises unless every span was accepted."""
        from whichspan.export.courier import send_all
        from whichspan.export.destinations import endpoint_at

        send_all(endpoint_at(url, protocol), self._batches())

    def _batches(self) -> Iterator[Batch]:
        from whichspan.runs.formats import otlp_protobuf

        data, count = bytearray(), 0
        for spans in self._redacted():
            data += otlp_protobuf.write(_cut(span, self._policy.capture.max_value_bytes) for span in spans)
            count += len(spans)
            if len(data) >= _BATCH_BYTES:
                yield Batch(bytes(data), count)
                data, count = bytearray(), 0
        if count:
            yield Batch(bytes(data), count)

    def _redacted(self) -> Iterator[list[Span]]:
        redactor = None
        for run in self._runs:
            if redactor is None:
                redactor = Redactor(
                    self._policy.redact, HashKey.load(self._policy.store_dir) or HashKey.ephemeral()
                )
            self.runs += 1
            self.spans += len(run.spans)
            yield redact_run(run, redactor)


def redact_run(run: Run, redactor: Redactor) -> list[Span]:
    hiding = redactor.for_run(int(run.trace_id, 16))
    spans = [_made_whole(span) for span in sorted(run.spans, key=lambda span: span.end_ns)]
    redacted = [_redact_span(span, redactor, hiding) for span in spans]
    # The whole run is at hand, so what a later span gave away can be hidden in the earlier ones too.
    if hiding.version:
        redacted = [_redact_span(span, redactor, hiding) for span in spans]
    for before, after in zip(spans, redacted, strict=True):
        if before.attributes != after.attributes:
            after.attributes.setdefault(names.KEY_FINGERPRINT, redactor.key.fingerprint)
    return redacted


def _made_whole(span: Span) -> Span:
    attributes = {key: as_attribute(value) for key, value in span.attributes.items()}
    still_cut = []
    for key in filter(attributes.__contains__, str(attributes.pop(names.CUT, "")).split(",")):
        whole = whole_attribute(span, key)
        if isinstance(whole, bytes):
            attributes[key] = whole.decode()
        else:
            still_cut.append(key)
    return replace(span, attributes=attributes | ({names.CUT: ",".join(still_cut)} if still_cut else {}))


def _redact_span(span: Span, redactor: Redactor, hiding: RunRedactor) -> Span:
    paths = redactor.paths_for(classify(span.name, span.attributes)[1])
    for root, keys in _VALUE_KEYS.items() if paths else ():
        if key := conventions.first_key(span.attributes, keys):
            data = encode(conventions.recorded_value(span.attributes, key))
            if (hidden := hiding.json(data, root, paths)) is not data:
                span = _without_quotations(span, root)
                span.attributes[key] = hidden.decode()
    return replace(
        span,
        name=hiding.text(span.name),
        attributes=hiding.span_attributes(span.attributes),
        status_message=hiding.text(span.status_message),
        resource=hiding.span_attributes(span.resource),
        events=tuple(
            Event(hiding.text(e.name), e.time_ns, hiding.span_attributes(e.attributes)) for e in span.events
        ),
        links=tuple(Link(k.trace_id, k.span_id, hiding.span_attributes(k.attributes)) for k in span.links),
    )


def _without_quotations(span: Span, root: str) -> Span:
    """Tags and violations repeat parts of a value, and a short one would not be recognised there."""
    kept = {
        key: value for key, value in span.attributes.items() if not key.startswith(names.TAG_PREFIX + root)
    }
    violations, mask = Step(span).violations, markers.mask("path")
    if not any(violation.path.startswith(root) for violation in violations):
        return replace(span, attributes=kept)
    listed = encode([dataclasses.replace(violation, value=mask, message=mask) for violation in violations])
    kept |= {names.VIOLATIONS: listed.decode(), names.VIOLATION_VALUE: mask, names.VIOLATION_MESSAGE: mask}
    return replace(span, attributes=kept, status_message=mask, events=())


def _cut(span: Span, limit: int) -> Span:
    attributes = _shortened(span.attributes, limit)
    cut = [key for key, value in attributes.items() if value is not span.attributes[key]]
    if cut:
        attributes[names.CUT] = ",".join(filter(None, dict.fromkeys([attributes.get(names.CUT), *cut])))
    events = tuple(replace(event, attributes=_shortened(event.attributes, limit)) for event in span.events)
    return replace(
        span, attributes=attributes, events=events, status_message=cut_text(span.status_message, limit)
    )


def _shortened(attributes: dict[str, Any], limit: int) -> dict[str, Any]:
    shortened = dict(attributes)
    for key, value in attributes.items():
        if isinstance(value, str) and len(value.encode()) > limit:
            decoded = conventions.decode_attribute(value)
            shortened[key] = (
                cut_text(value, limit) if decoded is value else cut_json(encode(decoded), limit).decode()
            )
    return shortened
