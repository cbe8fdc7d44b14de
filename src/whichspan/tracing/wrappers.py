"""Wraps any callable so that it behaves as before, and each call is traced."""

import functools
import inspect
from collections.abc import Awaitable
from types import AsyncGeneratorType, CoroutineType, GeneratorType, MethodType
from typing import Any

import wrapt
from opentelemetry.context import attach, detach

from whichspan.guard import contain, warn_once
from whichspan.tracing import runtime as process
from whichspan.tracing.arguments import bind_loosely
from whichspan.tracing.call import current_call
from whichspan.tracing.function_call import FunctionCall, begin
from whichspan.tracing.items import Items
from whichspan.tracing.streams import AsyncGeneratorProxy, GeneratorProxy, under
from whichspan.tracing.target import Kind, Target

# Older OpenTelemetry instrumentations hold a service to wrapt 1.
_Proxy: Any = getattr(wrapt, "BaseObjectProxy", wrapt.ObjectProxy)
_STREAM_PROXIES: dict[type, Any] = {
    GeneratorType: GeneratorProxy,
    GeneratorProxy: GeneratorProxy,
    AsyncGeneratorType: AsyncGeneratorProxy,
    AsyncGeneratorProxy: AsyncGeneratorProxy,
}
_UNFINISHED = frozenset({CoroutineType, *_STREAM_PROXIES})


def wrap(function: Any, kind: Kind, name: str | None = None, options: dict[str, Any] | None = None) -> Any:
    """``options`` are the keywords of ``Target``."""
    options = options or {}
    if type(function) in (staticmethod, classmethod):
        return type(function)(wrap(function.__func__, kind, name, options))
    if type(function) is property:
        return function.getter(wrap(function.fget, kind, name, options))
    if not callable(function):
        raise TypeError(f"whichspan.{kind} takes a function, not {type(function).__name__}")
    if inner := target_of(function):
        # Listed in the policy and decorated too, or decorated twice: the outer declaration adds to the inner.
        function, name = function.__wrapped__, name or inner.name
        options = {
            "contracts": (*inner.contracts, *options.get("contracts", ())),
            "effect": options.get("effect") or inner.effect,
            "notes": options.get("notes") or inner.notes,
        }
    target = Target(kind, name or _name_of(function), function, **options)
    _report_unknown_parameters(target)
    return (TracedCoroutine if is_async_def(function) else Traced)(function, target)


def _report_unknown_parameters(target: Target) -> None:
    """A condition on a misspelt argument is never met, so its contract would silently not hold."""
    for path, _ in (condition for contract in target.contracts for condition in contract.conditions()):
        parameters = target.parameter_names
        if parameters is not None and path.names_no_parameter_of(parameters):
            warn_once(f"when: {path.text!r} matches no parameter of {target.name}, so it is never met")


def target_of(function: Any) -> Target | None:
    """What a function was wrapped as, if whichspan's is its outermost wrapper."""
    return function._self_target if issubclass(type(function), Traced) else None


class Traced(_Proxy):  # type: ignore[misc]
    def __init__(self, function: Any, target: Target) -> None:
        super().__init__(function)
        self._self_target = target

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        call = _begin(self._self_target, args, kwargs)
        if call is None:
            return function(*args, **kwargs)
        token = attach(call.context)
        try:
            result = call.stand_in() if call.stand_in else function(*args, **kwargs)
        except BaseException as error:
            call.end(error)
            raise
        finally:
            detach(token)
        if type(result) in _UNFINISHED:
            return _follow(call, result)
        call.finish(result)
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        function = self.__wrapped__
        bind = getattr(type(function), "__get__", None)
        bound = bind and bind(function, instance, owner)
        if bound is None or bound is function:
            return self
        return MethodType(self, instance) if instance is not None else bound

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __copy__(self) -> "Traced":
        return self

    def __deepcopy__(self, _memo: Any) -> "Traced":
        return self

    def __reduce_ex__(self, _protocol: Any) -> Any:
        target = self._self_target
        if target.published() is self:
            return target.function.__qualname__
        options = {"contracts": target.contracts, "effect": target.effect, "notes": target.notes}
        return wrap, (target.function, target.kind, target.name, options)


class TracedCoroutine(Traced):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        # Making the coroutine runs none of its code, and raises now, as before, if the arguments do not fit.
        unstarted = function(*args, **kwargs)
        unstarted.close()
        return _named_like(unstarted, _call_async(function, self._self_target, args, kwargs))


# pydantic reads any object of a class from elsewhere as a model, and would not take these for functions.
Traced.__module__ = TracedCoroutine.__module__ = "builtins"


def _begin(target: Target, args: tuple[Any, ...], kwargs: dict[str, Any]) -> FunctionCall | None:
    plan = target.plan
    if plan and not plan.is_needed and plan.runtime is process.current and not current_call():
        return None
    try:
        arguments = target.bind(*args, **kwargs)
    except TypeError:
        arguments = bind_loosely(target.signature, args, kwargs, target.is_method)
    except Exception as fault:
        contain(fault, "reading a signature")
        return None
    return begin(target, arguments)


async def _call_async(function: Any, target: Target, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    call = _begin(target, args, kwargs)
    if call is None:
        return await function(*args, **kwargs)
    return await _await(call, _answer(call.stand_in) if call.stand_in else function(*args, **kwargs))


async def _answer(stand_in: Any) -> Any:
    return stand_in()


async def _await(call: FunctionCall, coroutine: Awaitable[Any]) -> Any:
    try:
        with under(call.context):
            result = await coroutine
    except BaseException as error:
        call.end(error)
        raise
    if type(result) in _UNFINISHED:
        return _follow(call, result)
    call.finish(result)
    return result


def _follow(call: FunctionCall, unfinished: Any) -> Any:
    """The function returned before doing its work, so the span and the contracts go with what it returned."""
    if inspect.isawaitable(unfinished):  # also a generator under ``types.coroutine``
        return _named_like(unfinished, _await(call, unfinished))
    return _STREAM_PROXIES[type(unfinished)](unfinished, Items(call))


def _named_like(original: Any, coroutine: Any) -> Any:
    coroutine.__name__, coroutine.__qualname__ = original.__name__, original.__qualname__
    return coroutine


def _innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _name_of(function: Any) -> str:
    function = _innermost(function)
    name = getattr(function, "__name__", None) or type(function).__name__
    return (
        function.__qualname__.split(".")[-2] if name == "__call__" and "." in function.__qualname__ else name
    )


def is_async_def(function: Any) -> bool:
    """Stricter than ``iscoroutinefunction``, which also accepts plain functions that were marked as such."""
    function = _innermost(function)
    function = function.__func__ if type(function) is MethodType else function
    if type(function) is not type(wrap):
        function = getattr(type(function), "__call__", None)  # noqa: B004 - its code, not whether it has one
    code = getattr(function, "__code__", None)
    return bool(code and code.co_flags & inspect.CO_COROUTINE)
