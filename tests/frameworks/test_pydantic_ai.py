import asyncio

import pytest
from opentelemetry.trace import StatusCode
from pydantic_ai import (
    AbstractToolset,
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    FunctionToolset,
    RetryPromptPart,
    RunContext,
    ToolDefinition,
    ToolsetTool,
)
from pydantic_core import SchemaValidator, core_schema

import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.tracing import arguments_of, result_of, stored_runs, traced
from whichspan import attributes as names

from .drivers import QUESTION, PydanticAI, told

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1}]}
driver = PydanticAI()


def fx_rate(ctx: RunContext, base: str):
    return 0.0109


def one_call(name="fx_rate"):
    return Provider(calls(name, base="EUR"), says("Done."))


def test_a_first_block_is_the_frameworks_own_retry_and_the_context_is_no_argument():
    app = traced(BOUNDS)
    with one_call() as provider:
        result = driver.agent(provider, [fx_rate]).run_sync(QUESTION, deps={"user": "u1"})
    (retry,) = result.all_messages()[2].parts
    assert isinstance(retry, RetryPromptPart) or retry.outcome == "retried"
    assert arguments_of(app.one("fx_rate")) == {"base": "EUR"}


class Rates(AbstractToolset):
    id = "rates"

    async def get_tools(self, ctx):
        validator = SchemaValidator(core_schema.any_schema())
        definition = ToolDefinition(name="fx_rate")
        return {
            "fx_rate": ToolsetTool(toolset=self, tool_def=definition, max_retries=1, args_validator=validator)
        }

    async def call_tool(self, name, tool_args, ctx, tool):
        return 0.0109


@pytest.mark.parametrize(
    ("toolset", "name"), [(Rates(), "fx_rate"), (FunctionToolset([fx_rate]).prefixed("bank"), "bank_fx_rate")]
)
def test_the_tools_of_any_toolset_are_checked_once(toolset, name):
    app = traced(BOUNDS)
    with one_call(name) as provider:
        driver.agent(provider, [], toolsets=[toolset]).run_sync(QUESTION)
    assert result_of(app.one("fx_rate")) == 0.0109
    assert "retry fx_rate" in told(provider.requests[1])
    assert len(app.spans) == 4


@pytest.mark.parametrize("waiting", [ApprovalRequired, CallDeferred])
def test_a_deferred_call_is_no_error(waiting):
    app = traced({"contract": [{"tool": "quotes", "type": "string"}]})

    def fx_rate(base: str):
        raise waiting

    with one_call() as provider:
        driver.agent(provider, [fx_rate], output_type=[str, DeferredToolRequests]).run_sync(QUESTION)
    assert app.one("fx_rate").attributes[names.INTERRUPTED] == waiting.__name__
    assert {span.status.status_code for span in app.spans} == {StatusCode.UNSET}


def test_a_structured_answer_is_the_runs_result_and_no_tool():
    app = traced()
    with Provider(calls("final_result", response=9180)) as provider:
        assert driver.agent(provider, [], output_type=int).run_sync(QUESTION).output == 9180
    assert (app.names, result_of(app.one("quotes"))) == (["chat gpt-4o", "invoke_agent quotes"], 9180)


def test_a_conversation_goes_on_through_its_history():
    app = traced()
    with Provider(says("Done.")) as provider:
        agent = driver.agent(provider, [])
        first = agent.run_sync(QUESTION, conversation_id="c-17")
        agent.run_sync("And in USD?", message_history=first.all_messages())
    assert [span.attributes[names.CONVERSATION] for span in app.named("quotes")] == ["c-17", "c-17"]


def test_an_agent_is_still_named_after_its_variable():
    app = traced()

    async def converse(provider):
        stepped, called = Agent(driver.model(provider)), Agent(driver.model(provider))
        async with stepped.iter(QUESTION) as run:
            async for _ in run:
                pass
        await called.run(QUESTION)
        return stepped.name, called.name

    with Provider(says("Done.")) as provider:
        assert asyncio.run(converse(provider)) == ("stepped", "called")
    assert [app.one(name).parent for name in ("stepped", "called")] == [None, None]


def test_its_own_instrumentation_counts_no_call_twice(global_app):
    whichspan.instrument(BOUNDS | {"export": {"local": True}}, announce=False)
    with Provider(calls("fx_rate", base=[]), calls("fx_rate", base="EUR"), says("Done.")) as provider:
        agent = driver.agent(provider, [fx_rate], retries=3)
        agent.instrument = True
        agent.run_sync(QUESTION)
    (run,) = stored_runs()
    assert len(global_app.named("fx_rate")) == len(run.tools) == 2
    assert (len(run.model_calls), run.usage.input_tokens) == (3, 33)
