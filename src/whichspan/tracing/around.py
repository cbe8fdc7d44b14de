"""Runs an adapter's code around a library's function, so that a fault in the adapter never reaches the app."""

import inspect
from collections.abc import Callable
from typing import Any

from whichspan.contracts.violation import ContractViolation
from whichspan.guard import contain
from whichspan.tracing import runtime as process


class Proceed:
    """The library's function, with the arguments that it was called with."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function = function
        self._args = args
        self._kwargs = kwargs
        self.is_settled = False

    def __call__(self, /, **changed: Any) -> Any:
        return self.using(*self._args, **self._kwargs | changed)

    def using(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it with other arguments altogether."""
        self.is_settled = True
        return self._function(*args, **kwargs)

    def decline(self) -> None:
        """The adapter does the function's work itself, so what is raised from here on is the app's to see."""
        self.is_settled = True


def around(advice: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``advice(proceed, instance, *args, **kwargs)`` into a wrapper for ``Patches.wrap``.

    If it fails before it proceeds, as when the library has changed a signature, the call goes ahead untraced.
    """
    doing = f"adapting a call in {advice.__module__}, whose contracts are not being enforced"

    def is_our_fault(error: Exception, proceed: Proceed) -> bool:
        is_blocked = isinstance(error, ContractViolation) or isinstance(error.__cause__, ContractViolation)
        # A dry run must never fall back on the real call.
        return not (proceed.is_settled or is_blocked or process.current.interceptor)

    def wrapper(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        proceed = Proceed(function, args, kwargs)
        try:
            return advice(proceed, instance, *args, **kwargs)
        except Exception as error:
            if not is_our_fault(error, proceed):
                raise
            contain(error, doing)
        return proceed()

    async def async_wrapper(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        proceed = Proceed(function, args, kwargs)
        try:
            return await advice(proceed, instance, *args, **kwargs)
        except Exception as error:
            if not is_our_fault(error, proceed):
                raise
            contain(error, doing)
        return await proceed()

    return async_wrapper if inspect.iscoroutinefunction(advice) else wrapper
