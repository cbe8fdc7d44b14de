from whichspan import attributes as names
from whichspan.models import playback
from whichspan.models.dialects.openai_chat import FINISH_REASONS, OpenAIChat
from whichspan.models.playback import as_text, parts_of, said
from whichspan.models.record import Json, Message, Reply, Request


def response(reply: Reply, model: str) -> Json:
    choices = [
        {"index": n, "message": _message(each), "finish_reason": playback.finish_reason(each, FINISH_REASONS)}
        for n, each in enumerate(reply.messages)
    ]
    head = {"id": reply.id or playback.RESPONSE_ID, "object": "chat.completion", "created": 0, "model": model}
    return head | {"choices": choices, "usage": _usage(reply.usage) if reply.usage else None}


def events(response: Json) -> list[Json]:
    head = response | {"object": "chat.completion.chunk", "usage": None}
    chunks = []
    for choice in response["choices"]:
        delta = dict(choice["message"])
        calls = [{"index": n, **call} for n, call in enumerate(delta.pop("tool_calls", ()))]
        at = {"index": choice["index"], "finish_reason": None}
        deltas = [delta, *({"tool_calls": [call]} for call in calls)]
        chunks += [head | {"choices": [at | {"delta": each}]} for each in deltas]
        chunks.append(head | {"choices": [at | {"delta": {}, "finish_reason": choice["finish_reason"]}]})
    # A reply has usage only if the app asked for it, and so expects this chunk without choices.
    return chunks + [head | {"choices": [], "usage": response["usage"]}] * bool(response["usage"])


def request(request: Request) -> Json:
    messages: list[Json] = [{"role": "system", "content": said(request.system)}] if request.system else []
    for message in request.messages:
        responses = parts_of(message, "tool_call_response")
        messages += [
            {"role": "tool", "tool_call_id": part.get("id"), "content": as_text(part["response"])}
            for part in responses
        ]
        if len(responses) < len(message["parts"]):
            messages.append({k: v for k, v in _message(message).items() if k != "reasoning_content"})
    tools = [{"type": "function", "function": function} for function in playback.functions(request)]
    body = {"model": request.model, "messages": messages, **playback.settings(request, OpenAIChat())}
    return body | {"tools": tools} if tools else body


def _message(message: Message) -> Json:
    parts = message["parts"]
    calls = [
        {
            "id": part.get("id"),
            "type": "function",
            "function": {"name": part["name"], "arguments": as_text(part.get("arguments"))},
        }
        for part in parts_of(message, "tool_call")
    ]
    more = {
        "tool_calls": calls,
        "refusal": said(parts, "refusal"),
        "reasoning_content": said(parts, "reasoning"),
    }
    content = said(parts) or (None if calls or more["refusal"] else "")
    return {"role": message["role"], "content": content} | {
        key: value for key, value in more.items() if value
    }


def _usage(usage: dict[str, int]) -> Json:
    sent, received = usage.get(names.INPUT_TOKENS, 0), usage.get(names.OUTPUT_TOKENS, 0)
    return {
        "prompt_tokens": sent,
        "completion_tokens": received,
        "total_tokens": sent + received,
        "prompt_tokens_details": {
            "cached_tokens": usage.get(names.CACHE_READ_TOKENS),
            "cache_write_tokens": usage.get(names.CACHE_WRITE_TOKENS),
        },
        "completion_tokens_details": {"reasoning_tokens": usage.get(names.REASONING_TOKENS)},
    }
