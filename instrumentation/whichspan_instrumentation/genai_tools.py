"""Keeps OpenTelemetry's own GenAI instrumentations from making a second span for a tool that we trace."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import wrapt
from opentelemetry.context import attach, get_current

from whichspan.adapter import (
    Patches,
    Proceed,
    SilentTracer,
    around,
    current_invocation,
    shares_provider,
    with_current_call,
)


def install(module: Any, patches: Patches) -> None:
    patches.wrap(module.ToolInvocation, "__init__", around(_start_tool))


def install_langchain(module: Any, patches: Patches) -> None:
    patches.wrap(module._InvocationManager, "get_parent_context", around(_parent_context))

    def wrap_scopes() -> None:
        scope = getattr(sys.modules.get(f"{module.__package__}._run_context"), "_RunScope", None)
        if scope and not isinstance(vars(scope)["activate"], wrapt.FunctionWrapper):
            patches.wrap(scope, "activate", around(lambda proceed, _: _leaving_no_context(proceed())))

    def make_manager(proceed: Proceed, *_: Any, **__: Any) -> Any:
        wrap_scopes()
        return proceed()

    # The scopes' module may be the one that is importing this one. It is whole once a manager is made.
    wrap_scopes()
    patches.wrap(module._InvocationManager, "__init__", around(make_manager))


@contextlib.contextmanager
def _leaving_no_context(scope: contextlib.AbstractContextManager[None]) -> Iterator[None]:
    """It attaches its span inside our call and detaches it outside, which would put our call back."""
    before = get_current()
    try:
        with scope:
            yield
    finally:
        # The garbage collector closes an abandoned coroutine in some other context.
        if get_current() is not before and sys.exc_info()[0] is not GeneratorExit:
            attach(before)


def _parent_context(proceed: Proceed, *_: Any, **__: Any) -> Any:
    """It restores the context that it saved when the graph began, which takes a node out of its step."""
    saved = proceed()
    return saved and with_current_call(saved)


def _start_tool(proceed: Proceed, _tool: Any, /, _tracer: Any, *args: Any, **kwargs: Any) -> Any:
    """Its metrics are still recorded, and so are the tools of frameworks that we have no adapter for."""
    ours = current_invocation()
    is_traced = ours and (ours.kind == "agent" or (ours.kind == "tool" and not ours.started))
    return proceed.using(SilentTracer(), *args, **kwargs) if is_traced and shares_provider() else proceed()
