"""Pydantic AI: an agent's run, however it is driven, and the tools of all its toolsets."""

import inspect
from types import FrameType, TracebackType
from typing import Any

from pydantic_ai import Agent, DeferredToolRequests, FunctionToolset, exceptions
from pydantic_ai.capabilities.instrumentation import Instrumentation
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import CombinedToolset

from whichspan.adapter import (
    ContractViolation,
    Invocation,
    Patches,
    Proceed,
    ReportedError,
    around,
    control_flow,
    shares_provider,
    with_defaults,
)

_STEERING = (
    "CallDeferred",
    "ApprovalRequired",
    "SkipToolExecution",
    "SkipToolValidation",
    "SkipModelRequest",
)


def install(_module: Any, patches: Patches) -> None:
    control_flow(*(getattr(exceptions, name) for name in _STEERING))
    patches.wrap(Agent, "iter", around(_iter))
    patches.wrap(FunctionToolset, "call_tool", around(_call_function))
    patches.wrap(CombinedToolset, "call_tool", around(_call_other))
    patches.wrap(Instrumentation, "wrap_tool_execute", around(_without_its_own_span))
    patches.wrap(Instrumentation, "on_tool_validate_error", around(_without_its_span_for_a_refusal))
    patches.wrap(ToolManager, "validate_tool_call", around(_validate))


async def _validate(proceed: Proceed, _: Any, /, call: Any, **__: Any) -> Any:
    validated = await proceed()
    if validated.validation_error:
        Invocation("tool", call.tool_name, call_id=call.tool_call_id).end(validated.validation_error)
    return validated


async def _without_its_span_for_a_refusal(proceed: Proceed, *_: Any, error: Exception, **__: Any) -> Any:
    if not shares_provider():
        return await proceed()
    proceed.decline()
    raise error


async def _call_function(proceed: Proceed, _: Any, /, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
    function = getattr(getattr(tool.call_func, "__self__", None), "function", None)
    return await _call(proceed, Invocation("tool", name, function, call_id=ctx.tool_call_id), tool_args, ctx)


async def _call_other(proceed: Proceed, _: Any, /, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
    """A tool with no function behind it, from an MCP server or a toolset of the app's own."""
    source = tool.source_tool
    if hasattr(source, "source_tool") or hasattr(source, "call_func") or tool.tool_def.kind == "output":
        return await proceed()
    arguments = with_defaults(tool.tool_def.parameters_json_schema, tool_args)
    return await _call(proceed, Invocation("tool", name, call_id=ctx.tool_call_id), arguments, ctx)


async def _call(proceed: Proceed, invocation: Invocation, arguments: dict[str, Any], ctx: Any) -> Any:
    try:
        with invocation:
            return await invocation.run_async(arguments, proceed)
    except ContractViolation as violation:
        # ModelRetry tells the model to try again, and ends the run once the tool's retries are used up.
        if ctx.retry < ctx.max_retries and not violation.has_acted:
            raise exceptions.ModelRetry(str(violation)) from violation
        if hasattr(exceptions, "ToolFailed"):
            raise exceptions.ToolFailed(str(violation)) from violation
        return str(violation)
    except ReportedError as replayed:
        raise exceptions.ModelRetry(str(replayed)) from replayed


async def _without_its_own_span(
    proceed: Proceed, _: Any, /, ctx: Any, *, args: Any, handler: Any, **__: Any
) -> Any:
    if not shares_provider():
        return await proceed()
    proceed.decline()
    return await handler(args)


def _iter(proceed: Proceed, agent: Any, /, user_prompt: Any = None, **options: Any) -> Any:
    # An agent is named after the caller's variable, which it could not find from behind our frames.
    if agent.name is None and options.get("infer_name", True):
        agent._infer_name(_called_by_the_app())
    return _Run(proceed(infer_name=False), agent.name or "agent", user_prompt)


def _called_by_the_app() -> FrameType | None:
    frame = inspect.currentframe()
    while (
        frame
        and frame.f_back
        and frame.f_back.f_globals.get("__name__", "").startswith(("whichspan", "wrapt"))
    ):
        frame = frame.f_back
    return frame


class _Run:
    """What ``Agent.iter`` returns, and every other way to run an agent enters."""

    def __init__(self, block: Any, name: str, prompt: Any) -> None:
        self._block = block
        self._name = name
        self._prompt = prompt

    async def __aenter__(self) -> Any:
        self._run = run = Invocation("agent", self._name).__enter__()
        try:
            run.start({"user_prompt": self._prompt})
            self._agent_run = await self._block.__aenter__()
        except BaseException as error:
            run.__exit__(type(error), error, None)
            raise
        run.belongs_to(getattr(self._agent_run, "conversation_id", None))
        return self._agent_run

    async def __aexit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> Any:
        run = self._run
        try:
            if is_handled := await self._block.__aexit__(kind, error, traceback):
                error = None
            result = None if error else self._agent_run.result
            if result and isinstance(result.output, DeferredToolRequests):
                run.pause("DeferredToolRequests")
            elif result:
                run.returned(result.output)
        except BaseException as raised:
            error = raised
            raise
        finally:
            run.__exit__(kind, error, traceback)
        return is_handled
