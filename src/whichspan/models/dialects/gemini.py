"""Gemini's generateContent, on Google AI and on Vertex AI."""

import itertools
from collections import defaultdict
from typing import Any

from whichspan import attributes as names
from whichspan.models import record
from whichspan.models.dialects import Dialect, counts, dig, read_events
from whichspan.models.record import Json, Message, Part, Reply

FINISH_REASONS = {
    **dict.fromkeys(("RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "SAFETY"), "content_filter"),
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "MALFORMED_FUNCTION_CALL": "error",
}
# Gemini counts thoughts beside the output, and the conventions count them in it.
_USAGE = {
    names.INPUT_TOKENS: ("promptTokenCount", "toolUsePromptTokenCount"),
    names.OUTPUT_TOKENS: ("candidatesTokenCount", "thoughtsTokenCount"),
    names.CACHE_READ_TOKENS: ("cachedContentTokenCount",),
    names.REASONING_TOKENS: ("thoughtsTokenCount",),
}
_SETTINGS = {
    "generationConfig.temperature": "gen_ai.request.temperature",
    "generationConfig.topP": "gen_ai.request.top_p",
    "generationConfig.topK": "gen_ai.request.top_k",
    "generationConfig.maxOutputTokens": "gen_ai.request.max_tokens",
    "generationConfig.frequencyPenalty": "gen_ai.request.frequency_penalty",
    "generationConfig.presencePenalty": "gen_ai.request.presence_penalty",
    "generationConfig.stopSequences": "gen_ai.request.stop_sequences",
    "generationConfig.seed": "gen_ai.request.seed",
    "generationConfig.candidateCount": "gen_ai.request.choice.count",
    "generationConfig.responseMimeType": "gen_ai.output.type",
}


class Gemini(Dialect):
    name = "gemini"
    operation = "generate_content"
    messages_key = "contents"
    system_key = "systemInstruction"
    settings = _SETTINGS
    constraints = (
        "generationConfig.responseMimeType",
        "generationConfig.responseSchema",
        "generationConfig.responseJsonSchema",
        "toolConfig.functionCallingConfig",
    )

    def system(self, wire: Json) -> list[Part]:
        return _parts(wire)

    def message(self, wire: Json) -> Message:
        role = wire.get("role") or "user"
        return {"role": "assistant" if role == "model" else role, "parts": _parts(wire)}

    def tools(self, wire: list[Json]) -> list[Json]:
        tools = []
        for kind, tool in (entry for group in wire for entry in group.items()):
            if kind in ("functionDeclarations", "function_declarations"):
                tools += [_function(_camel_case(declaration)) for declaration in tool]
            else:
                tools.append(record.built_in(kind))
        return tools

    def reply(self, wire: Json) -> Reply:
        usage = counts(wire.get("usageMetadata"), _USAGE)
        reply = Reply([], wire.get("modelVersion"), wire.get("responseId"), usage, error=wire.get("error"))
        blocked = dig(wire, "promptFeedback.blockReason")
        for candidate in wire.get("candidates") or ([{"finishReason": blocked}] if blocked else ()):
            parts = _parts(candidate.get("content") or {})
            message: Message = {"role": "assistant", "parts": parts}
            if reason := candidate.get("finishReason"):
                asks = reason == "STOP" and any(part["type"] == "tool_call" for part in parts)
                message["finish_reason"] = "tool_call" if asks else FINISH_REASONS.get(reason, reason)
                reply.finish_reasons.append(reason)
            reply.messages.append(message)
        return reply

    def assembly(self) -> "_Assembly":
        return _Assembly()


def _camel_case(wire: Json) -> Json:
    """The API takes either spelling, and the SDK sends both."""
    spelled = {}
    for key, value in wire.items():
        first, *rest = key.split("_")
        spelled[first + "".join(map(str.capitalize, rest))] = value
    return spelled


def _function(wire: Json) -> Json:
    parameters = wire.get("parametersJsonSchema") or _json_schema(wire.get("parameters"))
    return record.function(wire["name"], wire.get("description"), parameters)


def _json_schema(schema: Any) -> Any:
    """Gemini's own schemas spell their types in capitals."""
    if type(schema) is list:
        return [_json_schema(item) for item in schema]
    if type(schema) is not dict:
        return schema
    return {
        key: item.lower() if key == "type" and type(item) is str else _json_schema(item)
        for key, item in schema.items()
    }


def _parts(content: Json) -> list[Part]:
    return [part for wire in content.get("parts") or () if (part := _part(_camel_case(wire)))]


def _part(wire: Json) -> Part | None:
    wire.pop("thoughtSignature", None)
    if "text" in wire:
        return (
            (record.reasoning if wire.get("thought") else record.text)(wire["text"]) if wire["text"] else None
        )
    if call := wire.get("functionCall"):
        return record.tool_call(call.get("id"), call.get("name"), call.get("args") or {})
    if answer := wire.get("functionResponse"):
        return record.tool_response(answer.get("id"), answer.get("response"), answer.get("name"))
    if code := wire.get("executableCode"):
        return record.server_call(code.get("id"), None, "code_execution", code)
    if outcome := wire.get("codeExecutionResult"):
        return record.server_response(outcome.get("id"), "code_execution", outcome)
    if media := _camel_case(wire.get("inlineData") or wire.get("fileData") or {}):
        mime_type = media.get("mimeType") or ""
        modality = mime_type[:5] if mime_type.startswith(("image", "audio", "video")) else "document"
        if "data" in media:
            return record.blob(modality, mime_type, media["data"])
        return record.uri(modality, media["fileUri"], mime_type or None)
    return record.other(wire) if wire else None


class _Assembly:
    def __init__(self) -> None:
        self._response: Json = {}
        self._parts: defaultdict[int, list[Json]] = defaultdict(list)
        self._finish_reasons: dict[int, str] = {}

    def add(self, events: bytes) -> None:
        for event in read_events(events):
            self._response |= event
            for candidate in event.get("candidates") or ():
                index = candidate.get("index", 0)
                self._parts[index] += dig(candidate, "content.parts") or ()
                if reason := candidate.get("finishReason"):
                    self._finish_reasons[index] = reason

    def response(self) -> Json:
        candidates = [
            {"content": {"parts": _joined(parts)}, "finishReason": self._finish_reasons.get(index)}
            for index, parts in sorted(self._parts.items())
        ]
        return self._response | {"candidates": candidates}


def _joined(parts: list[Json]) -> list[Json]:
    joined: list[Json] = []
    for (is_text, thought), run in itertools.groupby(parts, lambda p: ("text" in p, bool(p.get("thought")))):
        alike = list(run)
        joined += [{"text": "".join(p["text"] for p in alike), "thought": thought}] if is_text else alike
    return joined
