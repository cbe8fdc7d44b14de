"""Listens to a response's bytes as the app reads them. They are parsed in bulk, not chunk by chunk."""

import atexit
import base64
import contextlib
import os
import re
import weakref
from collections.abc import Callable

from opentelemetry.context import Context

from whichspan.models.call import ModelCall
from whichspan.models.dialects import Assembly
from whichspan.models.record import read_json
from whichspan.tracing.failure import is_failure
from whichspan.values.snapshot import encode

_HELD_BYTES = 256_000
_aws_payloads = re.compile(rb'"bytes": ?"([\w+/=]+)"').findall

_unfinished: "weakref.WeakSet[Reading]" = weakref.WeakSet()


class Reading:
    context: Context | None = None

    def __init__(self, call: ModelCall, unpack: Callable[[bytes], bytes] | None = None) -> None:
        """``unpack`` makes the whole body readable, if it is compressed or framed."""
        self._call = call
        self._unpack = unpack
        self._assembly = call.route.dialect.assembly() if call.route.streams else None
        self._chunks: list[bytes] = []
        self._size = 0
        self._parse_at = 0  # the first chunk is noted; after that, the size at which to catch up
        call.reading = self
        _unfinished.add(self)

    def item(self, item: bytes) -> None:
        self._chunks.append(item)
        self._size += len(item)
        if self._size > self._parse_at:
            self._catch_up()

    def _catch_up(self) -> None:
        is_first, self._parse_at = not self._parse_at, self._size + _HELD_BYTES
        if self._assembly and is_first:
            self._call.take_first_chunk()
        elif self._assembly and not self._unpack:
            data = b"".join(self._chunks)
            end = max(data.rfind(b"\n\n"), data.rfind(b"\n\r\n")) + 1
            self._chunks = [data[end:]]
            _add_events(self._assembly, data[:end])

    def end(self, error: BaseException | None, exhausted: bool) -> None:
        call = self._call
        if call.reading is not self:
            return
        call.reading = None
        _unfinished.discard(self)
        try:
            data, self._chunks = b"".join(self._chunks), []
            data = self._unpack(data) if self._unpack else data
            if self._assembly:
                _add_events(self._assembly, data)
                call.take_wire_reply(self._assembly.response())
            else:
                call.take_response(data)
        finally:
            # The SDKs close a stream at its last event without reading on, and that is no interruption.
            if not (error and is_failure(error)):
                error = None if exhausted or call.is_answered else error or GeneratorExit()
            call.end(error)


def from_aws_frames(data: bytes) -> bytes:
    """Bedrock sends each event in base64, inside a binary frame."""
    return b"".join(b"data: %s\n\n" % base64.b64decode(payload) for payload in _aws_payloads(data))


def _add_events(assembly: Assembly, data: bytes) -> None:
    lines = _data_lines(data)
    if lines and b"[DONE]" in lines[-1][:7]:
        lines.pop()
    try:
        assembly.add(b"[" + b",".join(lines) + b"]")
    except ValueError:  # an event is spread over lines, is not JSON, or was cut off
        for event in data.replace(b"\r\n", b"\n").split(b"\n\n"):
            with contextlib.suppress(ValueError):
                assembly.add(encode([read_json(b"\n".join(_data_lines(event)))]))


def _data_lines(data: bytes) -> list[bytes]:
    return [line[5:] for line in data.split(b"\n") if line and line[:5] == b"data:"]


@atexit.register
def _end_the_unfinished() -> None:
    """This is registered after the exporter's own hook, so it runs before it."""
    for reading in list(_unfinished):
        with contextlib.suppress(Exception):
            reading.end(None, exhausted=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
