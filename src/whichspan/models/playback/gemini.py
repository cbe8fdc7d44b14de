from whichspan import attributes as names
from whichspan.models import playback
from whichspan.models.dialects.gemini import FINISH_REASONS, Gemini
from whichspan.models.playback import as_text, said
from whichspan.models.record import Json, Message, Part, Reply, Request

# What Google documents for function calls whose own signature is not at hand.
_NO_SIGNATURE = "skip_thought_signature_validator"


def response(reply: Reply, model: str) -> Json:
    candidates = [
        {"index": index, "content": _content(message), "finishReason": _finish_reason(message)}
        for index, message in enumerate(reply.messages)
    ]
    wire = {"candidates": candidates, "modelVersion": model, "responseId": reply.id or playback.RESPONSE_ID}
    return wire | {"usageMetadata": _usage(reply.usage)} if reply.usage else wire


def events(response: Json) -> list[Json]:
    return [response]


def request(request: Request) -> Json:
    """The arguments of the SDK's ``generate_content``."""
    config = playback.settings(request, Gemini())
    config |= config.pop("generationConfig", {})
    if request.system:
        config["systemInstruction"] = said(request.system)
    if functions := playback.functions(request):
        declarations = [{"parametersJsonSchema": each.pop("parameters"), **each} for each in functions]
        config["tools"] = [{"functionDeclarations": declarations}]
    contents = [content for content in map(_content, request.messages) if content["parts"]]
    for part in (part for content in contents for part in content["parts"] if "functionCall" in part):
        part["thoughtSignature"] = _NO_SIGNATURE
    return {"model": request.model, "contents": contents, "config": config}


def _finish_reason(message: Message) -> str:
    reason = playback.finish_reason(message, FINISH_REASONS)
    return {"tool_call": "STOP", "incomplete": "OTHER"}.get(reason, reason)


def _content(message: Message) -> Json:
    parts = [wire for part in message["parts"] if (wire := _part(part))]
    return {"role": "model" if message["role"] == "assistant" else "user", "parts": parts}


def _part(part: Part) -> Json | None:
    named = {"id": part.get("id"), "name": part.get("name")}
    match part["type"]:
        case "text":
            return {"text": as_text(part["content"])}
        case "reasoning":
            return {"text": part["content"], "thought": True}
        case "tool_call":
            return {"functionCall": named | {"args": part.get("arguments") or {}}}
        case "tool_call_response":
            value = part["response"]
            return {
                "functionResponse": named | {"response": value if type(value) is dict else {"result": value}}
            }
    return None


def _usage(usage: dict[str, int]) -> Json:
    sent, received = usage.get(names.INPUT_TOKENS, 0), usage.get(names.OUTPUT_TOKENS, 0)
    thoughts = usage.get(names.REASONING_TOKENS)
    return {
        "promptTokenCount": sent,
        "candidatesTokenCount": received - (thoughts or 0),
        "thoughtsTokenCount": thoughts,
        "cachedContentTokenCount": usage.get(names.CACHE_READ_TOKENS),
        "totalTokenCount": sent + received,
    }
