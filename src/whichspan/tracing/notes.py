"""What the app says about the run that it is in: labels, milestones, and a wish to keep it."""

import functools
from collections.abc import Mapping
from typing import Any

from opentelemetry import metrics, trace

from whichspan import attributes as names
from whichspan.guard import contain, warn_once
from whichspan.tracing import runtime as process
from whichspan.tracing.call import Call, current_call
from whichspan.tracing.recording import MAX_TAG_LENGTH
from whichspan.tracing.run_state import RunState
from whichspan.values.canonical import canonical_text
from whichspan.values.cut import cut_text
from whichspan.values.snapshot import decode, snapshot

MAX_NOTES = 64


def label(**labels: Any) -> None:
    """Label the current run. Labels are searchable in Jaeger as ``whichspan.label.<key>``."""
    _note("label", label_notes(labels))


def milestone(name: str, passed: bool = True) -> None:
    """Record that the current run reached a milestone, or failed it."""
    _note("milestone", {f"{names.MILESTONE_PREFIX}{name}": bool(passed)})
    if process.current.pipelines:
        _milestones().add(1, {"whichspan.milestone": str(name), "whichspan.milestone.passed": bool(passed)})


def keep(reason: str = "asked for") -> None:
    """Export the current run whatever the sampling rate."""
    _note("keep", {}, reason)


def label_notes(labels: Mapping[str, Any] | None, conversation: Any = None) -> dict[str, Any]:
    notes = {f"{names.LABEL_PREFIX}{key}": value for key, value in (labels or {}).items()}
    return notes if conversation is None else notes | {names.CONVERSATION: conversation}


def add_notes(run: RunState, notes: Mapping[str, Any]) -> None:
    if run.pipeline is None:
        return
    run.settle()
    for key, value in notes.items():
        if not key.startswith(names.MILESTONE_PREFIX):
            value = _redacted_text(run, key.removeprefix(names.LABEL_PREFIX), value)
        name = cut_text(run.redactor.text(key), MAX_TAG_LENGTH)
        if name in run.notes or len(run.notes) < MAX_NOTES:
            run.notes[name] = value
        else:
            warn_once(f"a run has more than {MAX_NOTES} labels and milestones; the rest are not recorded")


def _redacted_text(run: RunState, key: str, value: Any) -> str:
    (plain,) = decode(run.redactor.json(snapshot({key: value}))).values()
    text = snapshot(plain).decode() if isinstance(plain, dict | list) else canonical_text(plain)
    return cut_text(text, MAX_TAG_LENGTH)


def _note(function: str, notes: dict[str, Any], keep_because: str | None = None) -> None:
    runtime = process.current
    if runtime.pipelines is None:
        return
    try:
        call = current_call()
        carrier = None
        if call is None or call.run_is_over():
            if not trace.get_current_span().get_span_context().is_valid:
                warn_once(f"whichspan.{function}() was called outside any run, and is not recorded")
                return
            # Between the calls of a request, no span of ours is open to carry the note.
            call = carrier = Call(runtime, function, {})
            carrier.is_outermost = True
        add_notes(call.run, notes)
        if keep_because is not None:
            call.run.settle()
            reason = _redacted_text(call.run, "reason", keep_because) or "asked for"
            call.run.keep(reason)
            if carrier and call.run.pipeline:
                for earlier in call.run.pipeline.enclosed.declared(call.span.context.trace_id):
                    earlier.keep(reason)
        if carrier:
            carrier.end()
    except Exception as fault:
        contain(fault, f"recording a {function}")


@functools.cache
def _milestones() -> metrics.Counter:
    return metrics.get_meter(names.SCOPE).create_counter(
        "whichspan.milestones", unit="{milestone}", description="Milestones that runs passed or failed"
    )
