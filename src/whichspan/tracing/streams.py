"""Proxies for generators and streams: the span lasts until the caller stops reading."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol, Self

from opentelemetry.context import Context, attach, detach, get_current

from whichspan.contracts.violation import ContractViolation
from whichspan.guard import contain


class Listener(Protocol):
    context: Context | None  # what the stream's own code runs under; None for a stream that runs none

    def item(self, item: Any) -> None:
        """May raise ``ContractViolation``, which closes the stream and reaches the reader."""

    def end(self, error: BaseException | None, exhausted: bool) -> None:
        """Called once. May raise ``ContractViolation`` if the stream was exhausted."""


class _Proxy:
    """Unlike wrapt's proxies it has no special methods to spare, by which a framework would take it for a
    context manager or a collection."""

    __slots__ = ("__weakref__", "__wrapped__", "_self_listener")
    __wrapped__: Any
    _self_listener: Listener | None

    def __init__(self, stream: Any, listener: Listener) -> None:
        object.__setattr__(self, "__wrapped__", stream)
        object.__setattr__(self, "_self_listener", listener)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__wrapped__.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(protocol)

    def _self_saw(self, listener: Listener, item: Any) -> None:
        try:
            listener.item(item)
        except ContractViolation:
            raise
        except Exception as fault:
            contain(fault, "recording a stream")

    def _self_end(self, error: BaseException | None = None) -> None:
        listener = self._self_listener
        object.__setattr__(self, "_self_listener", None)
        exhausted = isinstance(error, StopIteration | StopAsyncIteration)
        try:
            if listener:
                listener.end(None if exhausted else error, exhausted)
        except ContractViolation as violation:
            raise violation from None
        except Exception as fault:
            contain(fault, "ending a stream")

    def __del__(self) -> None:
        self._self_end()


class GeneratorProxy(_Proxy):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return self._self_resume(self.__wrapped__.__next__)

    def send(self, value: Any) -> Any:
        return self._self_resume(self.__wrapped__.send, value)

    def throw(self, *error: Any) -> Any:
        return self._self_resume(self.__wrapped__.throw, *error)

    def close(self) -> Any:
        returned = self._self_resume(self.__wrapped__.close, yields=False)
        self._self_end()
        return returned

    def _self_resume(self, resume: Callable[..., Any], *args: Any, yields: bool = True) -> Any:
        listener = self._self_listener
        if listener is None:
            return resume(*args)
        token = listener.context and attach(listener.context)
        try:
            item = resume(*args)
            if token:
                listener.context = get_current()  # it may be suspended inside a span of its own
        except BaseException as error:
            self._self_end(error)
            raise
        finally:
            if token:
                detach(token)
        if yields:
            try:
                self._self_saw(listener, item)
            except ContractViolation as violation:
                self._self_end(violation)
                self.__wrapped__.close()
                raise
        return item


class AsyncGeneratorProxy(_Proxy):
    def __aiter__(self) -> Self:
        return self

    def __anext__(self) -> Awaitable[Any]:
        return self._self_resume(self.__wrapped__.__anext__)

    def asend(self, value: Any) -> Awaitable[Any]:
        return self._self_resume(self.__wrapped__.asend, value)

    def athrow(self, *error: Any) -> Awaitable[Any]:
        return self._self_resume(self.__wrapped__.athrow, *error)

    async def aclose(self) -> None:
        await self._self_resume(self.__wrapped__.aclose, yields=False)
        self._self_end()

    async def _self_resume(self, resume: Callable[..., Any], *args: Any, yields: bool = True) -> Any:
        listener = self._self_listener
        if listener is None:
            return await resume(*args)
        try:
            with under(listener.context):
                item = await resume(*args)
                listener.context = listener.context and get_current()
        except BaseException as error:
            self._self_end(error)
            raise
        if yields:
            try:
                self._self_saw(listener, item)
            except ContractViolation as violation:
                self._self_end(violation)
                await self.__wrapped__.aclose()
                raise
        return item


class BodyListener(Listener, Protocol):
    takes_items: bool  # if not, it hears of the reading in another way, and is only told of the closing

    def is_being_read(self) -> bool:
        """Whether a closing now is only the reader tidying up, before it reports how the body ended."""


class BodyProxy(_Proxy):
    """An httpx response's body, or the events that an SDK makes of it; sync or async.

    These lie beneath all that an SDK offers for reading a response, so none of its objects is replaced.
    """

    _self_listener: BodyListener | None

    def __iter__(self) -> Iterator[Any]:
        listener = self._self_listener
        return self._self_follow(listener) if listener and listener.takes_items else iter(self.__wrapped__)

    def _self_follow(self, listener: BodyListener) -> Iterator[Any]:
        note = listener.item
        try:
            for chunk in self.__wrapped__:
                try:
                    note(chunk)
                except Exception as fault:
                    contain(fault, "recording a stream")
                yield chunk
        except BaseException as error:
            self._self_end(error)
            raise
        self._self_end(StopIteration())

    def __aiter__(self) -> Any:
        listener = self._self_listener
        return _AsyncChunks(self) if listener and listener.takes_items else aiter(self.__wrapped__)

    def _self_closing(self) -> None:
        if (listener := self._self_listener) and not listener.is_being_read():
            self._self_end()

    def close(self) -> None:
        self._self_closing()
        self.__wrapped__.close()

    async def aclose(self) -> None:
        self._self_closing()
        await self.__wrapped__.aclose()


class _AsyncChunks:
    """Not a generator: a loop that stops closes all of those at once, and nested ones then collide."""

    def __init__(self, body: BodyProxy) -> None:
        self._body = body
        self._chunks = aiter(body.__wrapped__)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._chunks.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chunks, name)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            chunk = await self._chunks.__anext__()
        except BaseException as error:
            self._body._self_end(error)
            raise
        if listener := self._body._self_listener:
            self._body._self_saw(listener, chunk)
        return chunk


class under(contextlib.AbstractContextManager[None]):
    """Makes a context current around an ``await``."""

    __slots__ = ("_token",)

    def __init__(self, context: Context | None) -> None:
        self._token = context and attach(context)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # The garbage collector closes an abandoned coroutine in a context where the token means nothing.
        if self._token and kind is not GeneratorExit:
            detach(self._token)
