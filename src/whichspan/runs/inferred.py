"""Tool calls that have no span, recovered from the model requests that carry their results."""

import hashlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from whichspan import attributes as names
from whichspan.conventions import decode_attribute
from whichspan.runs.messages import Message, Part, text_of
from whichspan.runs.span import Span
from whichspan.runs.step import Step
from whichspan.values import markers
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


def infer_tools(steps: list[Step], models: list[Step]) -> tuple[list[Step], list[Step]]:
    """The untraced calls of a run: those made in it, and those from before it that its requests resend."""
    traced = sorted((step for step in steps if step.kind in ("tool", "step")), key=_end)
    traced_names = {step.name for step in traced if step.kind == "tool"}
    by_call_id = {step.call_id: step for step in traced if step.call_id}
    made: list[Step] = []
    earlier: list[Step] = []
    for exchange, model, since_ns in _first_sightings(models):
        number = len(made) + len(earlier)
        recent = traced[
            bisect_left(traced, since_ns, key=_end) : bisect_right(traced, model.start_ns, key=_end)
        ]
        twin = by_call_id.get(exchange.call_id or "")
        if not exchange.fresh:
            # What a shortened history has left of a call is not a call of its own.
            if exchange.name != UNNAMED and not markers.holds_marker(exchange.result, markers.CUT):
                earlier.append(_step(exchange, model, model.start_ns, number))
        elif twin and (twin in recent or twin.name == exchange.name):
            _complete(next((step for step in recent if step.call_id == exchange.call_id), twin), exchange)
        elif exchange.name not in traced_names and not any(_is_twin(step, exchange) for step in recent):
            made.append(_step(exchange, model, since_ns or model.start_ns, number))
    return made, earlier


def _first_sightings(models: list[Step]) -> Iterator[tuple[Exchange, Step, int]]:
    """Each exchange once, with the model call that first carried it and the end of the answer before that."""
    known: Counter[bytes] = Counter()
    asked: list[Part] = []
    unanswered: list[tuple[Any, Any]] = []
    since_ns = 0
    for step in models:
        assert step.model
        here: Counter[bytes] = Counter()
        for exchange in exchanges(_with_calls(step.model.input_messages, asked)):
            identity, call = exchange.identity(), (exchange.name, exchange.call_id)
            here[identity] += 1
            is_answer = exchange.fresh and call in unanswered
            if is_answer:
                unanswered.remove(call)
            if is_answer or here[identity] > known[identity]:
                known[identity] = max(known[identity], here[identity])
                yield exchange, step, since_ns
        if step.status == "ok":  # a request that failed is sent again as it was
            asked, since_ns = step.model.tool_calls, step.end_ns
            unanswered = [(call.get("name"), call.get("id") or None) for call in asked]


def _end(step: Step) -> int:
    return step.end_ns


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


def _is_twin(step: Step, exchange: Exchange) -> bool:
    """The model may know a traced function by another name."""
    return step.name == exchange.name or (
        step.kind == "tool" and encode_sorted(exchange.result) in as_sent(step.result)
    )


def as_sent(returned: Any) -> set[bytes]:
    """The ways in which an app would tell a model that a tool had ``returned`` this, as sorted JSON."""
    forms = () if returned is MISSING else (returned, decode_attribute(returned), str(returned))
    return set(map(encode_sorted, forms))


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
