"""Reaches a tool's own function, where the arguments are validated and the result is not yet text."""

import inspect
from collections.abc import Callable
from typing import Any

import wrapt

from whichspan.adapter.invocation import current_invocation
from whichspan.tracing.wrappers import is_async_def


def watched(function: Any, value: Callable[[Any], Any] | None = None) -> Any:
    """The function, made to ``run`` the invocation that is waiting for it. Other calls pass through."""
    if type(function) is _Watched:
        return function
    is_async = inspect.iscoroutinefunction(function) or is_async_def(function)

    def wrapper(wrapped: Any, _instance: Any, args: Any, kwargs: Any) -> Any:
        invocation = current_invocation()
        if invocation is None or invocation.started:
            return wrapped(*args, **kwargs)
        run = invocation.run_async if is_async else invocation.run
        return run(invocation.arguments(*args, **kwargs), lambda: wrapped(*args, **kwargs), value)

    return _Watched(function, wrapper)


class _Watched(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    pass


def with_defaults(schema: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """For a tool with no function in reach: the arguments, and the defaults in its JSON Schema."""
    parameters = schema.get("properties", {}) if isinstance(schema, dict) else {}
    described = {name: each for name, each in parameters.items() if isinstance(each, dict)}
    return {name: each["default"] for name, each in described.items() if "default" in each} | arguments
