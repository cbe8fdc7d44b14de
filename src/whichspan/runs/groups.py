"""Failures that had the same input are likely to have the same cause."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from whichspan.runs.model import Run, Status, Step
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode_sorted


@dataclass
class FailureGroup:
    name: str  # of the first step that failed
    input_digest: str | None
    arguments: Any
    status: Status
    problem: str  # in the newest run
    trace_ids: list[str] = field(default_factory=list)


def group_failures(runs: Iterable[Run]) -> list[FailureGroup]:
    """By the first step that failed and its input digest; the largest group first."""
    groups: dict[tuple[str, str | None], FailureGroup] = {}
    for run in runs:
        for step in run.failures[:1]:
            digest = step.input_digest or _digest(step.arguments)
            new = FailureGroup(step.name, digest, step.arguments, step.status, problem_of(step))
            groups.setdefault((step.name, digest), new).trace_ids.append(run.trace_id)
    return sorted(groups.values(), key=lambda group: -len(group.trace_ids))


def problem_of(step: Step) -> str:
    """What went wrong, in a few words."""
    if not step.violations:
        return str(step.error or "")
    first = step.violations[0]
    return f"{first.path} = {encode_sorted(first.value).decode()} broke {first.rule or 'a contract'}"


def _digest(arguments: Any) -> str | None:
    """For other tracers' spans, which carry none."""
    return (
        None if arguments is MISSING else hashlib.blake2b(encode_sorted(arguments), digest_size=8).hexdigest()
    )
