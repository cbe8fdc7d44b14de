"""Sends a recorded request to the model again. The answers are compared on what they say, not on wording."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from whichspan.conventions import decode_attribute
from whichspan.errors import InputError
from whichspan.models.live import ask
from whichspan.models.record import CONSTRAINTS, OPENAI_API, Request
from whichspan.policy import Policy
from whichspan.redaction import Redactor
from whichspan.replay import drift
from whichspan.replay.inputs import Changes, list_placeholders, placeholders
from whichspan.replay.stage import hash_key
from whichspan.replay.yaml_files import settled
from whichspan.runs.messages import Message, normalise, parts_of, text_of
from whichspan.runs.model import Step
from whichspan.runs.step import whole_attribute
from whichspan.values import markers
from whichspan.values.paths import MISSING, leaves, parse_embedded
from whichspan.values.snapshot import decode, encode

# Settings for how the answer was delivered or drawn, which say nothing of what was asked.
_NOT_RESENT = ("stream", "top_p", "top_k", "choice.count")


@dataclass
class ModelReplay:
    recorded: Step
    model: str
    messages: list[Message]  # redacted
    shape: list[str]  # how it differs
    facts: list[str]  # the required ones that are missing
    refusal: str | None  # how it differs
    required: list[str]

    @property
    def verdict(self) -> str:
        return "changed" if self.shape or self.facts or self.refusal else "same"


def replay_model(policy: Policy, step: Step, changes: Changes, facts: Sequence[str] = ()) -> ModelReplay:
    """Without ``facts``, the numbers and identifiers of the recorded answer are required."""
    recorded = step.model
    assert recorded
    if step.arguments is MISSING and not changes:
        raise InputError(f"the prompt of {step.name} was not recorded; supply its messages with --input FILE")
    known = {"model": recorded.model, "system": recorded.system, "messages": recorded.input_messages}
    has_constraints = CONSTRAINTS in step.attributes
    constraints = decode_attribute(whole_attribute(step.span, CONSTRAINTS)) if has_constraints else {}
    asked = settled(changes.applied_to(known | {"tools": recorded.tools, "constraints": constraints}))
    if found := list(placeholders(asked, "arguments")):
        path, marker = found[0]
        how = marker if markers.HIDDEN.fullmatch(marker) else path.removeprefix("arguments.")
        raise InputError(
            f"the prompt of {step.name} is not all there: {list_placeholders(found)}. "
            f"Supply it with --set '{how}=VALUE'"
        )
    parameters = {name: value for name, value in recorded.parameters.items() if name not in _NOT_RESENT}
    request = Request(
        recorded.provider or "openai",
        recorded.operation,
        str(asked["model"]),
        parameters | {"temperature": 0},
        normalise({"content": asked["system"]})[0]["parts"],
        normalise(asked["messages"]),
        asked["tools"],
        asked["constraints"] if isinstance(asked["constraints"], dict) else {},
        step.attributes.get(OPENAI_API),
        step.attributes.get("server.address"),
    )
    real = ask(request).messages
    redactor = Redactor(policy.redact, hash_key(policy)).for_run(1)
    redactor.json(encode(request.messages))  # so that what the user supplied is hidden in the answer
    answer = decode(redactor.json(encode(real)))
    for marker, value in changes.values.items():
        real = decode(encode(real).replace(encode(value)[1:-1], marker.encode())) if value else real
    before = recorded.output_messages
    said, stated = _all_said(real), drift.facts(_all_said(real))
    if facts:
        missing = [fact for fact in facts if fact.casefold() not in said.casefold()]
    else:
        expected = drift.facts(_all_said(before))
        facts, missing = (
            list(expected.values()),
            [written for fact, written in expected.items() if fact not in stated],
        )
    refused, refuses = _refuses(before), _refuses(real)
    refusal = None if refused == refuses else "it refuses now" if refuses else "it no longer refuses"
    return ModelReplay(step, request.model, answer, _shape(before, answer), missing, refusal, list(facts))


def _shape(before: list[Message], after: list[Message]) -> list[str]:
    old, new = _calls(before), _calls(after)
    if sorted(old) != sorted(new):
        return [f"it {_doing(old)} before, and {_doing(new)} now"]
    was, now = parse_embedded(text_of(before)), parse_embedded(text_of(after))
    if old:
        was, now = old, new
    return [
        *drift.lost_fields(was, now),
        *(f"{line.rpartition(' is ')[0]} is new" for line in drift.lost_fields(now, was)),
        *drift.changed_types(was, now),
        *(() if old else drift.changed_layout(text_of(before), text_of(after))),
    ]


def _calls(messages: list[Message]) -> dict[str, list[Any]]:
    calls: dict[str, list[Any]] = {}
    for part in parts_of(messages, "tool_call"):
        calls.setdefault(str(part.get("name")), []).append(part.get("arguments"))
    return calls


def _doing(calls: dict[str, list[Any]]) -> str:
    return f"called {', '.join(calls)}" if calls else "answered in text"


def _all_said(messages: list[Message]) -> str:
    return "\n".join([text_of(messages), *(str(leaf) for _, leaf in leaves("", _calls(messages)))])


def _refuses(messages: list[Message]) -> bool:
    was_stopped = any(message.get("finish_reason") in ("content_filter", "refusal") for message in messages)
    return was_stopped or any(parts_of(messages, "refusal")) or drift.refusal(text_of(messages)) is not None
