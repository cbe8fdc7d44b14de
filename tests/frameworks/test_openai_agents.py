import asyncio
import json

import agents
import pytest
from agents import Runner, function_tool
from opentelemetry.trace import StatusCode

from tests.support.providers import Provider, calls, says
from tests.support.tracing import arguments_of, result_of, traced
from whichspan import attributes as names

from .drivers import QUESTION, OpenAIAgents, told

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1}]}
driver = OpenAIAgents()


def two_tries():
    return Provider(calls("fx_rate", base="EUR"), calls("fx_rate", base="EUR"), says("Done."))


def rates(**options):
    values = [91.8, 0.0109]

    @function_tool(**options)
    def fx_rate(context: agents.RunContextWrapper, base: str):
        return values.pop()

    return fx_rate


def test_the_run_context_is_not_an_argument():
    app = traced()
    with two_tries() as provider:
        driver.ask(provider, rates(), context={"user": "u1"})
    assert [arguments_of(span) for span in app.named("fx_rate")] == [{"base": "EUR"}] * 2


@pytest.mark.parametrize("on_failure", [None, lambda context, error: "Sorry."])
def test_the_retry_is_sent_whatever_the_tool_does_with_its_own_errors(on_failure):
    traced(BOUNDS)
    with two_tries() as provider:
        assert driver.ask(provider, rates(failure_error_function=on_failure)) == "Done."
    assert "retry fx_rate" in told(provider.requests[1])


def test_a_retry_message_is_never_the_final_output():
    traced(BOUNDS)
    with two_tries() as provider:
        agent = driver.agent(provider, [rates()], tool_use_behavior="stop_on_first_tool")
        assert str(Runner.run_sync(agent, QUESTION).final_output) == "91.8"


def test_a_hand_made_tool_that_returns_text_is_checked_as_a_number():
    app = traced(BOUNDS)
    values = [91.8, 0.0109]

    async def invoke(context, arguments):
        return json.dumps(values.pop())

    schema = {"type": "object", "properties": {"base": {"type": "string"}}}
    with two_tries() as provider:
        driver.ask(provider, agents.FunctionTool("fx_rate", "A rate.", schema, invoke))
    assert [(result_of(span), names.VIOLATION in span.attributes) for span in app.named("fx_rate")] == [
        (0.0109, True),
        (91.8, False),
    ]


def test_a_tool_that_times_out_is_an_error():
    app = traced()

    @function_tool(timeout=0.01)
    async def fx_rate(base: str):
        await asyncio.Event().wait()

    with Provider(calls("fx_rate", base="EUR"), says("Done.")) as provider:
        driver.ask(provider, fx_rate)
    assert "timed out" in app.one("fx_rate").status.description


@pytest.mark.parametrize("mode", driver.modes)
def test_a_session_or_a_group_is_the_conversation(mode):
    app = traced()
    session = agents.SQLiteSession("c-17")
    with Provider(says("Done.")) as provider:
        driver.ask(provider, mode=mode, session=session)
        driver.ask(provider, mode=mode, run_config=agents.RunConfig(group_id="c-18"))
        driver.ask(provider, mode=mode)
    session.close()
    assert [span.attributes.get(names.CONVERSATION) for span in app.named("quotes")] == ["c-17", "c-18", None]


def test_a_handoff_stays_in_the_run_and_is_no_error():
    app = traced()
    with Provider(calls("transfer_to_treasury"), calls("fx_rate", base="EUR"), says("Done.")) as provider:
        agent = driver.agent(provider, [], handoffs=[driver.agent(provider, [rates()], "treasury")])
        assert Runner.run_sync(agent, QUESTION).last_agent.name == "treasury"
    assert app.one("fx_rate").parent.span_id == app.one("quotes").context.span_id
    assert {span.status.status_code for span in app.spans} == {StatusCode.UNSET}


def test_an_agent_as_a_tool_is_a_run_inside_that_tool():
    app = traced()
    with Provider(calls("ask_treasury", input="EUR?"), says("91.8"), says("Done.")) as provider:
        driver.ask(provider, driver.agent(provider, [], "treasury").as_tool("ask_treasury", "Ask."))
    assert app.one("treasury").parent.span_id == app.one("ask_treasury").context.span_id
    assert (arguments_of(app.one("ask_treasury")), result_of(app.one("ask_treasury"))) == (
        {"input": "EUR?"},
        "91.8",
    )


def test_waiting_for_approval_is_no_error_and_the_approved_call_is_checked():
    app = traced({"contract": [*BOUNDS["contract"], {"tool": "quotes", "type": "string"}]})
    with Provider(calls("fx_rate", base="EUR"), says("Done.")) as provider:
        agent = driver.agent(provider, [rates(needs_approval=True)])
        waiting = Runner.run_sync(agent, QUESTION)
        assert app.one("quotes").attributes[names.INTERRUPTED]
        assert {span.status.status_code for span in app.spans} == {StatusCode.UNSET}
        state = waiting.to_state()
        state.approve(waiting.interruptions[0])
        assert Runner.run_sync(agent, state).final_output == "Done."
    assert app.one("fx_rate").attributes[names.VIOLATION_BLOCKED]


def test_a_cancelled_stream_ends_its_run_without_an_error():
    app = traced({"contract": [{"tool": "quotes", "type": "string"}]})

    async def cancel(provider):
        result = Runner.run_streamed(driver.agent(provider, []), QUESTION)
        async for event in result.stream_events():
            if event.type == "raw_response_event":
                result.cancel()
        await asyncio.wait([result.run_loop_task])

    with Provider(says("Never ends", trouble="stall")) as provider:
        asyncio.run(cancel(provider))
    assert app.one("quotes").status.status_code is StatusCode.UNSET


def test_a_streamed_run_that_runs_out_of_turns_is_an_error():
    app = traced()
    with two_tries() as provider, pytest.raises(agents.MaxTurnsExceeded):
        driver.ask(provider, rates(), mode="async_stream", max_turns=1)
    assert app.one("quotes").attributes[names.ERROR_TYPE].endswith("MaxTurnsExceeded")
