"""A run as plain, redacted text, for a judge or a classifier to read."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from whichspan.policy import Policy
from whichspan.redaction import Redactor
from whichspan.redaction.key import HashKey
from whichspan.runs.messages import text_of
from whichspan.runs.model import Run, Step
from whichspan.runs.outgoing import redact_run
from whichspan.values import markers
from whichspan.values.cut import cut_json
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode

_VALUE_BYTES = 1500


def redacting(policy: Policy) -> Callable[[Run], Run]:
    """For runs on their way to someone else. A file of traces was never redacted, so no preset is weaker."""
    redactor = Redactor(replace(policy.redact, preset="standard"), HashKey.load(policy.store_dir))
    return lambda run: Run(redact_run(run, redactor))


class Transcriber:
    """Labels and milestones are left out: they often hold the very answer that is being asked for."""

    def __init__(self, policy: Policy, max_characters: int) -> None:
        self._redacted = redacting(policy)
        self._limit = max_characters

    def __call__(self, run: Run) -> str:
        text = "\n".join(_lines(self._redacted(run)))
        if len(text) <= self._limit:
            return text
        head, tail = self._limit // 3, self._limit * 2 // 3
        return f"{text[:head]}\n{markers.cut(f'{len(text) - head - tail} characters')}\n{text[-tail:]}"


def _lines(run: Run) -> Iterator[str]:
    if run.root.kind == "run" and run.root.arguments is not MISSING:
        yield f"input: {_value(run.root.arguments)}"
    heard: list[str] = []
    calls = set(run.model_calls)
    for step in run.steps:
        if step.model and step in calls:
            said = [text_of([message]) for message in step.model.input_messages if message["role"] == "user"]
            yield from (
                f"user: {text}"
                for text in (said[len(heard) :] if said[: len(heard)] == heard else said)
                if text
            )
            heard = said
            if step.model.text:
                yield f"assistant: {step.model.text}"
        elif step.kind in ("tool", "step"):
            yield f"{step.kind} {step.name}({_value(step.arguments)}) -> {_ending(step)}"
    if run.root.kind == "run":
        yield f"final answer: {_ending(run.root)}"


def _ending(step: Step) -> str:
    broken = "".join(f"; broke the contract {violation.rule}" for violation in step.violations)
    return (f"raised {step.error}" if step.error else _value(step.result)) + broken


def _value(value: object) -> str:
    return "not recorded" if value is MISSING else cut_json(encode(value), _VALUE_BYTES).decode()
