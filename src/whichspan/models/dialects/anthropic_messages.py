"""Anthropic's Messages API."""

from collections import defaultdict
from typing import Any

from whichspan import attributes as names
from whichspan.models import record
from whichspan.models.dialects import Dialect, counts, read_events
from whichspan.models.record import Json, Message, Part, Reply

FINISH_REASONS = {
    "stop_sequence": "stop",
    "end_turn": "stop",
    "max_tokens": "length",
    "tool_use": "tool_call",
    "refusal": "content_filter",
}
# Anthropic counts cached tokens beside the input, and the conventions count them in it.
_USAGE = {
    names.INPUT_TOKENS: ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    names.OUTPUT_TOKENS: ("output_tokens",),
    names.CACHE_READ_TOKENS: ("cache_read_input_tokens",),
    names.CACHE_WRITE_TOKENS: ("cache_creation_input_tokens",),
    names.REASONING_TOKENS: ("output_tokens_details.thinking_tokens",),
}
_SETTINGS = {
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "top_k": "gen_ai.request.top_k",
    "max_tokens": "gen_ai.request.max_tokens",
    "stop_sequences": "gen_ai.request.stop_sequences",
    "output_config.effort": "gen_ai.request.reasoning.level",
    "output_config.format.type": "gen_ai.output.type",
}
# By a delta's type: its key for the text, and the block's.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "input_json_delta": ("partial_json", "input"),
    "compaction_delta": ("content", "content"),
}


class AnthropicMessages(Dialect):
    name = "anthropic_messages"
    system_key = "system"
    settings = _SETTINGS
    constraints = ("output_config.format", "tool_choice")

    def system(self, wire: Any) -> list[Part]:
        return _parts(wire)

    def message(self, wire: Json) -> Message:
        return {"role": wire["role"], "parts": _parts(wire.get("content"))}

    def tools(self, wire: list[Json]) -> list[Json]:
        return [
            record.function(tool["name"], tool.get("description"), tool["input_schema"])
            if "input_schema" in tool
            else record.built_in(tool.get("type", "custom"), tool.get("name"))
            for tool in wire
        ]

    def reply(self, wire: Json) -> Reply:
        message: Message = {"role": "assistant", "parts": _parts(wire.get("content"))}
        reply = Reply([message], wire.get("model"), wire.get("id"), counts(wire.get("usage"), _USAGE))
        reply.error = wire.get("error")
        if reason := wire.get("stop_reason"):
            message["finish_reason"] = FINISH_REASONS.get(reason, reason)
            reply.finish_reasons = [reason]
        return reply

    def assembly(self) -> "_Assembly":
        return _Assembly()


def _parts(content: Any) -> list[Part]:
    if type(content) is list:
        return [_part(block) for block in content]
    return [record.text(content)] if content else []


def _part(block: Json) -> Part:
    kind = block["type"]
    if kind == "text":
        return record.text(block["text"])
    if kind == "thinking":
        return record.reasoning(block["thinking"])
    if kind == "tool_use":
        return record.tool_call(block.get("id"), block.get("name"), block.get("input"))
    if kind.endswith("_tool_use"):
        return record.server_call(block.get("id"), block.get("name"), kind, block.get("input"))
    if kind.endswith("tool_result"):
        content = block.get("content")
        response = record.as_response(_parts(content)) if type(content) is list else content
        if kind != "tool_result":
            return record.server_response(block.get("tool_use_id"), kind, response)
        answer = record.tool_response(block.get("tool_use_id"), response)
        return answer | {"is_error": True} if block.get("is_error") else answer
    source = block["source"] if kind in ("image", "document") else {}
    match source.get("type"):
        case "base64":
            return record.blob(kind, source.get("media_type"), source["data"])
        case "url":
            return record.uri(kind, source["url"])
        case "file":
            return record.file(kind, source["file_id"])
    return record.other(block)


class _Assembly:
    def __init__(self) -> None:
        self._response: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, events: bytes) -> None:
        for event in read_events(events):
            kind = event.get("type")
            if kind == "content_block_delta":
                if keys := _DELTAS.get(event["delta"]["type"]):
                    self._pieces[event["index"], keys[1]].append(event["delta"][keys[0]] or "")
            elif kind == "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            elif kind == "message_start":
                self._response = event["message"]
                # Its count of output is a placeholder, which a stream that is left early never corrects.
                self._usage = (event["message"].get("usage") or {}) | {"output_tokens": None}
            elif kind == "message_delta":
                self._response |= event["delta"]
                self._usage |= {key: n for key, n in (event.get("usage") or {}).items() if n is not None}
            elif kind == "error":
                self._response["error"] = event["error"]

    def response(self) -> Json:
        for (index, key), pieces in self._pieces.items():
            if text := "".join(pieces):
                self._blocks.setdefault(index, {"type": "text", "text": ""})[key] = text
        content = [*(self._response.get("content") or ()), *self._blocks.values()]
        return self._response | {"content": content, "usage": self._usage}
