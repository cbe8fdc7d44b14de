import json

import pytest
from msgspec.structs import replace
from opentelemetry.sdk.trace import TracerProvider

from tests.support.runs import answers, asks, assistant, call, make_run, make_trace, model, step, tool, user
from whichspan.runs.model import Run, Usage
from whichspan.runs.span import Event, from_sdk
from whichspan.values.paths import MISSING


def tree(run):
    return [(depth, each.kind, each.name) for depth, each in run.walk()]


def test_spans_in_any_order_and_delivered_twice_make_one_tree():
    run = make_run(step("plan", {}, 1, tool("lookup")), tool("fx_rate"))
    again = Run([*reversed(run.spans), *run.spans])
    assert tree(again) == [
        (0, "run", "quote"),
        (1, "step", "plan"),
        (2, "tool", "lookup"),
        (1, "tool", "fx_rate"),
    ]


def test_spans_that_are_their_own_ancestors_are_still_all_shown():
    top, child = make_run(tool("fx_rate")).spans
    assert len(tree(Run([replace(top, parent_id=child.span_id), child]))) == 2


def test_none_is_told_apart_from_not_recorded():
    found = make_run(tool("notify", result=None)).tools[0]
    assert (found.arguments, found.result, found.values()) == (MISSING, None, {"result": None})


def test_a_declared_run_inside_a_request_gives_the_name():
    inner = call("invoke_agent support", {"gen_ai.operation.name": "invoke_agent", "session.id": "c-1"})
    run = make_trace(call("POST /chat", {}, inner))
    assert (run.name, run.conversation) == ("support", "c-1")


def test_status_is_the_worst_of_the_steps_and_the_cause_comes_first():
    run = make_run(
        tool("fx_rate", {}, 0.01, violation="min"), tool("send", error="OSError: down"), error="OSError: down"
    )
    assert run.status == "violation"
    assert [each.name for each in run.failures] == ["fx_rate", "send", "quote"]
    assert run.named("fx_rate")[0].error is None
    assert str(run.named("send")[0].error) == "OSError: down"


def test_an_http_error_that_the_app_handled_does_not_fail_the_run():
    assert make_run(call("GET", error="NotFound: 404")).status == "ok"
    assert make_trace(call("GET", error="NotFound: 404")).status == "error"


def test_a_kept_run_stands_only_for_itself():
    assert make_run(weight=10.0).weight == 10
    assert make_run(weight=10.0, attributes={"whichspan.kept": "violation"}).weight == 1


def test_a_request_wrapped_by_two_instrumentations_is_counted_once():
    inner = model([user("hi")], [assistant("hello")], tokens=(10, 2))
    outer = call("call_llm", {"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 10}, inner)
    assert make_run(outer, model([], [])).usage == Usage(10, 2)


def test_an_mcp_call_seen_by_client_and_server_is_one_call():
    mcp = {"mcp.method.name": "tools/call"}
    run = make_run(tool("fx_rate", {}, 1, tool("fx_rate", {}, 1, attributes=mcp), attributes=mcp))
    assert (len(run.tools), len(run.steps)) == (1, 3)


def test_an_sdk_span_becomes_a_step():
    span = TracerProvider().get_tracer("t").start_span("execute_tool fx_rate")
    span.end()
    [found] = Run([from_sdk(span, {"gen_ai.tool.call.result": b"0.0109"})]).tools
    assert (found.name, found.result) == ("fx_rate", 0.0109)


ANTHROPIC = [
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "call_1", "name": "fx_rate", "input": {"base": "EUR"}}],
    },
    {"role": "tool", "parts": [{"type": "tool_result", "tool_use_id": "call_1", "content": "0.0109"}]},
]
GEMINI = [
    {
        "role": "model",
        "parts": [{"function_call": {"id": "call_1", "name": "fx_rate", "args": {"base": "EUR"}}}],
    },
    {"role": "tool", "parts": [{"function_response": {"id": "call_1", "response": "0.0109"}}]},
]
OPENAI_CALL = {"id": "call_1", "function": {"name": "fx_rate", "arguments": '{"base": "EUR"}'}}


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.prompt.0.role": "assistant",
            "gen_ai.prompt.0.tool_calls.0.id": "call_1",
            "gen_ai.prompt.0.tool_calls.0.name": "fx_rate",
            "gen_ai.prompt.0.tool_calls.0.arguments": '{"base": "EUR"}',
            "gen_ai.prompt.1.role": "tool",
            "gen_ai.prompt.1.tool_call_id": "call_1",
            "gen_ai.prompt.1.content": "0.0109",
        },
        {
            "llm.input_messages.0.message.role": "assistant",
            "llm.input_messages.0.message.tool_calls.0.tool_call.id": "call_1",
            "llm.input_messages.0.message.tool_calls.0.tool_call.function.name": "fx_rate",
            "llm.input_messages.0.message.tool_calls.0.tool_call.function.arguments": '{"base": "EUR"}',
            "llm.input_messages.1.message.role": "tool",
            "llm.input_messages.1.message.tool_call_id": "call_1",
            "llm.input_messages.1.message.content": "0.0109",
        },
        {
            "gen_ai.prompt": json.dumps(
                [
                    {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
                    {"role": "tool", "tool_call_id": "call_1", "content": "0.0109"},
                ]
            )
        },
        {"gen_ai.input.messages": json.dumps(ANTHROPIC)},
        {"gcp.vertex.agent.llm_request": json.dumps({"contents": GEMINI})},
    ],
)
def test_messages_of_every_convention_read_alike(attributes):
    run = make_trace(call("llm", {"gen_ai.request.model": "m", **attributes}))
    assert run.model_calls[0].model.input_messages == [asks("fx_rate", {"base": "EUR"}), answers("0.0109")]


@pytest.mark.parametrize(
    "events",
    [
        {"gen_ai.user.message": {"content": "hi"}, "gen_ai.choice": {"message": '[{"text": "hello"}]'}},
        {
            "gen_ai.content.prompt": {"gen_ai.prompt": '[{"role": "user", "content": "hi"}]'},
            "gen_ai.content.completion": {"gen_ai.completion": '[{"role": "assistant", "content": "hello"}]'},
        },
    ],
)
def test_messages_may_be_in_events(events):
    [span] = make_trace(call("chat", {"gen_ai.request.model": "m"})).spans
    span.events = tuple(Event(name, 0, attributes) for name, attributes in events.items())
    assert Run([span]).root.values() == {
        "arguments": {"messages": [user("hi")]},
        "result": [assistant("hello")],
    }


class TestHandWrittenLoops:
    first = (user("quote"), asks("fx_rate", {"base": "EUR"}), answers("0.0109"))
    second = (*first, asks("fx_rate", {"base": "EUR"}), answers("0.0109"))

    def test_a_result_in_the_next_request_becomes_a_step_between_the_model_calls(self):
        run = make_run(model(self.first[:1], self.first[1:2]), model(self.first, [assistant("done")]))
        assert [kind for _, kind, _ in tree(run)] == ["run", "model", "tool", "model"]
        [found] = run.tools
        assert (found.name, found.arguments, found.result) == ("fx_rate", {"base": "EUR"}, 0.0109)
        assert found.recorded_span_id == run.model_calls[1].span_id

    def test_a_resent_history_adds_nothing_but_a_repeated_call_does(self):
        later = [*self.second, assistant("done"), user("thanks")]
        run = make_run(model(self.first, self.first[1:2]), model(self.second, []), model(later, []))
        assert len({each.span_id for each in run.tools}) == len(run.tools) == 2

    @pytest.mark.parametrize(
        "traced", [tool("fx_rate", {}, 0.0109), tool("get_rate", {}, 0.0109), step("fx_rate")]
    )
    def test_a_call_with_a_span_of_its_own_is_not_doubled(self, traced):
        run = make_run(model(self.first[:1], self.first[1:2]), traced, model(self.first, []))
        assert not any(each.seen_in for each in run.steps)

    def test_a_span_without_values_gets_them_from_the_messages(self):
        bare = tool("fx_rate", attributes={"gen_ai.tool.call.id": "call_1"})
        [found] = make_run(bare, model(self.first, [])).tools
        assert (found.seen_in, found.result) == (None, 0.0109)

    def test_a_call_of_an_earlier_run_is_history(self):
        run = make_run(model([*self.first, assistant("done"), user("thanks")], []))
        assert (run.tools, [each.name for each in run.history]) == ([], ["fx_rate"])

    @pytest.mark.parametrize("sent", [answers("0.0109"), user("Observation:\n0.0109")])
    def test_the_tool_is_named_when_the_request_does_not_repeat_the_call(self, sent):
        run = make_run(model(self.first[:1], self.first[1:2]), model([sent], []))
        assert [(each.name, each.result) for each in run.tools] == [("fx_rate", 0.0109)]

    def test_a_request_that_is_retried_adds_nothing(self):
        sent = [answers("0.0109")]
        run = make_run(
            model([], self.first[1:2]), model(sent, [], error="RateLimitError: 429"), model(sent, [])
        )
        assert [each.name for each in run.tools] == ["fx_rate"]

    def test_equal_calls_are_each_a_step_when_the_provider_keeps_the_history(self):
        turn = model([answers("0.0109")], self.first[1:2])
        assert len(make_run(model([], self.first[1:2]), turn, turn).tools) == 2

    @pytest.mark.parametrize("remains", [[answers("0.0109")], [first[1], answers("0.0[cut:3 more bytes]")]])
    def test_the_remains_of_a_shortened_history_are_not_a_call(self, remains):
        later = [user("quote"), *remains, assistant("done"), user("thanks")]
        run = make_run(model(self.first, [assistant("done")]), model(later, []))
        assert (len(run.tools), run.history) == (1, [])
