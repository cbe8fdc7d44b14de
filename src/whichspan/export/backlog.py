"""Spans that were put and not yet taken by the worker, bounded in bytes."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from whichspan.export.spans import attributes_of

BATCH_BYTES = 1_000_000  # enough to wake the worker for
LONG_BYTES = 24_000_000
MAX_BYTES = 128_000_000

SPAN_BYTES = 2_500  # what an SDK span takes in memory
_CATCH_UP_RATE = 50_000_000  # bytes a second
_MAX_PAUSE = 0.02
_MANY_SPANS, _BATCH_PAUSE = 200, 0.002


class Backlog:
    """Takes no lock, since a span can end in a ``__del__`` or a signal handler, anywhere in any thread."""

    __slots__ = ("bytes", "items")

    def __init__(self) -> None:
        self.items: deque[Any] = (
            deque()
        )  # entries of three, flattened: a tuple apiece would busy the collector
        self.bytes = 0  # a race may miscount a span, until the next take()

    def __len__(self) -> int:
        return len(self.items) // 3

    def take(self, count: int) -> Iterator[tuple[Any, Any, Any]]:
        self.bytes = 0
        items = map(deque.popleft, repeat(self.items, 3 * count))
        return zip(items, items, items, strict=True)

    def pause_for(self, size: int) -> float:
        """Seconds for a caller that makes spans flat out to give way, having just added ``size`` bytes.

        Each traced call lets go of the GIL for an instant, in RE2. That wakes a waiting worker, at the price
        of a system call, and is over before the worker can take it. One short pause a batch is far cheaper.
        """
        if self.bytes <= LONG_BYTES:
            return _BATCH_PAUSE if self.bytes >= BATCH_BYTES and len(self) >= _MANY_SPANS else 0
        fill = (self.bytes - LONG_BYTES) / (MAX_BYTES - LONG_BYTES)
        return min(size / _CATCH_UP_RATE * (1 + 30 * fill * fill), _MAX_PAUSE)


def weight(span: ReadableSpan, wholes: dict[str, Sequence[bytes]] | None) -> int:
    """Roughly the bytes that a span which is not yet encoded holds on to."""
    size = SPAN_BYTES + sum([sum(map(len, pieces)) for pieces in wholes.values()] if wholes else ())
    for attributes in (attributes_of(span), *(event.attributes for event in span.events)):
        for value in attributes.values() if attributes else ():
            size += len(value) if type(value) is str else _value_bytes(value)
    return size


def _value_bytes(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_value_bytes, value.values()))
    return sum(map(_value_bytes, value)) if isinstance(value, tuple | list) else 32
