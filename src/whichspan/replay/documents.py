"""Replays as plain data, for ``--json``."""

from typing import Any

from whichspan.investigate.differences import Difference
from whichspan.replay.model_step import ModelReplay
from whichspan.replay.rerun import Against, Replay
from whichspan.runs.model import Step
from whichspan.values.paths import MISSING


def replay_document(replay: Replay, compared: Against | None) -> dict[str, Any]:
    outcome = replay.outcome
    steps = [
        {
            "name": step.name,
            "kind": step.kind,
            "how": outcome.how(step),
            "violations": [each.message for each in step.violations],
            "differences": _listed(replay.by_step.get(step, [])),
        }
        for step in outcome.steps
    ]
    return {
        **_identity(replay.recorded),
        "verdict": replay.verdict,
        "input": outcome.step.values().get("arguments"),
        "recorded": _outcome(replay.recorded),
        "now": _outcome(outcome.step),
        "differences": _listed(replay.differences),
        "steps": steps,
        "stops": [
            {"cause": stop.cause, "message": stop.message, "advice": stop.option} for stop in outcome.stops
        ],
        "against": compared
        and {
            **_identity(compared.other),
            "changed": compared.cause,
            "input": _listed(compared.input),
            "output": _listed(compared.output),
        },
        "notes": replay.notes,
    }


def model_document(asked: ModelReplay) -> dict[str, Any]:
    return {
        **_identity(asked.recorded),
        "verdict": asked.verdict,
        "recorded": _outcome(asked.recorded),
        "now": {"result": asked.messages},
        "shape": asked.shape,
        "required_facts": asked.required,
        "missing_facts": asked.facts,
        "refusal": asked.refusal,
    }


def _identity(step: Step) -> dict[str, Any]:
    return {"trace_id": step.trace_id, "span_id": step.recorded_span_id, "name": step.name}


def _outcome(step: Step) -> dict[str, Any]:
    result = {} if step.result is MISSING else {"result": step.result}
    return result | ({"error": str(step.error)} if step.error else {})


def _listed(differences: list[Difference]) -> list[dict[str, Any]]:
    return [
        {key: value for key, value in each._asdict().items() if value is not MISSING} for each in differences
    ]
