from whichspan import attributes as names
from whichspan.models import playback
from whichspan.models.dialects.openai_responses import OpenAIResponses
from whichspan.models.playback import as_text, said
from whichspan.models.record import Json, Part, Reply, Request

_STATUSES = {"stop": "completed", "tool_call": "completed", "error": "failed"}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


def response(reply: Reply, model: str) -> Json:
    parts = [part for message in reply.messages for part in message["parts"]]
    reason = playback.finish_reason(reply.messages[0], {}) if reply.messages else "stop"
    return {
        "id": reply.id or playback.RESPONSE_ID,
        "object": "response",
        "created_at": 0,
        "model": model,
        "status": "incomplete" if reason in _INCOMPLETE else _STATUSES.get(reason, reason),
        "incomplete_details": {"reason": _INCOMPLETE[reason]} if reason in _INCOMPLETE else None,
        "output": [{"id": f"item_{n}", **item} for n, part in enumerate(parts) if (item := _output(part))],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(reply.usage) if reply.usage else None,
    }


def events(response: Json) -> list[Json]:
    begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
    stream: list[tuple[str, Json]] = [("created", {"response": begun})]
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        stream.append(("output_item.added", at | {"item": item | empty}))
        if item["type"] == "message":
            (part,), inside = item["content"], at | {"content_index": 0, "logprobs": []}
            key = "text" if "text" in part else "refusal"
            stream += [
                ("content_part.added", inside | {"part": part | {key: ""}}),
                (f"{part['type']}.delta", inside | {"delta": part[key]}),
                (f"{part['type']}.done", inside | {key: part[key]}),
                ("content_part.done", inside | {"part": part}),
            ]
        elif item["type"] == "function_call":
            stream += [
                ("function_call_arguments.delta", at | {"delta": item["arguments"]}),
                ("function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}),
            ]
        stream.append(("output_item.done", at | {"item": item}))
    status = response["status"]
    stream.append((status if status in ("failed", "incomplete") else "completed", {"response": response}))
    return [
        {"type": f"response.{kind}", "sequence_number": n, **event} for n, (kind, event) in enumerate(stream)
    ]


def request(request: Request) -> Json:
    items = [
        item
        for message in request.messages
        for part in message["parts"]
        if (item := _input(part, message["role"]))
    ]
    return {
        "model": request.model,
        "instructions": said(request.system) or None,
        "input": items,
        "tools": [{"type": "function", "strict": False, **each} for each in playback.functions(request)],
        **playback.settings(request, OpenAIResponses()),
    }


def _input(part: Part, role: str) -> Json | None:
    if part["type"] == "text":
        return {"role": role, "content": as_text(part["content"])}
    if part["type"] == "tool_call_response":
        return {
            "type": "function_call_output",
            "call_id": part.get("id"),
            "output": as_text(part["response"]),
        }
    return _output(part) if part["type"] == "tool_call" else None


def _output(part: Part) -> Json | None:
    message: Json = {"type": "message", "role": "assistant", "status": "completed"}
    match part["type"]:
        case "text":
            return message | {
                "content": [{"type": "output_text", "text": part["content"], "annotations": []}]
            }
        case "refusal":
            return message | {"content": [{"type": "refusal", "refusal": part["content"]}]}
        case "reasoning":
            return {"type": "reasoning", "summary": [{"type": "summary_text", "text": part["content"]}]}
        case "tool_call":
            arguments = as_text(part.get("arguments"))
            return {
                "type": "function_call",
                "call_id": part.get("id"),
                "name": part["name"],
                "arguments": arguments,
            }
    return None


def _usage(usage: dict[str, int]) -> Json:
    sent, received = usage.get(names.INPUT_TOKENS, 0), usage.get(names.OUTPUT_TOKENS, 0)
    return {
        "input_tokens": sent,
        "output_tokens": received,
        "total_tokens": sent + received,
        "input_tokens_details": {
            "cached_tokens": usage.get(names.CACHE_READ_TOKENS, 0),
            "cache_write_tokens": usage.get(names.CACHE_WRITE_TOKENS, 0),
        },
        "output_tokens_details": {"reasoning_tokens": usage.get(names.REASONING_TOKENS, 0)},
    }
