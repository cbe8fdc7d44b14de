"""LangGraph: a graph's invocation is a run, and each of its nodes a step. Its tools are LangChain's."""

import importlib
from collections.abc import AsyncIterator
from types import ModuleType
from typing import Any

from langgraph._internal._runnable import RunnableCallable, RunnableSeq
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.pregel._write import ChannelWrite

from whichspan.adapter import (
    ContractViolation,
    Invocation,
    Patches,
    Proceed,
    around,
    control_flow,
    current_invocation,
)

_PREBUILT = ("langgraph.", "langchain.agents.")


def install(_module: ModuleType, patches: Patches) -> None:
    control_flow(GraphBubbleUp)
    # invoke and the event streams all go through these two.
    for method in ("stream", "astream"):
        patches.wrap(Pregel, method, around(_stream))
    loop = importlib.import_module("langgraph.pregel._loop")
    patches.wrap(loop, "SyncPregelLoop.__exit__", around(_leave_loop))
    patches.wrap(loop, "AsyncPregelLoop.__aexit__", around(_leave_async_loop))
    patches.wrap(RunnableSeq, "invoke", around(_invoke_node))
    patches.wrap(RunnableSeq, "ainvoke", around(_ainvoke_node))
    patches.wrap(RunnableSeq, "astream", around(_astream_node))
    for method in ("invoke", "ainvoke"):
        patches.wrap(ChannelWrite, method, around(_write))
    patches.wrap(
        importlib.import_module("langgraph.pregel._retry"), "_should_retry_on", around(_should_retry)
    )


def _stream(proceed: Proceed, graph: Any, /, input: Any, config: Any = None, **_: Any) -> Any:
    outer = current_invocation()
    if outer and outer.subject is graph:  # a subgraph that is a node has its step already
        return proceed()
    settings = [config or {}, graph.config or {}]
    name = next((each["run_name"] for each in settings if each.get("run_name")), None) or _name_of(graph)
    threads = ((each.get("configurable") or {}).get("thread_id", each.get("thread_id")) for each in settings)
    run = Invocation("run", name, conversation=next((each for each in threads if each is not None), None))
    run.subject = graph.nodes
    chunks = proceed()
    run.start({"input": input})
    return run.follow(chunks)


def _name_of(graph: Any) -> str:
    """An ``@entrypoint`` is an unnamed graph of one node, which bears the function's name."""
    return str(
        next(iter(graph.nodes)) if graph.name == "LangGraph" and len(graph.nodes) == 1 else graph.get_name()
    )


def _leave_loop(proceed: Proceed, loop: Any, /, _type: Any, error: Any, _traceback: Any) -> Any:
    run = _run_of(loop)
    is_handled = proceed()
    if run:
        _conclude(run, loop, error)
    return is_handled


async def _leave_async_loop(proceed: Proceed, loop: Any, /, _type: Any, error: Any, _traceback: Any) -> Any:
    run = _run_of(loop)
    is_handled = await proceed()
    if run:
        _conclude(run, loop, error)
    return is_handled


def _run_of(loop: Any) -> Invocation | None:
    run = current_invocation()
    return run if run and run.subject is loop.nodes else None


def _conclude(run: Invocation, loop: Any, error: BaseException | None) -> None:
    """The loop knows the final state, whichever parts of it the caller chose to stream."""
    if isinstance(error, GraphInterrupt):
        run.pause(type(error).__name__)
    elif error is None and loop.status == "done":
        run.returned(loop, lambda done: _answer(done.output) if run.shows_only_answer else done.output)


def _answer(state: Any) -> Any:
    """The state without the history, which holds every prompt and tool result."""
    has_history = isinstance(state, dict) and isinstance(state.get("messages"), list)
    return state | {"messages": state["messages"][-1:]} if has_history else state


def _invoke_node(proceed: Proceed, node: Any, /, input: Any, config: Any = None, **_: Any) -> Any:
    step = _step(node, config)
    if step is None:
        return proceed()
    with step:
        step.start(_arguments(step, node, input))
        if not step.stand_in:
            return proceed()
        update = step.stand_in()
        for writer in filter(ChannelWrite.is_writer, node.steps):
            update = writer.invoke(update, config)
        return update


async def _ainvoke_node(proceed: Proceed, node: Any, /, input: Any, config: Any = None, **_: Any) -> Any:
    step = _step(node, config)
    if step is None:
        return await proceed()
    with step:
        step.start(_arguments(step, node, input))
        return await (_stand_in(step, node, config) if step.stand_in else proceed())


def _astream_node(proceed: Proceed, node: Any, /, input: Any, config: Any = None, **_: Any) -> Any:
    step = _step(node, config)
    if step is None:
        return proceed()
    try:
        step.start(_arguments(step, node, input))
    except BaseException as error:
        step.end(error)
        raise

    async def stand_in() -> AsyncIterator[Any]:
        yield await _stand_in(step, node, config)

    return step.follow(stand_in() if step.stand_in else proceed())


async def _stand_in(step: Invocation, node: Any, config: Any) -> Any:
    assert step.stand_in
    update = step.stand_in()
    for writer in filter(ChannelWrite.is_writer, node.steps):
        update = await writer.ainvoke(update, config)
    return update


def _step(node: Any, config: Any) -> Invocation | None:
    """``node`` is a sequence: the node's own code, then what writes its update and picks the next edge."""
    name = (config or {}).get("metadata", {}).get("langgraph_node")
    body, graph = node.steps[0], current_invocation()
    if name is None or name.startswith("__") or ChannelWrite.is_writer(body):
        return None
    if graph and graph.kind == "run" and graph.subject and list(graph.subject) == [name]:  # an entrypoint
        return None
    function = (body.func or body.afunc) if isinstance(body, RunnableCallable) else None
    module = getattr(function, "__module__", None) or ""
    if module.startswith("langchain.agents.middleware.") and not module.endswith(".types"):
        return None
    step = Invocation("step", name, None if module.startswith(_PREBUILT) else function)
    step.subject = body if isinstance(body, Pregel) else node
    return step


def _arguments(step: Invocation, node: Any, state: Any) -> dict[str, Any] | None:
    body = node.steps[0]
    if step.function is None:
        # A prebuilt node's input is the history, which the model's own span holds.
        is_prebuilt = isinstance(body, RunnableCallable)
        return None if is_prebuilt and not step.contracts else {"state": state}
    step.injected = lambda name, _: name in body.func_accepts
    args, kwargs = state if body.explode_args else ((state,), {})
    return step.arguments(*args, **kwargs)


def _write(proceed: Proceed, _writer: Any, /, input: Any, *_: Any, **__: Any) -> Any:
    """An update is checked before it is written, since the checkpoint keeps what a failed node wrote."""
    step = current_invocation()
    if step and step.kind == "step":
        step.returned(input)
    return proceed()


def _should_retry(proceed: Proceed, _: None, /, _policy: Any, error: Exception) -> bool:
    return not (isinstance(error, ContractViolation) and error.has_acted) and bool(proceed())
