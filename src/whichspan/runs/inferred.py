"""Tool calls that have no span, recovered from the model requests that carry their results."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from whichspan import attributes as names
from whichspan.conventions import decode_attribute
from whichspan.runs.messages import Message, Part, text_of
from whichspan.runs.span import Span
from whichspan.runs.step import Step
from whichspan.values.paths import MISSING, parse_embedded
from whichspan.values.snapshot import encode, encode_sorted

UNNAMED = "(unnamed tool)"

_OBSERVATION = "Observation:"  # how a ReAct loop hands back a result, as if the user had said it


@dataclass(frozen=True, slots=True)
class Exchange:
    """A tool's result in a list of messages, together with the call that it answers."""

    name: str
    call_id: str | None
    arguments: Any
    result: Any
    message: int  # its place in the list
    fresh: bool  # the model has not answered it yet, so this request is the first to carry it

    def identity(self) -> bytes:
        # Ids alone will not do: some providers give none, and some repeat them.
        return encode_sorted([self.name, self.call_id, self.result])

    def attributes(self) -> dict[str, Any]:
        """Of the span that this call would have had."""
        attributes = {names.OPERATION: "execute_tool", names.TOOL_NAME: self.name}
        attributes[names.TOOL_RESULT] = encode(self.result).decode()
        if self.arguments is not MISSING:
            attributes[names.TOOL_ARGUMENTS] = encode(self.arguments).decode()
        if self.call_id:
            attributes[names.TOOL_CALL_ID] = self.call_id
        return attributes


def exchanges(messages: list[Message]) -> Iterator[Exchange]:
    answered = max((n for n, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    waiting: list[Part] = []
    for number, message in enumerate(messages):
        if calls := [part for part in message["parts"] if part.get("type") == "tool_call"]:
            waiting = calls + waiting
        for part in message["parts"]:
            if part.get("type") == "tool_call_response":
                call = _take_call(waiting, part)
                yield Exchange(
                    name=str(call.get("name") or part.get("name") or UNNAMED),
                    call_id=str(part["id"]) if part.get("id") else None,
                    arguments=parse_embedded(call.get("arguments", MISSING)),
                    result=_result(part.get("response")),
                    message=number,
                    fresh=number > answered,
                )


def infer_tools(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """The untraced calls of a run: those made in it, and those from before it that its requests resend."""
    traced = [step for step in steps if step.kind in ("tool", "step")]
    traced_names = {step.name for step in traced if step.kind == "tool"}
    by_call_id = {step.call_id: step for step in traced if step.call_id}
    known: Counter[bytes] = Counter()
    asked: list[Part] = []
    made: list[Step] = []
    earlier: list[Step] = []
    previous_end = 0
    for step in steps:
        if not step.model or any(child.model for child in step.children):
            continue
        here: Counter[bytes] = Counter()
        for exchange in exchanges(_with_calls(step.model.input_messages, asked)):
            identity = exchange.identity()
            here[identity] += 1
            if here[identity] <= known[identity]:
                continue
            known[identity] += 1
            if twin := by_call_id.get(exchange.call_id or ""):
                _complete(twin, exchange)
            elif not exchange.fresh and not previous_end:
                earlier.append(_step(exchange, step, step.start_ns, len(made) + len(earlier)))
            elif exchange.name not in traced_names and not _has_twin(exchange, traced, previous_end, step):
                made.append(_step(exchange, step, previous_end or step.start_ns, len(made) + len(earlier)))
        asked = step.model.tool_calls
        previous_end = step.end_ns or 1
    return made, earlier


def _with_calls(messages: list[Message], asked: list[Part]) -> list[Message]:
    """Where the provider keeps the history, a request has the results but not the calls."""
    if not asked or not messages:
        return messages
    said = text_of(messages[-1:])
    if len(asked) == 1 and messages[-1]["role"] == "user" and said.startswith(_OBSERVATION):
        result = {
            "type": "tool_call_response",
            "id": asked[0].get("id"),
            "response": said[len(_OBSERVATION) :].strip(),
        }
        messages = [*messages[:-1], {"role": "tool", "parts": [result]}]
    return [{"role": "assistant", "parts": asked}, *messages]


def _take_call(waiting: list[Part], response: Part) -> Part:
    key = "id" if response.get("id") else "name"
    for number, call in enumerate(waiting):
        if not response.get(key) or call.get(key) == response[key]:
            return waiting.pop(number)
    return {}


def _result(response: Any) -> Any:
    if isinstance(response, list) and len(response) == 1 and isinstance(block := response[0], dict):
        response = block.get("text", block.get("content")) if block.get("type") == "text" else response
    return decode_attribute(response)


def _has_twin(exchange: Exchange, traced: list[Step], since_ns: int, model: Step) -> bool:
    """Whether a traced function, which the model knows by another name, gave this result just now."""
    return any(
        since_ns <= step.end_ns <= model.start_ns
        and (
            step.name == exchange.name or (step.kind == "tool" and same_result(step.result, exchange.result))
        )
        for step in traced
    )


def same_result(returned: Any, sent: Any) -> bool:
    """Whether ``sent`` is what an app would tell a model after a tool had ``returned`` this."""
    return returned is not MISSING and (
        sent in (returned, decode_attribute(returned)) or sent == str(returned)
    )


def _complete(step: Step, exchange: Exchange) -> None:
    """Some instrumentations make a tool span without values."""
    if step.result is MISSING and step.status == "ok" and not step.capture:
        step.result = exchange.result
        if step.arguments is MISSING:
            step.arguments = exchange.arguments


def _step(exchange: Exchange, model: Step, start_ns: int, number: int) -> Step:
    step = Step(
        Span(
            trace_id=model.trace_id,
            span_id=hashlib.blake2b(f"{model.span_id} {number}".encode(), digest_size=8).hexdigest(),
            parent_id=model.span.parent_id,
            name=f"execute_tool {exchange.name}",
            start_ns=min(start_ns, model.start_ns),
            end_ns=model.start_ns,
            attributes=exchange.attributes(),
            resource=model.span.resource,
        )
    )
    step.seen_in = model
    return step
