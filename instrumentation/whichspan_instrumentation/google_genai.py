"""Google's Gen AI SDK: generated content and embeddings, on the Gemini API and on Vertex AI.

Its API client sees each request once, also those of a tool loop that the public methods hide.
"""

import functools
import re
from collections.abc import AsyncIterator, Callable
from types import ModuleType, SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

from whichspan.guard import contain
from whichspan.models.call import ModelCall, Route
from whichspan.models.dialects.embeddings import GeminiEmbeddings, SingleEmbedding, VertexEmbeddings
from whichspan.models.dialects.gemini import Gemini
from whichspan.models.joining import begin
from whichspan.models.reading import Events, Reading
from whichspan.tracing.patches import Patches
from whichspan.tracing.streams import AsyncGeneratorProxy, GeneratorProxy, under
from whichspan.values.snapshot import encode, snapshot

Send = Callable[..., Any]

_GEMINI = Gemini()
_METHODS = {
    "generateContent": _GEMINI,
    "streamGenerateContent": _GEMINI,
    "batchEmbedContents": GeminiEmbeddings(),
    "embedContent": SingleEmbedding(),
    "predict": VertexEmbeddings(),
}
_model_and_method = re.compile(r"([^/]+):(\w+)(?:\?|$)").search


def install(_sdk: ModuleType, patches: Patches) -> None:
    for method, wrapper in {
        "request": _request,
        "async_request": _async_request,
        "request_streamed": _request_streamed,
        "async_request_streamed": _async_request_streamed,
    }.items():
        patches.wrap("google.genai._api_client", f"BaseApiClient.{method}", wrapper)


def _begin(client: Any, args: tuple[Any, ...], kwargs: dict[str, Any], streams: bool) -> ModelCall | None:
    try:
        given = dict(zip(("http_method", "path", "request_dict"), args, strict=False)) | kwargs
        found = _model_and_method(given["path"])
        dialect = _METHODS.get(found[2]) if found else None
        # Vertex AI also makes images with `predict`.
        if not (found and dialect) or (found[2] == "predict" and "embedding" not in found[1]):
            return None
        provider = "gcp.vertex_ai" if client.vertexai else "gcp.gemini"
        call = begin(Route(dialect, provider, found[1], _server(client._http_options.base_url), streams))
        if call:
            call.take_request(_as_json(given["request_dict"]))
    except Exception as fault:
        contain(fault, "starting a model span")
        return None
    return call


@functools.lru_cache(maxsize=64)
def _server(base_url: str) -> tuple[str, int]:
    url = urlsplit(base_url)
    return url.hostname or "", url.port or (80 if url.scheme == "http" else 443)


def _as_json(request: dict[str, Any]) -> bytes:
    try:
        return encode(request)  # unlike a snapshot, it is not cut short by a large image
    except (TypeError, ValueError):
        return snapshot(request)


def _played_back(call: ModelCall) -> list[Any] | None:
    if (reply := call.intercept()) is None:
        return None
    from google.genai.types import HttpResponse

    from whichspan.models.playback import as_wire

    return [HttpResponse(headers={}, body=encode(wire).decode()) for wire in as_wire(call.route, reply)]


def _take(call: ModelCall, response: Any) -> Any:
    try:
        call.take_response(response.body or "")
    except Exception as fault:
        contain(fault, "reading a model's response")
    call.end()
    return response


class _Bodies(Events):
    def item(self, item: Any) -> None:
        super().item(SimpleNamespace(data=item.body))


class _Ending(under):
    """Runs the SDK under the call, and ends the call if the SDK raises."""

    __slots__ = ("_call",)

    def __init__(self, call: ModelCall) -> None:
        super().__init__(call.context)
        self._call = call

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        super().__exit__(kind)
        if kind:
            self._call.end(details[0])


def _request(send: Send, client: Any, args: Any, kwargs: Any) -> Any:
    if not (call := _begin(client, args, kwargs, streams=False)):
        return send(*args, **kwargs)
    with _Ending(call):
        (response,) = _played_back(call) or [send(*args, **kwargs)]
    return _take(call, response)


async def _async_request(send: Send, client: Any, args: Any, kwargs: Any) -> Any:
    if not (call := _begin(client, args, kwargs, streams=False)):
        return await send(*args, **kwargs)
    with _Ending(call):
        (response,) = _played_back(call) or [await send(*args, **kwargs)]
    return _take(call, response)


def _request_streamed(send: Send, client: Any, args: Any, kwargs: Any) -> Any:
    if not (call := _begin(client, args, kwargs, streams=True)):
        return send(*args, **kwargs)
    with _Ending(call):
        played = _played_back(call)
        chunks = (chunk for chunk in played) if played else send(*args, **kwargs)
    listener = _Bodies(Reading(call), chunks)
    listener.context = call.context  # the request is sent when the first chunk is asked for
    return GeneratorProxy(chunks, listener)


async def _async_request_streamed(send: Send, client: Any, args: Any, kwargs: Any) -> Any:
    if not (call := _begin(client, args, kwargs, streams=True)):
        return await send(*args, **kwargs)
    with _Ending(call):
        played = _played_back(call)
        chunks = _one_by_one(played) if played else await send(*args, **kwargs)
    return AsyncGeneratorProxy(chunks, _Bodies(Reading(call), chunks))


async def _one_by_one(chunks: list[Any]) -> AsyncIterator[Any]:
    for chunk in chunks:
        yield chunk
