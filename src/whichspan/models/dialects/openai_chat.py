"""OpenAI's chat completions, which many other servers speak too."""

from collections import defaultdict
from operator import attrgetter
from typing import Any

import msgspec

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
    constraints = ("response_format", "tool_choice")
    stream_usage_option = "stream_options.include_usage"

    def message(self, wire: Json) -> Message:
        role, content = wire["role"], wire.get("content")
        if role in ("tool", "function"):
            response = record.as_response(content_parts(content)) if type(content) is list else content
            answer = record.tool_response(wire.get("tool_call_id"), response, wire.get("name"))
            return {"role": "tool", "parts": [answer]}
        parts = content_parts(content)
        if len(wire) > 2 or not parts:
            thought = wire.get("reasoning_content") or wire.get("reasoning")
            parts = [
                *([record.reasoning(thought)] if thought and type(thought) is str else ()),
                *parts,
                *_more(wire),
            ]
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


# A long answer has thousands of chunks. Decoded as these, they cost far less than as dictionaries.
class _Delta(msgspec.Struct, gc=False):
    content: Any = None
    refusal: Any = None
    reasoning: Any = None
    reasoning_content: Any = None
    audio: Any = None
    tool_calls: Any = None
    function_call: Any = None


class _ChunkChoice(msgspec.Struct, gc=False):
    index: Any = 0
    delta: _Delta | None = None
    finish_reason: Any = None


class _Chunk(msgspec.Struct, gc=False):
    id: Any = None
    model: Any = None
    choices: tuple[_ChunkChoice, ...] | None = None
    usage: Any = None
    error: Any = None


_read_chunks = msgspec.json.Decoder(list[_Chunk]).decode


class _Assembly:
    def __init__(self) -> None:
        self._response: Json = {}
        self._deltas: defaultdict[int, list[_Delta]] = defaultdict(list)  # by choice
        self._finish_reasons: dict[int, str] = {}

    def add(self, events: bytes) -> None:
        chunks, deltas = _read_chunks(events), self._deltas
        for chunk in chunks:
            for choice in chunk.choices or ():
                deltas[choice.index or 0].append(choice.delta or _Delta())
                if choice.finish_reason:
                    self._finish_reasons[choice.index or 0] = choice.finish_reason
        for key in ("id", "model", "usage", "error"):
            if latest := next(filter(None, map(attrgetter(key), reversed(chunks))), None):
                self._response[key] = latest

    def response(self) -> Json:
        choices = [
            {"message": _whole(deltas), "finish_reason": self._finish_reasons.get(index)}
            for index, deltas in sorted(self._deltas.items())
        ]
        return self._response | {"choices": choices}


def _whole(deltas: list[_Delta]) -> Json:
    def pieces(key: str) -> list[Any]:
        return list(filter(None, map(attrgetter(key), deltas)))

    message: Json = {key: "".join([each for each in pieces(key) if type(each) is str]) for key in _TEXTS}
    message["audio"] = {"transcript": "".join(audio.get("transcript") or "" for audio in pieces("audio"))}
    calls = [call for listed in pieces("tool_calls") for call in listed]
    message["tool_calls"] = _whole_calls(calls + [{"function": called} for called in pieces("function_call")])
    return message


def _whole_calls(pieces: list[Json]) -> list[Json]:
    calls: list[Json] = []
    by_index: dict[Any, Json] = {}
    for piece in pieces:
        called = piece.get("function") or piece.get("custom") or {}
        call = by_index.get(piece.get("index"))
        # Some servers give every call the same index, or none.
        if call is None or (called.get("name") and piece.get("id") not in (None, "", call["id"])):
            call = by_index[piece.get("index")] = {"id": piece.get("id"), "name": None, "pieces": []}
            calls.append(call)
        call["name"] = call["name"] or called.get("name")
        call["pieces"].append(called.get("arguments") or called.get("input") or "")
    return [
        {"id": c["id"], "function": {"name": c["name"], "arguments": "".join(c["pieces"])}} for c in calls
    ]
