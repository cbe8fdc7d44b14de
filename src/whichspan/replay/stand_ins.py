"""Gives a recorded answer in place of a function or a model, in the form that the caller expects."""

import asyncio
import builtins
import collections.abc as abc
import contextlib
import copy
import inspect
import sys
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

_STANDS_IN = "_whichspan_stands_in"
_ASYNC_STREAMS = (abc.AsyncIterator, abc.AsyncGenerator, abc.AsyncIterable)


def raising(error: BaseException) -> StandIn:
    def stand_in() -> None:
        raise error

    return stand_in


def for_function(target: Target, recorded: Recorded) -> StandIn:
    code = target.code
    returns = declared_types(code).get("return", Any)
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


def for_model(recorded: Recorded, *, with_usage: bool) -> StandIn:
    if recorded.error:
        return raising(exception_like(recorded.error))
    reply = Reply(settled(recorded.result), recorded.name, usage=recorded.usage if with_usage else {})
    if step := recorded.step:
        reply.id = step.attributes.get(names.RESPONSE_ID)
        reply.model = step.attributes.get(names.RESPONSE_MODEL, reply.model)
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
    """One with the recorded class and text. No class is imported for it, and no ``__init__`` is run."""
    if failure.type == ContractViolation.__name__:
        return ContractViolation(failure.message)
    known = _class_named(failure.type)
    with contextlib.suppress(Exception):
        if known and str(error := _bare(known, failure.message)) == failure.message:
            return error
    module, _, name = failure.type.rpartition(".")
    members = {"__module__": module or "builtins", "__str__": lambda _: failure.message, _STANDS_IN: True}
    for base in (known or Exception).__mro__:
        with contextlib.suppress(Exception):  # some classes cannot be derived from
            return _bare(type(name or "Exception", (base,), members), failure.message)
    return Exception(failure.message)


def _bare(kind: Any, message: str) -> Exception:
    native: Any = next(base for base in kind.__mro__ if vars(builtins).get(base.__name__) is base)
    error: Exception = native.__new__(kind)
    error.args = (message,)
    return error


def _class_named(recorded: str) -> type[Exception] | None:
    def is_meant(kind: type) -> bool:
        name = kind.__qualname__
        if "." not in recorded:  # as traces name Python's own and ours, and as a person may name any
            return name == recorded
        # A script's classes move from __main__ to its own name when it is imported.
        return recorded in (f"{kind.__module__}.{name}", f"__main__.{name}")

    def rank(kind: type) -> tuple[bool, bool]:
        home = getattr(sys.modules.get(kind.__module__), "__dict__", {})
        return kind.__module__ == "builtins" and "." not in recorded, home.get(kind.__name__) is kind

    return max(filter(is_meant, _loaded(Exception)), key=rank, default=None)


def _loaded(base: type[Exception]) -> Iterator[type[Exception]]:
    if _STANDS_IN not in vars(base):
        yield base
        for kind in type.__subclasses__(base):
            yield from _loaded(kind)
