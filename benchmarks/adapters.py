"""The CPU that each framework adapter adds, beside OpenTelemetry's own LangChain instrumentation.

    python -m benchmarks.adapters

Run it in the `newest` environment of `make test-versions` to include that peer. Both record values, and hand
their spans to a batch processor whose exporter discards them. whichspan also redacts and checks a contract.
"""

import asyncio
import contextlib
import gc
import importlib.util
import inspect
import json
import os
import tempfile
import time
from typing import TypedDict

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import whichspan

ROUNDS = 7
SECONDS_A_ROUND = 0.15
POLICY = {"contract": [{"tool": "fx_rate", "path": "result.rate", "min": 1, "max": 500}]}
ARGUMENTS = {"base": "EUR", "quote": "INR"}
PEER = "opentelemetry.instrumentation.genai.langchain"


class State(TypedDict, total=False):
    messages: list
    total: int


def fx_rate(base: str, quote: str):
    """Look up an exchange rate."""
    return {"base": base, "quote": quote, "rate": 91.8}


async def fx_rate_async(base: str, quote: str):
    """Look up an exchange rate."""
    return fx_rate(base, quote)


def add_one(state: State):
    return {"total": state["total"] + 1}


def langchain_tool(function=fx_rate):
    from langchain_core.tools import tool

    rates = tool("fx_rate")(function)
    return lambda: rates.invoke({"type": "tool_call", "id": "call_1", "name": "fx_rate", "args": ARGUMENTS})


def langchain_closure():
    def made_for_a_request(base: str, quote: str):
        """Look up an exchange rate."""
        return fx_rate(base, quote)

    return langchain_tool(made_for_a_request)


def langgraph_nodes(messages=0):
    from langchain_core.messages import AIMessage, HumanMessage
    from langgraph.graph import StateGraph

    graph = StateGraph(State).add_sequence([(name, add_one) for name in "abc"]).set_entry_point("a").compile()
    text = "Please move my flight to the morning, and tell me what the change will cost. " * 3
    history = [(HumanMessage, AIMessage)[n % 2](f"{n}: {text}", id=f"m{n}") for n in range(messages)]
    return lambda: graph.invoke({"messages": history, "total": 0})


def agents_tool():
    from agents import function_tool
    from agents.tool import invoke_function_tool
    from agents.tool_context import ToolContext

    rates, text = function_tool(fx_rate_async, name_override="fx_rate"), json.dumps(ARGUMENTS)
    context = ToolContext(None, tool_name="fx_rate", tool_call_id="call_1", tool_arguments=text)
    return lambda: invoke_function_tool(function_tool=rates, context=context, arguments=text)


def pydantic_ai_run():
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(), name="quotes", tools=[Tool(fx_rate_async, name="fx_rate")])
    return lambda: agent.run("What is 100 EUR in INR?")


def mcp_tool():
    from mcp.server import MCPServer

    server = MCPServer("rates")
    server.add_tool(fx_rate_async, name="fx_rate")
    return lambda: server.call_tool("fx_rate", ARGUMENTS)


def anthropic_tool():
    from anthropic import beta_tool

    rates = beta_tool(fx_rate)
    return lambda: rates.call(ARGUMENTS)


def google_tool():
    from google.genai import _extra_utils

    return lambda: _extra_utils.invoke_function_from_dict_args(ARGUMENTS, fx_rate)


ROWS = {
    "LangChain tool": (langchain_tool, True),
    "LangChain tool, a closure": (langchain_closure, True),
    "LangGraph, 3 nodes": (langgraph_nodes, True),
    "LangGraph, 3 nodes, 200 messages": (lambda: langgraph_nodes(200), True),
    "OpenAI Agents tool": (agents_tool, False),
    "Pydantic AI run with a tool": (pydantic_ai_run, False),
    "MCP server tool": (mcp_tool, False),
    "Anthropic tool": (anthropic_tool, False),
    "Google tool": (google_tool, False),
}


class Discarding(SpanExporter):
    spans = 0

    def export(self, spans):
        self.spans += len(spans)
        return SpanExportResult.SUCCESS


@contextlib.contextmanager
def with_whichspan(provider):
    whichspan.instrument(POLICY, tracer_provider=provider, announce=False)
    yield
    whichspan.uninstrument()


@contextlib.contextmanager
def with_peer(provider):
    instrumentor = importlib.import_module(PEER).LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=provider)
    yield
    instrumentor.uninstrument()


async def cost(make, tracing):
    """Microseconds of CPU and spans, for each call."""
    exporter, provider = Discarding(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter, max_queue_size=2**20))
    with tracing(provider):
        call = make()
        if is_async := inspect.isawaitable(first := call()):
            await first
        gc.collect()
        calls, started = 0, time.process_time()
        while time.process_time() - started < SECONDS_A_ROUND:
            await call() if is_async else call()
            calls += 1
        provider.shutdown()
        return (time.process_time() - started) / calls * 1e6, round(exporter.spans / (calls + 1))


async def main():
    try:
        has_peer = bool(importlib.util.find_spec(PEER))
    except ModuleNotFoundError:
        has_peer = False
    print(f"{'µs of CPU (spans)':34}{'untraced':>9}{'whichspan adds':>16}{'peer adds':>14}{'ratio':>7}")
    for name, (make, is_compared) in ROWS.items():
        ways = [contextlib.nullcontext, with_whichspan, *[with_peer] * (has_peer and is_compared)]
        rounds = [[await cost(make, tracing) for tracing in ways] for _ in range(ROUNDS)]
        (plain, _), *traced = (min(column) for column in zip(*rounds, strict=True))
        added = "".join(f"{micros - plain:11.0f} ({spans})" for micros, spans in traced)
        ratio = f"{(traced[0][0] - plain) / (traced[1][0] - plain):7.2f}" if traced[1:] else ""
        print(f"{name:34}{plain:9.0f}{added}{ratio}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as store:
        os.environ.update(
            WHICHSPAN_DIR=store,
            OPENAI_AGENTS_DISABLE_TRACING="1",
            LANGSMITH_TRACING="false",
            OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="SPAN_ONLY",
        )
        asyncio.run(main())
