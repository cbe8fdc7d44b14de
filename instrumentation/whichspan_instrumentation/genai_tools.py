"""Keeps OpenTelemetry's own GenAI instrumentations from making a second span for a tool that we trace."""

from typing import Any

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


def _parent_context(proceed: Proceed, *_: Any, **__: Any) -> Any:
    """It restores the context that it saved when the graph began, which takes a node out of its step."""
    saved = proceed()
    return saved and with_current_call(saved)


def _start_tool(proceed: Proceed, _tool: Any, /, _tracer: Any, *args: Any, **kwargs: Any) -> Any:
    """Its metrics are still recorded, and so are the tools of frameworks that we have no adapter for."""
    ours = current_invocation()
    is_traced = ours and (ours.kind == "agent" or (ours.kind == "tool" and not ours.started))
    return proceed.using(SilentTracer(), *args, **kwargs) if is_traced and shares_provider() else proceed()
