"""Real providers' responses, through the real SDKs."""

import asyncio
import json
import re
from collections import Counter

import pytest
from opentelemetry.trace import StatusCode

import whichspan
from tests.models.support import outputs, parts, said, sync_and_async, usage
from tests.support.providers import Provider, Verbatim
from tests.support.tracing import traced
from whichspan import attributes as names

FOLDERS = {"anthropic": 15, "gemini": 13, "openai-chat": 17, "openai-responses": 17}


def exchanges(data, folder):
    files = sorted((data / "provider-responses" / folder).glob("*.json"))
    return [each for file in files for each in json.loads(file.read_text())["interactions"]]


def send(provider, request, is_async):
    url, body = request["url"], dict(request.get("json") or {})
    if "googleapis" in url:
        client = provider.google()
        models = client.aio.models if is_async else client.models
        method = models.generate_content_stream if "stream" in url else models.generate_content
        body, contents = {k: v for k, v in body.items() if k != "contents"}, body["contents"]
        tools = body.pop("tools", None)
        config = {
            **body.pop("generationConfig", {}),
            **body,
            "tools": [tools] if type(tools) is dict else tools,
        }
        model = re.search(r"models/(.*):", url)[1]
        return client, method(model=model, contents=contents, config=config)
    if "anthropic" in url:
        client = provider.anthropic(is_async, timeout=60)
        create = client.beta.messages.create if "beta" in url else client.messages.create
    else:
        client = provider.openai(is_async)
        if request["method"] == "GET":
            return client, client.responses.retrieve(re.search(r"resp_\w+", url)[0])
        create = client.responses.create if "responses" in url else client.chat.completions.create
    named = {
        key: body.pop(key) for key in ("model", "messages", "input", "max_tokens", "stream") if key in body
    }
    return client, create(**named, extra_body=body)


def dump(model):
    return type(model), model.model_dump(warnings=False, exclude={"sdk_http_response"})


def outcome(provider, exchange, is_async):
    response = exchange["response"]
    body = response["text"] if "text" in response else json.dumps(response["json"])
    provider.script = [Verbatim(response["status"], response["content_type"], body.encode())]

    async def read_async():
        _client, result = send(provider, exchange["request"], True)
        result = await result
        return [dump(chunk) async for chunk in result] if "text" in response else dump(result)

    try:
        if is_async:
            return asyncio.run(read_async())
        _client, result = send(provider, exchange["request"], False)
        return [dump(chunk) for chunk in result] if "text" in response else dump(result)
    except Exception as error:
        if response["status"] == 200:
            raise
        return type(error), str(error)


def documents(response):
    if "json" in response:
        return [response["json"]]
    return [json.loads(line[5:]) for line in response["text"].splitlines() if line.startswith("data: {")]


def providers_usage(response):
    """Input, output, cached and reasoning tokens, worked out apart from the product's tables."""
    stated = {}
    for document in documents(response):
        inner = document.get("message") or document.get("response") or document
        stated |= inner.get("usage") or inner.get("usageMetadata") or {}
    if not stated:
        return None, None, 0, 0
    n = Counter({key: value for key, value in stated.items() if type(value) is int})
    if "totalTokenCount" in stated:
        sent = n["promptTokenCount"] + n["toolUsePromptTokenCount"]
        return sent, n["totalTokenCount"] - sent, n["cachedContentTokenCount"], n["thoughtsTokenCount"]
    if "total_tokens" not in stated:
        sent = n["input_tokens"] + n["cache_read_input_tokens"] + n["cache_creation_input_tokens"]
        thinking = (stated.get("output_tokens_details") or {}).get("thinking_tokens", 0)
        return sent, n["output_tokens"], n["cache_read_input_tokens"], thinking
    sent = n["prompt_tokens"] + n["input_tokens"]
    details = Counter()
    for key, value in stated.items():
        details.update(value if key.endswith("_details") else {})
    return sent, n["total_tokens"] - sent, details["cached_tokens"], details["reasoning_tokens"]


@sync_and_async
@pytest.mark.parametrize("folder", FOLDERS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_app_gets_the_same_and_each_call_is_one_true_span(data, check_schemas, folder, is_async):
    from whichspan.models.dialects import openai_responses

    openai_responses._counted.clear()
    recorded = exchanges(data, folder)
    assert len(recorded) == FOLDERS[folder]
    with Provider() as provider:
        untraced = [outcome(provider, exchange, is_async) for exchange in recorded]
        sent_untraced, provider.requests = [request.json for request in provider.requests], []
        app = traced()
        for exchange, expected in zip(recorded, untraced, strict=True):
            app.exporter.clear()
            assert outcome(provider, exchange, is_async) == expected
            (span,) = app.spans
            check_schemas(span.attributes)
            assert "[object:unreadable]" not in span.to_json()
            assert (names.INPUT_MESSAGES in span.attributes) == (exchange["request"]["method"] == "POST")
            if exchange["response"]["status"] != 200:
                assert span.status.status_code is StatusCode.ERROR
                assert span.attributes[names.ERROR_TYPE].endswith(expected[0].__name__)
                continue
            counted = usage(span)
            assert providers_usage(exchange["response"]) == (
                counted.get("input_tokens"),
                counted.get("output_tokens", counted.get("input_tokens") and 0),
                counted.get("cache_read.input_tokens", 0),
                counted.get("reasoning.output_tokens", 0),
            )
            assert span.status.status_code is StatusCode.UNSET
            assert names.INTERRUPTED not in span.attributes
            assert all(message["finish_reason"] != "incomplete" for message in outputs(span))
        assert [request.json for request in provider.requests] == sent_untraced


def final_message(provider, exchange):
    """What the SDK's own helper makes of a stream: the text, and each tool call."""
    url, model = exchange["request"]["url"], {"model": "m"}
    if "anthropic" in url:
        with provider.anthropic().beta.messages.stream(**model, messages=[], max_tokens=1) as stream:
            blocks = stream.get_final_message().content
        calls = [(b.id, b.name, b.input) for b in blocks if b.type == "tool_use"]
        return "".join(block.text for block in blocks if block.type == "text"), calls
    if "responses" in url:
        with provider.openai().responses.stream(**model, input="x") as stream:
            final = stream.get_final_response()
        items = [item for item in final.output if item.type == "function_call"]
        return final.output_text, [(each.call_id, each.name, json.loads(each.arguments)) for each in items]
    if "openai" in url:
        with provider.openai().chat.completions.stream(**model, messages=[]) as stream:
            messages = [choice.message for choice in stream.get_final_completion().choices]
        asked = [call for message in messages for call in message.tool_calls or ()]
        calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in asked]
        return "".join(message.content or "" for message in messages), calls
    client = provider.google()
    chunks = list(client.models.generate_content_stream(**model, contents="x"))
    calls = [(call.id, call.name, call.args) for chunk in chunks for call in chunk.function_calls or ()]
    return "".join(chunk.text or "" for chunk in chunks), calls


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_stream_is_put_together_as_the_sdk_itself_would(data, folder):
    streams = [exchange for exchange in exchanges(data, folder) if "text" in exchange["response"]]
    assert streams
    app = traced({"redact": {"preset": "off"}})
    with Provider() as provider:
        for exchange in streams:
            provider.script = [Verbatim(200, "text/event-stream", exchange["response"]["text"].encode())]
            with whichspan.run("one"):
                expected = final_message(provider, exchange)
            span = app.spans[-2]
            calls = [
                (call["id"], call["name"], call["arguments"]) for call in parts(outputs(span), "tool_call")
            ]
            assert (said(span), calls) == expected
