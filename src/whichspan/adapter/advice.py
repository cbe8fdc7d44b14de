"""Runs an adapter's code around a library's function, so that its faults never reach the app."""

import inspect
from collections.abc import Callable
from typing import Any

from whichspan.contracts.violation import ContractViolation
from whichspan.guard import contain
from whichspan.tracing import runtime as process
from whichspan.values.paths import MISSING


class Proceed:
    """The library's function, with the arguments that it was called with."""

    _is_settled = False
    _result: Any = MISSING

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._function = function
        self._args = args
        self._kwargs = kwargs

    def __call__(self, /, **changed: Any) -> Any:
        return self.using(*self._args, **self._kwargs | changed)

    def using(self, /, *args: Any, **kwargs: Any) -> Any:
        """Call it with other arguments altogether."""
        self._is_settled = True
        self._result = self._function(*args, **kwargs)
        return self._result

    def decline(self) -> None:
        """The adapter does the function's work itself, so what is raised from here on is the app's to see."""
        self._is_settled = True

    def can_recover_from(self, error: Exception) -> bool:
        """Whether the error is the adapter's own fault, and the call can go on without the adapter."""
        is_the_librarys = self._is_settled and self._result is MISSING
        is_blocked = isinstance(error, ContractViolation) or isinstance(error.__cause__, ContractViolation)
        # A dry run must never fall back on the real call.
        return not (is_the_librarys or is_blocked or process.current.interceptor)

    def recovered(self) -> Any:
        return self._result if self._is_settled else self()


class _AsyncProceed(Proceed):
    async def using(self, /, *args: Any, **kwargs: Any) -> Any:
        self._is_settled = True
        self._result = await self._function(*args, **kwargs)
        return self._result

    async def recovered(self) -> Any:
        return self._result if self._is_settled else await self()


def around(advice: Callable[..., Any]) -> Callable[..., Any]:
    """Turn ``advice(proceed, instance, *args, **kwargs)`` into a wrapper for ``Patches.wrap``.

    If it fails, as when the library has changed a signature, the app gets what it would have without it.
    """
    doing = f"adapting a call in {advice.__module__}, whose contracts are not being enforced"

    def wrapper(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        proceed = Proceed(function, args, kwargs)
        try:
            return advice(proceed, instance, *args, **kwargs)
        except Exception as error:
            if not proceed.can_recover_from(error):
                raise
            contain(error, doing)
        return proceed.recovered()

    async def async_wrapper(function: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        proceed = _AsyncProceed(function, args, kwargs)
        try:
            return await advice(proceed, instance, *args, **kwargs)
        except Exception as error:
            if not proceed.can_recover_from(error):
                raise
            contain(error, doing)
        return await proceed.recovered()

    return async_wrapper if inspect.iscoroutinefunction(advice) else wrapper
