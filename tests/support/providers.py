"""A scripted model that speaks as OpenAI, Anthropic and Gemini do, streamed or not, on loopback.

    with Provider(calls("fx_rate", base="EUR"), says("Done.")) as provider:
        provider.openai().chat.completions.create(model="gpt-4o", messages=[...])
        provider.requests[-1].json

Each request takes the script's next turn, and the last turn repeats. A turn may be a function of the request.
"""

import contextlib
import itertools
import json
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 11, 7
EVENTS = "text/event-stream"

_call_numbers = itertools.count(1)


@dataclass
class Turn:
    pieces: tuple = ()  # of text; a stream has a chunk for each
    tool_calls: list = field(default_factory=list)  # (id, name, arguments)
    trouble: str | None = None  # after a stream's text: "error" (an event), "hangup" or "stall"
    usage: bool = True

    @property
    def text(self):
        return "".join(self.pieces)

    def __add__(self, other):
        return Turn(self.pieces + other.pieces, self.tool_calls + other.tool_calls)


@dataclass
class Verbatim:
    status: int
    content_type: str
    body: bytes
    headers: dict = field(default_factory=dict)


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    json: object


def says(*pieces, **options):
    """One piece is streamed word by word."""
    return Turn(tuple(re.findall(r"\s*\S+|\s+", pieces[0])) if len(pieces) == 1 else pieces, **options)


def calls(name, /, *, call_id=None, **arguments):
    """Add turns together for parallel calls."""
    return Turn(tool_calls=[(call_id or f"call_{next(_call_numbers)}", name, arguments)])


def fails(status, message="the model is unwell"):
    error = {"type": "error", "error": {"type": "api_error", "code": status, "message": message}}
    return Verbatim(status, "application/json", json.dumps(error).encode(), {"retry-after-ms": "1"})


class Provider:
    def __init__(self, *script):
        self.script = list(script) or [says("Hello there.")]
        self.requests = []
        self.stopping = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def openai(self, is_async=False, **options):
        import openai

        client = openai.AsyncOpenAI if is_async else openai.OpenAI
        return client(**{"base_url": f"{self.url}/v1", "api_key": "none", "max_retries": 0, **options})

    def anthropic(self, is_async=False, **options):
        import anthropic

        client = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        return client(**{"base_url": self.url, "api_key": "none", "max_retries": 0, **options})

    def google(self, **http_options):
        """Its async half is `.aio`. Keep a reference: the client closes when it is dropped."""
        from google import genai

        return genai.Client(api_key="none", http_options={"base_url": self.url, **http_options})

    def next_turn(self, request):
        self.requests.append(request)
        turn = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return turn(request) if callable(turn) else turn


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):  # the client stopped reading
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Received(self.command, self.path, dict(self.headers), json.loads(body) if body else {})
        turn = self.server.provider.next_turn(request)
        answer = turn if isinstance(turn, Verbatim) else render(turn, request.path, request.json)
        if isinstance(answer, Verbatim):
            self._begin(answer.status, answer.content_type, len(answer.body), answer.headers)
            self.wfile.write(answer.body)
        else:
            self._stream(answer, turn.trouble)

    do_GET = do_POST

    def _begin(self, status, content_type, length, headers):
        self.send_response(status)
        framing = {"transfer-encoding": "chunked"} if length is None else {"content-length": length}
        for name, value in {"content-type": content_type, **framing, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _stream(self, chunks, trouble):
        self._begin(200, EVENTS, None, {})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if trouble == "stall":
            self.server.provider.stopping.wait(120)
        if trouble in ("stall", "hangup"):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_WR)
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def render(turn, path, request):
    """A `Verbatim`, or a stream's chunks. For an in-process transport as well as for the server."""
    path = path.partition("?")[0]
    if path.endswith(("/embeddings", "mbedContents")):
        return Verbatim(200, "application/json", json.dumps(_embeddings(request)).encode())
    speakers = {"/completions": _chat, "/responses": _responses, "/messages": _anthropic, "Content": _gemini}
    speak = next(speak for ending, speak in speakers.items() if path.endswith(ending))
    whole, opening, rest, error = speak(turn, request.get("model", "gemini"))
    if not (request.get("stream") or "streamGenerate" in path):
        return Verbatim(200, "application/json", json.dumps(whole).encode())
    events = opening + {None: rest, "error": [error]}.get(turn.trouble, [])
    done = [b"data: [DONE]\n\n"] if speak is _chat and not turn.trouble else []
    return [_event(event) for event in events] + done


def _event(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _halves(arguments):
    text = json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def _embeddings(request):
    texts = request.get("input") or request["requests"]
    vectors = [[0.125, -0.5, 0.75]] * (len(texts) if isinstance(texts, list) else 1)
    if "requests" in request:
        return {"embeddings": [{"values": vector} for vector in vectors]}
    data = [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)]
    usage = {"prompt_tokens": INPUT_TOKENS, "total_tokens": INPUT_TOKENS}
    return {"object": "list", "model": request["model"], "data": data, "usage": usage}


def _chat(turn, model):
    head = {"id": "chatcmpl-1", "created": 1, "model": model}
    reason = "tool_calls" if turn.tool_calls else "stop"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    message = {"role": "assistant", "content": turn.text or None}
    rest = []
    for index, (call_id, name, arguments) in enumerate(turn.tool_calls):
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        rest.append(chunk({"tool_calls": [{"index": index, **call}]}))
        rest += [
            chunk({"tool_calls": [{"index": index, "function": {"arguments": half}}]})
            for half in _halves(arguments)
        ]
        function = {"name": name, "arguments": json.dumps(arguments)}
        message.setdefault("tool_calls", []).append({**call, "function": function})
    rest.append(chunk({}, reason))
    choice = {"index": 0, "message": message, "finish_reason": reason}
    whole = {**head, "object": "chat.completion", "choices": [choice]}
    if turn.usage:
        whole["usage"] = usage
        rest.append({**chunk({}), "choices": [], "usage": usage})
    opening = [chunk({"role": "assistant"}), *(chunk({"content": piece}) for piece in turn.pieces)]
    return whole, opening, rest, {"error": {"type": "server_error", "message": "the model is unwell"}}


def _responses(turn, model):
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "tools": []}
    head |= {"tool_choice": "auto", "parallel_tool_calls": True}
    opening = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    output, rest = [], []
    if turn.pieces:
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        output.append({**item, "content": [part]})
        opening += [
            {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
            {"type": "response.content_part.added", **at, "part": {**part, "text": ""}},
            *({"type": "response.output_text.delta", **at, "delta": p, "logprobs": []} for p in turn.pieces),
        ]
        rest += [
            {"type": "response.output_text.done", **at, "text": turn.text, "logprobs": []},
            {"type": "response.content_part.done", **at, "part": part},
            {"type": "response.output_item.done", "output_index": 0, "item": output[0]},
        ]
    for call_id, name, arguments in turn.tool_calls:
        item = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "name": name}
        at = {"output_index": len(output)}
        output.append({**item, "arguments": json.dumps(arguments), "status": "completed"})
        rest += [
            {"type": "response.output_item.added", **at, "item": {**item, "arguments": ""}},
            *(
                {"type": "response.function_call_arguments.delta", **at, "item_id": item["id"], "delta": half}
                for half in _halves(arguments)
            ),
            {"type": "response.output_item.done", **at, "item": output[-1]},
        ]
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    whole = {**head, "status": "completed", "output": output, "usage": usage if turn.usage else None}
    rest.append({"type": "response.completed", "response": whole})
    for number, event in enumerate(opening + rest):
        event["sequence_number"] = number
    return whole, opening, rest, {"type": "error", "code": "server_error", "message": "the model is unwell"}


def _anthropic(turn, model):
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model, "stop_sequence": None}
    reason = "tool_use" if turn.tool_calls else "end_turn"
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    begun = {**head, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    opening, rest, content = [{"type": "message_start", "message": begun}], [], []

    def block(empty, deltas):
        at = {"index": len(content)}
        start = {"type": "content_block_start", **at, "content_block": empty}
        return [start, *({"type": "content_block_delta", **at, "delta": delta} for delta in deltas)]

    if turn.pieces:
        opening += block(
            {"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in turn.pieces]
        )
        rest.append({"type": "content_block_stop", "index": 0})
        content.append({"type": "text", "text": turn.text})
    for call_id, name, arguments in turn.tool_calls:
        use = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        rest += block(use, [{"type": "input_json_delta", "partial_json": h} for h in _halves(arguments)])
        rest.append({"type": "content_block_stop", "index": len(content)})
        content.append({**use, "input": arguments})
    ending = {"stop_reason": reason, "stop_sequence": None}
    rest.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}})
    rest.append({"type": "message_stop"})
    error = {"type": "error", "error": {"type": "overloaded_error", "message": "the model is unwell"}}
    return {**head, **ending, "content": content, "usage": usage}, opening, rest, error


def _gemini(turn, model):
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage["totalTokenCount"] = INPUT_TOKENS + OUTPUT_TOKENS

    def answer(parts, is_last):
        candidate = {"content": {"role": "model", "parts": parts}}
        candidate |= {"finishReason": "STOP"} if is_last else {}
        counted = {"usageMetadata": usage} if is_last and turn.usage else {}
        return {"candidates": [candidate], "modelVersion": model, "responseId": "gem-1", **counted}

    called = [
        {"functionCall": {"id": id_, "name": name, "args": args}} for id_, name, args in turn.tool_calls
    ]
    whole = answer([{"text": turn.text}] * bool(turn.pieces) + called, True)
    opening = [answer([{"text": piece}], False) for piece in turn.pieces]
    error = {"error": {"code": 503, "status": "UNAVAILABLE", "message": "the model is unwell"}}
    return whole, opening, [answer(called or [{"text": ""}], True)], error
