"""Model calls through the real `openai` client, answered in process. No two calls say the same."""

import itertools
import json
import random

from benchmarks.peers.rows import WORDS, Row

TURNS = 100

_PEERS = ["whichspan", "genai", "openinference", "traceloop", "langfuse", "logfire", "mlflow"]
_HEAD = {"id": "chatcmpl-Bx7Qk2", "created": 1, "model": "gpt-4o-2024-08-06"}
_USAGE = {"prompt_tokens": 120, "completion_tokens": 40, "total_tokens": 160}
_SYSTEM = {"role": "system", "content": "You answer questions about orders. Be brief, and never guess."}
_ORDER = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
_TOOLS = [
    {"type": "function", "function": {"name": "track", "description": "Finds it.", "parameters": _ORDER}}
]

_chance = random.Random(4)
_sentences = itertools.cycle([" ".join(_chance.choices(WORDS, k=30)) for _ in range(997)])
_numbers = itertools.count()


def sentence():
    return f"On {next(_numbers)}, {next(_sentences)}."


def _completion():
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": sentence()}}
    return "application/json", json.dumps({**_HEAD, "choices": [choice], "usage": _USAGE}).encode()


def _chunk(delta, finish_reason=None, **more):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    chunk = {**_HEAD, "object": "chat.completion.chunk", "choices": [choice], **more}
    return f"data: {json.dumps(chunk)}\n\n".encode()


_CHUNKS = [_chunk({"content": f" {word}"}) for word in _chance.choices(WORDS, k=198)]
_ENDING = [_chunk({}, "stop", usage=_USAGE), b"data: [DONE]\n\n"]


def _stream():
    return "text/event-stream", iter(
        [_chunk({"role": "assistant", "content": sentence()}), *_CHUNKS, *_ENDING]
    )


def completions(openai, answer=_completion):
    import httpx2

    def respond(_request):
        content_type, content = answer()
        return httpx2.Response(200, headers={"content-type": content_type}, content=content)

    http_client = httpx2.Client(transport=httpx2.MockTransport(respond))
    return openai.OpenAI(
        api_key="none", base_url="http://127.0.0.1/v1", http_client=http_client
    ).chat.completions


def _question():
    return {
        "model": "gpt-4o",
        "messages": [_SYSTEM, {"role": "user", "content": sentence()}],
        "tools": _TOOLS,
    }


def _call(tracer):
    chat = completions(tracer.openai())
    return lambda: chat.create(**_question(), temperature=0.2)


def _streamed(tracer):
    chat = completions(tracer.openai(), _stream)
    return lambda: list(chat.create(**_question(), stream=True))


def converse(chat):
    """Every fifth turn has a tool's result, and every twentieth an e-mail address in it."""
    messages = [_SYSTEM]
    for turn in range(TURNS):
        messages.append({"role": "user", "content": sentence()})
        if turn % 5 == 0:
            call = {
                "id": f"call_{turn}",
                "type": "function",
                "function": {"name": "track", "arguments": "{}"},
            }
            found = {
                "notes": [sentence() for _ in range(4)],
                "email": None if turn % 20 else f"a{turn}@b.org",
            }
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(found)})
        reply = chat.create(model="gpt-4o", messages=messages, tools=_TOOLS)
        messages.append({"role": "assistant", "content": reply.choices[0].message.content})


def _conversation(is_one_run):
    def prepare(tracer):
        chat = completions(tracer.openai())

        def conversation():
            converse(chat)

        return tracer.run(conversation) if is_one_run else conversation

    return prepare


MODEL_ROWS = {
    "openai": Row("OpenAI call", _call, 1, 200, peers=_PEERS),
    "stream": Row("OpenAI stream, 200 chunks", _streamed, 1, 20, peers=_PEERS),
    "conversation": Row("100 turns in one run", _conversation(True), TURNS, 1, peers=_PEERS),
    "turns": Row("100 turns, a run each", _conversation(False), TURNS, 1, peers=_PEERS),
}
