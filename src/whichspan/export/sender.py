"""The thread that talks to the endpoint. What it cannot deliver promptly waits on disk."""

import random
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue

from whichspan.export.background import start_thread
from whichspan.export.courier import Courier, Delivery, packed
from whichspan.export.disk import Disk, Unavailable
from whichspan.export.drops import count_drop
from whichspan.export.endpoint import Endpoint
from whichspan.export.transport import Answer, Verdict
from whichspan.guard import warn_once
from whichspan.store.batches import MAX_BATCH_BYTES, Batch, join

MAX_HELD_BYTES = 64_000_000  # in memory, when the disk cannot take them either
_SPILL_BYTES = 16_000_000
_OVERDUE = 0.4  # seconds before an unanswered batch is written down, in case the process dies
_LOOK_EVERY = 2.0  # seconds between looks for what other processes have left
_FIRST_PAUSE, _MAX_PAUSE, _MAX_RETRY_AFTER = 0.5, 8.0, 600.0


class _Flight:
    """A request under way, and the rows that hold it on disk, if any do."""

    def __init__(self, batch: Batch, made_at: float, rows: list[int]) -> None:
        self.batch, self.made_at, self.rows = batch, made_at, rows


class Sender:
    def __init__(self, endpoint: Endpoint, disk: Disk) -> None:
        self._label = endpoint.label
        self._claim_seconds = min(2 * endpoint.timeout + 5, 120)
        self._courier = Courier(endpoint)
        self._disk = disk
        self._lock = (
            threading.RLock()
        )  # over the next three; held across disk writes, never across the network
        self._held: deque[tuple[float, Batch]] = deque()
        self._flight: _Flight | None = None
        self._unsettled: list[int] = []  # rows that were delivered, and could not be deleted yet
        self._wake: SimpleQueue[None] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._random = random.Random()  # the global one is the application's
        self._pause = 0.0
        self._retry_at = self._asked_to_wait_until = 0.0
        self._stopped = False
        self.has_unsaved = False  # something is in memory only
        self.accepted_at = 0.0
        self.rested_at = 0.0  # when a round began that ended with nothing more to do, or nothing possible

    def start(self) -> None:
        self._thread = self._thread or start_thread("sender", self._run)

    def offer(self, batches: list[Batch]) -> None:
        with self._lock:
            self._held += [(time.monotonic(), batch) for batch in batches]
            self.has_unsaved = True
        self._wake.put(None)

    def hurry(self) -> bool:
        """Try now, whatever the backoff. False if there is no thread to try."""
        self._retry_at = self._asked_to_wait_until
        self._wake.put(None)
        return self._thread is not None and not self._stopped

    def stop(self) -> None:
        self._stopped = True
        self._wake.put(None)

    def save(self, *, everything: bool) -> None:
        """Called by the other thread, because this one may be stuck in a request."""
        with self._lock:
            overdue = float("inf") if everything or self._pause else time.monotonic() - _OVERDUE
            size = sum(len(batch.data) for _, batch in self._held)
            with suppress(Unavailable):
                self._settle()
                if (flight := self._flight) and not flight.rows and flight.made_at < overdue:
                    flight.rows = self._write([flight.batch], self._claim_seconds)
                if self._held and (self._held[0][0] < overdue or size > _SPILL_BYTES):
                    self._write(list(packed(batch for _, batch in self._held)), 0)
                    self._held.clear()
                    size = 0
            while size > MAX_HELD_BYTES:
                _, oldest = self._held.popleft()
                size -= len(oldest.data)
                count_drop("undelivered", oldest.spans)
            self._note_unsaved()

    def unsaved_spans(self) -> int:
        flight = self._flight
        flying = flight.batch.spans if flight and not flight.rows else 0
        return flying + sum(batch.spans for _, batch in self._held.copy())

    def _write(self, batches: list[Batch], claim_for: float) -> list[int]:
        size = sum(len(batch.data) for batch in batches)
        return self._disk.use(
            lambda s: s.waiting.add(self._label, batches, claim_for=claim_for), writing=size
        )

    def _note_unsaved(self) -> None:
        self.has_unsaved = bool(self._held or self._unsettled or (self._flight and not self._flight.rows))

    def _run(self) -> None:
        while not self._stopped:
            began = time.monotonic()
            try:
                if began >= self._retry_at and self._send_next():
                    continue
            except Exception as error:
                warn_once(f"{type(error).__name__} while sending spans; the application is not affected")
                self._back_off(0)
            self.rested_at = began
            wait = self._retry_at - time.monotonic()
            with suppress(Empty):
                self._wake.get(timeout=wait if wait > 0 else _LOOK_EVERY)
                while True:
                    self._wake.get_nowait()
        self._courier.close()
        self._disk.close()

    def _send_next(self) -> bool:
        flight = self._take_held() or self._take_waiting()
        if not flight:
            return False
        delivery = Delivery(0, [flight.batch], Answer(Verdict.LATER))
        try:
            delivery = self._courier.deliver(flight.batch)
            if delivery.refused:
                count_drop("refused", delivery.refused)
                warn_once(f"{self._label} refused spans ({delivery.answer.reason}); they are dropped")
            if delivery.left:
                self._back_off(delivery.answer.retry_after)
                warn_once(
                    f"{self._label} is not taking spans ({delivery.answer.reason}); they will wait for it"
                )
            else:
                self._pause, self.accepted_at = 0, time.monotonic()
        finally:
            self._land(flight, delivery.left)
        return not delivery.left

    def _take_held(self) -> _Flight | None:
        with self._lock:
            if not self._held:
                return None
            made_at, batch = self._held.popleft()
            batches, room = [batch], MAX_BATCH_BYTES - len(batch.data)
            while self._held and (room := room - len(self._held[0][1].data)) >= 0:
                batches.append(self._held.popleft()[1])
            self._flight = _Flight(join(batches), made_at, [])
            return self._flight

    def _take_waiting(self) -> _Flight | None:
        if not self._disk.exists():
            return None
        with self._lock, suppress(Unavailable):
            self._settle()
            if claimed := self._disk.use(lambda store: store.waiting.claim(self._label, self._claim_seconds)):
                self._flight = _Flight(join(list(claimed.values())), 0, list(claimed))
        return self._flight

    def _land(self, flight: _Flight, left: list[Batch]) -> None:
        with self._lock:
            with suppress(Unavailable):
                if flight.rows and left == [flight.batch]:
                    left = []
                    self._disk.use(lambda store: store.waiting.release(flight.rows))
                elif flight.rows:
                    self._unsettled += flight.rows
                    self._settle(left)
                    left = []
            self._held.extendleft((flight.made_at, batch) for batch in reversed(left))
            self._flight = None
            self._note_unsaved()

    def _settle(self, left: list[Batch] | None = None) -> None:
        if self._unsettled:
            self._disk.use(lambda store: store.waiting.settle(self._label, self._unsettled, left or ()))
            self._unsettled = []

    def _back_off(self, asked: float) -> None:
        now = time.monotonic()
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _MAX_PAUSE)
        self._asked_to_wait_until = now + min(asked, _MAX_RETRY_AFTER)
        self._retry_at = max(now + self._pause * self._random.uniform(0.5, 1), self._asked_to_wait_until)
