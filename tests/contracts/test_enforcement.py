import json
import pickle
import threading

import pytest
from opentelemetry.trace import StatusCode

import whichspan
from tests.support.tracing import App, execute, result_of, traced, write
from whichspan import Contract, ContractViolation

RANGE = {"contract": [{"tool": "fx_*", "min": 1, "max": 500}]}


@whichspan.tool
def fx_rate(base, quote="INR"):
    return 0.0109 if base == "EUR" else 83.2


def test_a_blocked_result_raises_a_retry_message_and_marks_the_span():
    app = traced(RANGE)
    assert fx_rate("USD") == 83.2
    with pytest.raises(ContractViolation) as raised:
        fx_rate("EUR")

    violation = pickle.loads(pickle.dumps(raised.value))
    assert (violation.tool, violation.path, violation.value, violation.rule) == (
        "fx_rate",
        "result",
        0.0109,
        "min",
    )
    assert str(violation).startswith(
        "fx_rate returned 0.0109, but its contract expects a number from 1 to 500."
    )
    assert "retry fx_rate" in str(violation)
    good, bad = app.spans
    assert "whichspan.violation" not in good.attributes
    assert bad.status.status_code is StatusCode.ERROR
    assert bad.attributes["whichspan.violation"] is True
    assert bad.attributes["whichspan.violation.value"] == bad.attributes["whichspan.result"] == "0.0109"


def test_marking_lets_the_value_through():
    app = traced({"contract": [{"tool": "fx_rate", "min": 1, "on_violation": "mark"}]})
    assert fx_rate("EUR") == 0.0109
    assert app.one("fx_rate").attributes["whichspan.violation.blocked"] is False
    assert app.one("fx_rate").status.status_code is StatusCode.ERROR


def test_the_environment_turns_all_blocking_off(monkeypatch):
    monkeypatch.setenv("WHICHSPAN_ON_VIOLATION", "mark")
    app = traced(RANGE)
    assert fx_rate("EUR") == 0.0109
    assert app.one("fx_rate").attributes["whichspan.violation"] is True


def test_a_condition_sees_a_default_argument():
    traced({"contract": [{"tool": "fx_rate", "min": 1, "when": {"arguments.quote": "INR"}}]})
    assert fx_rate("EUR", quote="USD") == 0.0109
    with pytest.raises(ContractViolation):
        fx_rate("EUR")


def test_bad_arguments_stop_the_tool_before_it_runs():
    app, refunds = traced(), []

    @whichspan.tool(contract=Contract(path="arguments.amount", max=100, message="Ask a supervisor."))
    def refund(amount):
        refunds.append(amount)

    with pytest.raises(
        ContractViolation, match=r"called with 900 at arguments.amount.*supervisor.*was not run"
    ):
        refund(900)
    assert refunds == []
    assert app.one("refund").attributes["whichspan.violation.path"] == "arguments.amount"


@pytest.mark.parametrize("declared", ["on the decorator", "in the policy"])
def test_a_tool_that_has_acted_is_never_asked_to_retry(declared):
    traced({"effects": {"notify": "send_email"}} if declared == "in the policy" else {})
    effect = "send_email" if declared == "on the decorator" else None
    with pytest.raises(ContractViolation, match=r"has already acted \(send_email\)") as raised:
        whichspan.tool(lambda: "bounced", name="notify", effect=effect, contract=Contract(equals="sent"))()
    assert "retry" not in str(raised.value)


def test_all_violations_are_on_the_span_and_the_blocking_one_leads():
    app = traced()
    contracts = [Contract(type="integer", on_violation="mark"), Contract(min=1), Contract(one_of=[83.2])]
    with pytest.raises(ContractViolation) as raised:
        whichspan.tool(lambda: 0.0109, contract=contracts)()
    recorded = json.loads(app.spans[0].attributes["whichspan.violations"])
    assert [(each["rule"], each["blocked"]) for each in recorded] == [
        ("min", True),
        ("one_of", True),
        ("type", False),
    ]
    assert raised.value.rule == "min"


def test_a_generators_items_are_checked_as_they_are_yielded():
    app, closed = traced(), []

    @whichspan.tool(contract=Contract(min=1))
    def rates():
        try:
            yield from (83.2, 0.0109, 91.8)
        finally:
            closed.append(True)

    stream = rates()
    assert next(stream) == 83.2
    with pytest.raises(ContractViolation, match=r"0\.0109"):
        next(stream)
    assert closed
    assert result_of(app.one("rates")) == [83.2, 0.0109]


def test_a_generators_order_is_checked_when_it_ends():
    @whichspan.tool(contract=Contract(order="ascending"))
    def numbers(*items):
        yield from items

    assert list(numbers(1, 2)) == [1, 2]
    with pytest.raises(ContractViolation, match="ascending"):
        list(numbers(2, 1))


@pytest.mark.parametrize("instrumented", [True, False])
def test_a_value_must_come_from_an_earlier_step_of_the_same_run(instrumented):
    if instrumented:
        traced({"sample": {"rate": 0}})

    @whichspan.step
    def retrieve():
        return [{"id": "refunds"}, {"id": "exports"}]

    @whichspan.tool(contract=Contract(path="arguments.ids", comes_from="retrieve:result[*].id"))
    def cite(ids):
        return ids

    with whichspan.run("first"):
        retrieve()
        assert cite(["exports"]) == ["exports"]
        with pytest.raises(ContractViolation, match=r'"retention" at arguments.ids\[1\]'):
            cite(["exports", "retention"])
    with whichspan.run("second"), pytest.raises(ContractViolation):
        cite(["exports"])


def test_a_block_checks_the_answer_that_it_is_given():
    traced({"contract": [{"tool": "quote", "matches": "INR"}]})
    with pytest.raises(ContractViolation), whichspan.run("quote") as run:
        run.set_result("12 EUR")


@pytest.mark.parametrize(
    "policy",
    [
        {"redact": {"paths": {"fx_rate": ["result"]}}},
        {"capture": {"detail": "calls"}},
        {"capture": {"detail": "final"}},
        {"capture": {"only": {"fx_rate": ["arguments.base"]}}},
    ],
)
def test_a_contract_holds_on_a_value_that_is_not_shown_and_does_not_show_it(policy):
    app = traced(RANGE | policy)
    with pytest.raises(ContractViolation) as raised, whichspan.run("quote"):
        fx_rate("EUR")
    assert raised.value.value == 0.0109
    assert app.one("fx_rate").attributes["whichspan.violation"] is True
    assert "0.0109" not in app.everything()


def test_the_message_quotes_no_secret():
    tool = whichspan.tool(
        lambda: {"password": "pw"}, contract=Contract(path="result.password", matches="^.{8}")
    )
    with pytest.raises(ContractViolation) as raised:
        tool()
    assert '"pw"' not in str(raised.value) + repr(raised.value)


def test_each_violation_is_counted_in_a_metric():
    script = """
        import whichspan
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader

        reader = InMemoryMetricReader()
        metrics.set_meter_provider(MeterProvider([reader]))
        contract = {"tool": "rates", "path": "result[*]", "min": 1, "on_violation": "mark"}
        whichspan.instrument({"contract": [contract]})
        with whichspan.run("quote"):
            whichspan.tool(lambda: [0, 5, 0], name="rates")()
            whichspan.milestone("priced", passed=False)
        for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics:
            print(metric.name, [(*each.attributes.values(), each.value) for each in metric.data.data_points])
    """
    write({"app.py": script})
    assert execute("python", "app.py").stdout.splitlines() == [
        "whichspan.contract.violations [('rates', 'min', False, 2)]",
        "whichspan.milestones [('priced', False, 1)]",
    ]


OTHERS = {
    "GenAI": {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "fx_rate",
        "gen_ai.tool.call.result": None,
    },
    "OpenInference": {"openinference.span.kind": "TOOL", "tool.name": "fx_rate", "output.value": None},
    "OpenLLMetry": {
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "fx_rate",
        "traceloop.entity.output": None,
    },
}


@pytest.mark.parametrize("wiring", ["by hand", "by instrument"])
@pytest.mark.parametrize("convention", OTHERS)
def test_the_processor_marks_other_instrumentations_spans(convention, wiring):
    app = App() if wiring == "by hand" else traced(RANGE)
    if wiring == "by hand":
        app.provider.add_span_processor(whichspan.ContractProcessor(RANGE))
    for result in ("91.8", "0.0109"):
        attributes = {key: value or result for key, value in OTHERS[convention].items()}
        app.tracer.start_span("fx_rate", attributes=attributes).end()
    good, bad = app.spans
    assert "whichspan.violation" not in good.attributes
    assert bad.attributes["whichspan.violation.value"] == "0.0109"
    assert bad.status.status_code is StatusCode.ERROR


@pytest.mark.parametrize("form", ["", "async "])
def test_the_apps_retry_decorator_does_not_repeat_a_blocked_effect(form):
    wait = "await " if form else ""
    script = f"""
        import asyncio, functools
        def retry(function):
            @functools.wraps(function)
            {form}def again(*args):
                for _ in range(3):
                    try:
                        return {wait}function(*args)
                    except Exception as error:
                        last = error
                print(type(last).__name__)
            return again
        @retry
        {form}def pay(amount):
            print("paid", amount)
        async def main():
            {wait}pay(5)
            {wait}pay(5)
        asyncio.run(main())
    """
    policy = """
        instrument.tools = ["app:pay"]
        effects.pay = "payment"
        contract = [{tool = "pay", type = "string"}]
    """
    write({"app.py": script, "whichspan.toml": policy})
    assert execute("whichspan", "run", "app.py").stdout == "paid 5\nContractViolation\n" * 2


def test_a_cached_step_offers_its_values_to_every_run():
    script = """
        import functools
        @functools.lru_cache(maxsize=8)
        def retrieve():
            return ["refunds"]
        def cite(id):
            print(id)
        def answer():
            cite(retrieve()[0])
        answer()
        answer()
        print(retrieve.cache_info().hits)
    """
    policy = """
        instrument = {runs = ["app:answer"], tools = ["app:*"]}
        contract = [{tool = "cite", path = "arguments.id", comes_from = "retrieve:result[*]"}]
    """
    write({"app.py": script, "whichspan.toml": policy})
    assert execute("whichspan", "run", "app.py").stdout.split() == ["refunds", "refunds", "1"]


def test_a_tool_outside_any_run_looks_back_over_the_process():
    traced()
    cite = whichspan.tool(lambda id: id, contract=Contract(path="arguments.id", comes_from="search:result"))
    whichspan.tool(lambda: ["refunds"], name="search")()
    assert cite("refunds") == "refunds"
    with pytest.raises(ContractViolation):
        cite("retention")


def test_a_check_in_the_running_script_does_not_run_the_script_again():
    script = "print('started')\ndef sane(rate): return rate > 1\ndef fx_rate(): return 91.8\nprint(fx_rate())"
    policy = 'instrument.tools = ["app:fx_rate"]\ncontract = [{tool = "fx_rate", check = "app:sane"}]'
    write({"app.py": script, "whichspan.toml": policy})
    assert execute("whichspan", "run", "app.py").stdout.split() == ["started", "91.8"]


def test_a_condition_sees_the_arguments_as_they_were_passed():
    @whichspan.tool(contract=Contract(min=1, when={"arguments.options.quote": "INR"}))
    def rate(options):
        options.pop("quote")
        return 0.0109

    with pytest.raises(ContractViolation):
        rate({"quote": "INR"})


def test_a_contract_that_can_never_apply_is_reported(caplog):
    whichspan.tool(lambda base: 1, name="rate", contract=Contract(min=1, when={"arguments.bsae": "EUR"}))
    with whichspan.run("quote", contract=Contract(min=1)):
        pass
    assert "'arguments.bsae' matches no parameter of rate" in caplog.text
    assert "set_result() was not called" in caplog.text


def test_a_violation_crosses_processes_even_if_its_value_cannot():
    with pytest.raises(ContractViolation) as raised:
        whichspan.tool(lambda: {"lock": threading.Lock()}, contract=Contract(min=1))()
    assert pickle.loads(pickle.dumps(raised.value)).value == {"lock": "[object:_thread.lock]"}


def test_two_objects_of_one_class_are_each_checked():
    app = traced({"contract": [{"tool": "ask", "path": "arguments.depth", "max": 1}]})

    class Desk:
        def ask(self, depth):
            return depth if depth > 1 else inner(depth + 1)

    outer, inner = whichspan.tool(Desk().ask), whichspan.tool(Desk().ask)
    with pytest.raises(ContractViolation):
        outer(1)
    assert len(app.spans) == 2


def test_a_block_does_not_swallow_a_run_of_the_same_name():
    traced()
    quote = whichspan.run(lambda: 0, name="quote", contract=Contract(min=1))
    with whichspan.run("quote"), pytest.raises(ContractViolation):
        quote()
