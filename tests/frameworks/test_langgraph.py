import asyncio
from typing import TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command, RetryPolicy, Send, interrupt
from opentelemetry.trace import StatusCode

import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.tracing import arguments_of, result_of, traced
from whichspan import attributes as names
from whichspan.tracing import runtime

from .drivers import LangGraph

THREAD = {"configurable": {"thread_id": "c-17"}}


class Quote(TypedDict, total=False):
    amount: int
    rate: float
    total: float


def look_up(state: Quote, config: RunnableConfig, runtime: Runtime):
    return {"rate": 91.8}


def multiply(quote: Quote):
    return {"total": quote["amount"] * quote["rate"]}


def graph(first=look_up, name="quote", checkpointer=None, **options):
    builder = StateGraph(Quote).add_node("look_up", first, **options).add_node(multiply)
    builder.add_conditional_edges(START, lambda state: "look_up")
    builder.add_conditional_edges("look_up", lambda state: "multiply" if state.get("rate") else END)
    return builder.compile(name=name, checkpointer=checkpointer)


async def drain(stream):
    return [item async for item in stream]


WAYS = {
    "invoke": lambda graph, *given: graph.invoke(*given),
    "ainvoke": lambda graph, *given: asyncio.run(graph.ainvoke(*given)),
    "stream": lambda graph, *given: list(graph.stream(*given, stream_mode="updates")),
    "astream": lambda graph, *given: asyncio.run(drain(graph.astream(*given, stream_mode="updates"))),
    "astream_events": lambda graph, *given: asyncio.run(drain(graph.astream_events(*given, version="v2"))),
}
every_way = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)


def tree(app):
    by_id = {span.context.span_id: span for span in app.spans}

    def path(span):
        return (path(by_id[span.parent.span_id]) + " > " if span.parent else "") + span.name.split()[-1]

    return [path(span) for span in sorted(app.spans, key=lambda span: span.start_time)]


def errors(app):
    return [span.name for span in app.spans if span.status.status_code is StatusCode.ERROR]


@every_way
def test_a_graph_is_a_run_and_only_its_own_nodes_are_steps(run):
    app = traced()
    run(graph(), {"amount": 100}, THREAD)

    assert tree(app) == ["quote", "quote > look_up", "quote > multiply"]
    assert arguments_of(app.one("look_up")) == {"state": {"amount": 100}}
    assert arguments_of(app.one("multiply")) == {"quote": {"amount": 100, "rate": 91.8}}
    assert result_of(app.one("multiply")) == {"total": 9180}
    assert result_of(app.one("quote")) == {"amount": 100, "rate": 91.8, "total": 9180}
    assert app.one("quote").attributes[names.CONVERSATION] == "c-17"


def test_the_apps_own_conversation_stands():
    app = traced()
    with whichspan.run("request", conversation="mine"):
        graph().invoke({"amount": 1}, THREAD)
    assert app.one("request").attributes[names.CONVERSATION] == "mine"


@every_way
def test_a_blocked_update_is_never_written(run):
    app = traced({"contract": [{"tool": "look_up", "path": "result.rate", "min": 1}]})
    quotes = graph(lambda state: {"rate": 0.0109}, checkpointer=InMemorySaver())
    with pytest.raises(whichspan.ContractViolation, match=r"look_up returned 0\.0109"):
        run(quotes, {"amount": 100}, THREAD)
    assert quotes.get_state(THREAD).values == {"amount": 100}
    assert tree(app) == ["quote", "quote > look_up"]


@every_way
def test_a_stand_in_gives_a_nodes_update(run):
    app = traced({"effects": {"look_up": "buy"}})
    runtime.current.interceptor = lambda call: (lambda: {"rate": 2}) if call.effect else None
    run(graph(lambda state: pytest.fail("it ran")), {"amount": 100})
    assert result_of(app.one("quote"))["total"] == 200


def test_a_dry_run_stops_at_a_graph_with_an_effect():
    traced({"effects": {"quote": "buy"}})
    runtime.current.interceptor = lambda call: (lambda: None) if call.effect else None
    with pytest.raises(RuntimeError, match="quote has an effect"):
        graph(lambda state: pytest.fail("it ran")).invoke({"amount": 100})


@pytest.mark.parametrize("run", [WAYS["invoke"], WAYS["ainvoke"]])
@pytest.mark.parametrize(("effect", "tries"), [(None, 3), ("buy", 1)])
def test_a_retry_policy_does_not_repeat_an_effect(run, effect, tries):
    app = traced()
    fx_rate = whichspan.tool(
        lambda: 0.0109, name="fx_rate", effect=effect, contract=whichspan.Contract(min=1)
    )
    policy = RetryPolicy(initial_interval=0, jitter=False)
    with pytest.raises(whichspan.ContractViolation):
        run(graph(lambda state: {"rate": fx_rate()}, retry_policy=policy), {"amount": 100})
    assert len(app.named("fx_rate")) == tries


@every_way
def test_an_interrupt_is_no_error_and_breaks_no_contract(run):
    app = traced({"contract": [{"tool": "quote", "required": ["total"]}]})
    quotes = graph(lambda state: {"rate": interrupt("Which rate?")}, checkpointer=InMemorySaver())
    run(quotes, {"amount": 100}, THREAD)
    assert [span.attributes[names.INTERRUPTED] for span in app.spans] == ["GraphInterrupt"] * 2
    run(quotes, Command(resume=2), THREAD)
    assert result_of(app.named("quote")[1])["total"] == 200
    assert errors(app) == []


@every_way
def test_a_subgraph_is_one_step_and_may_hand_over_to_its_parent(run):
    app = traced()
    handing_over = Command(graph=Command.PARENT, goto="multiply", update={"rate": 3})
    inner = StateGraph(Quote).add_node("decide", lambda state: handing_over).set_entry_point("decide")
    outer = StateGraph(Quote).add_node("team", inner.compile()).add_node(multiply).set_entry_point("team")
    run(outer.compile(name="quote"), {"amount": 100})
    assert tree(app) == ["quote", "quote > team", "quote > team > decide", "quote > multiply"]
    assert errors(app) == []


@every_way
def test_a_chain_is_one_step(run):
    app = traced()
    run(graph(RunnableLambda(lambda state: 45.9) | (lambda half: {"rate": half * 2})), {"amount": 100})
    assert tree(app) == ["quote", "quote > look_up", "quote > multiply"]
    assert result_of(app.one("look_up")) == {"rate": 91.8}


@pytest.mark.parametrize("mark", [whichspan.step, whichspan.tool])
def test_a_decorated_node_has_one_span(mark):
    app = traced()
    graph(mark(look_up, contract=whichspan.Contract(path="result.rate", min=1))).invoke({"amount": 100})
    assert tree(app) == ["quote", "quote > look_up", "quote > multiply"]


@every_way
def test_parallel_nodes_are_siblings(run):
    app = traced()
    builder = StateGraph(Quote).add_node("check", lambda state: whichspan.tool(abs)(state["amount"]) and {})
    builder.add_conditional_edges(START, lambda state: [Send("check", {"amount": n}) for n in (1, 2, 3)])
    run(builder.compile(name="quote"), {"amount": 0})
    assert sorted(tree(app)) == ["quote", *["quote > check"] * 3, *["quote > check > abs"] * 3]
    assert len({span.parent.span_id for span in app.named("abs")}) == 3


def test_an_entrypoint_is_a_run_and_its_tasks_are_steps():
    app = traced()

    @task
    def convert(amount, rate=2):
        return amount * rate

    @entrypoint()
    def quote(amount):
        return convert(amount).result()

    assert quote.invoke(100) == 200
    assert tree(app) == ["quote", "quote > convert"]
    assert (arguments_of(app.one("convert")), result_of(app.one("quote"))) == (
        {"amount": 100, "rate": 2},
        200,
    )


def test_a_stream_that_is_left_ends_its_run_and_holds_no_context():
    app = traced()
    for _ in graph().stream({"amount": 100}):
        whichspan.tool(abs)(-1)
        break
    assert tree(app) == ["quote", "quote > look_up", "abs"]
    assert errors(app) == []


def test_running_out_of_steps_is_the_error_that_the_app_sees():
    app = traced({"contract": [{"tool": "quote", "required": ["total"]}]})
    with pytest.raises(GraphRecursionError):
        graph().invoke({"amount": 100}, {"recursion_limit": 1})
    assert errors(app) == ["invoke_workflow quote"]


def test_a_prebuilt_agent_shows_the_apps_middleware_and_waits_for_approval_without_error():
    app = traced()

    @before_model
    def trim(state, runtime):
        return None

    def fx_rate(base: str):
        return 91.8

    middleware = [trim, HumanInTheLoopMiddleware({"fx_rate": True})]
    with Provider(calls("fx_rate", base="EUR"), says("Done.")) as provider:
        agent = LangGraph().agent(provider, [fx_rate], middleware=middleware, checkpointer=InMemorySaver())
        agent.invoke(LangGraph.question, THREAD)
        assert tree(app) == [
            "quotes",
            "quotes > trim.before_model",
            "quotes > model",
            "quotes > model > gpt-4o",
        ]
        agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert "quotes > tools > fx_rate" in tree(app)
    assert names.INPUT not in app.one("tools").attributes
    assert errors(app) == []


def test_a_config_may_leave_its_parts_empty():
    app = traced()
    config = {"configurable": None, "metadata": None}
    assert graph().invoke({"amount": 1}, config) == graph().invoke({"amount": 1})
    assert len(app.named("multiply")) == 2
