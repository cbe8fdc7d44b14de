"""What the calls of one run share: its sampling decision, what it has hidden, and the spans held back."""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from time import time_ns
from typing import TYPE_CHECKING, Any

from whichspan import attributes as names
from whichspan.sampling.held import Held
from whichspan.tracing.frozen import Frozen

if TYPE_CHECKING:
    from opentelemetry.context import Context
    from opentelemetry.trace import SpanKind, TraceState
    from opentelemetry.util.types import Attributes

    from whichspan.redaction import RunRedactor
    from whichspan.tracing.call import Call
    from whichspan.tracing.pipeline import Pipeline
    from whichspan.tracing.runtime import Runtime

_WORTH_DEFERRING = 16_384  # bytes; for less, the hand-over costs more than the calling thread saves

# The runs that have a call open, for the end of the process.
unfinished: set[weakref.ref[RunState]] = set()


class RunState:
    # Most runs never change these, so they cost nothing to set up.
    is_decided = False
    sampled = False
    announced = False  # whether the app's processors see our spans start and end
    trace_state: TraceState | None = None
    kept: str | None = None  # why the run is exported whatever the rate
    in_question = False  # whether sampling could lose this run, so that reasons to keep it are looked for
    visible = False  # whether the app sees our spans as its current ones
    enclosed = False  # whether it lasts as long as the app's request, not as its first call
    is_closed = False
    defers = False  # whether redaction is put off until ``settle``
    started_ns = 0
    redactor: RunRedactor
    _pending: deque[Callable[[], None]]
    _settling: threading.RLock
    _held: Held[Call] | None = None

    def __init__(self, runtime: Runtime, pipeline: Pipeline | None) -> None:
        self.runtime = runtime
        self.pipeline = pipeline
        self.open: dict[Call, None] = {}
        self.notes: dict[str, Any] = {}  # labels and milestones, as redacted attributes
        self.earlier: dict[str, set[Hashable]] = {}
        if pipeline is None:  # no spans, but the contracts hold, and their messages are redacted
            self.redactor = runtime.redactor.for_run(int.from_bytes(os.urandom(16)))
            self._defer_redaction()

    def decide(self, context: Context, trace_id: int, name: str, kind: SpanKind) -> Attributes:
        """Made once, as the run's first span starts. Returns what the sampler wants set on that span."""
        pipeline = self.pipeline
        assert pipeline
        self.redactor = self.runtime.redactor.for_run(trace_id)
        self.sampled, thinned, attributes, self.trace_state = pipeline.sampler.decide(
            context, trace_id, name, kind
        )
        self.is_decided = True
        self.announced = self.sampled and pipeline.joined
        # Under an unsampled span of ours, the app's own sampler would start dropping the app's spans.
        self.visible = not (thinned or pipeline.stays_out_of_context)
        if not self.sampled:
            self._defer_redaction()
            self._held = Held()
        rate = pipeline.sampler.rate
        if rate < 1 or not self.sampled:
            self.in_question = True
            if self.sampled and rate:
                self.notes[names.SAMPLE_WEIGHT] = 1 / rate
            if self.runtime.novelty:
                self.runtime.novelty.budget.earn()
        return attributes

    def _defer_redaction(self) -> None:
        # Two threads of a run may get here at once, and neither may replace the other's queue.
        vars(self).setdefault("_pending", deque())
        vars(self).setdefault("_settling", threading.RLock())
        self.defers = True

    def in_turn(self, redact: Callable[[], None], size: int = 0) -> None:
        """Redact now; or in the exporter's thread; or, in an unsampled run, only if it is ever needed.

        The order is kept either way, because a value hidden in one call is hidden in those that follow.
        """
        if not self.defers:
            if size < _WORTH_DEFERRING or self.announced:
                redact()
                return
            self._defer_redaction()
        self._pending.append(redact)

    def settle(self) -> None:
        """Catch up on the redaction that ``in_turn`` put off."""
        if self.defers:
            with self._settling:
                while self._pending:
                    self._pending.popleft()()

    def keep(self, reason: str) -> None:
        if self.kept is None or self.kept.startswith("unusual"):
            self.kept = reason
            self.notes.pop(names.SAMPLE_WEIGHT, None)
        self._release()

    def keep_for(self, setting: str, reason: str) -> None:
        if setting in self.runtime.policy.sample.keep:
            self.keep(reason)

    def hold(self, call: Call, size: int) -> None:
        assert self._held
        for evicted in self._held.add(call, size):
            if run := getattr(evicted, "run", None):
                run.settle()  # the run still has to learn what this call hid, and then lets go of it
        if self.kept:
            self._release()

    def _release(self) -> None:
        if self._held is None:
            return
        if self._held.dropped:
            self.notes[names.DROPPED_SPANS] = self._held.dropped
        for call in self._held.take():
            call.ship()

    def watch(self) -> None:
        """Start or stop the clock on a slow run, as its first call opens or its last one ends."""
        watchdog = self.runtime.watchdog
        assert watchdog
        self.started_ns = self.started_ns or time_ns()
        if self.open:
            watchdog.watch(self._found_hanging, self.started_ns)
            return
        watchdog.release(self._found_hanging)
        if time_ns() - self.started_ns > watchdog.limit_ns:
            self.keep("slow")

    def _found_hanging(self) -> None:
        self.keep("slow")
        for call in list(self.open):
            call.report_running()

    def close(self) -> None:
        """The run is over. Work that outlives it can still be kept, but no longer with what came before."""
        if self._held is not None:
            self._held.take()
        if self.is_closed:  # such work is going on, so nothing may pile up
            self.settle()
        elif not self.sampled:
            # It still has to hide what this run hid. The other jobs would keep their calls alive in a cycle.
            self._pending = deque([job for job in list(self._pending) if type(job) is Frozen])
        self.is_closed = True
