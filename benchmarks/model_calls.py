"""What tracing adds to a call through each SDK, and what a long conversation leaves in the local store.

python -m benchmarks.model_calls

Traced and untraced calls take turns in one process, answered in process, with the default policy.
The peers are in ``python -m benchmarks.peers --rows openai,stream,conversation,turns``.
"""

import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import anthropic
import httpx2
import openai
from google import genai

import whichspan
from benchmarks.peers.model_rows import TURNS, completions, converse, sentence
from tests.support.providers import Verbatim, render, says
from whichspan.store.store import Store
from whichspan.tracing import runtime

ROUNDS = 25
ANSWER = says(*[" word"] * 200)
URL = "http://127.0.0.1"


def http_client():
    answers = {}

    def respond(request):
        key = request.url.path, b'"stream":true' in request.content
        if key not in answers:
            answers[key] = render(ANSWER, key[0], json.loads(request.content))
        if isinstance(answer := answers[key], Verbatim):
            return httpx2.Response(200, headers={"content-type": answer.content_type}, content=answer.body)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=iter(answer))

    return httpx2.Client(transport=httpx2.MockTransport(respond))


def calls():
    gpt = openai.OpenAI(api_key="none", base_url=URL, http_client=http_client())
    claude = anthropic.Anthropic(api_key="none", base_url=URL, http_client=http_client())
    gemini = genai.Client(api_key="none", http_options={"base_url": URL, "httpx_client": http_client()})

    def turns():
        return [{"role": "user", "content": sentence()}]

    def generate(stream):
        method = gemini.models.generate_content_stream if stream else gemini.models.generate_content
        return method(model="m", contents=sentence())

    return {
        "OpenAI chat": lambda stream: gpt.chat.completions.create(model="m", messages=turns(), stream=stream),
        "OpenAI responses": lambda stream: gpt.responses.create(model="m", input=turns(), stream=stream),
        "Anthropic": lambda stream: claude.messages.create(
            model="m", messages=turns(), max_tokens=9, stream=stream
        ),
        "Gemini": generate,
    }


def timed(work, times, rounds=ROUNDS):
    """Microseconds of the whole process's CPU for the untraced work, and what tracing adds to them."""
    tracing, plain, added = runtime.current, [], []
    for _ in range(rounds):
        spent = []
        for switched_to in (runtime.IDLE, tracing):
            runtime.current = switched_to
            before = time.process_time()
            for _ in range(times):
                work()
            whichspan.flush(60)
            spent.append((time.process_time() - before) / times * 1e6)
        plain.append(spent[0])
        added.append(spent[1] - spent[0])
    return statistics.median(plain), statistics.median(added)


def report(title, plain, added):
    print(f"| {title} | {plain:,.0f} | {added:,.0f} | {added / plain:.0%} |", flush=True)


def stored_conversation(chat):
    """The bytes that a conversation sends, and those that it takes in a new store."""
    os.environ["WHICHSPAN_DIR"] = folder = os.path.abspath("conversation")
    whichspan.instrument({}, announce=False)
    sent = []
    runtime.current.interceptor = lambda call: sent.append(call.size)
    converse(chat)
    whichspan.uninstrument(60)
    with Store(Path(folder)) as store:
        return sum(sent), store.size()


def main():
    whichspan.instrument({}, announce=False)
    print("| Call | Untraced, µs | Added, µs | Added ÷ untraced |\n|---|---|---|---|")
    for name, call in calls().items():
        report(name, *timed(lambda call=call: call(False), 100))
        report(f"{name}, 200 chunks", *timed(lambda call=call: list(call(True)), 5))
    chat = completions(openai)
    for title, work in {"in one run": whichspan.run(converse), "a run each": converse}.items():
        plain, added = timed(lambda work=work: work(chat), 1, rounds=7)
        report(f"One of {TURNS} turns, {title}", plain / TURNS, added / TURNS)
    sent, stored = stored_conversation(chat)
    print(f"\n{TURNS} turns sent {sent:,} bytes, and take {stored:,} in the store: {stored / sent:.0%}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
