from whichspan import attributes as names
from whichspan.models import playback
from whichspan.models.dialects.anthropic_messages import FINISH_REASONS, AnthropicMessages
from whichspan.models.playback import as_text, said
from whichspan.models.record import Json, Part, Reply, Request

_MAX_TOKENS = 4096  # the API has no default
# By a block's type: the key that is streamed, what it starts as, and its delta's type and key.
_STREAMED = {
    "text": ("text", "", "text_delta", "text"),
    "thinking": ("thinking", "", "thinking_delta", "thinking"),
    "tool_use": ("input", {}, "input_json_delta", "partial_json"),
}


def response(reply: Reply, model: str) -> Json:
    message = reply.messages[0] if reply.messages else {"parts": []}
    read, written = reply.usage.get(names.CACHE_READ_TOKENS), reply.usage.get(names.CACHE_WRITE_TOKENS)
    return {
        "id": reply.id or playback.RESPONSE_ID,
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [block for part in message["parts"] if (block := _block(part))],
        "stop_reason": playback.finish_reason(message, FINISH_REASONS),
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.usage.get(names.INPUT_TOKENS, 0) - (read or 0) - (written or 0),
            "output_tokens": reply.usage.get(names.OUTPUT_TOKENS, 0),
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        },
    }


def events(response: Json) -> list[Json]:
    stream: list[Json] = [
        {"type": "message_start", "message": response | {"content": [], "stop_reason": None}}
    ]
    for index, block in enumerate(response["content"]):
        key, empty, kind, delta_key = _STREAMED[block["type"]]
        stream += [
            {"type": "content_block_start", "index": index, "content_block": block | {key: empty}},
            {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, delta_key: as_text(block[key])},
            },
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    return [
        *stream,
        {"type": "message_delta", "delta": ending, "usage": response["usage"]},
        {"type": "message_stop"},
    ]


def request(request: Request) -> Json:
    body: Json = {"model": request.model, "max_tokens": _MAX_TOKENS, "messages": []}
    for message in request.messages:
        # Thoughts are accepted back only with their signatures, which are not recorded.
        blocks = [
            block for part in message["parts"] if part["type"] != "reasoning" and (block := _block(part))
        ]
        if blocks:
            body["messages"].append({"role": message["role"].replace("tool", "user"), "content": blocks})
    if request.system:
        body["system"] = said(request.system)
    if functions := playback.functions(request):
        body["tools"] = [{"input_schema": function.pop("parameters"), **function} for function in functions]
    body |= playback.settings(request, AnthropicMessages())
    return body | {"top_k": int(body["top_k"])} if "top_k" in body else body


def _block(part: Part) -> Json | None:
    match part["type"]:
        case "text":
            return {"type": "text", "text": as_text(part["content"])}
        case "reasoning":
            return {"type": "thinking", "thinking": part["content"], "signature": ""}
        case "tool_call":
            return {
                "type": "tool_use",
                "id": part.get("id"),
                "name": part["name"],
                "input": part.get("arguments") or {},
            }
        case "tool_call_response":
            result = {
                "type": "tool_result",
                "tool_use_id": part.get("id"),
                "content": as_text(part["response"]),
            }
            return result | {"is_error": True} if part.get("is_error") else result
    return None
