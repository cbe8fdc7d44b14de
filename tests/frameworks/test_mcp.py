import asyncio
import os
import sys
from importlib.metadata import version

import pytest
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.server import Server
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError

import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.tracing import arguments_of, result_of, stored_runs, traced, write
from whichspan import attributes as names
from whichspan.tracing import runtime

from .drivers import QUESTION, Anthropic, OpenAIAgents, PydanticAI, mcp_server, told

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1}]}
SERVER = """
    import os
    import sys

    from mcp.server import MCPServer

    if "provider" in sys.argv:
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider

        trace.set_tracer_provider(TracerProvider())
    if "traced" in sys.argv:
        import whichspan

        contracts = [{"tool": "fx_rate", "min": 1}]
        whichspan.instrument({"service": "rates", "contract": contracts, "export": {"local": True}})

    server = MCPServer("rates")
    values = [91.8, 0.0109]

    @server.tool()
    def fx_rate(base: str, quote: str = "INR") -> float:
        return values.pop()

    server.run()
"""


def over_stdio(*flags):
    write({"server.py": SERVER})
    return {"command": sys.executable, "args": ["server.py", *flags], "env": dict(os.environ)}


def call(server, name, times=1, **arguments):
    async def converse():
        async with Client(server) as client, whichspan.run("quotes"):
            await client.list_tools()
            return [await client.call_tool(name, arguments) for _ in range(times)]

    return asyncio.run(converse())


def connect(*flags):
    return stdio_client(StdioServerParameters(**over_stdio(*flags)), sys.__stderr__)


def low_level(answer):
    async def list_tools(ctx, params):
        return types.ListToolsResult(tools=[types.Tool(name="fx_rate", input_schema={"type": "object"})])

    async def call_tool(ctx, params):
        return answer

    return Server("rates", on_list_tools=list_tools, on_call_tool=call_tool)


def text(*texts, **fields):
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=each) for each in texts], **fields
    )


@pytest.mark.parametrize("setting", ["private", "provider", "unsampled"])
def test_a_client_and_a_server_over_stdio_make_one_trace(setting, request):
    policy = {"service": "quotes", "export": {"local": True}}
    if setting == "provider":
        request.getfixturevalue("global_app")
    whichspan.instrument(policy | ({"sample": {"rate": 0}} if setting == "unsampled" else {}), announce=False)
    blocked, good = call(connect("traced", setting), "fx_rate", 2, base="EUR")

    assert blocked.is_error
    assert "retry fx_rate" in blocked.content[0].text
    assert good.structured_content == {"result": 91.8}
    (run,) = [run for run in stored_runs() if run.tools]
    assert [step.arguments for step in run.tools] == [{"base": "EUR", "quote": "INR"}] * 2
    sent = [step for step in run.root.children if step.kind == "tool"]
    (served,) = sent[0].children
    assert (served.name, served.result, bool(served.violations)) == ("fx_rate", 0.0109, True)
    assert sent[0].span.attributes[names.ERROR_TYPE] == "tool_error"
    assert sent[1].result == 91.8


def test_the_client_blocks_a_value_from_a_server_that_is_not_traced():
    app = traced(BOUNDS)
    blocked, good = call(connect(), "fx_rate", 2, base="EUR")
    assert (blocked.is_error, blocked.structured_content, good.is_error) == (True, None, False)
    assert "retry fx_rate" in blocked.content[0].text
    assert [result_of(span) for span in app.named("fx_rate")] == [0.0109, 91.8]


def test_a_server_called_directly_is_checked_and_its_context_is_no_argument():
    app = traced(BOUNDS)

    def fx_rate(base: str, ctx: Context):
        return 0.0109

    with pytest.raises(ToolError, match="retry fx_rate"):
        asyncio.run(mcp_server(fx_rate).call_tool("fx_rate", {"base": "EUR"}))
    assert arguments_of(app.one("fx_rate")) == {"base": "EUR"}


@pytest.mark.parametrize("is_low_level", [True, False])
def test_is_error_makes_an_error_span(is_low_level):
    def fx_rate():
        return text("closed", is_error=True)

    app, name = traced(BOUNDS), "fx_rate"
    server = low_level(fx_rate()) if is_low_level else mcp_server(fx_rate)
    (result,) = call(server, name)
    assert (result.is_error, result.content[0].text) == (True, "closed")
    assert app.one(name).attributes[names.ERROR_TYPE] == "tool_error"
    assert "closed" in app.one(name).status.description
    assert names.VIOLATION not in app.one(name).attributes


def test_an_unknown_tool_is_an_error_span():
    app = traced()
    assert call(mcp_server(), "fx_rate")[0].is_error
    assert "Unknown tool" in app.one("fx_rate").status.description


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        (text("91.8"), 91.8),
        (text("closed today"), "closed today"),
        (text('{"rate": 91.8}'), {"rate": 91.8}),
        (text("1", "2"), [1, 2]),
        (text(), None),
        (text("007", structured_content={"result": "007"}), "007"),
        (text('{"result": 1}', structured_content={"result": 1}), {"result": 1}),
        (text("See the data.", structured_content={"rate": 91.8}), {"rate": 91.8}),
        (
            types.CallToolResult(
                content=[types.ImageContent(type="image", data="AAAA", mime_type="image/png")]
            ),
            {"type": "image", "mime_type": "image/png"},
        ),
    ],
)
def test_a_result_is_recorded_as_the_value_that_it_carries(answer, value):
    app = traced()
    (result,) = call(low_level(answer), "fx_rate")
    assert (result.content, result.structured_content) == (answer.content, answer.structured_content)
    assert result_of(app.one("fx_rate")) == value


def test_a_stand_in_gives_the_client_what_the_server_would_have():
    def fx_rate(base: str) -> float:
        return 91.8

    traced()
    (live,) = call(mcp_server(fx_rate), "fx_rate", base="EUR")
    runtime.current.interceptor = lambda call: (lambda: 91.8) if call.name == "fx_rate" else None
    (replayed,) = call(mcp_server(fx_rate), "fx_rate", base="EUR")
    assert (replayed.content, replayed.structured_content) == (live.content, live.structured_content)


async def through_agents(provider):
    from agents import Runner
    from agents.mcp import MCPServerStdio

    async with MCPServerStdio(over_stdio(), client_session_timeout_seconds=120) as server:
        return (
            await Runner.run(OpenAIAgents().agent(provider, [], mcp_servers=[server]), QUESTION)
        ).final_output


async def through_pydantic_ai(provider):
    transports = pytest.importorskip("fastmcp.client.transports")
    from pydantic_ai.mcp import MCPToolset

    toolset = MCPToolset(transports.StdioTransport(**over_stdio(), keep_alive=False), init_timeout=120)
    return (await PydanticAI().agent(provider, [], toolsets=[toolset]).run(QUESTION)).output


async def through_anthropic(provider):
    from anthropic.lib.tools.mcp import async_mcp_tool

    async with Client(connect()) as client:
        tools = [async_mcp_tool(each, client.session) for each in (await client.list_tools()).tools]
        return await Anthropic()._async(provider, tools)


@pytest.mark.parametrize("converse", [through_agents, through_pydantic_ai, through_anthropic])
def test_a_frameworks_mcp_tool_has_one_span_with_the_servers_value(converse):
    left_to_its_default = {"tool": "fx_rate", "path": "arguments.quote", "equals": "INR"}
    app = traced({"contract": [*BOUNDS["contract"], left_to_its_default]})
    turns = [calls("fx_rate", call_id=f"call_{n}", base="EUR") for n in range(2)]
    with Provider(*turns, says("Done.")) as provider:
        assert asyncio.run(converse(provider)) == "Done."
    assert "retry fx_rate" in told(provider.requests[1])
    assert "91.8" in told(provider.requests[2])
    spans = app.named("fx_rate")
    assert [(result_of(span), span.attributes[names.TOOL_CALL_ID]) for span in spans] == [
        (0.0109, "call_0"),
        (91.8, "call_1"),
    ]


def test_an_mcp_session_given_to_gemini_is_checked_within_the_run():
    app = traced(BOUNDS)

    def fx_rate(base: str) -> float:
        return 0.0109

    async def converse(provider):
        gemini = provider.google()
        async with Client(mcp_server(fx_rate)) as client:
            config = {"tools": [client.session]}
            await gemini.aio.models.generate_content(model="gemini", contents=QUESTION, config=config)

    if version("google-genai").startswith("2."):
        pytest.skip("this version is for MCP 1")
    with Provider(calls("fx_rate", base="EUR"), says("Done.")) as provider:
        asyncio.run(converse(provider))
    assert "retry fx_rate" in told(provider.requests[1])
    assert app.one("fx_rate").parent.span_id == app.one("automatic_function_calling").context.span_id


def test_a_fastmcp_server_is_checked():
    fastmcp = pytest.importorskip("fastmcp")
    app, server = traced(BOUNDS), fastmcp.FastMCP("rates")

    @server.tool
    def fx_rate(base: str) -> float:
        return 0.0109

    async def converse():
        async with fastmcp.Client(server) as client:
            return await client.call_tool("fx_rate", {"base": "EUR"}, raise_on_error=False)

    assert "retry fx_rate" in asyncio.run(converse()).content[0].text
    assert result_of(app.one("fx_rate")) == 0.0109
