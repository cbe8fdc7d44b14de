import pytest

from whichspan.conventions import tool_call
from whichspan.values.paths import MISSING

ARGUMENTS, RESULT = '{"base": "EUR"}', '{"rate": 0.0109}'
GENAI = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "fx_rate"}


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        (
            "execute_tool fx_rate",
            {**GENAI, "gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": RESULT},
        ),
        ("tools/call fx_rate", {"gen_ai.tool.call.arguments": ARGUMENTS, "gen_ai.tool.call.result": RESULT}),
        (
            "x",
            {**GENAI, "gcp.vertex.agent.tool_call_args": ARGUMENTS, "gcp.vertex.agent.tool_response": RESULT},
        ),
        ("fx_rate", {"openinference.span.kind": "TOOL", "input.value": ARGUMENTS, "output.value": RESULT}),
        (
            "fx_rate.tool",
            {
                "traceloop.span.kind": "tool",
                "traceloop.entity.input": f'{{"args": [], "kwargs": {ARGUMENTS}}}',
                "traceloop.entity.output": f'{{"output": {RESULT}, "kwargs": {{}}}}',
            },
        ),
        (
            "running tool",
            {"gen_ai.tool.name": "fx_rate", "tool_arguments": ARGUMENTS, "tool_response": RESULT},
        ),
    ],
)
def test_every_convention_gives_the_same_call(name, attributes):
    call = tool_call(name, attributes)
    assert (call.name, call.arguments(), call.result()) == ("fx_rate", {"base": "EUR"}, {"rate": 0.0109})


def test_a_value_that_was_not_recorded_is_not_none():
    call = tool_call("execute_tool fx_rate", {**GENAI, "gen_ai.tool.call.result": "null"})
    assert (call.arguments(), call.arguments_key, call.result()) == (MISSING, None, None)


@pytest.mark.parametrize(("recorded", "value"), [("plain words", "plain words"), (0.5, 0.5), (("a",), ["a"])])
def test_what_is_not_json_is_taken_as_it_is(recorded, value):
    assert tool_call("x", {**GENAI, "gen_ai.tool.call.result": recorded}).result() == value


@pytest.mark.parametrize(
    "attributes",
    [
        {"http.method": "GET"},
        {"gen_ai.operation.name": "chat", "gen_ai.tool.name": "fx_rate"},
        {"openinference.span.kind": "CHAIN"},
        {**GENAI, "gen_ai.tool.name": "(merged tools)"},
    ],
)
def test_other_spans_are_not_tools(attributes):
    assert tool_call("GET /", attributes) is None
