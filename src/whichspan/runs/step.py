"""One span, understood: what was called, with what, and what came back."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from msgspec.structs import replace

from whichspan import attributes as names
from whichspan import conventions
from whichspan.conventions import decode_attribute, first_key, recorded_value
from whichspan.runs.model_call import ModelCall, is_model_span, messages_in_events
from whichspan.runs.span import ERROR, Span
from whichspan.values import markers
from whichspan.values.paths import MISSING
from whichspan.values.snapshot import encode

Kind = Literal["tool", "step", "run", "model", "other"]
Status = Literal["ok", "error", "violation"]


@dataclass(frozen=True, slots=True)
class Failure:
    type: str
    message: str
    stacktrace: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.type, self.message))) or "error"


@dataclass(frozen=True, slots=True)
class Violation:
    rule: str
    path: str
    value: Any
    message: str
    blocked: bool


class Step:
    """``arguments`` and ``result`` are plain JSON data, or MISSING if they were not recorded.

    A value that was cut on its span is whole here if the store kept it. A model step's arguments are
    ``{"messages": [...], "system": [...]}``, and its result is the list of output messages.
    """

    def __init__(self, span: Span) -> None:
        self.span = span
        self.trace_id = span.trace_id
        self.span_id = span.span_id
        self.attributes = span.attributes
        self.start_ns = span.start_ns
        self.end_ns = span.end_ns
        self.kind, self.name = classify(span.name, span.attributes)
        self.parent: Step | None = None
        self.children: list[Step] = []
        # For a tool call that has no span of its own: the model step whose request showed it.
        self.seen_in: Step | None = None

    def __repr__(self) -> str:
        return f"<Step {self.kind} {self.name} {self.span_id}>"

    @cached_property
    def arguments(self) -> Any:
        if self.model and (self.model.input_messages or self.model.system):
            system = {"system": self.model.system} if self.model.system else {}
            return {**system, "messages": self.model.input_messages}
        return self._value(conventions.ARGUMENT_KEYS)

    @cached_property
    def result(self) -> Any:
        if self.model and self.model.output_messages:
            return self.model.output_messages
        return self._value(conventions.RESULT_KEYS)

    @cached_property
    def model(self) -> ModelCall | None:
        if self.kind != "model":
            return None
        span = self.span
        if span.events:
            span = replace(span, attributes=messages_in_events(span.events) | span.attributes)
        return ModelCall(span.attributes, lambda key: decode_attribute(whole_attribute(span, key)))

    def values(self) -> dict[str, Any]:
        """``{"arguments": ..., "result": ...}``, without the ones that were not recorded."""
        both = {"arguments": self.arguments, "result": self.result}
        return {root: value for root, value in both.items() if value is not MISSING}

    def is_cut(self, root: str) -> bool:
        """Whether part of "arguments" or "result" is missing, and no whole copy exists."""
        return self._holds(root, markers.CUT)

    def is_hidden(self, root: str) -> bool:
        """Whether "arguments" or "result" holds a mask or a pseudonym."""
        return self._holds(root, markers.HIDDEN)

    @property
    def status(self) -> Status:
        if is_true(self.attributes.get(names.VIOLATION)):
            return "violation"
        return "error" if self.span.status == ERROR else "ok"

    @cached_property
    def violations(self) -> list[Violation]:
        if self.status != "violation":
            return []
        listed = decode_attribute(self.attributes.get(names.VIOLATIONS))
        entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
        return [
            Violation(
                rule=str(entry.get("rule", "")),
                path=str(entry.get("path", "result")),
                value=entry.get("value"),
                message=str(entry.get("message", "")),
                blocked=is_true(entry.get("blocked")),
            )
            for entry in entries or [with_prefix(self.attributes, f"{names.VIOLATION}.")]
        ]

    @cached_property
    def error(self) -> Failure | None:
        """What the call raised. A violation that was only marked is no error: the call returned."""
        if self.span.status != ERROR:
            return None
        event = next((e.attributes for e in reversed(self.span.events) if e.name == "exception"), {})
        if self.violations and not event and not any(violation.blocked for violation in self.violations):
            return None
        return Failure(
            type=str(self.attributes.get(names.ERROR_TYPE) or event.get("exception.type", "")),
            message=str(event.get("exception.message") or self.span.status_message),
            stacktrace=str(event.get("exception.stacktrace", "")),
        )

    @property
    def recorded_span_id(self) -> str:
        """The span that a viewer can open: this step's own, or that of the model call which showed it."""
        return (self.seen_in or self).span_id

    @property
    def duration(self) -> float:
        """In seconds."""
        return max(self.end_ns - self.start_ns, 0) / 1e9

    @property
    def service(self) -> str:
        return str(self.span.resource.get("service.name", ""))

    @property
    def input_digest(self) -> str | None:
        return self._text(names.INPUT_DIGEST)

    @property
    def call_id(self) -> str | None:
        """The id of the model's tool call."""
        return self._text(names.TOOL_CALL_ID)

    @property
    def function(self) -> str | None:
        """``module.qualified_name``, as the trace claims it."""
        return self._text(names.FUNCTION)

    @property
    def effect(self) -> str | None:
        return self._text(names.EFFECT)

    @property
    def capture(self) -> str | None:
        """Why values are absent or partial: "calls", "final", "only" or "no_messages"."""
        return self._text(names.CAPTURE)

    @property
    def streamed(self) -> bool:
        """Whether the result is the list of a generator's items."""
        return is_true(self.attributes.get(names.STREAMED))

    def ancestors(self) -> Iterator["Step"]:
        step = self.parent
        while step:
            yield step
            step = step.parent

    def walk(self) -> Iterator[tuple[int, "Step"]]:
        """This step and all below it as (depth, step), each parent before its children."""
        pending = [(0, self)]
        while pending:
            depth, step = pending.pop()
            yield depth, step
            pending.extend((depth + 1, child) for child in reversed(step.children))

    def _holds(self, root: str, marker: re.Pattern[str]) -> bool:
        value = getattr(self, root)
        return value is not MISSING and marker.search(encode(value).decode()) is not None

    def _text(self, key: str) -> str | None:
        value = self.attributes.get(key)
        return None if value is None else str(value)

    def _value(self, keys: tuple[str, ...]) -> Any:
        key = first_key(self.attributes, keys)
        return recorded_value({key: whole_attribute(self.span, key)}, key) if key else MISSING


def classify(name: str, attributes: Mapping[str, Any]) -> tuple[Kind, str]:
    """A span's kind, and its bare name."""
    if names.STEP_NAME in attributes:
        return "step", str(attributes[names.STEP_NAME])
    if (tool := conventions.tool_name(name, attributes)) is not None:
        return "tool", tool
    operation = attributes.get(names.OPERATION)
    if operation in ("invoke_workflow", "invoke_agent"):
        key = names.WORKFLOW_NAME if operation == "invoke_workflow" else names.AGENT_NAME
        return "run", str(attributes.get(key) or name.removeprefix(f"{operation} "))
    if is_model_span(attributes):
        return "model", name
    if kind := attributes.get(conventions.OPENINFERENCE_KIND):
        return "run" if kind == "AGENT" else "step", name
    if kind := attributes.get(conventions.OPENLLMETRY_KIND):
        bare = str(attributes.get(conventions.OPENLLMETRY_NAME) or name)
        return "run" if kind in ("workflow", "agent") else "step", bare
    return "other", name


def is_true(value: Any) -> bool:
    # Some of Jaeger's storages give every tag back as text.
    return value is True or value == "true"


def with_prefix(attributes: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    return {key[len(prefix) :]: value for key, value in attributes.items() if key.startswith(prefix)}


def whole_attribute(span: Span, key: str) -> Any:
    """The attribute, or its uncut JSON (as bytes) if it was cut and the store kept that."""
    if span.whole and key in str(span.attributes.get(names.CUT, "")).split(","):
        return span.whole(span.trace_id, span.span_id, key) or span.attributes[key]
    return span.attributes[key]
