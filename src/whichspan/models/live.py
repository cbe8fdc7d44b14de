"""Sends a recorded request to a live model, through its provider's SDK.

Keys and addresses come from the SDK's usual environment variables, and never from a trace.
"""

import dataclasses
import functools
import os
from collections.abc import Callable

from whichspan.errors import InputError
from whichspan.models.dialects import Dialect
from whichspan.models.dialects.anthropic_messages import AnthropicMessages
from whichspan.models.dialects.gemini import Gemini
from whichspan.models.dialects.openai_chat import OpenAIChat
from whichspan.models.dialects.openai_responses import OpenAIResponses
from whichspan.models.playback import writer_for
from whichspan.models.record import Json, Reply, Request

Send = Callable[[Json, str | None], Json]

_MEDIA = ("blob", "uri", "file")
# By client: the provider and the host that it asks, unless this variable names another.
_HOMES = {
    "OpenAI": ("openai", "api.openai.com", "OPENAI_BASE_URL"),
    "Anthropic": ("anthropic", "api.anthropic.com", "ANTHROPIC_BASE_URL"),
    "Gemini": ("gcp.gemini", "generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"),
}


def ask(request: Request, base_url: str | None = None) -> Reply:
    """Raises ``InputError`` on any failure. A temperature that the model refuses is left out."""
    if request.operation not in ("chat", "generate_content", "text_completion"):
        raise InputError(f"only a chat can be sent to a live model, and this call is {request.operation}")
    if any(part.get("type") in _MEDIA for message in request.messages for part in message["parts"]):
        raise InputError(
            "this request held an image or a file, which is not recorded, so it cannot be sent again"
        )
    dialect, client, send = _choose(request)
    if client in _HOMES and not base_url:
        _require_same_recipient(request, *_HOMES[client])
    try:
        return dialect.reply(send(writer_for(dialect).request(request), base_url))
    except ImportError as error:
        package = "google-genai" if isinstance(dialect, Gemini) else error.name
        raise InputError(f"asking {request.model} needs its SDK: pip install {package}") from None
    except Exception as error:
        if "temperature" in request.parameters and "temperature" in str(error):
            others = {name: value for name, value in request.parameters.items() if name != "temperature"}
            return ask(dataclasses.replace(request, parameters=others), base_url)
        raise InputError(f"{request.model} at {request.provider} did not answer: {error}") from None


def _require_same_recipient(request: Request, provider: str, host: str, variable: str) -> None:
    """A prompt that went to a gateway or a local model must not reach the SDK's maker by default."""
    is_the_same = request.server == host if request.server else request.provider.lower() == provider
    if not (is_the_same or os.environ.get(variable)):
        raise InputError(
            f"this prompt went to {request.server or request.provider}, and would now go to {host}; "
            f"set {variable} to the address that should get it"
        )


def _choose(request: Request) -> tuple[Dialect, str, Send]:
    provider = request.provider
    if request.operation == "generate_content":
        is_vertex = provider == "gcp.vertex_ai"
        return Gemini(), "Vertex" if is_vertex else "Gemini", functools.partial(_to_google, is_vertex)
    if provider in ("anthropic", "aws.bedrock", "gcp.vertex_ai"):
        client = {"aws.bedrock": "AnthropicBedrock", "gcp.vertex_ai": "AnthropicVertex"}.get(
            provider, "Anthropic"
        )
        return AnthropicMessages(), client, functools.partial(_post, "anthropic", client, "/v1/messages")
    client = "AzureOpenAI" if provider == "azure.ai.openai" else "OpenAI"
    if request.openai_api == "responses" or "previous_response.id" in request.parameters:
        return OpenAIResponses(), client, functools.partial(_post, "openai", client, "/responses")
    return OpenAIChat(), client, functools.partial(_post, "openai", client, "/chat/completions")


def _post(sdk: str, client_class: str, path: str, body: Json, base_url: str | None) -> Json:
    with getattr(__import__(sdk), client_class)(base_url=base_url) as client:
        response: Json = client.post(path, body=body, cast_to=object)
    return response


def _to_google(is_vertex: bool, arguments: Json, base_url: str | None) -> Json:
    from google import genai

    with genai.Client(vertexai=is_vertex, http_options={"base_url": base_url}) as client:
        response = client.models.generate_content(**arguments)
    return response.model_dump(mode="json", by_alias=True, exclude_none=True)
