"""The OpenAI and Anthropic SDKs come from one generator, Stainless, and send every request the same way.

Three methods of their base client see each call once, whichever helper the app uses: one spans its retries,
one builds its body, and one receives its response. A fourth yields a stream's events.
All our use of their private names is here.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from types import ModuleType
from typing import Any

from opentelemetry.context import attach, detach

from whichspan.guard import contain
from whichspan.models.call import ModelCall, Route
from whichspan.models.dialects import Dialect
from whichspan.models.joining import begin
from whichspan.models.reading import Events, Reading
from whichspan.tracing.patches import Patches
from whichspan.tracing.streams import BodyProxy

Call = Callable[..., Any]

_PLAYBACK, _READING = "whichspan.playback", "whichspan.reading"  # httpx extensions
_sending: ContextVar[ModelCall | None] = ContextVar("whichspan_sending", default=None)


class Hooks:
    def __init__(
        self, dialect_of: Callable[[str, str], Dialect | None], provider_of: Callable[[type, str], str]
    ) -> None:
        """A dialect is told by a request's method and path, and a provider by a client's class and host."""
        self._dialect_of = dialect_of
        self._provider_of = provider_of
        self._latest: tuple[Any, str, tuple[str, int]] = (
            None,
            "",
            ("", 0),
        )  # a base URL, and what it stands for
        self._playing: set[type] = set()

    def install(self, sdk: ModuleType, patches: Patches) -> None:
        self._patches = patches
        base = f"{sdk.__name__}._base_client"
        # An SDK that makes spans of its own opens them in `request`, and we must find them open.
        method = "_request" if hasattr(sdk._base_client.BaseClient, "_tracer") else "request"
        patches.wrap(base, f"SyncAPIClient.{method}", self._request)
        patches.wrap(base, f"AsyncAPIClient.{method}", self._async_request)
        patches.wrap(base, "BaseClient._build_request", self._build_request)
        patches.wrap(base, "SyncAPIClient._process_response", _process_response)
        patches.wrap(base, "AsyncAPIClient._process_response", _process_response)
        for stream in ("Stream", "AsyncStream"):
            patches.wrap(f"{sdk.__name__}._streaming", f"{stream}._iter_events", _iter_events)

    def _begin(self, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall | None:
        try:
            options = args[1] if len(args) > 1 else kwargs["options"]
            dialect = self._dialect_of(options.method.lower(), options.url.partition("?")[0])
            if dialect is None:
                return None
            body, url = options.json_data, client.base_url
            model = body.get("model") if isinstance(body, dict) else None
            known, provider, server = self._latest
            if url is not known:
                server = url.host, url.port or (80 if url.scheme == "http" else 443)
                provider = self._provider_of(type(client), url.host)
                self._latest = url, provider, server
            name = str.__str__(model) if isinstance(model, str) else ""
            return begin(Route(dialect, provider, name, server, bool(kwargs.get("stream"))))
        except Exception as fault:
            contain(fault, "starting a model span")
            return None

    def _request(self, request: Call, client: Any, args: Any, kwargs: Any) -> Any:
        with _Sending(self._begin(client, args, kwargs)):
            return request(*args, **kwargs)

    async def _async_request(self, request: Call, client: Any, args: Any, kwargs: Any) -> Any:
        with _Sending(self._begin(client, args, kwargs)):
            return await request(*args, **kwargs)

    def _build_request(self, build: Call, client: Any, args: Any, kwargs: Any) -> Any:
        request = build(*args, **kwargs)
        if call := _sending.get():
            with contextlib.suppress(RuntimeError):  # the body is a stream, which is not ours to read
                call.take_request(request.content)
            if reply := call.intercept():
                from whichspan.models.playback import as_body

                request.extensions[_PLAYBACK] = as_body(call.route, reply)
                if (http_client := type(client._client)) not in self._playing:
                    self._playing.add(http_client)
                    self._patches.wrap(http_client, "send", _send_or_play_back)
        return request


class _Sending:
    __slots__ = ("_call", "_context_token", "_token")

    def __init__(self, call: ModelCall | None) -> None:
        self._call = call

    def __enter__(self) -> None:
        self._token = _sending.set(self._call)
        self._context_token = attach(self._call.context) if self._call else None

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if kind is not GeneratorExit:  # an abandoned coroutine is closed in some other context
            _sending.reset(self._token)
            if self._context_token:
                detach(self._context_token)
        if call := self._call:
            if error is None and call.reading:
                return
            call.reading = None
            call.end(error)


def _process_response(process: Call, _client: Any, args: Any, kwargs: Any) -> Any:
    if (call := _sending.get()) and (response := kwargs.get("response")) is not None:
        try:
            if response.status_code < 300:
                _listen(call, response)
        except Exception as fault:
            contain(fault, "reading a model's response")
    return process(*args, **kwargs)


def _listen(call: ModelCall, response: Any) -> None:
    unpack = None
    if not response.is_closed:
        if encoding := response.headers.get("content-encoding"):
            unpack = functools.partial(_decompressed, _httpx_of(response), encoding)
    elif not call.route.streams:
        return call.take_response(response.content)
    elif "x-stainless-raw-response" in response.request.headers:
        reading = Reading(call)
        reading.item(response.content)
        return reading.end(exhausted=True)
    else:  # a mock, a cache or a hook has read the stream, and we must still hear when the SDK closes it
        response.is_closed = False
    response.extensions[_READING] = reading = Reading(call, unpack)
    response.stream = BodyProxy(response.stream, reading)
    return None


def _iter_events(iter_events: Call, stream: Any, args: Any, kwargs: Any) -> Any:
    events = iter_events(*args, **kwargs)
    reading = getattr(stream.response, "extensions", {}).get(_READING)
    if type(reading) is not Reading or reading.call.reading is not reading or not reading.call.route.streams:
        return events
    followed = BodyProxy(events, Events(reading, events))
    return aiter(followed) if hasattr(events, "__aiter__") else iter(followed)


def _decompressed(httpx: Any, encoding: str, data: bytes) -> bytes:
    pieces: list[bytes] = []
    with contextlib.suppress(httpx.DecodingError):  # the app stopped reading half way
        pieces += httpx.Response(
            200, headers={"content-encoding": encoding}, content=iter([data])
        ).iter_bytes()
    return b"".join(pieces)


def _httpx_of(message: Any) -> Any:
    """The SDKs work with either httpx or httpx2."""
    homes = (base.__module__.partition(".")[0] for base in type(message).__mro__)
    return sys.modules[next(home for home in homes if home.startswith("httpx"))]


def _send_or_play_back(send: Call, _client: Any, args: Any, kwargs: Any) -> Any:
    request = args[0] if args else kwargs["request"]
    if _PLAYBACK not in request.extensions:
        return send(*args, **kwargs)
    content_type, body = request.extensions[_PLAYBACK]
    response = _httpx_of(request).Response(
        200, headers={"content-type": content_type}, content=body, request=request
    )
    response.elapsed = timedelta()

    async def later() -> Any:
        return response

    return later() if inspect.iscoroutinefunction(send) else response
