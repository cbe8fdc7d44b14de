"""The same small agent in each framework: it is given a scripted model and plain functions, and answers."""

import asyncio
import json

import pytest

QUESTION = "What is 100 EUR in INR?"


class Driver:
    modes = ("sync", "async", "stream", "async_stream")
    root = ""  # the name of the run's span

    def result(self, value):
        """What a tool must return in this framework, to give the model this value."""
        return value

    def ask(self, provider, *tools, mode="sync", **options):
        answer = getattr(self, f"_{mode}")(provider, tools, **options)
        return asyncio.run(answer) if asyncio.iscoroutine(answer) else answer


class LangGraph(Driver):
    root = "invoke_workflow quotes"
    question = {"messages": [("user", QUESTION)]}  # noqa: RUF012

    def model(self, provider):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="gpt-4o", base_url=f"{provider.url}/v1", api_key="none", max_retries=0)

    def agent(self, provider, tools, **options):
        from langchain.agents import create_agent
        from langchain_core.tools import BaseTool, tool

        tools = [each if isinstance(each, BaseTool) else tool(each, description="A tool.") for each in tools]
        return create_agent(self.model(provider), tools, name="quotes", **options)

    def _sync(self, provider, tools):
        return self.agent(provider, tools).invoke(self.question)["messages"][-1].text

    async def _async(self, provider, tools):
        return (await self.agent(provider, tools).ainvoke(self.question))["messages"][-1].text

    def _stream(self, provider, tools):
        return self._said(self.agent(provider, tools).stream(self.question, stream_mode="messages"))

    async def _async_stream(self, provider, tools):
        chunks = self.agent(provider, tools).astream(self.question, stream_mode="messages")
        return self._said([chunk async for chunk in chunks])

    def _said(self, chunks):
        return "".join(message.text for message, _ in chunks if message.type != "tool")


class AgentExecutor(LangGraph):
    root = "invoke_agent AgentExecutor"
    question = {"input": QUESTION}  # noqa: RUF012

    def agent(self, provider, tools):
        from langchain_classic import agents
        from langchain_core.prompts import ChatPromptTemplate
        from langchain_core.tools import BaseTool, tool

        tools = [each if isinstance(each, BaseTool) else tool(each, description="A tool.") for each in tools]
        prompt = ChatPromptTemplate([("user", "{input}"), ("placeholder", "{agent_scratchpad}")])
        planner = agents.create_tool_calling_agent(self.model(provider), tools, prompt)
        return agents.AgentExecutor(agent=planner, tools=tools)

    def _sync(self, provider, tools):
        return self.agent(provider, tools).invoke(self.question)["output"]

    async def _async(self, provider, tools):
        return (await self.agent(provider, tools).ainvoke(self.question))["output"]

    def _stream(self, provider, tools):
        return list(self.agent(provider, tools).stream(self.question))[-1]["output"]

    async def _async_stream(self, provider, tools):
        return [step async for step in self.agent(provider, tools).astream(self.question)][-1]["output"]


class OpenAIAgents(Driver):
    modes = ("sync", "async", "async_stream")
    root = "invoke_agent quotes"

    def agent(self, provider, tools, name="quotes", **options):
        import agents

        model = agents.OpenAIResponsesModel("gpt-4o", provider.openai(is_async=True))
        tools = [
            each if isinstance(each, agents.FunctionTool) else agents.function_tool(each) for each in tools
        ]
        return agents.Agent(name, model=model, tools=tools, **options)

    def _sync(self, provider, tools, **options):
        from agents import Runner

        return Runner.run_sync(self.agent(provider, tools), QUESTION, **options).final_output

    async def _async(self, provider, tools, **options):
        from agents import Runner

        return (await Runner.run(self.agent(provider, tools), QUESTION, **options)).final_output

    async def _async_stream(self, provider, tools, **options):
        from agents import Runner

        result = Runner.run_streamed(self.agent(provider, tools), QUESTION, **options)
        async for _ in result.stream_events():
            pass
        return result.final_output


class PydanticAI(Driver):
    root = "invoke_agent quotes"

    def model(self, provider):
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIChatModel(
            "gpt-4o", provider=OpenAIProvider(openai_client=provider.openai(is_async=True))
        )

    def agent(self, provider, tools, name="quotes", **options):
        from pydantic_ai import Agent

        return Agent(self.model(provider), name=name, tools=tools, **options)

    def _sync(self, provider, tools, **options):
        return self.agent(provider, tools).run_sync(QUESTION, **options).output

    async def _async(self, provider, tools, **options):
        return (await self.agent(provider, tools).run(QUESTION, **options)).output

    def _stream(self, provider, tools):
        stream = self.agent(provider, tools).run_stream_sync(QUESTION)
        if not hasattr(stream, "__enter__"):
            pytest.skip("this version never closes a synchronous stream")
        with stream as result:
            return result.get_output()

    async def _async_stream(self, provider, tools):
        async with self.agent(provider, tools).run_stream(QUESTION) as result:
            return "".join([text async for text in result.stream_text(delta=True)])


class Anthropic(Driver):
    root = "invoke_agent tool_runner"

    def result(self, value):
        return value if isinstance(value, str) else json.dumps(value)

    def runner(self, provider, tools, is_async=False, **options):
        import anthropic

        mark = anthropic.beta_async_tool if is_async else anthropic.beta_tool
        return provider.anthropic(is_async).beta.messages.tool_runner(
            model="claude-test",
            max_tokens=100,
            messages=[{"role": "user", "content": QUESTION}],
            tools=[each if hasattr(each, "to_dict") else mark(each) for each in tools],
            **options,
        )

    def _sync(self, provider, tools):
        return self.runner(provider, tools).until_done().content[0].text

    async def _async(self, provider, tools):
        return (await self.runner(provider, tools, True).until_done()).content[0].text

    def _stream(self, provider, tools):
        turns = self.runner(provider, tools, stream=True)
        return [turn.get_final_message() for turn in turns][-1].content[0].text

    async def _async_stream(self, provider, tools):
        turns = self.runner(provider, tools, True, stream=True)
        return [await turn.get_final_message() async for turn in turns][-1].content[0].text


class Google(Driver):
    root = "invoke_agent automatic_function_calling"

    def send(self, client, tools, suffix=""):
        chat = client.chats.create(model="gemini", config={"tools": list(tools)})
        return getattr(chat, f"send_message{suffix}")(QUESTION)

    def _sync(self, provider, tools):
        client = provider.google()
        return self.send(client, tools).text

    async def _async(self, provider, tools):
        client = provider.google()
        return (await self.send(client.aio, tools)).text

    def _stream(self, provider, tools):
        client = provider.google()
        return self._said(self.send(client, tools, "_stream"))

    async def _async_stream(self, provider, tools):
        client = provider.google()
        return self._said([chunk async for chunk in await self.send(client.aio, tools, "_stream")])

    def _said(self, chunks):
        return "".join(part.text or "" for chunk in chunks for part in chunk.parts or ())


class GoogleWithoutChat(Google):
    def send(self, client, tools, suffix=""):
        generate = getattr(client.models, f"generate_content{suffix}")
        return generate(model="gemini", contents=QUESTION, config={"tools": list(tools)})


def mcp_server(*tools):
    from mcp.server import MCPServer

    server = MCPServer("rates", log_level="CRITICAL")
    for each in tools:
        server.add_tool(each)
    return server


class MCP(Driver):
    """A hand-written loop, whose tools are on a server in this process."""

    modes = ("async", "async_legacy")
    root = "invoke_workflow quotes"

    async def _async(self, provider, tools, **options):
        from mcp import Client

        import whichspan

        model, messages = provider.openai(is_async=True), [{"role": "user", "content": QUESTION}]
        async with Client(mcp_server(*tools), **options) as client, whichspan.run("quotes") as run:
            await client.list_tools()
            while True:
                reply = (
                    (await model.chat.completions.create(model="gpt-4o", messages=messages))
                    .choices[0]
                    .message
                )
                if not reply.tool_calls:
                    run.set_result(reply.content)
                    return reply.content
                messages.append(reply.to_dict())
                for call in reply.tool_calls:
                    result = await client.call_tool(call.function.name, json.loads(call.function.arguments))
                    text = "".join(block.text for block in result.content)
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": text})

    async def _async_legacy(self, provider, tools):
        return await self._async(provider, tools, mode="legacy")


DRIVERS = [
    LangGraph(),
    AgentExecutor(),
    OpenAIAgents(),
    PydanticAI(),
    Anthropic(),
    Google(),
    GoogleWithoutChat(),
    MCP(),
]


def told(request):
    """The latest tool result in a request to any provider, as JSON text."""
    body = request.json
    return json.dumps((body.get("messages") or body.get("input") or body["contents"])[-1])
