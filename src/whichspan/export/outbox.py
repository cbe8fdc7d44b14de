"""Where finished spans are put. One thread encodes and stores them; the sender's talks to the endpoint."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from opentelemetry.sdk.trace import ReadableSpan

from whichspan.export import drops
from whichspan.export.background import start_thread
from whichspan.export.destinations import Destinations
from whichspan.export.disk import Disk
from whichspan.export.encoder import Encoder, Entry, Wholes
from whichspan.export.exits import ExitHooks
from whichspan.export.local_copy import LocalCopy
from whichspan.export.sender import Sender
from whichspan.export.spans import Attributes, encode_if_bare
from whichspan.guard import warn_once
from whichspan.policy import Policy
from whichspan.store.forks import in_forked_child

if TYPE_CHECKING:
    from whichspan.redaction import Redactor

MAX_QUEUED_BYTES = 128_000_000
_GIVE_WAY_BYTES = 24_000_000
_WAKE_BYTES = 1_000_000
_SPAN_BYTES = 2_500  # what an SDK span takes in memory
_LINGER = 0.25  # seconds that a span waits for company
_IDLE_TICK = 30.0
_CATCH_UP_RATE = 30_000_000  # bytes a second that callers are slowed to while the queue is long
_MAX_GIVE_WAY = 0.05
_STALLED_AFTER = 2.0

_EXIT_PATIENCE = 1.2  # seconds of silence from the endpoint, at exit
_EXIT_LIMIT = 8.0


class Outbox:
    def __init__(self, policy: Policy, destinations: Destinations) -> None:
        self.policy = policy
        self.destinations = destinations
        self.redactor: Redactor | None = None
        self._reset()

    def _reset(self) -> None:
        """Also in a forked child, where what was waiting is the parent's to deliver."""
        self._queue: deque[Any] = deque()  # entries, flattened: a tuple apiece would busy the collector
        self._queued = 0  # bytes, roughly
        self._attend_above = -1  # put() has more to do than queueing once _queued is above this
        self._wake: SimpleQueue[Callable[[], None] | None] = (
            SimpleQueue()
        )  # safe in a __del__ or signal handler
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._encoder: Encoder | None = None
        self._disk = Disk(self.destinations.store_dir, self.policy.store)
        self._local = LocalCopy(self._disk)
        self._sender = Sender(endpoint, self._disk) if (endpoint := self.destinations.endpoint) else None
        self._progress_at = time.monotonic()
        self._in_hand = 0  # spans that are out of the queue, and not yet anywhere else
        self._drops_seen = drops.total()
        self._given_up = 0
        self._ending = self._closed = False
        self._silent_at = 0.0
        self._all_saved = True

    def put(
        self,
        span: ReadableSpan,
        attributes: Attributes | None = None,
        wholes: Wholes | None = None,
        size: int = 0,
    ) -> None:
        """``attributes`` are ours, redacted and cut already; all else on the span is redacted later.

        The usual span is encoded here and now. Handing it to the worker would take a tenth of the time, but
        then cost even this thread more than that saves, in garbage collection and cache misses.
        """
        if self._queued > MAX_QUEUED_BYTES:
            drops.count_drop("queue_full")
            return
        if attributes is not None and not wholes and (entry := encode_if_bare(span, attributes)):
            size = len(entry[2])
            self._queue.extend(entry)
        else:
            size += _weight(span, wholes)
            self._queue.extend((span.resource, span.instrumentation_scope, (span, attributes, wholes)))
        self._queued += size
        if self._queued > self._attend_above:
            self._attend(size)

    def put_all(self, spans: Sequence[ReadableSpan]) -> None:
        """Other code's spans, which as the process ends are flushed together rather than one by one."""
        if ending := self._ending:
            self._ending = False
        for span in spans:
            self.put(span)
        if ending:
            self.finish()

    def _attend(self, size: int) -> None:
        if self._ending:  # no later chance will come
            self.finish()
            return
        self._attend_above = _WAKE_BYTES if self._queued < _WAKE_BYTES else _GIVE_WAY_BYTES
        if not self._thread:
            self.start()
        if self._queued <= _GIVE_WAY_BYTES or self._wake.empty():
            self._wake.put(None)
        # A caller that makes spans flat out keeps the GIL from the worker. A worker that is stuck is not waited for.
        if (
            self._queued > _GIVE_WAY_BYTES
            and time.monotonic() - self._progress_at < _STALLED_AFTER
            and threading.current_thread() is not self._thread
        ):
            time.sleep(min(size / _CATCH_UP_RATE, _MAX_GIVE_WAY))

    def start(self) -> None:
        if self._starting.acquire(blocking=False):
            try:
                _hooks.cover_this_process()
                self._thread = self._thread or start_thread("outbox", self._run)
            finally:
                self._starting.release()
            if not self._thread:
                self._attend_above = -1

    def follow(self, policy: Policy) -> None:
        """Take up a policy that replaces the first."""
        self.policy, self.redactor, self._encoder = policy, None, None
        self._disk.limit_to(policy.store)

    def resume(self) -> None:
        """Send what another process has left waiting, even if this one makes no spans."""
        if self._sender and self._disk.exists():
            self._sender.start()

    def flush(self, timeout: float) -> bool:
        """True when all that was put is delivered or on disk, and nothing was dropped since the last flush."""
        deadline = time.monotonic() + timeout
        leave_for_disk = min(timeout / 2, 0.5)
        saved = self._flush(deadline, lambda: deadline - leave_for_disk)
        seen, self._drops_seen = self._drops_seen, drops.total()
        return saved and seen == self._drops_seen

    def finish(self) -> None:
        """The process is ending: a span that comes after this is dealt with before ``put`` returns."""
        self._ending, self._attend_above = True, -1
        self.settle_up()

    def settle_up(self) -> None:
        """A last flush. It waits for an endpoint only while that keeps accepting, and counts what is lost."""
        began = time.monotonic()
        sender = self._sender

        def give_up_at() -> float:
            if not sender or self._silent_at > max(sender.accepted_at, began - _EXIT_LIMIT):
                return began  # it has had its chance
            return min(max(began, sender.accepted_at) + _EXIT_PATIENCE, began + _EXIT_LIMIT / 2)

        saved = self._flush(began + _EXIT_LIMIT, give_up_at)
        if sender and sender.rested_at < began:
            self._silent_at = time.monotonic()
        if not saved:
            unstored, unsent = self._local.unsaved_spans(), sender.unsaved_spans() if sender else 0
            lost = len(self._queue) // 3 + self._in_hand + max(unstored, unsent)
            drops.count_drop(
                "unstored" if unstored else "undelivered" if unsent else "exit", lost - self._given_up
            )
            self._given_up = max(lost, self._given_up)

    def close(self) -> None:
        self.finish()
        self._closed = True
        self._wake.put(None)
        if self._sender:
            self._sender.stop()
        if self._thread:
            self._thread.join(1)
        self._thread = None

    def _flush(self, deadline: float, give_up_on_endpoint_at: Callable[[], float]) -> bool:
        if threading.current_thread() is self._thread:
            return False
        self._disk.retry_at = 0
        if not self._in_worker(self._drain, deadline):
            return False
        self.resume()
        asked_at = time.monotonic()
        if (sender := self._sender) and sender.hurry():
            _wait(lambda: sender.rested_at >= asked_at, give_up_on_endpoint_at)
        while self._in_worker(lambda: self._save(everything=True), deadline):
            # Other threads may have put more since; each round saves those too.
            if self._all_saved:
                return True
            if time.monotonic() < self._disk.retry_at or time.monotonic() > deadline:
                break
        return False

    def _in_worker(self, job: Callable[[], None], deadline: float) -> bool:
        """The caller keeps its deadline even if the disk hangs."""
        if not self._thread or self._closed:
            self._guarded(job)
            return True
        done = threading.Lock()
        done.acquire()

        def run() -> None:
            self._guarded(job)
            done.release()

        self._wake.put(run)
        return done.acquire(timeout=min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX))

    def _run(self) -> None:
        due = None
        while not self._closed:
            job = None
            with suppress(Empty):
                job = self._wake.get(timeout=_IDLE_TICK if due is None else max(due - time.monotonic(), 0))
            now = self._progress_at = time.monotonic()
            if job:
                job()
            elif due is None and self._queue and self._queued < _WAKE_BYTES:
                due = now + _LINGER
            elif due is None or now >= due or self._queued >= _WAKE_BYTES:
                self._guarded(self._drain)
                due = None
            if due is None and self._stays_awake():
                due = time.monotonic() + _LINGER
        self._disk.close()

    def _stays_awake(self) -> bool:
        self._attend_above = -1  # first, so that a span put from here on is either seen or wakes us
        if self._queue or self._local.unsaved_spans() or (self._sender and self._sender.has_unsaved):
            self._attend_above = -1 if self._ending else _WAKE_BYTES
            return True
        return False

    def _drain(self) -> None:
        if count := len(self._queue) // 3:
            encoder = self._current_encoder()
            self._queued, self._in_hand = 0, count
            self._attend_above = -1 if self._ending else _WAKE_BYTES
            batches, wholes = encoder.encode(self._take(count))
            if self._sender and batches:
                self._sender.offer(batches)
            if self.destinations.local and batches:
                self._local.offer(batches, wholes)
            self._in_hand = 0
            self._progress_at = time.monotonic()
        self._save(everything=False)

    def _take(self, count: int) -> Iterator[Entry]:
        items = map(deque.popleft, repeat(self._queue, 3 * count))
        return zip(items, items, items, strict=True)

    def _save(self, *, everything: bool) -> None:
        self._local.save()
        if self._sender:
            self._sender.save(everything=everything)
        self._disk.tidy()
        self._all_saved = not (self._local.unsaved_spans() or (self._sender and self._sender.has_unsaved))

    def _current_encoder(self) -> Encoder:
        if self.redactor is None:
            from whichspan.redaction import Redactor
            from whichspan.redaction.key import HashKey

            self.redactor = Redactor(
                self.policy.redact, HashKey.load(self.policy.store_dir) or HashKey.ephemeral()
            )
        if not self._encoder or self._encoder.redactor is not self.redactor:
            self._encoder = Encoder(self.redactor, self.policy.capture.max_value_bytes)
        return self._encoder

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            drops.count_drop("unencodable", self._in_hand)
            self._in_hand = 0
            warn_once(f"{type(error).__name__} while exporting spans; the application is not affected")


def _weight(span: ReadableSpan, wholes: Wholes | None) -> int:
    """Roughly the bytes that it holds on to."""
    size = _SPAN_BYTES + sum([sum(map(len, pieces)) for pieces in wholes.values()] if wholes else ())
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        for value in attributes.values() if attributes else ():
            size += len(value) if type(value) is str else _value_bytes(value)
    return size


def _value_bytes(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, dict):
        return sum(map(_value_bytes, value.values()))
    return sum(map(_value_bytes, value)) if isinstance(value, tuple | list) else 32


def _wait(condition: Callable[[], bool], deadline: Callable[[], float]) -> None:
    """Polls, since this may run in a signal handler, where a shared lock could be our own thread's."""
    pause = 0.0005
    while not condition() and (left := deadline() - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.02)


_outboxes: dict[Destinations, Outbox] = {}


def outbox_for(policy: Policy, destinations: Destinations) -> Outbox:
    """The one outbox of this process for these destinations."""
    outbox = _outboxes.get(destinations) or _outboxes.setdefault(destinations, Outbox(policy, destinations))
    if outbox.policy != policy:
        outbox.follow(policy)
    outbox.resume()
    return outbox


def flush_all(timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    outcomes = [outbox.flush(max(deadline - time.monotonic(), 0)) for outbox in list(_outboxes.values())]
    return all(outcomes)


def close_all() -> None:
    while _outboxes:
        _outboxes.popitem()[1].close()
    _hooks.uninstall()


def install_exit_hooks() -> None:
    _hooks.install()


def _finish_all() -> None:
    for outbox in list(_outboxes.values()):
        outbox.finish()


def _forked() -> None:
    for outbox in _outboxes.values():
        _inherited.append(
            outbox._sender
        )  # closing a parent's connection from here could end it for the parent
        outbox._reset()


_inherited: list[object] = []
_hooks = ExitHooks(_finish_all)
in_forked_child(_forked)
