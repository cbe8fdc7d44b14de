"""Runs and steps as the plain data that ``--json`` prints."""

from datetime import UTC, datetime
from typing import Any

from whichspan.runs.model import Run, Step


def run_summary(run: Run) -> dict[str, Any]:
    return {
        "trace_id": run.trace_id,
        "name": run.name,
        "status": run.status,
        "labels": run.labels,
        "service": run.service,
        "conversation": run.conversation,
        **_times(run, run.timed),
        "spans": len(run.spans),
        "violations": [
            {"name": step.name, "rule": each.rule, "path": each.path} for step, each in run.violations
        ],
        "milestones": run.milestones,
        "weight": run.weight,
        "kept": run.kept,
    }


def step_document(step: Step, timed: bool = True) -> dict[str, Any]:
    """``arguments`` and ``result`` are absent if they were not recorded."""
    return {
        "span_id": step.span_id,
        "parent_id": step.parent and step.parent.span_id,
        "name": step.name,
        "kind": step.kind,
        "status": step.status,
        **_times(step, timed),
        **step.values(),
        "cut": [root for root in step.values() if step.is_cut(root)],
        "input_digest": step.input_digest,
        "error": step.error,
        "violations": step.violations,
        **({"model": step.model.model, "usage": step.model.usage} if step.model else {}),
        **({"seen_in": step.seen_in.span_id} if step.seen_in else {}),
    }


def _times(timespan: Run | Step, timed: bool) -> dict[str, Any]:
    start = datetime.fromtimestamp(timespan.start_ns // 10**9, UTC)
    start = start.replace(microsecond=timespan.start_ns // 1000 % 10**6)
    return {
        "start": start.isoformat() if timed else None,
        "ms": round(timespan.duration * 1000, 3) if timed else None,
    }
