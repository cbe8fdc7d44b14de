"""What is called in place of a function or a model: it gives the recorded answer, in the form that is expected."""

import asyncio
import collections.abc as abc
import contextlib
import copy
import inspect
import typing
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from whichspan import attributes as names
from whichspan.contracts.violation import ContractViolation
from whichspan.models.record import Reply
from whichspan.replay.rebuild import declared_types, rebuild
from whichspan.replay.recording import Recorded
from whichspan.replay.yaml_files import settled
from whichspan.runs.model import Failure
from whichspan.tracing.target import Target
from whichspan.tracing.wrappers import is_async_def
from whichspan.values.paths import MISSING

StandIn = Callable[[], Any]

_ASYNC_STREAMS = (abc.AsyncIterator, abc.AsyncGenerator, abc.AsyncIterable)
_TOKENS = (names.INPUT_TOKENS, names.OUTPUT_TOKENS, names.CACHE_READ_TOKENS, names.CACHE_WRITE_TOKENS)


def raising(error: BaseException) -> StandIn:
    def stand_in() -> None:
        raise error

    return stand_in


def for_function(target: Target, recorded: Recorded) -> StandIn:
    code = target.code
    returns = declared_types(code).get("return", Any) if code else Any
    is_async_stream = inspect.isasyncgenfunction(code) or typing.get_origin(returns) in _ASYNC_STREAMS
    if recorded.streamed or inspect.isasyncgenfunction(code) or inspect.isgeneratorfunction(code):
        items = _items(recorded, next(iter(typing.get_args(returns)), Any))
        return lambda: _async_items(items) if is_async_stream else items

    def answer() -> Any:
        if recorded.error:
            raise exception_like(recorded.error)
        return rebuild(recorded.result, returns)

    async def answer_later() -> Any:
        return answer()

    # A plain decorator over an async function hands on its coroutine, unless it is there to run one.
    if inspect.iscoroutinefunction(code) and not is_async_def(target.function):
        with contextlib.suppress(RuntimeError):
            asyncio.get_running_loop()
            return answer_later
    return answer


def for_model(recorded: Recorded) -> StandIn:
    if recorded.error:
        return raising(exception_like(recorded.error))
    reply = Reply(settled(recorded.result), recorded.name)
    if step := recorded.step:
        reply.id = step.attributes.get(names.RESPONSE_ID)
        reply.model = step.attributes.get(names.RESPONSE_MODEL, reply.model)
        reply.usage = {
            key: int(step.attributes[key]) for key in _TOKENS if str(step.attributes.get(key)).isdecimal()
        }
    return lambda: copy.copy(reply)


def _items(recorded: Recorded, kind: Any) -> Iterator[Any]:
    result = recorded.result
    for item in result if isinstance(result, list) else [] if result in (None, MISSING) else [result]:
        yield rebuild(item, kind)
    if recorded.error:
        raise exception_like(recorded.error)


async def _async_items(items: Iterator[Any]) -> AsyncIterator[Any]:
    for item in items:
        yield item


def exception_like(failure: Failure) -> Exception:
    """One with the recorded class and text. The class is never imported, and its ``__init__`` is not run."""
    module, _, name = failure.type.rpartition(".")
    if failure.type == ContractViolation.__name__:
        return ContractViolation(failure.message)
    named = [kind for kind in _loaded(Exception) if kind.__qualname__.rpartition(".")[2] == name]
    named.sort(key=lambda kind: kind.__module__ != (module or "builtins"))
    is_right = named and (
        module.partition(".")[0] in ("", "__main__")
        or failure.type == f"{named[0].__module__}.{named[0].__qualname__}"
    )
    base = named[0] if is_right else Exception
    members = {"__module__": base.__module__ if is_right else module or "builtins", "_stands_in": True}
    with contextlib.suppress(Exception):
        error = BaseException.__new__(base, failure.message)
        if is_right and str(error) == failure.message:
            return error
    members |= {"__str__": lambda _: failure.message, "__qualname__": base.__qualname__ if is_right else name}
    for parent in (base, *base.__mro__[1:]):
        with contextlib.suppress(Exception):  # a class that cannot be derived from
            kind = type(name or "Exception", (parent,), members)
            builtin = next(
                each for each in kind.__mro__ if each.__module__ == "builtins" and each is not kind
            )
            made: Exception = builtin.__new__(kind)  # type: ignore[call-overload]
            made.args = (failure.message,)
            return made
    return Exception(failure.message)


def _loaded(base: type[Exception]) -> Iterator[type[Exception]]:
    if "_stands_in" not in vars(base):
        yield base
        for kind in type.__subclasses__(base):
            yield from _loaded(kind)
