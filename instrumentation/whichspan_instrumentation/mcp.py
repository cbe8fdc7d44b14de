"""MCP tool calls, in the client and in the server, as one trace."""

import dataclasses
import functools
import json
import weakref
from typing import Any

import pydantic_core
from mcp import ClientSession
from mcp.server import MCPServer, Server
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.mcpserver.utilities.func_metadata import FuncMetadata
from mcp.shared import _otel
from mcp.types import CallToolResult, TextContent
from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from whichspan.adapter import (
    ContractViolation,
    Invocation,
    Patches,
    Proceed,
    ReportedError,
    SilentTracer,
    around,
    current_invocation,
    shares_provider,
    watched,
    with_defaults,
)

_CALL = "tools/call"
_ATTRIBUTES = {"mcp.method.name": _CALL}

_listed: weakref.WeakKeyDictionary[ClientSession, dict[str, Any]] = weakref.WeakKeyDictionary()


def install(_module: Any, patches: Patches) -> None:
    patches.wrap(ClientSession, "list_tools", around(_list_tools))
    patches.wrap(ClientSession, "call_tool", around(_send))
    patches.replace(_otel, "_tracer", _WithoutToolSpans(_otel._tracer), _otel._tracer)
    patches.wrap(OpenTelemetryMiddleware, "__call__", around(_receive))
    patches.wrap(Server, "get_request_handler", around(_find_handler))
    patches.wrap(MCPServer, "call_tool", around(_serve))
    call_function = "call_fn" if hasattr(FuncMetadata, "call_fn") else "call_fn_with_arg_validation"
    patches.wrap(FuncMetadata, call_function, around(_call_function))


class _WithoutToolSpans:
    """The SDK's tracer. Its spans for a tool call have no values, and ours take their place."""

    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    def start_as_current_span(self, name: str, **options: Any) -> Any:
        if _CALL in name and shares_provider():
            return trace.use_span(SilentTracer().start_span(name, options.get("context")))
        return self._tracer.start_as_current_span(name, **options)


async def _list_tools(proceed: Proceed, session: ClientSession, /, *_: Any, **__: Any) -> Any:
    listing = await proceed()
    _listed.setdefault(session, {}).update((tool.name, tool) for tool in listing.tools)
    return listing


async def _send(
    proceed: Proceed, session: ClientSession, /, name: str, arguments: Any = None, *_: Any, **options: Any
) -> Any:
    tool = _listed.get(session, {}).get(name)
    invocation = Invocation("tool", name, attributes=_ATTRIBUTES)

    def send() -> Any:
        # The SDK sends the current span, which is not ours in a run that sampling holds back.
        meta: dict[str, Any] = {}
        if invocation.call:
            TraceContextTextMapPropagator().inject(meta, trace.set_span_in_context(invocation.call.span))
        return proceed(meta=meta | dict(options.get("meta") or {})) if meta else proceed()

    return await _exchange(invocation, with_defaults(tool and tool.input_schema, arguments or {}), send, tool)


async def _exchange(invocation: Invocation, arguments: dict[str, Any], proceed: Any, tool: Any = None) -> Any:
    """A call whose result is the protocol's own, so that a blocked one is answered with ``isError``."""
    try:
        with invocation:
            value = functools.partial(_value, invocation)
            return await invocation.run_async(arguments, proceed, value, functools.partial(_restore, tool))
    except (ContractViolation, ReportedError) as error:
        return CallToolResult(content=[TextContent(type="text", text=str(error))], is_error=True)


def _value(invocation: Invocation, result: Any) -> Any:
    """What the tool returned, as nearly as the result tells."""
    if isinstance(result, dict):
        result = CallToolResult.model_validate(result) if "content" in result else result
    if not isinstance(result, CallToolResult):
        return invocation.pause(type(result).__name__)
    if result.is_error:
        raise ReportedError(" ".join(block.text for block in result.content if block.type == "text"))
    structured = result.structured_content
    is_wrapped = isinstance(structured, dict) and list(structured) == ["result"]
    if structured is not None and not is_wrapped:
        return structured
    blocks = [_decoded(block.text) if block.type == "text" else _summary(block) for block in result.content]
    if is_wrapped:  # servers wrap anything but an object like this, and repeat it unwrapped as text
        return structured if blocks == [structured] else structured["result"]
    return blocks[0] if len(blocks) == 1 else blocks or None


def _decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _summary(block: Any) -> Any:
    return block.model_dump(mode="json", exclude_none=True, exclude={"data": True, "resource": {"blob"}})


def _restore(tool: Any, value: Any) -> CallToolResult:
    items = value if isinstance(value, list) else [] if value is None else [value]
    texts = [each if isinstance(each, str) else pydantic_core.to_json(each).decode() for each in items]
    structured = value if isinstance(value, dict) else {"result": value}
    return CallToolResult(
        content=[TextContent(type="text", text=text) for text in texts],
        structured_content=None if tool and tool.output_schema is None else structured,
    )


async def _receive(proceed: Proceed, _middleware: Any, /, ctx: Any, call_next: Any) -> Any:
    """Join the client's trace, which the SDK does only through the span that we replace."""
    if ctx.method != _CALL:
        return await proceed()
    here, remote = context.get_current(), _otel.extract_trace_context(ctx.meta)
    client = current_invocation()
    is_in_process = (
        client
        and client.call
        and (
            remote is None
            or trace.get_current_span(remote).get_span_context().trace_id
            == client.call.span.get_span_context().trace_id
        )
    )

    async def in_the_clients_trace(ctx: Any) -> Any:
        span = trace.get_current_span()
        inside = here if is_in_process or remote is None else remote
        token = context.attach(trace.set_span_in_context(span, inside) if span.is_recording() else inside)
        try:
            return await call_next(ctx)
        finally:
            context.detach(token)

    return await proceed.using(ctx, in_the_clients_trace)


def _find_handler(proceed: Proceed, _server: Any, /, method: str) -> Any:
    """A low-level server has one handler for all its tools, and no function of theirs to watch."""
    entry = proceed()
    if method != _CALL or entry is None or isinstance(getattr(entry.handler, "__self__", None), MCPServer):
        return entry

    async def handle(ctx: Any, params: Any) -> Any:
        invocation = Invocation("tool", params.name, attributes=_ATTRIBUTES)
        return await _exchange(invocation, params.arguments or {}, lambda: entry.handler(ctx, params))

    return dataclasses.replace(entry, handler=handle)


async def _serve(proceed: Proceed, server: MCPServer, /, name: str, *_: Any, **__: Any) -> Any:
    tool = server._tool_manager.get_tool(name)
    invocation = Invocation(
        "tool",
        name,
        tool and tool.fn,
        attributes=_ATTRIBUTES,
        injected=lambda key, _: tool is not None and key in (tool.context_kwarg, *tool.resolved_params),
    )
    try:
        with invocation:
            return await proceed()
    except (ContractViolation, ReportedError) as error:
        raise ToolError(str(error)) from error


def _returned(invocation: Invocation, result: Any) -> Any:
    is_the_protocols = isinstance(result, CallToolResult) or type(result).__name__ == "InputRequiredResult"
    return _value(invocation, result) if is_the_protocols else result


def _call_function(proceed: Proceed, _metadata: Any, /, fn: Any, *args: Any, **kwargs: Any) -> Any:
    invocation = current_invocation()
    if invocation and invocation.function is fn:
        fn = watched(fn, functools.partial(_returned, invocation))
    return proceed.using(fn, *args, **kwargs)
