"""The Anthropic SDK's tool runner: its loop is a run, and its tools are traced wherever they are called."""

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

import pydantic
from anthropic.lib.tools import BetaAsyncFunctionTool, BetaFunctionTool, ToolError, _beta_runner

from whichspan.adapter import (
    ContractViolation,
    Invocation,
    Patches,
    Proceed,
    ReportedError,
    around,
    current_invocation,
    shares_provider,
    watched,
    with_defaults,
)

_RUN = "_whichspan_run"
_WATCHED = "_whichspan_watched"


def install(_module: Any, patches: Patches) -> None:
    patches.wrap(BetaFunctionTool, "call", around(_call))
    patches.wrap(BetaAsyncFunctionTool, "call", around(_call_async))
    for runner, iterate, answer, run_tool in (
        (_beta_runner.BaseSyncToolRunner, "__iter__", _answer_calls, _run_tool),
        (_beta_runner.BaseAsyncToolRunner, "__aiter__", _answer_calls_async, _run_tool_async),
    ):
        patches.wrap(runner, "__run__", around(_run))
        patches.wrap(runner, iterate, around(_iterate))
        patches.wrap(runner, "_generate_tool_call_response", around(answer))
        if hasattr(runner, "_run_tool"):
            patches.wrap(runner, "_run_tool", around(run_tool))
    if hasattr(_beta_runner, "tool_use_span"):
        patches.wrap(_beta_runner, "tool_use_span", around(_without_tool_span))
        patches.wrap(_beta_runner, "start_tool_runner_span", around(_without_runner_span))


def _without_tool_span(proceed: Proceed, _: None, /, *__: Any, **options: Any) -> Any:
    is_replaced = shares_provider() and not options.get("toolset_name")
    return contextlib.nullcontext(types.SimpleNamespace()) if is_replaced else proceed()


def _without_runner_span(proceed: Proceed, _: None, /, *__: Any, **___: Any) -> Any:
    return None if shares_provider() else proceed()


def _run(proceed: Proceed, runner: Any, /) -> Any:
    options = getattr(getattr(runner, "_client", None), "open_telemetry", None)
    conversation = options.get("conversation_id") if isinstance(options, dict) else None
    run = vars(runner)[_RUN] = Invocation("agent", "tool_runner", conversation=conversation)
    run.start({"messages": list(runner._params["messages"])[-1:]})
    return run.follow(proceed(), _last_text)


def _last_text(turns: list[Any]) -> str:
    message = getattr(turns[-1], "current_message_snapshot", turns[-1]) if turns else None
    return "".join(block.text for block in getattr(message, "content", ()) if block.type == "text")


def _iterate(proceed: Proceed, runner: Any, /) -> Any:
    """A ``break`` leaves the runner's own generator open until the garbage collector comes."""
    run = vars(runner).get(_RUN)
    return run.follow(proceed()) if run else proceed()


def _in_run(runner: Any) -> contextlib.AbstractContextManager[None]:
    """Tools also run when the app asks for their results, or while it reads a stream."""
    run = vars(runner).get(_RUN)
    return run.resumed() if run else contextlib.nullcontext()


def _answer_calls(proceed: Proceed, runner: Any, /) -> Any:
    with _in_run(runner):
        return proceed()


async def _answer_calls_async(proceed: Proceed, runner: Any, /) -> Any:
    with _in_run(runner):
        return await proceed()


def _run_tool(proceed: Proceed, runner: Any, /, tool: Any, tool_use: Any) -> Any:
    call = functools.partial(_ask, tool, tool.call, tool_use.id)
    with _in_run(runner):
        return proceed.using(types.SimpleNamespace(name=tool.name, call=call), tool_use)


async def _run_tool_async(proceed: Proceed, runner: Any, /, tool: Any, tool_use: Any) -> Any:
    call = functools.partial(_ask_async, tool, tool.call, tool_use.id)
    with _in_run(runner):
        return await proceed.using(types.SimpleNamespace(name=tool.name, call=call), tool_use)


def _call(proceed: Proceed, tool: Any, /, input: Any) -> Any:
    return proceed() if _is_asked(tool) else _ask(tool, proceed.using, None, input)


async def _call_async(proceed: Proceed, tool: Any, /, input: Any) -> Any:
    return await (proceed() if _is_asked(tool) else _ask_async(tool, proceed.using, None, input))


def _is_asked(tool: Any) -> bool:
    invocation = current_invocation()
    return bool(
        invocation and invocation.subject is tool and not (invocation.function and invocation.started)
    )


def _ask(tool: Any, call: Any, call_id: str | None, input: Any) -> Any:
    with _invocation(tool, call_id) as invocation:
        return (
            call(input) if invocation.function else invocation.run(_given(tool, input), lambda: call(input))
        )


async def _ask_async(tool: Any, call: Any, call_id: str | None, input: Any) -> Any:
    with _invocation(tool, call_id) as invocation:
        return await (
            call(input)
            if invocation.function
            else invocation.run_async(_given(tool, input), lambda: call(input))
        )


def _given(tool: Any, input: Any) -> dict[str, Any]:
    return with_defaults(getattr(tool, "input_schema", None), input)


@contextlib.contextmanager
def _invocation(tool: Any, call_id: str | None) -> Iterator[Invocation]:
    invocation = Invocation("tool", tool.name, _watch_function(tool), call_id=call_id, returns_text=True)
    invocation.subject = tool
    try:
        with invocation:
            yield invocation
    except (ContractViolation, ReportedError) as error:
        raise ToolError(str(error)) from error


def _watch_function(tool: Any) -> Any:
    """The function behind ``@beta_tool``, or None for a built-in or MCP tool."""
    function = getattr(tool, "func", None)
    if not hasattr(tool, "_func_with_validate") or getattr(function, "__module__", "").startswith(
        "anthropic."
    ):
        return None
    if _WATCHED not in vars(tool):
        tool._func_with_validate = vars(tool)[_WATCHED] = pydantic.validate_call(watched(function))
    return function
