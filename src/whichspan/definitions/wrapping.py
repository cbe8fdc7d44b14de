"""What the rewritten modules call."""

from collections.abc import Callable
from typing import Any

from whichspan.guard import warn_once
from whichspan.tracing.target import Kind
from whichspan.tracing.wrappers import target_of, wrap


def listed(kind: Kind, name: str | None) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        if target_of(getattr(function, "__func__", function)):
            return function
        if isinstance(function, type) or not (callable(function) or isinstance(function, classmethod)):
            warn_once(f"[instrument] lists {name}, which is not a function, so it is not traced")
            return function
        return wrap(function, kind, name)

    return decorate
