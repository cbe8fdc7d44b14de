"""Where finished spans are put. One thread batches and stores them; the sender's talks to the endpoint."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from opentelemetry.sdk.trace import ReadableSpan

from whichspan.export import drops
from whichspan.export.background import start_thread, wait_until
from whichspan.export.backlog import BATCH_BYTES, LONG_BYTES, MAX_BYTES, SPAN_BYTES, Backlog, weight
from whichspan.export.destinations import Destinations
from whichspan.export.exits import ExitHooks
from whichspan.export.spans import Attributes, Describe, Wholes, encode_if_bare
from whichspan.guard import warn_once
from whichspan.policy import Policy
from whichspan.store.folder import DATABASE
from whichspan.store.forks import in_forked_child, no_fork

if TYPE_CHECKING:
    from whichspan.export.dispatch import Dispatch
    from whichspan.redaction import Redactor

_LINGER = 0.25  # seconds that a span waits for company
_MAX_UNDESCRIBED_BYTES = 4_000_000  # under a second's work, even if it is all personal data
_IDLE_TICK = 30.0
_STALLED_AFTER = 10.0
_EXIT_PATIENCE = 1.2  # seconds of silence from the endpoint, at exit
_EXIT_LIMIT = 8.0


class Outbox:
    def __init__(self, policy: Policy, destinations: Destinations) -> None:
        self.policy = policy
        self.destinations = destinations
        self.redactor: Redactor | None = None
        self._first_pid = os.getpid()
        self._reset()

    def _reset(self) -> None:
        """Also in a forked child, where what was waiting is the parent's to deliver."""
        self._backlog = Backlog()
        self._attend_above = -1  # put() has more to do than queueing once the backlog is above this
        self._wake: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # its put() is reentrant
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None
        self._dispatch: Dispatch | None = None
        self._progress_at = time.monotonic()
        self._in_hand = 0  # spans that are out of the backlog, and not yet anywhere else
        self._drops_seen = drops.total()
        self._given_up = 0
        self._silent_at = float("-inf")
        self._ending = self._closed = False
        self._all_saved = True

    def put(
        self,
        span: ReadableSpan,
        attributes: Attributes | None = None,
        wholes: Wholes | None = None,
        size: int = 0,
    ) -> None:
        """``attributes`` are ours, redacted and cut already; all else on the span is redacted later.

        The usual span is encoded here and now. Queueing the SDK's object is quicker, but then costs even
        this thread more than that saves, in garbage collection and cache misses.
        """
        backlog = self._backlog
        if backlog.bytes > MAX_BYTES:
            drops.count_drop("queue_full")
            return
        if attributes is not None and not wholes and (entry := encode_if_bare(span, attributes)):
            size = len(entry[2])
            backlog.items.extend(entry)
        else:
            size += weight(span, wholes)
            backlog.items.extend((span.resource, span.instrumentation_scope, (span, attributes, wholes)))
        backlog.bytes += size
        if backlog.bytes > self._attend_above:
            self._attend(size)

    def put_undescribed(self, span: ReadableSpan, describe: Describe, size: int) -> bool:
        """Leave redaction to the worker. False if that is behind, and the caller has to do its own."""
        backlog = self._backlog
        if backlog.bytes > _MAX_UNDESCRIBED_BYTES:
            return False
        size += SPAN_BYTES
        backlog.items.extend((span.resource, span.instrumentation_scope, (span, describe, None)))
        backlog.bytes += size
        if backlog.bytes > self._attend_above:
            self._attend(size)
        return True

    def put_all(self, spans: Sequence[ReadableSpan]) -> None:
        """Other code's spans, which as the process ends are flushed together rather than one by one."""
        if ending := self._ending:
            self._ending = False
        for span in spans:
            self.put(span)
        if ending:
            self.finish()

    def resume(self) -> None:
        """Send what another process has left waiting, even if this one makes no spans."""
        if self.destinations.endpoint and os.path.exists(self.destinations.store_dir / DATABASE):
            self._start()
            self._wake.put(None)

    def flush(self, timeout: float) -> bool:
        """True when all that was put is delivered or on disk, and none was dropped since the last flush."""
        deadline = time.monotonic() + timeout
        saved = self._flush(deadline, lambda _: deadline - min(timeout / 2, 0.5))
        seen, self._drops_seen = self._drops_seen, drops.total()
        return saved and seen == self._drops_seen

    def finish(self) -> None:
        """The process is ending: a span that comes after this is dealt with before ``put`` returns."""
        self._ending, self._attend_above = True, -1
        self.settle_up()

    def settle_up(self) -> None:
        """A last flush. It waits for an endpoint only while that keeps accepting, and counts any loss."""
        began = time.monotonic()

        def give_up_at(accepted_at: float) -> float:
            if self._silent_at > max(accepted_at, began - _EXIT_LIMIT):
                return began  # it has had its chance
            return min(max(began, accepted_at) + _EXIT_PATIENCE, began + _EXIT_LIMIT / 2)

        saved = self._flush(began + _EXIT_LIMIT, give_up_at)
        dispatch = self._dispatch
        if dispatch and dispatch.sender and dispatch.sender.rested_at < began:
            self._silent_at = time.monotonic()
        if not saved:
            cause, unsaved = dispatch.unsaved() if dispatch else ("", 0)
            lost = len(self._backlog) + self._in_hand + unsaved
            drops.count_drop(cause if unsaved else "exit", lost - self._given_up)
            self._given_up = max(lost, self._given_up)

    def close(self) -> None:
        self.finish()
        self._closed = True
        self._wake.put(None)
        if self._thread:
            self._thread.join(1)

    def _attend(self, size: int) -> None:
        if self._ending:  # no later chance will come
            self.finish()
            return
        queued = self._backlog.bytes
        self._attend_above = BATCH_BYTES if queued < BATCH_BYTES else LONG_BYTES
        if not self._thread:
            self._start()
        if queued <= LONG_BYTES or self._wake.empty():
            self._wake.put(None)
        # A stuck worker is not given way to.
        if (
            (pause := self._backlog.pause_for(size))
            and time.monotonic() - self._progress_at < _STALLED_AFTER
            and threading.current_thread() is not self._thread
        ):
            time.sleep(pause)

    def _start(self) -> None:
        if not self._thread and self._starting.acquire(blocking=False):
            try:
                _hooks.catch_sigterm()
                self._progress_at = time.monotonic()
                self._thread = self._thread or start_thread("outbox", self._run)
            finally:
                self._starting.release()
            if not self._thread:
                self._attend_above = -1

    def _flush(self, deadline: float, give_up_at: Callable[[float], float]) -> bool:
        """``give_up_at`` says how long to wait for the endpoint, given when it last accepted a batch."""
        if threading.current_thread() is self._thread:
            return False
        if os.getpid() == self._first_pid:  # a short-lived child should not take on others' backlog
            self.resume()
        if not (self._thread or self._dispatch or self._backlog or drops.has_unsaved()):
            return True
        if not self._in_worker(lambda: self._drain(hurry=True), deadline) or not (dispatch := self._dispatch):
            return False
        asked_at = time.monotonic()
        if (sender := dispatch.sender) and sender.hurry():
            wait_until(lambda: sender.rested_at >= asked_at, lambda: give_up_at(sender.accepted_at))
        while self._in_worker(self._save_everything, deadline):
            if self._all_saved or time.monotonic() > deadline or dispatch.disk.is_failing():
                return self._all_saved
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
            is_full = self._backlog.bytes >= BATCH_BYTES
            if job:
                job()
            elif due is None and self._backlog and not is_full:
                due = now + _LINGER
            elif due is None or now >= due or is_full:
                self._guarded(self._drain)
                due = None
            if due is None and self._stays_awake():
                due = time.monotonic() + _LINGER
        if self._dispatch:
            self._dispatch.close()

    def _stays_awake(self) -> bool:
        self._attend_above = -1  # first, so that a span put from here on is either seen or wakes us
        if self._backlog or (self._dispatch and self._dispatch.has_unsaved()):
            self._attend_above = -1 if self._ending else BATCH_BYTES
            return True
        return False

    def _drain(self, *, hurry: bool = False) -> None:
        dispatch = self._ready()
        if hurry:
            dispatch.disk.try_again()
        if count := len(self._backlog):
            redactor = self.redactor = self.redactor or _redactor_for(self.policy)
            self._in_hand, self._attend_above = count, -1 if self._ending else BATCH_BYTES
            dispatch.take(self._backlog.take(count), self.policy, redactor)
            self._in_hand = 0
        dispatch.save(everything=False)

    def _save_everything(self) -> None:
        self._all_saved = False
        dispatch = self._ready()
        dispatch.save(everything=True)
        self._all_saved = not dispatch.has_unsaved()

    def _ready(self) -> "Dispatch":
        if not self._dispatch:
            with no_fork():
                from whichspan.export.dispatch import Dispatch

                self._dispatch = self._dispatch or Dispatch(self.policy, self.destinations)
        if self._dispatch.sender:
            self._dispatch.sender.start()
        return self._dispatch

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            drops.count_drop("unencodable", self._in_hand)
            self._in_hand = 0
            warn_once(f"{type(error).__name__} while exporting spans; the application is not affected")


def _redactor_for(policy: Policy) -> "Redactor":
    with no_fork():
        from whichspan.redaction import Redactor
        from whichspan.redaction.key import HashKey

    return Redactor(policy.redact, HashKey.load(policy.store_dir) or HashKey.ephemeral())


_outboxes: dict[Destinations, Outbox] = {}
_inherited: list[object] = []
_end_spans: Callable[[], None] | None = None


def outbox_for(policy: Policy, destinations: Destinations) -> Outbox:
    """The one outbox of this process for these destinations, which follows the latest policy."""
    outbox = _outboxes.get(destinations) or _outboxes.setdefault(destinations, Outbox(policy, destinations))
    if outbox.policy != policy:
        outbox.policy, outbox.redactor = policy, None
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


def install_exit_hooks(end_spans: Callable[[], None] | None = None) -> None:
    """``end_spans`` is called first, for the spans that are still open."""
    global _end_spans
    _end_spans = end_spans or _end_spans
    _hooks.install()


def _finish_all() -> None:
    # In a signal handler, this thread may be holding the lock of one of those spans.
    if _end_spans and (ender := start_thread("exit", _end_spans)):
        ender.join(_EXIT_PATIENCE / 2)
    for outbox in list(_outboxes.values()):
        outbox.finish()


def _forked() -> None:
    for outbox in _outboxes.values():
        _inherited.append(outbox._dispatch)  # closing the parent's connection could end it for the parent too
        outbox._reset()


_hooks = ExitHooks(_finish_all)
in_forked_child(_forked)
