"""Where no run is declared, the calls under one of the app's requests make a run together."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opentelemetry.trace import StatusCode

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from whichspan.tracing.run_state import RunState

MAX_ENCLOSED_RUNS = 2000


class EnclosedRuns:
    def __init__(self) -> None:
        self._by_trace: dict[int, RunState] = {}
        # Unsampled runs that were declared under a request, which may yet fail.
        self._declared: dict[int, list[RunState]] = {}
        self._declared_count = 0

    def get(self, trace_id: int) -> RunState | None:
        return self._by_trace.get(trace_id)

    def add(self, trace_id: int, run: RunState) -> RunState:
        run.enclosed = True
        self._by_trace[trace_id] = run
        # The end of a request that the app's sampler dropped is never announced.
        if len(self._by_trace) > MAX_ENCLOSED_RUNS:
            _let_go(self._by_trace.pop(next(iter(self._by_trace)), None))
        return run

    def add_declared(self, trace_id: int, run: RunState) -> None:
        run.enclosed = True
        self._declared.setdefault(trace_id, []).append(run)
        self._declared_count += 1
        if self._declared_count > MAX_ENCLOSED_RUNS:
            for oldest in self._take_declared(next(iter(self._declared))):
                _let_go(oldest)

    def declared(self, trace_id: int) -> list[RunState]:
        return list(self._declared.get(trace_id, ()))

    def request_ended(self, request: ReadableSpan) -> None:
        trace_id = request.context.trace_id
        for run in (self._by_trace.pop(trace_id, None), *self._take_declared(trace_id)):
            if run and request.status.status_code is StatusCode.ERROR:
                run.keep_for("errors", "error")
            _let_go(run)

    def _take_declared(self, trace_id: int) -> list[RunState]:
        runs = self._declared.pop(trace_id, [])
        self._declared_count = self._declared_count - len(runs) if self._declared else 0
        return runs


def _let_go(run: RunState | None) -> None:
    if run:
        run.enclosed = False
        if not run.open:
            run.close()
