from pathlib import Path

import pytest

from tests.support.providers import Provider, calls, says
from tests.support.tracing import write

from .projects import app, edit, failures, record, replay, whichspan

NODES = """
from langchain_core.messages import AIMessage

def greet(state):
    return {"messages": [AIMessage("Hello, " + state["messages"][-1].content)]}

def unused(state):
    print("CALLED")
"""
GRAPH = """
    from langgraph.graph import START, MessagesState, StateGraph

    import nodes

    def shout(state: MessagesState):
        return {"messages": [("ai", state["messages"][-1].content.upper())]}

    builder = StateGraph(MessagesState).add_node("welcome", nodes.greet).add_node(shout)
    graph = builder.add_edge(START, "welcome").add_edge("welcome", "shout").compile()

    @whichspan.run
    def answer(name):
        return graph.invoke({"messages": [("user", name)]})
"""


@pytest.fixture(autouse=True)
def _project():
    write({"nodes.py": NODES})
    app(GRAPH)


def test_the_fresh_ids_of_messages_are_no_change():
    trace = record(lambda app: app.answer("Jo"))
    replayed = replay(trace)
    assert replayed["verdict"] == "same"
    assert not any(step["differences"] for step in replayed["steps"])
    edit("Hello", "Hi", "nodes.py")
    assert replay(trace)["differences"][0]["path"] == "result.messages[1].content"


def test_a_case_on_a_graphs_state_follows_what_was_said():
    trace = record(lambda app: app.answer("Jo"))
    whichspan("golden", "promote", trace, "--good", "--name", "good")
    whichspan("golden", "promote", trace, "--name", "bad")
    assert (whichspan("golden", "good").status, whichspan("golden", "bad").status) == (0, 1)
    assert whichspan("golden", "accept", "good").status == 0
    assert whichspan("golden", "good").stdout.startswith("passed")
    edit("Hello", "Hi", "nodes.py")
    assert (whichspan("golden", "good").status, whichspan("golden", "bad").status) == (1, 0)


@pytest.mark.parametrize("uses_responses", [False, True], ids=["chat", "responses"])
def test_a_prebuilt_agents_state_replays_the_same(uses_responses):
    with Provider(calls("fx_rate", base="EUR"), says("It is 91.8.")) as provider:
        app(f"""
            from langchain.agents import create_agent
            from langchain_openai import ChatOpenAI

            def fx_rate(base: str) -> float:
                "The rate."
                return 91.8

            @whichspan.run
            def answer(question):
                where = dict(base_url="{provider.url}/v1", api_key="none")
                model = ChatOpenAI(model="m", use_responses_api={uses_responses}, **where)
                return create_agent(model, [fx_rate]).invoke({{"messages": question}})
        """)
        trace = record(lambda app: app.answer("Rate?"))
    assert replay(trace)["differences"] == []
    whichspan("golden", "promote", trace, "--good")
    assert whichspan("golden", "--json").json[0]["failures"] == []


@pytest.mark.parametrize("source", [[], ["--from", "run.jsonl"]], ids=["store", "file"])
@pytest.mark.parametrize(
    ("node", "fix"), [("welcome", ("Hello", "Hi", "nodes.py")), ("shout", ("upper", "lower", "app.py"))]
)
def test_a_node_replays_on_its_recorded_messages(node, fix, source):
    trace = record(lambda app: app.graph.invoke({"messages": [("user", "Jo")]}))
    whichspan("export", "--to", "run.jsonl")
    assert replay(trace, node, *source)["verdict"] == "same"
    assert whichspan("golden", "promote", trace, "--step", node, *source).status == 0
    assert whichspan("golden").status == 1
    edit(*fix)
    assert replay(trace, node, *source)["verdict"] == "changed"
    assert whichspan("golden").status == 0


def test_a_function_that_no_graph_is_given_is_out_of_reach():
    trace = record(lambda app: app.answer("Jo"))
    whichspan("export", "--to", "run.jsonl")
    file = Path("run.jsonl")
    file.write_text(file.read_text().replace("greet", "unused").replace("welcome", "unused"))
    refused = whichspan("replay", trace, "unused", "--from", "run.jsonl")
    assert (refused.status, "CALLED" in refused.text) == (2, False)


def test_a_case_may_name_a_node():
    assert (
        failures("case: a\nrun: welcome\ninput: {state: {messages: []}}\nassert: {raises: IndexError}") == ""
    )
