"""LangChain's tools, wherever they are run, and the classic ``AgentExecutor``."""

import functools
import weakref
from types import ModuleType
from typing import Any

import wrapt
from langchain_core.messages import ToolMessage
from langchain_core.runnables.retry import RunnableRetry
from langchain_core.tools.base import BaseTool, _get_runnable_config_param

from whichspan.adapter import (
    ContractViolation,
    Invocation,
    Patches,
    Proceed,
    ReportedError,
    RetryText,
    around,
    current_invocation,
    with_defaults,
)

_EXECUTOR = object()  # marks the run of an AgentExecutor, which gives its tools no call id
_BLOCKED = "whichspan_blocked"
_MAX_ARGUMENT_SETS = 32
_injected_by_schema: weakref.WeakKeyDictionary[type, dict[frozenset[str], frozenset[str]]]
_injected_by_schema = weakref.WeakKeyDictionary()
_hooked: weakref.WeakSet[type] = weakref.WeakSet()


def install(_module: ModuleType, patches: Patches) -> None:
    patches.wrap(BaseTool, "run", around(_run))
    patches.wrap(BaseTool, "arun", around(_arun))
    for method in ("_sync_retrying", "_async_retrying"):
        patches.wrap(RunnableRetry, method, around(_retrying))


def install_agents(factory: ModuleType, patches: Patches) -> None:
    patches.wrap(factory, "_fetch_last_ai_and_tool_messages", around(_latest_turn))


def install_executor(module: ModuleType, patches: Patches) -> None:
    executor = module.AgentExecutor
    patches.wrap(executor, "_get_tool_return", around(_direct_answer))
    patches.wrap(executor, "_call", around(_execute))
    patches.wrap(executor, "_acall", around(_aexecute))
    for method in ("stream", "astream"):
        patches.wrap(executor, method, around(_execute_in_steps))


def _run(proceed: Proceed, tool: Any, /, *_: Any, tool_call_id: str | None = None, **__: Any) -> Any:
    try:
        with _invocation(tool, tool_call_id, is_async=False) as invocation:
            return _seen(invocation, proceed())
    except (ContractViolation, ReportedError) as error:
        return _retry(error, tool, tool_call_id)


async def _arun(proceed: Proceed, tool: Any, /, *_: Any, tool_call_id: str | None = None, **__: Any) -> Any:
    try:
        with _invocation(tool, tool_call_id, is_async=True) as invocation:
            return _seen(invocation, await proceed())
    except (ContractViolation, ReportedError) as error:
        return _retry(error, tool, tool_call_id)


def _invocation(tool: Any, call_id: str | None, *, is_async: bool) -> Invocation:
    kind = type(tool)
    if kind not in _hooked:
        # Any subclass may define these, and only they see validated arguments. They are idle outside run().
        _hooked.add(kind)
        for name, hook in (("_run", _call), ("_arun", _acall)):
            owner = next(base for base in kind.__mro__ if name in vars(base))
            if owner is not BaseTool and not isinstance(vars(owner)[name], _Hook):
                setattr(owner, name, _Hook(vars(owner)[name], around(hook)))
    has_own_arun = is_async and kind._arun is not BaseTool._arun
    method = tool._arun if has_own_arun else tool._run
    function = (is_async and getattr(tool, "coroutine", None)) or getattr(tool, "func", None) or method
    module = getattr(function, "__module__", None) or ""
    relays = module.startswith("langchain") and "mcp" in module
    invocation = Invocation("tool", tool.name, None if relays else _unhooked(function), call_id=call_id)
    invocation.subject = tool
    return invocation


class _Hook(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    pass


def _unhooked(function: Any) -> Any:
    return function.__wrapped__ if isinstance(function, wrapt.BoundFunctionWrapper) else function


def _call(proceed: Proceed, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if invocation := _waiting_for(tool):
        arguments = _arguments(invocation, tool, tool._run, args, kwargs)
        return invocation.run(arguments, proceed, _value, functools.partial(_restore, invocation))
    return proceed()


async def _acall(proceed: Proceed, tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if invocation := _waiting_for(tool):
        arguments = _arguments(invocation, tool, tool._arun, args, kwargs)
        return await invocation.run_async(arguments, proceed, _value, functools.partial(_restore, invocation))
    return await proceed()


def _waiting_for(tool: Any) -> Invocation | None:
    invocation = current_invocation()
    return invocation if invocation and invocation.subject is tool and not invocation.started else None


def _arguments(invocation: Invocation, tool: Any, method: Any, args: Any, kwargs: Any) -> Any:
    own = {"run_manager", _config_parameter(tool.__class__, method.__name__)}
    named = invocation.arguments(*args, **{key: value for key, value in kwargs.items() if key not in own})
    if invocation.function and any(value is None for value in named.values()):
        own.add(_get_runnable_config_param(invocation.function))  # one that has a default
    own |= _injected(tool, frozenset(named))
    return with_defaults(tool.args_schema, {key: value for key, value in named.items() if key not in own})


def _injected(tool: Any, given: frozenset[str]) -> frozenset[str]:
    """LangChain reads the schema's annotations anew each time that it is asked."""
    known = _injected_by_schema.setdefault(tool.args_schema, {}) if isinstance(tool.args_schema, type) else {}
    if (injected := known.get(given)) is None:
        if len(known) >= _MAX_ARGUMENT_SETS:
            known.clear()
        injected = known[given] = given.difference(tool._filter_injected_args(dict.fromkeys(given)))
    return injected


@functools.lru_cache(maxsize=256)
def _config_parameter(kind: type, method: str) -> str | None:
    return _get_runnable_config_param(getattr(kind, method))


def _value(result: Any) -> Any:
    if isinstance(result, ToolMessage) and result.status == "error":
        raise ReportedError(result.text)
    return result


def _restore(invocation: Invocation, value: Any) -> Any:
    if invocation.subject.response_format != "content_and_artifact":
        return value
    is_pair = invocation.function and isinstance(value, list | tuple) and len(value) == 2
    return tuple(value) if is_pair else (value, None)


def _seen(invocation: Invocation, output: Any) -> Any:
    if not invocation.started:  # handle_validation_error answered for it
        invocation.fail(ReportedError(getattr(output, "content", output)))
    return output


def _retry(violation: Exception, tool: Any, call_id: str | None) -> Any:
    if call_id is not None:
        return ToolMessage(
            str(violation),
            tool_call_id=call_id,
            name=tool.name,
            status="error",
            response_metadata={_BLOCKED: True} if isinstance(violation, ContractViolation) else {},
        )
    run = current_invocation()
    if run and run.subject is _EXECUTOR:
        return RetryText(violation)
    raise violation  # the app called the tool itself, and must not take a message for the value


def _latest_turn(proceed: Proceed, _: None, /, *__: Any) -> Any:
    """With no request to go by, create_agent returns to the model, even after a return_direct tool."""
    request, results = proceed()
    is_blocked = any(_BLOCKED in result.response_metadata for result in results)
    return None if is_blocked else request, results


def _direct_answer(proceed: Proceed, _executor: Any, /, next_step_output: Any) -> Any:
    return None if isinstance(next_step_output[1], RetryText) else proceed()


def _retrying(proceed: Proceed, _runnable: Any, /, **_: Any) -> Any:
    retrying = proceed()
    should_retry = retrying.retry

    def unless_it_has_acted(attempt: Any) -> Any:
        error = attempt.outcome.exception()
        return not (isinstance(error, ContractViolation) and error.has_acted) and should_retry(attempt)

    retrying.retry = unless_it_has_acted
    return retrying


def _executor_run(executor: Any) -> Invocation:
    invocation = Invocation("agent", executor.get_name())
    invocation.subject = _EXECUTOR
    return invocation


def _execute(proceed: Proceed, executor: Any, /, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
    with _executor_run(executor) as run:
        return run.run(inputs, proceed)


async def _aexecute(proceed: Proceed, executor: Any, /, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
    with _executor_run(executor) as run:
        return await run.run_async(inputs, proceed)


def _execute_in_steps(proceed: Proceed, executor: Any, /, input: Any, *_: Any, **__: Any) -> Any:
    run = _executor_run(executor)
    chunks = proceed()
    run.start(input if isinstance(input, dict) else {"input": input})
    return run.follow(chunks, lambda steps: {key: steps[-1][key] for key in steps[-1] if key != "messages"})
