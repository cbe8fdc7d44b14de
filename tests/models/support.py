"""The four APIs behind one face, so that a test of one behaviour runs on all of them."""

import asyncio
import json

import pytest

from whichspan import attributes as names


class Chat:
    name, operation, provider = "chat", "chat", "openai"
    path = "/chat/completions"

    def client(self, provider, is_async=False, **options):
        return provider.openai(is_async, **options)

    def send(self, client, turns, stream=False, **options):
        return client.chat.completions.create(model="m-1", messages=turns, stream=stream, **options)

    def user(self, text):
        return {"role": "user", "content": text}

    def exchange(self, name, arguments, result, call_id="c1"):
        """The messages for a tool's call and its result, which is text."""
        function = {"name": name, "arguments": json.dumps(arguments)}
        return [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]

    def text_of(self, response):
        return response.choices[0].message.content

    def piece_of(self, chunk):
        return "".join(choice.delta.content or "" for choice in chunk.choices)

    def ask(self, provider, prompt="Hello?", stream=False, is_async=False, **options):
        """The model's text, read to the end."""
        turns = [self.user(prompt)] if isinstance(prompt, str) else prompt
        client = self.client(provider, is_async, **options)
        if is_async:
            return asyncio.run(self._ask_async(client, turns, stream))
        response = self.send(client, turns, stream)
        return "".join(map(self.piece_of, response)) if stream else self.text_of(response)

    async def _ask_async(self, client, turns, stream):
        async with client:
            response = await self.send(client, turns, stream)
            if stream:
                return "".join([self.piece_of(chunk) async for chunk in response])
            return self.text_of(response)


class Responses(Chat):
    name, path = "responses", "/responses"

    def send(self, client, turns, stream=False, **options):
        return client.responses.create(model="m-1", input=turns, stream=stream, **options)

    def exchange(self, name, arguments, result, call_id="c1"):
        return [
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]

    def text_of(self, response):
        return response.output_text

    def piece_of(self, chunk):
        return chunk.delta if chunk.type == "response.output_text.delta" else ""


class Anthropic(Chat):
    name = provider = "anthropic"
    path = "/v1/messages"

    def client(self, provider, is_async=False, **options):
        return provider.anthropic(is_async, **options)

    def send(self, client, turns, stream=False, **options):
        return client.messages.create(model="m-1", messages=turns, max_tokens=50, stream=stream, **options)

    def exchange(self, name, arguments, result, call_id="c1"):
        use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        answer = {
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": [{"type": "text", "text": result}],
        }
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]

    def text_of(self, response):
        return "".join(getattr(block, "text", "") for block in response.content)

    def piece_of(self, chunk):
        return getattr(chunk.delta, "text", "") if chunk.type == "content_block_delta" else ""


class Gemini(Chat):
    name, operation, provider = "gemini", "generate_content", "gcp.gemini"

    def client(self, provider, is_async=False, max_retries=0):
        retries = {"attempts": max_retries + 1, "initial_delay": 0.001, "jitter": 0.001}
        self._open = provider.google(retry_options=retries)
        return self._open.aio if is_async else self._open

    def send(self, client, turns, stream=False, **options):
        generate = client.models.generate_content_stream if stream else client.models.generate_content
        return generate(model="m-1", contents=turns, config=options or None)

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def exchange(self, name, arguments, result, call_id=None):
        answer = {"name": name, "response": {"result": result}}
        return [
            {"role": "model", "parts": [{"function_call": {"name": name, "args": arguments}}]},
            {"role": "user", "parts": [{"function_response": answer}]},
        ]

    def text_of(self, response):
        return "".join(part.text or "" for part in response.candidates[0].content.parts)

    piece_of = text_of


CHAT, RESPONSES, ANTHROPIC, GEMINI = APIS = Chat(), Responses(), Anthropic(), Gemini()


def each(*apis):
    return pytest.mark.parametrize("api", apis or APIS, ids=lambda api: api.name)


streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
sync_and_async = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


def inputs(span):
    return json.loads(span.attributes[names.INPUT_MESSAGES])


def outputs(span):
    return json.loads(span.attributes[names.OUTPUT_MESSAGES])


def parts(messages, kind):
    return [part for message in messages for part in message["parts"] if part["type"] == kind]


def said(span):
    return "".join(part["content"] for part in parts(outputs(span), "text"))


def usage(span):
    prefix = "gen_ai.usage."
    return {
        key.removeprefix(prefix): count for key, count in span.attributes.items() if key.startswith(prefix)
    }
