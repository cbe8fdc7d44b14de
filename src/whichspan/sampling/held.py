"""The finished spans of unsampled runs, held in bounded memory until the run turns out to matter or not."""

import os
import threading
from collections import deque
from typing import Any, Generic, TypeVar

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, TraceFlags

T = TypeVar("T")

MAX_RUN_BYTES = 32_000_000
MAX_TOTAL_BYTES = 64_000_000
SPAN_BYTES = 4000  # an SDK span with its locks and queues, before any value


class _Ledger:
    def __init__(self) -> None:
        self.lock = threading.RLock()  # the garbage collector can end a dropped stream's span at any point
        self.holders: dict[Held[Any], None] = {}  # oldest first
        self.size = 0

    def forget_the_parents(self) -> None:
        """After a fork the parent still holds these spans, and would export them too."""
        self.lock = threading.RLock()
        for holder in list(self.holders):
            holder.take()


_ledger = _Ledger()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ledger.forget_the_parents)


class Held(Generic[T]):
    """One run's spans. Past a limit the oldest go, and ``dropped`` counts them."""

    __slots__ = ("_items", "_size", "dropped")

    def __init__(self) -> None:
        self._items: deque[tuple[T, int]] = deque()
        self._size = 0
        self.dropped = 0

    def add(self, item: T, size: int) -> list[Any]:
        """Returns whatever had to go to make room, from this run or an older one."""
        size += SPAN_BYTES
        evicted = []
        with _ledger.lock:
            self._items.append((item, size))
            self._size += size
            _ledger.size += size
            _ledger.holders[self] = None
            while self._size > MAX_RUN_BYTES:
                evicted.append(self._evict())
            while _ledger.size > MAX_TOTAL_BYTES:
                evicted.append(next(iter(_ledger.holders))._evict())
        return evicted

    def take(self) -> list[T]:
        with _ledger.lock:
            items, self._items = self._items, deque()
            _ledger.size -= self._size
            self._size = 0
            _ledger.holders.pop(self, None)
        return [item for item, _ in items]

    def _evict(self) -> T:
        item, size = self._items.popleft()
        self._size -= size
        _ledger.size -= size
        self.dropped += 1
        if not self._items:
            del _ledger.holders[self]
        return item


def sampled_copy(span: ReadableSpan, attributes: dict[str, Any]) -> ReadableSpan:
    """The span with more attributes and its sampled flag set, without which stock processors ignore it."""
    old = span.context
    flags = TraceFlags(old.trace_flags | TraceFlags.SAMPLED)
    return ReadableSpan(
        name=span.name,
        context=SpanContext(old.trace_id, old.span_id, old.is_remote, flags, old.trace_state),
        parent=span.parent,
        resource=span.resource,
        attributes={**(span.attributes or {}), **attributes},
        events=span.events,
        links=span.links,
        kind=span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
