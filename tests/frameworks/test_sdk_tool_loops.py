import functools

import anthropic
import pytest
from anthropic.lib.tools import BetaBuiltinFunctionTool

from tests.support.providers import Provider, calls, says
from tests.support.tracing import result_of, traced
from whichspan import attributes as names

from .drivers import QUESTION, Anthropic, told

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1}]}


def fx_rate(base: str):
    """A rate."""
    return "0.0109"


def one_call():
    return Provider(calls("fx_rate", base="EUR"), says("Done."))


def test_anthropic_is_told_that_a_blocked_result_is_an_error():
    traced(BOUNDS)
    with one_call() as provider:
        Anthropic().ask(provider, fx_rate)
    assert provider.requests[1].json["messages"][-1]["content"][0]["is_error"] is True


def test_text_stays_text_where_no_contract_promises_a_number():
    app = traced({"contract": [{"tool": "fx_rate", "type": "string"}]})
    with one_call() as provider:
        Anthropic().ask(provider, fx_rate)
    assert result_of(app.one("fx_rate")) == "0.0109"
    assert names.VIOLATION not in app.one("fx_rate").attributes


def test_results_that_the_app_asks_for_belong_to_the_run_and_a_break_ends_it():
    app = traced()
    with one_call() as provider:
        runner = Anthropic().runner(provider, [fx_rate])
        for _ in runner:
            runner.generate_tool_call_response()
            break
    assert app.one("fx_rate").parent.span_id == app.one("tool_runner").context.span_id


def test_a_built_in_tool_is_checked():
    class Rates(BetaBuiltinFunctionTool):
        def to_dict(self):
            return {"name": "fx_rate", "input_schema": {"type": "object"}}

        def call(self, input):
            return "0.0109"

    traced(BOUNDS)
    with one_call() as provider:
        Anthropic().ask(provider, Rates())
    assert "retry fx_rate" in told(provider.requests[1])


def test_a_tool_called_by_a_hand_written_loop_is_checked():
    traced(BOUNDS)
    with pytest.raises(anthropic.lib.tools.ToolError, match="retry fx_rate"):
        anthropic.beta_tool(fx_rate).call({"base": "EUR"})


@pytest.mark.parametrize(
    "config", [None, {"tools": [fx_rate], "automatic_function_calling": {"disable": True}}]
)
def test_a_gemini_call_that_runs_no_tools_is_only_a_model_call(config):
    app = traced()
    with Provider(says("Done.")) as provider:
        client = provider.google()
        client.models.generate_content(model="gemini", contents=QUESTION, config=config)
    assert app.names == ["generate_content gemini"]


def test_the_anthropic_clients_conversation_is_the_runs():
    if not hasattr(anthropic.Anthropic, "open_telemetry"):
        pytest.skip("this version has no such option")
    app = traced()
    with Provider(says("Done.")) as provider:
        provider.anthropic = functools.partial(provider.anthropic, open_telemetry={"conversation_id": "c-17"})
        Anthropic().ask(provider, fx_rate)
    assert app.one("tool_runner").attributes[names.CONVERSATION] == "c-17"
