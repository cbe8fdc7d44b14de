"""OpenAI's Responses API."""

from collections import defaultdict, deque
from typing import Any

from whichspan import attributes as names
from whichspan.models import record
from whichspan.models.dialects import Dialect, counts, dig, read_events
from whichspan.models.dialects.openai_chat import content_parts, definition
from whichspan.models.record import Json, Message, Part, Reply

_USAGE = {
    names.INPUT_TOKENS: ("input_tokens",),
    names.OUTPUT_TOKENS: ("output_tokens",),
    names.CACHE_READ_TOKENS: ("input_tokens_details.cached_tokens",),
    names.CACHE_WRITE_TOKENS: ("input_tokens_details.cache_write_tokens",),
    names.REASONING_TOKENS: ("output_tokens_details.reasoning_tokens",),
}
_ATTRIBUTES = {record.OPENAI_API: "responses"}
_SETTINGS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_output_tokens": "gen_ai.request.max_tokens",
    "reasoning.effort": "gen_ai.request.reasoning.level",
    "previous_response_id": "gen_ai.request.previous_response.id",
    "text.format.type": "gen_ai.output.type",
}
_FINISH_REASONS = {"completed": "stop", "max_output_tokens": "length", "failed": "error"}
_CALLS = ("function_call", "custom_tool_call")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "name", "output", "outputs", "result", "results")

# Responses whose tokens are on a span already. One made in the background may be fetched again and again.
_counted: deque[str] = deque(maxlen=1000)


class OpenAIResponses(Dialect):
    name = "openai_responses"
    messages_key = "input"
    system_key = "instructions"
    settings = _SETTINGS
    attributes = _ATTRIBUTES
    constraints = ("text.format", "tool_choice")

    def system(self, wire: Any) -> list[Part]:
        return content_parts(wire)

    def message(self, wire: Json | str) -> Message:
        if isinstance(wire, str):
            return {"role": "user", "parts": content_parts(wire)}
        role = wire.get("role") or ("tool" if wire.get("type", "").endswith("_output") else "assistant")
        return {"role": role, "parts": _parts(wire)}

    def tools(self, wire: list[Json]) -> list[Json]:
        return [definition(tool["type"], tool) for tool in wire]

    def reply(self, wire: Json) -> Reply:
        parts = [part for item in wire.get("output") or () for part in _parts(item)]
        message = {"role": "assistant", "parts": parts}
        reply = Reply(
            [message], wire.get("model"), wire.get("id"), self._usage(wire), error=wire.get("error")
        )
        if status := dig(wire, "incomplete_details.reason") or wire.get("status"):
            asks = status == "completed" and any(part["type"] == "tool_call" for part in parts)
            message["finish_reason"] = reason = "tool_call" if asks else _FINISH_REASONS.get(status, status)
            if status not in ("queued", "in_progress"):
                reply.finish_reasons = [reason]
        return reply

    def _usage(self, wire: Json) -> dict[str, int]:
        usage = counts(wire.get("usage"), _USAGE)
        if usage and wire.get("background"):
            if wire["id"] in _counted:
                return {}
            _counted.append(wire["id"])
        return usage

    def assembly(self) -> "_Assembly":
        return _Assembly()


class FetchedResponse(OpenAIResponses):
    operation = "fetch_response"

    def _usage(self, wire: Json) -> dict[str, int]:
        return super()._usage(wire) if wire.get("background") else {}


def _parts(item: Json) -> list[Part]:
    kind, call_id = item.get("type") or "message", item.get("call_id") or item.get("id")
    if kind == "message" and "content" in item:
        return content_parts(item["content"])
    if kind == "reasoning":
        thoughts = [*(item.get("summary") or ()), *(item.get("content") or ())]
        return [record.reasoning(thought["text"]) for thought in thoughts]
    if kind in _CALLS:
        return [record.tool_call(call_id, item.get("name"), item.get("arguments", item.get("input")))]
    if kind.endswith("_output"):
        output = item.get("output")
        is_content = type(output) is list and kind.removesuffix("_output") in _CALLS
        response = record.as_response(content_parts(output)) if is_content else output
        return [
            record.tool_response(
                call_id, response if type(output) is str else record.without_binary(response)
            )
        ]
    if not kind.endswith(("_call", "_approval_request")):
        return [record.other(item)]
    name = item.get("name") or kind.removesuffix("_call")
    arguments = item.get("arguments") or {key: item[key] for key in item if key not in _NOT_ARGUMENTS}
    if "call_id" in item:  # the app runs it: a shell, a patch, a computer
        return [record.tool_call(call_id, name, arguments)]
    outputs = [item[key] for key in _NOT_ARGUMENTS[-4:] if item.get(key)]
    return [
        record.server_call(call_id, name, kind, arguments),
        *(record.server_response(call_id, kind, output) for output in outputs),
    ]


class _Assembly:
    """The last event holds the whole response. The deltas matter only if it never comes."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: dict[int, Json] = {}
        self._deltas: defaultdict[int, list[str]] = defaultdict(list)

    def add(self, events: bytes) -> None:
        for event in read_events(events):
            kind = event.get("type")
            if "delta" in event:
                if "output_index" in event and type(event["delta"]) is str:
                    self._deltas[event["output_index"]].append(event["delta"])
            elif kind in ("response.output_item.added", "response.output_item.done"):
                self._items[event["output_index"]] = event["item"]
                self._deltas.pop(event["output_index"], None)
            elif "response" in event:
                self._response |= event["response"]
            elif kind == "error" or event.get("error"):
                self._response["error"] = event.get("error") or event

    def response(self) -> Json:
        response = self._response
        if response.get("status") in ("queued", "in_progress"):
            response["status"] = None
        if not response.get("output"):
            indexes = sorted({*self._items, *self._deltas})
            response["output"] = [self._so_far(index) for index in indexes]
        return response

    def _so_far(self, index: int) -> Json:
        item, text = self._items.get(index, {}), "".join(self._deltas[index])
        if not text:
            return item
        texts: dict[str, Json] = {"message": {"content": text}, "reasoning": {"summary": [{"text": text}]}}
        return item | texts.get(item.get("type", "message"), {"arguments": text})
