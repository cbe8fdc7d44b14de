"""Tells a tool call that a conversation's later runs only repeat from one that happened again."""

from collections.abc import Iterable
from typing import NamedTuple

from whichspan.runs.inferred import as_sent
from whichspan.runs.model import Run, Step
from whichspan.values.snapshot import encode_sorted


class _Inferred(NamedTuple):
    is_history: bool
    end_ns: int
    name: str
    result: bytes
    call_id: str
    ids: tuple[str, str]


class Calls:
    """Keeps no step, so that each run can be freed once it has been searched."""

    def __init__(self) -> None:
        self._inferred: list[_Inferred] = []
        # (name, result, a way of being related) -> when the first such call ended
        self._traced: dict[tuple[str, bytes, str], int] = {}

    def add(self, run: Run, steps: Iterable[Step]) -> None:
        history = set(run.history)
        for step in steps:
            if step.seen_in:
                call = (step.name, encode_sorted(step.result), step.call_id or "")
                self._inferred.append(
                    _Inferred(step in history, step.end_ns, *call, (run.trace_id, step.span_id))
                )
            elif step.kind in ("tool", "step"):
                # Outside a declared run each call is a trace of its own, apart from the request.
                relations = [
                    "earlier",
                    "alone" if step.span.parent_id is None else None,
                    step.call_id and f"id {step.call_id}",
                ]
                for key in (
                    (step.name, sent, way) for sent in as_sent(step.result) for way in relations if way
                ):
                    self._traced[key] = min(step.end_ns, self._traced.get(key, step.end_ns))

    def repeats(self) -> set[tuple[str, str]]:
        """The (trace id, span id) of each inferred step whose call another step tells of better."""
        repeats = set()
        told = set()
        for call in sorted(self._inferred):
            relations = ["earlier"] if call.is_history else ["alone", f"id {call.call_id}"]
            ends = (self._traced.get((call.name, call.result, way)) for way in relations)
            is_traced = any(end is not None and end <= call.end_ns for end in ends)
            if is_traced or (call.is_history and (call.name, call.result, call.call_id) in told):
                repeats.add(call.ids)
            told.add((call.name, call.result, call.call_id))
        return repeats
