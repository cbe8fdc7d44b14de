"""OpenTelemetry's own GenAI instrumentations, beside us. They are installed by `make test-versions` only,
since `opentelemetry-instrument` would load them into every other test's app.
"""

import agents
import pytest
from langchain_core.tools import tool
from opentelemetry.context import get_current

import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.tracing import result_of, stored_runs
from whichspan import attributes as names

from .drivers import LangGraph, OpenAIAgents, told
from .test_langgraph import WAYS, graph

langchain = pytest.importorskip("opentelemetry.instrumentation.genai.langchain")
openai_agents = pytest.importorskip("opentelemetry.instrumentation.genai.openai_agents")


@pytest.mark.parametrize("mode", ["sync", "async", "async_stream"])
@pytest.mark.parametrize("whichspan_first", [True, False])
@pytest.mark.parametrize(
    ("driver", "instrumentor"),
    [
        (LangGraph(), langchain.LangChainInstrumentor),
        (OpenAIAgents(), openai_agents.OpenAIAgentsInstrumentor),
    ],
    ids=["langchain", "openai_agents"],
)
def test_no_call_is_counted_twice(driver, instrumentor, whichspan_first, mode, global_app, request):
    def ours():
        whichspan.instrument(
            {"contract": [{"tool": "fx_rate", "min": 1}], "export": {"local": True}}, announce=False
        )

    def theirs():
        instrumentor().instrument(tracer_provider=global_app.provider)
        request.addfinalizer(instrumentor().uninstrument)

    # The official instrumentation listens to the Agents SDK's own traces, which must go nowhere else.
    agents.set_trace_processors([])
    agents.set_tracing_disabled(False)
    request.addfinalizer(lambda: agents.set_tracing_disabled(True))
    for switch_on in (ours, theirs) if whichspan_first else (theirs, ours):
        switch_on()
    values = [91.8, 0.0109]

    def fx_rate(base: str):
        return values.pop()

    with Provider(calls("fx_rate", base="EUR"), calls("fx_rate", base="EUR"), says("Done.")) as provider:
        assert driver.ask(provider, fx_rate, mode=mode) == "Done."

    assert "retry fx_rate" in told(provider.requests[1])
    assert [result_of(span) for span in global_app.named("fx_rate")] == [0.0109, 91.8]
    assert {span.instrumentation_scope.name for span in global_app.spans} > {names.SCOPE}
    (run,) = stored_runs()
    assert (len(run.tools), len(run.model_calls), run.usage.input_tokens) == (2, 3, 33)


@pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)
def test_a_node_stays_in_its_run_and_under_its_contract(run, global_app, request):
    langchain.LangChainInstrumentor().instrument(tracer_provider=global_app.provider)
    request.addfinalizer(langchain.LangChainInstrumentor().uninstrument)
    contract = {"tool": "multiply", "path": "result.total", "comes_from": "look_up:result.rate"}
    whichspan.instrument({"contract": [contract]}, announce=False)
    run(graph(), {"amount": 1})
    with pytest.raises(whichspan.ContractViolation):
        run(graph(), {"amount": 2})


@pytest.mark.parametrize("whichspan_first", [True, False])
@pytest.mark.parametrize("way", [*WAYS, "tool"])
def test_a_finished_call_is_not_the_parent_of_the_next(way, whichspan_first, global_app, request):
    def ours():
        whichspan.instrument({"export": {"local": True}}, announce=False)

    def theirs():
        langchain.LangChainInstrumentor().instrument(tracer_provider=global_app.provider)
        request.addfinalizer(langchain.LangChainInstrumentor().uninstrument)

    for switch_on in (ours, theirs) if whichspan_first else (theirs, ours):
        switch_on()
    double = tool(description="Doubles.")(lambda amount: amount * 2)
    before = get_current()
    for _ in range(2):
        double.invoke({"amount": 1}) if way == "tool" else WAYS[way](graph(), {"amount": 1})
        assert get_current() == before
    assert len(stored_runs()) == 2
