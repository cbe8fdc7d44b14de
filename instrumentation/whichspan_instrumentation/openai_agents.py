"""The OpenAI Agents SDK: a ``Runner`` call is a run, with its functions, MCP tools and agents as tools."""

import asyncio
import functools
import json
from importlib import import_module
from typing import Any

import agents

from whichspan.adapter import (
    ContractViolation,
    Invocation,
    Patches,
    Proceed,
    ReportedError,
    RetryText,
    around,
    current_invocation,
    watched,
    with_defaults,
)


def install(_module: Any, patches: Patches) -> None:
    if not hasattr(agents, "RunContextWrapper"):  # many apps have a package of their own by this name
        return
    tool = import_module("agents.tool")
    for module in (tool, import_module("agents.run_internal.tool_execution")):
        patches.wrap(module, "_invoke_function_tool_with_metadata", around(_invoke))
    patches.wrap(tool, "maybe_invoke_function_tool_failure_error_function", around(_handle_failure))
    turns = import_module("agents.run_internal.turn_resolution")
    patches.wrap(turns, "check_for_final_output_from_tools", around(_final_output))
    patches.wrap(agents.run, "AgentRunner.run", around(_run))
    patches.wrap(agents.run, "AgentRunner.run_streamed", around(_run_streamed))


async def _invoke(
    proceed: Proceed, _: None, /, *, function_tool: Any, context: Any, arguments: str, **__: Any
) -> Any:
    function = _watch_function(function_tool)
    invocation = Invocation(
        "tool",
        function_tool.name,
        function,
        call_id=context.tool_call_id,
        injected=lambda _, value: isinstance(value, agents.RunContextWrapper),
        returns_text=function is None,
    )
    try:
        with invocation:
            if function is None:
                given = with_defaults(function_tool.params_json_schema, _decoded(arguments))
                return await invocation.run_async(given, proceed, _output, _outcome)
            outcome = await proceed()
            if outcome.is_sdk_generated_error:  # a timeout
                invocation.fail(ReportedError(outcome.output))
            return outcome
    except ContractViolation as violation:
        return _outcome(RetryText(violation), is_sdk_generated_error=True)
    except ReportedError as replayed:
        return _outcome(str(replayed), is_sdk_generated_error=True)


def _watch_function(function_tool: Any) -> Any:
    """The function behind ``@function_tool``, which only a closure holds."""
    invoke = getattr(function_tool.on_invoke_tool, "_invoke_tool_impl", None)
    held = getattr(getattr(invoke, "__code__", None), "co_freevars", ())
    if invoke is None or function_tool._is_agent_tool or "the_func" not in held:
        return None
    cell = invoke.__closure__[held.index("the_func")]
    cell.cell_contents = watched(cell.cell_contents)
    return cell.cell_contents.__wrapped__


def _decoded(arguments: str) -> dict[str, Any]:
    try:
        decoded = json.loads(arguments or "{}")
    except ValueError:
        decoded = None
    return decoded if isinstance(decoded, dict) else {"input": arguments}


def _outcome(output: Any, **options: bool) -> Any:
    return import_module("agents.tool")._FunctionToolInvocationResult(output, **options)


def _output(outcome: Any) -> Any:
    if outcome.is_sdk_generated_error:
        raise ReportedError(outcome.output)
    return outcome.output


async def _handle_failure(proceed: Proceed, _: None, /, *, error: BaseException, **__: Any) -> Any:
    """The SDK turns a tool's exception into text for the model, and the span should still show it."""
    invocation = current_invocation()
    if invocation and invocation.kind == "tool":
        invocation.fail(error)
        if isinstance(error, ContractViolation):
            raise error
    return await proceed()


async def _final_output(
    proceed: Proceed, _: None, /, agent: Any, tool_results: Any, *__: Any, **___: Any
) -> Any:
    if any(isinstance(result.output, RetryText) for result in tool_results):
        return agents.ToolsToFinalOutputResult(is_final_output=False)
    return await proceed()


async def _run(proceed: Proceed, _runner: Any, /, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _agent_run(starting_agent, options) as run:
        run.start(_arguments(input))
        result = await proceed()
        _conclude(run, result)
        return result


def _run_streamed(proceed: Proceed, _runner: Any, /, starting_agent: Any, input: Any, **options: Any) -> Any:
    run = _agent_run(starting_agent, options)
    run.start(_arguments(input))
    try:
        with run.resumed():
            result = proceed()
    except BaseException as error:
        run.end(error)
        raise
    result.run_loop_task.add_done_callback(functools.partial(_stream_ended, run, result))
    return result


def _stream_ended(run: Invocation, result: Any, task: asyncio.Task[Any]) -> None:
    error = asyncio.CancelledError() if task.cancelled() else task.exception() or result._stored_exception
    try:
        if error is None:
            _conclude(run, result)
    except ContractViolation as violation:
        result._stored_exception = error = violation  # stream_events raises it
    run.end(error)


def _agent_run(agent: Any, options: dict[str, Any]) -> Invocation:
    config = options.get("run_config")
    conversation = (
        options.get("conversation_id")
        or getattr(options.get("session"), "session_id", None)
        or (config.get("group_id") if isinstance(config, dict) else getattr(config, "group_id", None))
    )
    return Invocation("agent", agent.name, conversation=conversation)


def _arguments(input: Any) -> dict[str, Any] | None:
    return None if isinstance(input, agents.RunState) else {"input": input}


def _conclude(run: Invocation, result: Any) -> None:
    if result.interruptions:
        run.pause("ToolApprovalItem")
    else:
        run.returned(result, lambda done: done.final_output)
