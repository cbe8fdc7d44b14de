"""Listens to a response as the app reads it. What passes is parsed in bulk, not chunk by chunk."""

import atexit
import contextlib
import os
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry.context import Context

from whichspan.models.call import ModelCall
from whichspan.models.dialects import Assembly
from whichspan.models.record import read_json
from whichspan.tracing.failure import is_failure
from whichspan.values.snapshot import encode

_HELD_EVENTS = 1000
_DONE = "[DONE]"

_unfinished: "weakref.WeakSet[Reading]" = weakref.WeakSet()


class Reading:
    """Takes a body's bytes, unless ``Events`` takes over. The end of either ends the call."""

    context: Context | None = None
    takes_items = True
    source: "weakref.ref[Any] | None" = None  # the SDK's generator of events, which refers to us in turn

    def __init__(self, call: ModelCall, unpack: Callable[[bytes], bytes] | None = None) -> None:
        """``unpack`` makes the whole body readable, if it is compressed."""
        self.call = call
        self.events: list[str] = []  # the data of each, until it is parsed
        self._unpack = unpack
        self._assembly = call.route.dialect.assembly() if call.route.streams else None
        self._chunks: list[bytes] = []
        call.reading = self
        _unfinished.add(self)

    def item(self, item: bytes) -> None:
        if self._assembly and not self._chunks:
            self.call.take_first_chunk()
        self._chunks.append(item)

    def is_being_read(self) -> bool:
        events = self.source and self.source()
        return bool(getattr(events, "gi_running", False) or getattr(events, "ag_running", False))

    def parse_events(self) -> None:
        assert self._assembly
        _add(self._assembly, self.events)
        self.events.clear()

    def end(self, error: BaseException | None = None, exhausted: bool = False) -> None:
        call = self.call
        if call.reading is not self:
            return
        call.reading = None
        _unfinished.discard(self)
        if self.events and self.events[-1].startswith(_DONE):  # the connection no longer matters
            error = None
        try:
            body, self._chunks = b"".join(self._chunks), []
            body = self._unpack(body) if self._unpack and body else body
            if self._assembly:
                self.events += _events_in(body)
                self.parse_events()
                call.take_wire_reply(self._assembly.response())
            else:
                call.take_response(body)
        finally:
            # The SDKs close a stream at its last event without reading on, and that is no interruption.
            if not (error and is_failure(error)):
                error = None if exhausted or call.is_answered else error or GeneratorExit()
            call.end(error)


class Events:
    """Takes a stream's events as the SDK hands them on, so that those the app never read are left out."""

    context: Context | None = None
    takes_items = True

    def __init__(self, reading: Reading, source: Any) -> None:
        reading.takes_items = False
        reading.source = weakref.ref(source)
        self._reading = reading
        self._events = reading.events
        self._room = 1

    def item(self, item: Any) -> None:
        self._events.append(item.data)
        self._room -= 1
        if not self._room:
            self._attend()

    def is_being_read(self) -> bool:
        return False

    def end(self, error: BaseException | None, exhausted: bool) -> None:
        self._reading.end(error, exhausted)

    def _attend(self) -> None:
        self._room = _HELD_EVENTS
        if len(self._events) == 1:
            self._reading.call.take_first_chunk()
        else:
            self._reading.parse_events()


def _events_in(body: bytes) -> list[str]:
    events = body.decode("utf-8", "replace").replace("\r\n", "\n").split("\n\n") if body else ()
    data = ("\n".join(line[5:] for line in event.split("\n") if line.startswith("data:")) for event in events)
    return [text.lstrip() for text in data if text]


def _add(assembly: Assembly, events: list[str]) -> None:
    if events and events[-1].startswith(_DONE):
        events.pop()
    try:
        assembly.add(f"[{','.join(events)}]".encode())
    except ValueError:  # one of them is empty, is not JSON, or was cut off
        for event in events:
            with contextlib.suppress(ValueError):
                assembly.add(encode([read_json(event)]))


@atexit.register
def _end_the_unfinished() -> None:
    """This is registered after the exporter's own hook, so it runs before it."""
    for reading in list(_unfinished):
        with contextlib.suppress(Exception):
            reading.end()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
