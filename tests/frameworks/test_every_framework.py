"""What must hold in each framework alike, on the real libraries against a scripted model."""

import functools
import json
import re
import sys

import pytest
from opentelemetry.trace import StatusCode

import whichspan
from tests.support.providers import Provider, calls, says
from tests.support.tracing import arguments_of, result_of, stored_runs, traced, write
from whichspan import attributes as names
from whichspan.tracing import runtime

from .drivers import DRIVERS, MCP, QUESTION, AgentExecutor, Anthropic, Google, told

BOUNDS = {"contract": [{"tool": "fx_rate", "min": 1, "max": 500}]}
ANSWER = "That is 9180 INR."

every_framework = pytest.mark.parametrize("driver", DRIVERS, ids=lambda driver: type(driver).__name__)
every_way = pytest.mark.parametrize(
    ("driver", "mode"),
    [pytest.param(each, mode, id=f"{type(each).__name__}-{mode}") for each in DRIVERS for mode in each.modes],
)


def in_form(mode, function):
    if not mode.startswith("async"):
        return function

    @functools.wraps(function)
    async def awaited(*args, **kwargs):
        return function(*args, **kwargs)

    return awaited


def rates(driver, *values):
    """A tool that gives these values in turn, and the list of the calls that it got."""
    asked = []

    def fx_rate(base: str, quote: str = "INR"):
        """Look up an exchange rate."""
        asked.append((base, quote))
        value = values[min(len(asked), len(values)) - 1]
        if isinstance(value, Exception):
            raise value
        return driver.result(value)

    return fx_rate, asked


def script(times):
    return Provider(*(calls("fx_rate", call_id=f"call_{n}", base="EUR") for n in range(times)), says(ANSWER))


def ask(driver, provider, *tools):
    return driver.ask(provider, *tools, mode=driver.modes[0])


def tool_spans(app):
    return [span for span in app.spans if span.attributes.get(names.OPERATION) == "execute_tool"]


@every_way
def test_a_blocked_rate_reaches_the_model_as_a_retry_and_the_trace_shows_both_tries(driver, mode):
    app = traced(BOUNDS)
    fx_rate, _ = rates(driver, 0.0109, 91.8)
    with script(2) as provider:
        assert driver.ask(provider, in_form(mode, fx_rate), mode=mode) == ANSWER

    assert "fx_rate returned 0.0109, but its contract expects" in told(provider.requests[1])
    assert "retry fx_rate" in told(provider.requests[1])
    assert "91.8" in told(provider.requests[2])
    assert "contract" not in told(provider.requests[2])
    blocked, good = tool_spans(app)
    assert (result_of(blocked), blocked.attributes[names.VIOLATION_BLOCKED]) == (0.0109, True)
    assert blocked.status.status_code is StatusCode.ERROR
    assert (result_of(good), good.status.status_code) == (91.8, StatusCode.UNSET)
    assert arguments_of(good) == {"base": "EUR", "quote": "INR"}
    if not isinstance(driver, MCP | AgentExecutor):  # neither is told the id
        assert [span.attributes[names.TOOL_CALL_ID] for span in (blocked, good)] == ["call_0", "call_1"]
    (root,) = [span for span in app.spans if span.parent is None]
    assert (root.name, root.status.status_code) == (driver.root, StatusCode.UNSET)
    assert ANSWER in root.attributes[names.OUTPUT]
    assert len([span for span in app.spans if names.REQUEST_MODEL in span.attributes]) == 3
    assert {span.parent.span_id for span in app.spans if span.parent} <= {
        s.context.span_id for s in app.spans
    }


@every_way
def test_the_app_and_the_model_get_the_same_with_and_without_whichspan(driver, mode):
    def converse():
        fx_rate, asked = rates(driver, {"rate": 91.8, "source": "Börse"})
        with script(2) as provider:
            answer = driver.ask(provider, in_form(mode, fx_rate), mode=mode)
        sent = json.dumps([request.json for request in provider.requests])
        return answer, asked, re.sub(r'"prompt_cache_key": "[^"]*"', "", sent)

    plain = converse()
    app = traced()
    assert converse() == plain
    seen = len(app.spans)
    assert len(tool_spans(app)) == 2
    whichspan.uninstrument()
    assert converse() == plain
    assert len(app.spans) == seen


@every_way
def test_a_stand_in_answers_in_place_of_the_tool_and_is_checked(driver, mode):
    app = traced(BOUNDS | {"effects": {"fx_rate": "buy"}})
    asked_about, recorded = [], [91.8, 0.0109]

    def interceptor(call):
        if call.name == "fx_rate":
            asked_about.append((call.effect, call.arguments))
            return lambda: recorded.pop(0)
        return None

    runtime.current.interceptor = interceptor
    fx_rate, asked = rates(driver, 1)
    with script(2) as provider:
        assert driver.ask(provider, in_form(mode, fx_rate), mode=mode) == ANSWER

    assert asked == []
    assert asked_about == [("buy", {"base": "EUR", "quote": "INR"})] * 2
    assert "91.8" in told(provider.requests[1])
    assert "returned 0.0109, but" in told(provider.requests[2])
    assert [result_of(span) for span in tool_spans(app)] == [91.8, 0.0109]


@every_framework
def test_a_dry_run_knows_the_effect_and_the_contract_on_a_decorator(driver):
    traced()
    runtime.current.interceptor = lambda call: (lambda: 0.0109) if getattr(call, "effect", None) else None
    fx_rate, asked = rates(driver, 91.8)
    with script(1) as provider:
        ask(driver, provider, whichspan.tool(fx_rate, effect="buy", contract=whichspan.Contract(min=1)))

    assert asked == []
    assert "returned 0.0109, but" in told(provider.requests[1])


@every_framework
@pytest.mark.parametrize("declared_by", ["policy", "decorator"])
def test_blocked_arguments_stop_the_tool_before_it_runs(driver, declared_by):
    rule = {"path": "arguments.base", "one_of": ["USD"]}
    fx_rate, asked = rates(driver, 83.0)
    if declared_by == "policy":
        app = traced({"contract": [{"tool": "fx_rate", **rule}]})
    else:
        app, fx_rate = traced(), whichspan.tool(fx_rate, contract=whichspan.Contract(**rule))
    with Provider(calls("fx_rate", base="EUR"), calls("fx_rate", base="USD"), says(ANSWER)) as provider:
        assert ask(driver, provider, fx_rate) == ANSWER

    assert asked == [("USD", "INR")]
    assert "fx_rate was not run. Correct the arguments" in told(provider.requests[1])
    assert [span.attributes.get(names.VIOLATION) for span in tool_spans(app)] == [True, None]


@every_framework
def test_an_argument_left_to_its_default_satisfies_a_contract(driver):
    traced({"contract": [{"tool": "fx_rate", "path": "arguments.quote", "equals": "INR"}]})
    fx_rate, asked = rates(driver, 91.8)
    with script(1) as provider:
        ask(driver, provider, fx_rate)
    assert asked == [("EUR", "INR")]


@every_framework
def test_a_tool_that_is_blocked_again_and_again_does_not_crash_the_run(driver):
    app = traced(BOUNDS)
    with script(5) as provider:
        assert ask(driver, provider, rates(driver, 0.0109)[0]) == ANSWER
    assert all("but its contract expects" in told(request) for request in provider.requests[1:])
    assert len(tool_spans(app)) == 5


@every_framework
def test_a_blocked_tool_with_an_effect_is_not_retried(driver):
    traced(BOUNDS | {"effects": {"fx_rate": "buy"}})
    fx_rate, asked = rates(driver, 0.0109)
    with script(1) as provider:
        assert ask(driver, provider, fx_rate) == ANSWER
    assert len(asked) == 1
    assert "has already acted (buy)" in told(provider.requests[1])
    assert not re.search("try again|retry", told(provider.requests[1]), re.IGNORECASE)


@every_framework
@pytest.mark.parametrize(
    ("effects", "advice"), [({}, "retry fx_rate"), ({"pay": "payment"}, "do not repeat")]
)
def test_a_violation_deeper_in_a_tool_reaches_the_model_too(driver, effects, advice):
    traced(BOUNDS | {"effects": effects})
    fx_rate = whichspan.tool(lambda: 0.0109, name="fx_rate")

    def pay(amount: int):
        """Pay in rupees."""
        return driver.result(amount * fx_rate())

    with Provider(calls("pay", amount=100), says(ANSWER)) as provider:
        assert ask(driver, provider, pay) == ANSWER
    assert "fx_rate returned 0.0109" in told(provider.requests[1])
    assert advice in told(provider.requests[1])
    assert ("retry" in told(provider.requests[1])) == (not effects)


@every_framework
def test_a_marking_contract_lets_the_value_through(driver):
    app = traced({"contract": [{"tool": "fx_rate", "min": 1, "on_violation": "mark"}]})
    with script(1) as provider:
        ask(driver, provider, rates(driver, 0.0109)[0])
    assert "0.0109" in told(provider.requests[1])
    assert "contract" not in told(provider.requests[1])
    assert app.one("fx_rate").attributes[names.VIOLATION_BLOCKED] is False


@every_framework
def test_contracts_hold_when_no_spans_are_made(driver, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    whichspan.instrument(BOUNDS, announce=False)
    with script(1) as provider:
        assert ask(driver, provider, rates(driver, 0.0109)[0]) == ANSWER
    assert "but its contract expects" in told(provider.requests[1])


@every_framework
@pytest.mark.parametrize("mark", [whichspan.tool, whichspan.step])
def test_a_decorated_tool_has_one_span_and_each_contract_holds_once(driver, mark):
    app = traced(BOUNDS)
    fx_rate = mark(rates(driver, 0.0109, 91.8)[0], contract=whichspan.Contract(min=2, name="above_two"))
    with script(2) as provider:
        ask(driver, provider, fx_rate)

    blocked, good = app.named("fx_rate")
    assert sorted(each["rule"] for each in json.loads(blocked.attributes[names.VIOLATIONS])) == [
        "above_two",
        "min",
    ]
    assert result_of(good) == 91.8


@every_framework
def test_a_tool_listed_in_the_policy_has_one_span(driver, monkeypatch, tmp_path):
    write(
        {"listed_tools.py": 'def fx_rate(base: str):\n    """A rate."""\n    return "{\\"rate\\": 91.8}"\n'}
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "listed_tools", raising=False)
    app = traced({"instrument": {"tools": ["listed_tools:*"]}})
    from listed_tools import fx_rate

    with script(1) as provider:
        ask(driver, provider, fx_rate)
    assert app.one("fx_rate").attributes[names.FUNCTION] == "listed_tools.fx_rate"
    fx_rate("EUR")
    assert len(app.named("fx_rate")) == 2


@every_framework
def test_the_librarys_own_spans_do_not_count_a_call_twice(driver, global_app):
    whichspan.instrument(BOUNDS, announce=False)
    with script(2) as provider:
        ask(driver, provider, rates(driver, 0.0109, 91.8)[0])
    assert [name for name in global_app.names if "fx_rate" in name] == ["execute_tool fx_rate"] * 2
    assert len([span for span in global_app.spans if names.INPUT_TOKENS in span.attributes]) == 3
    assert [name for name in global_app.names if "invoke" in name or "runner" in name] == [driver.root]


@every_framework
def test_an_exception_is_an_error_span_and_goes_its_usual_way(driver):
    def converse():
        with script(1) as provider:
            try:
                return ask(driver, provider, rates(driver, KeyError("no such rate"))[0]), told(
                    provider.requests[1]
                )
            except Exception as error:
                return repr(error)

    plain = converse()
    app = traced()
    assert converse() == plain
    assert app.one("fx_rate").attributes[names.ERROR_TYPE] == "KeyError"


@every_framework
def test_arguments_that_the_framework_refuses_make_an_error_span(driver):
    app = traced()
    fx_rate, asked = rates(driver, 91.8)
    with Provider(calls("fx_rate", base=["EUR"]), says(ANSWER)) as provider:
        if isinstance(driver, AgentExecutor):
            with pytest.raises(ValueError, match="validation error"):
                ask(driver, provider, fx_rate)
        else:
            assert ask(driver, provider, fx_rate) == ANSWER
    assert asked == []
    assert app.one("fx_rate").status.status_code is StatusCode.ERROR


@every_framework
def test_contracts_see_validated_arguments_and_the_native_result(driver):
    import pydantic

    class Order(pydantic.BaseModel):
        count: int
        currency: str = "EUR"

    seen = []

    def price(order: Order):
        """Price an order."""
        return "[1.5]" if isinstance(driver, Anthropic | Google) else order

    checks = [
        whichspan.Contract(path=path, check=lambda value: not seen.append(value))
        for path in ("arguments.order", "result")
    ]
    traced()
    with Provider(calls("price", order={"count": 2}), says(ANSWER)) as provider:
        ask(driver, provider, whichspan.tool(price, contract=checks))
    assert seen == [Order(count=2), price(Order(count=2))]


@every_framework
def test_parallel_calls_each_have_their_own_span(driver):
    app = traced(BOUNDS)

    def fx_rate(base: str):
        """Look up an exchange rate."""
        return driver.result({"EUR": 91.8, "JPY": 0.55}[base])

    both = calls("fx_rate", call_id="euro", base="EUR") + calls("fx_rate", call_id="yen", base="JPY")
    with Provider(both, says(ANSWER)) as provider:
        ask(driver, provider, fx_rate)
    spans = {arguments_of(span)["base"]: span for span in tool_spans(app)}
    assert {base: names.VIOLATION in span.attributes for base, span in spans.items()} == {
        "EUR": False,
        "JPY": True,
    }
    assert spans["JPY"].attributes.get(names.TOOL_CALL_ID, "yen") == "yen"
    assert len({span.context.trace_id for span in app.spans}) == 1


@pytest.mark.parametrize("driver", DRIVERS[:-1], ids=lambda driver: type(driver).__name__)
@pytest.mark.parametrize("switch", ["policy", "variable"])
def test_prompts_and_answers_stay_out_when_messages_are_switched_off(driver, switch, monkeypatch):
    if switch == "variable":
        monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "NO_CONTENT")
    app = traced({"capture": {"messages": switch != "policy"}})
    with script(1) as provider:
        ask(driver, provider, rates(driver, 91.8)[0])
    assert "91.8" in app.one("fx_rate").attributes[names.TOOL_RESULT]
    assert QUESTION not in app.everything()
    assert "9180" not in app.everything().replace('"', " ").split()
    assert ANSWER not in app.everything()


@every_framework
def test_only_the_answer_is_recorded_at_the_final_level(driver):
    app = traced({"capture": {"detail": "final"}})
    with script(1) as provider:
        ask(driver, provider, rates(driver, "a quoted rate")[0])
    assert ANSWER in app.everything()
    assert QUESTION not in app.everything()
    assert "a quoted rate" not in app.everything()


@every_framework
def test_a_hidden_path_is_hidden_in_every_span(driver):
    app = traced({"redact": {"paths": {"fx_rate": ["result.desk"]}}})
    with script(1) as provider:
        ask(driver, provider, rates(driver, {"rate": 91.8, "desk": "the back room"})[0])
    assert "the back room" in told(provider.requests[1])
    assert "back room" not in app.everything()


@pytest.mark.parametrize(
    ("driver", "mode"),
    [pytest.param(each, mode, id=f"{type(each).__name__}-{mode}") for each in DRIVERS for mode in each.modes],
)
def test_a_contract_on_the_run_stops_its_answer(driver, mode):
    app = traced({"contract": [{"tool": driver.root.split()[1], "type": "integer"}]})
    with script(0) as provider, pytest.raises((whichspan.ContractViolation, ExceptionGroup)):
        driver.ask(provider, in_form(mode, rates(driver, 91.8)[0]), mode=mode)
    assert app.one(driver.root).attributes[names.VIOLATION_BLOCKED]


@every_framework
def test_an_unsampled_run_with_a_violation_is_stored_whole_without_an_app_provider(driver):
    whichspan.instrument(BOUNDS | {"sample": {"rate": 0, "keep": ["violations"]}}, announce=False)
    for values in ([91.8], [0.0109, 91.8]):
        with script(len(values)) as provider:
            ask(driver, provider, rates(driver, *values)[0])

    (run,) = stored_runs()
    assert [step.result for step in run.tools] == [0.0109, 91.8]
    assert len(run.model_calls) == 3
    assert run.root.span.name == driver.root
