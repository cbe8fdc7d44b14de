"""OpenAI's chat completions, which many other servers speak too."""

from collections import defaultdict
from typing import Any

from whichspan import attributes as names
from whichspan.models import record
from whichspan.models.dialects import Dialect, counts
from whichspan.models.record import Json, Message, Part, Reply

FINISH_REASONS = {"function_call": "tool_call", "tool_calls": "tool_call"}
_USAGE = {
    names.INPUT_TOKENS: ("prompt_tokens",),
    names.OUTPUT_TOKENS: ("completion_tokens",),
    names.CACHE_READ_TOKENS: ("prompt_tokens_details.cached_tokens",),
    names.CACHE_WRITE_TOKENS: ("prompt_tokens_details.cache_write_tokens",),
    names.REASONING_TOKENS: ("completion_tokens_details.reasoning_tokens",),
}
_SETTINGS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "max_tokens": "gen_ai.request.max_tokens",
    "max_completion_tokens": "gen_ai.request.max_tokens",
    "frequency_penalty": "gen_ai.request.frequency_penalty",
    "presence_penalty": "gen_ai.request.presence_penalty",
    "stop": "gen_ai.request.stop_sequences",
    "seed": "gen_ai.request.seed",
    "n": "gen_ai.request.choice.count",
    "reasoning_effort": "gen_ai.request.reasoning.level",
    "response_format.type": "gen_ai.output.type",
}
_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


class OpenAIChat(Dialect):
    name = "openai_chat"
    settings = _SETTINGS

    def message(self, wire: Json) -> Message:
        role, content = wire["role"], wire.get("content")
        if role in ("tool", "function"):
            response = record.as_response(content_parts(content)) if type(content) is list else content
            answer = record.tool_response(wire.get("tool_call_id"), response, wire.get("name"))
            return {"role": "tool", "parts": [answer]}
        parts = content_parts(content)
        if len(wire) > 2 or not parts:
            thought = wire.get("reasoning_content") or wire.get("reasoning")
            parts = [*([record.reasoning(thought)] if type(thought) is str else ()), *parts, *_more(wire)]
        message = {"role": role, "parts": parts}
        return message | {"name": wire["name"]} if wire.get("name") else message

    def tools(self, wire: list[Json]) -> list[Json]:
        return [
            definition(tool.get("type", "function"), tool.get(tool.get("type", "")) or tool) for tool in wire
        ]

    def reply(self, wire: Json) -> Reply:
        reply = Reply([], wire.get("model"), wire.get("id"), counts(wire.get("usage"), _USAGE))
        reply.error = wire.get("error")
        for choice in wire.get("choices") or ():
            message = self.message({**(choice.get("message") or {}), "role": "assistant"})
            if reason := choice.get("finish_reason"):
                message["finish_reason"] = FINISH_REASONS.get(reason, reason)
                reply.finish_reasons.append(reason)
            reply.messages.append(message)
        return reply

    def assembly(self) -> "_Assembly":
        return _Assembly()


def definition(kind: str, tool: Json) -> Json:
    if kind == "function":
        return record.function(tool["name"], tool.get("description"), tool.get("parameters"))
    return record.built_in(kind, tool.get("name") or tool.get("server_label"))


def content_parts(content: Any) -> list[Part]:
    """The Responses API spells its parts nearly the same."""
    if type(content) is list:
        return [_part(part) for part in content]
    return [record.text(content)] if content else []


def _part(wire: Json) -> Part:
    kind = wire.get("type", "")
    if "text" in wire:
        return record.text(wire["text"])
    if kind == "refusal":
        return {"type": "refusal", "content": wire.get("refusal")}
    if kind == "input_audio":
        return record.blob("audio", f"audio/{wire[kind].get('format')}", wire[kind]["data"])
    modality = "image" if "image" in kind else "document"
    source = wire.get("file") or wire
    if address := source.get("image_url") or source.get("file_url"):
        return record.uri(modality, address["url"] if type(address) is dict else address)
    if data := source.get("file_data"):
        return record.uri(modality, data) if data.startswith("data:") else record.blob(modality, None, data)
    return record.file(modality, source["file_id"]) if source.get("file_id") else record.other(wire)


def _more(wire: Json) -> list[Part]:
    """What a message has beside its content."""
    parts = []
    if refusal := wire.get("refusal"):
        parts.append({"type": "refusal", "content": refusal})
    if audio := wire.get("audio"):
        parts += content_parts(audio.get("transcript"))
        parts += [record.blob("audio", None, audio["data"])] if audio.get("data") else []
    for call in wire.get("tool_calls") or ():
        called = call.get("function") or call.get("custom") or {}
        arguments = called.get("arguments", called.get("input"))
        parts.append(record.tool_call(call.get("id"), called.get("name"), arguments))
    if called := wire.get("function_call"):
        parts.append(record.tool_call(None, called.get("name"), called.get("arguments")))
    return parts


class _Choice:
    def __init__(self) -> None:
        self.texts: dict[str, list[str]] = {key: [] for key in (*_TEXTS, "transcript")}
        self.calls: list[tuple[Json, list[str]]] = []
        self.latest: dict[Any, tuple[Json, list[str]]] = {}  # by index
        self.finish_reason: str | None = None

    def add(self, delta: Json) -> None:
        for key in _TEXTS:
            if type(piece := delta.get(key)) is str:
                self.texts[key].append(piece)
        if audio := delta.get("audio"):
            self.texts["transcript"].append(audio.get("transcript") or "")
        for call in delta.get("tool_calls") or ():
            self._add_call(
                call.get("index"), call.get("id"), call.get("function") or call.get("custom") or {}
            )
        if called := delta.get("function_call"):
            self._add_call(None, None, called)

    def _add_call(self, index: Any, call_id: str | None, called: Json) -> None:
        # Some servers give every call the same index, or none.
        if index not in self.latest or (
            call_id and called.get("name") and call_id != self.latest[index][0]["id"]
        ):
            self.latest[index] = {"id": call_id}, []
            self.calls.append(self.latest[index])
        call, pieces = self.latest[index]
        call["name"] = call.get("name") or called.get("name")
        pieces.append(called.get("arguments") or called.get("input") or "")

    def whole(self) -> Json:
        message: Json = {key: "".join(pieces) or None for key, pieces in self.texts.items()}
        message["audio"] = {"transcript": message["transcript"]}
        message["tool_calls"] = [
            {"id": call["id"], "function": {"name": call["name"], "arguments": "".join(pieces)}}
            for call, pieces in self.calls
        ]
        return {"message": message, "finish_reason": self.finish_reason}


class _Assembly:
    def __init__(self) -> None:
        self._response: Json = {}
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)

    def add(self, events: list[Json]) -> None:
        choices = self._choices
        for event in events:
            for wire in event.get("choices") or ():
                choice, delta = choices[wire.get("index") or 0], wire.get("delta") or {}
                if len(delta) == 1 and type(piece := delta.get("content")) is str:
                    choice.texts["content"].append(piece)
                else:
                    choice.add(delta)
                if reason := wire.get("finish_reason"):
                    choice.finish_reason = reason
        for key in ("id", "model", "usage", "error"):
            for event in reversed(events):
                if event.get(key):
                    self._response[key] = event[key]
                    break

    def response(self) -> Json:
        return self._response | {"choices": [self._choices[index].whole() for index in sorted(self._choices)]}
