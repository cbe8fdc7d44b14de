import asyncio
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, Tool, ToolException, tool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore

import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.tracing import arguments_of, result_of, traced
from whichspan import attributes as names
from whichspan.tracing import runtime

from .drivers import AgentExecutor, LangGraph, told

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1}]}


def asked_for(name, **arguments):
    return {"type": "tool_call", "id": "call_1", "name": name, "args": arguments}


def test_injected_arguments_are_not_recorded():
    app = traced()

    @tool
    def fx_rate(
        base: str,
        state: Annotated[dict, InjectedState],
        store: Annotated[object, InjectedStore()],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
        settings: RunnableConfig = None,
    ):
        """A rate."""
        assert (bool(state["messages"]), bool(store), call_id, bool(settings)) == (True, True, "call_1", True)
        return 91.8

    with Provider(calls("fx_rate", call_id="call_1", base="EUR"), says("Done.")) as provider:
        LangGraph().agent(provider, [fx_rate], store=InMemoryStore()).invoke(LangGraph.question)
    assert (arguments_of(app.one("fx_rate")), result_of(app.one("fx_rate"))) == ({"base": "EUR"}, 91.8)


def test_a_tool_called_by_the_app_raises_the_violation():
    app = traced(BOUNDS)

    @tool
    def fx_rate(base: str, user: Annotated[str, InjectedToolArg]):
        """A rate."""
        return 0.0109

    with pytest.raises(whichspan.ContractViolation, match=r"returned 0\.0109"):
        fx_rate.invoke({"base": "EUR", "user": "u1"})
    assert arguments_of(app.one("fx_rate")) == {"base": "EUR"}


class Rates(BaseTool):
    name: str = "fx_rate"
    description: str = "A rate."

    def _run(self, base: str, run_manager=None):
        assert run_manager
        return 0.0109


class CachedRates(Rates):
    def _run(self, base: str, run_manager=None):
        return super()._run(base, run_manager)


class AsyncRates(Rates):
    async def _arun(self, base: str, config: RunnableConfig):
        return 0.0109


@pytest.mark.parametrize(
    "rates", [Rates(), CachedRates(), AsyncRates(), Tool("fx_rate", lambda base: 0.0109, "A rate.")], ids=type
)
@pytest.mark.parametrize("is_async", [False, True])
def test_each_kind_of_tool_has_one_span_with_its_native_value(rates, is_async):
    app = traced(BOUNDS)
    call = asked_for("fx_rate", base="EUR")
    message = asyncio.run(rates.ainvoke(call)) if is_async else rates.invoke(call)
    assert (message.status, message.tool_call_id, message.name) == ("error", "call_1", "fx_rate")
    assert (arguments_of(app.one("fx_rate")), result_of(app.one("fx_rate"))) == ({"base": "EUR"}, 0.0109)


def test_a_tool_with_an_artifact_is_recorded_and_answered_as_a_pair():
    app = traced()

    @tool(response_format="content_and_artifact")
    def search(query: str):
        """Search."""
        return "one hit", [{"id": 7}]

    live = search.invoke(asked_for("search", query="rates"))
    recorded = result_of(app.one("search"))
    runtime.current.interceptor = lambda call: lambda: recorded
    assert recorded == ["one hit", [{"id": 7}]]
    assert search.invoke(asked_for("search", query="rates")) == live


@pytest.mark.parametrize("way", ["raised", "returned", "invalid"])
def test_an_error_that_becomes_a_message_is_still_an_error_span(way):
    app = traced(BOUNDS)

    @tool
    def fx_rate(base: str):
        """A rate."""
        if way == "raised":
            raise ToolException("closed")
        return ToolMessage("closed", tool_call_id="call_1", status="error")

    fx_rate.handle_tool_error, fx_rate.handle_validation_error = True, "closed"
    assert fx_rate.invoke(asked_for("fx_rate", base=[] if way == "invalid" else "EUR")).content == "closed"
    assert "closed" in app.one("fx_rate").status.description
    assert names.VIOLATION not in app.one("fx_rate").attributes


@pytest.mark.parametrize(("effects", "tries"), [({}, 3), ({"fx_rate": "buy"}, 1)])
def test_with_retry_does_not_repeat_an_effect(effects, tries):
    app = traced(BOUNDS | {"effects": effects})
    with pytest.raises(whichspan.ContractViolation):
        Rates().with_retry(wait_exponential_jitter=False).invoke({"base": "EUR"})
    assert len(app.named("fx_rate")) == tries


@pytest.mark.parametrize("driver", [LangGraph(), AgentExecutor()], ids=type)
def test_a_retry_message_is_never_the_direct_answer(driver):
    traced(BOUNDS)
    values = [91.8, 0.0109]

    @tool(return_direct=True)
    def fx_rate(base: str):
        """A rate."""
        return values.pop()

    with Provider(calls("fx_rate", base="EUR"), calls("fx_rate", base="EUR")) as provider:
        assert str(driver.ask(provider, fx_rate)) == "91.8"
    assert "retry fx_rate" in told(provider.requests[1])
