import copy
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.recorded_values import recorded_values
from tests.support.runs import answers, asks, assistant, make_run, model, step, store_runs, tool, user
from whichspan.investigate import baseline as baselines
from whichspan.investigate.baseline import Baseline, gather
from whichspan.investigate.diff import align
from whichspan.investigate.why import explain
from whichspan.policy import load_policy
from whichspan.runs.source import MemorySource
from whichspan.runs.sources import open_source
from whichspan.values import markers
from whichspan.values.paths import MISSING


def basket(number):
    chance = random.Random(number)
    prices = sorted(round(chance.uniform(20, 90), 2) for _ in range(chance.randint(3, 5)))
    return {
        "customer": f"C-{1000 + number}",
        "placed": f"2026-03-{1 + number % 28:02}",
        "items": [{"sku": f"S{number}{n}X", "price": p, "count": 1 + n} for n, p in enumerate(prices)],
        "vouchers": {f"v_{100 + number}{n}": {"worth": 5 + n} for n in range(2)},
    }


def shop_run(number, spoil=lambda order: None, wrap=lambda order: order):
    order = basket(number)
    spoil(order)
    return make_run(
        tool("greet", {"name": f"n{number}"}, "hello"),
        tool("get_order", {"order_id": f"O-{number}77"}, wrap(order)),
        step("describe", {"order": order}, "An order."),
        arguments={"question": f"What is in O-{number}77, n{number}?"},
        result="An order.",
    )


def good(make=shop_run, count=30):
    return Baseline([make(number) for number in range(count)], trusted=True)


def first(explanation):
    suspect = explanation.suspects[0]
    return suspect.step.name, suspect.path, suspect.kind


def names(suspects):
    return [suspect.step.name for suspect in suspects]


def price(change):
    return lambda order: order["items"][0].update(price=change(order["items"][0]["price"]))


@pytest.mark.parametrize(
    ("spoil", "path", "kind"),
    [
        (price(lambda p: 1 / p), "result.items[0].price", "magnitude"),
        (price(lambda p: p * 1000), "result.items[0].price", "magnitude"),
        (price(lambda p: -p), "result.items[0].price", "negative"),
        (price(lambda p: 0), "result.items[0].price", "zero"),
        (price(str), "result.items[0].price", "type"),
        (price(lambda p: "NaN"), "result.items[0].price", "type"),
        (price(lambda p: None), "result.items[0].price", "null"),
        (lambda order: order["items"][0].update(count=1.5), "result.items[0].count", "fraction"),
        (lambda order: order.update(items="three things"), "result.items", "type"),
        (lambda order: order.update(items=[]), "result.items", "empty"),
        (lambda order: order["items"].reverse(), "result.items", "order"),
        (lambda order: order.pop("customer"), "result", "missing key"),
        (lambda order: order.update(client=order.pop("customer")), "result", "renamed key"),
        (
            lambda order: order["vouchers"].update(v_9999={"value": 5}),
            "result.vouchers.v_9999",
            "renamed key",
        ),
    ],
)
def test_names_the_step_that_spoiled_a_value_and_not_the_one_that_received_it(spoil, path, kind):
    explanation = explain(shop_run(50, spoil), good())
    assert first(explanation) == ("get_order", path, kind)
    assert "describe" not in names(explanation.suspects)


def test_nothing_stands_out_in_healthy_runs():
    baseline = good()
    assert [explain(shop_run(number), baseline).suspects for number in range(50, 80)] == [[]] * 30


def test_a_date_written_another_way_stands_out_given_enough_evidence():
    run = shop_run(500, lambda order: order.update(placed="03/14/2026"))
    assert first(explain(run, good(count=80))) == ("get_order", "result.placed", "format")


def test_looks_inside_text_that_holds_json():
    baseline = good(lambda number: shop_run(number, wrap=json.dumps))
    run = shop_run(50, price(lambda p: p * 1000), wrap=json.dumps)
    assert first(explain(run, baseline)) == ("get_order", "result.items[0].price", "magnitude")


def one_call(result, arguments=None, **more):
    return make_run(tool("rate", {"n": random.random()} if arguments is None else arguments, result, **more))


@pytest.mark.parametrize("written", ["{}", "The rate is {} today."])
def test_compares_numbers_that_are_written_as_text(written):
    baseline = good(lambda number: one_call(written.format(80.5 + number), {}))
    assert first(explain(one_call(written.format(0.0109), {}), baseline)) == ("rate", "result", "magnitude")
    assert not explain(one_call(written.format(91.25), {}), baseline).suspects


def test_the_evidence_for_a_range_does_not_leave_out_the_zeros():
    baseline = good(lambda number: one_call([0, 0.05, 0.15][number % 3], {}), 60)
    assert "between 0.05 and 0.15 or is 0" in explain(one_call(150, {}), baseline).suspects[0].reason


def test_an_error_sentence_stands_out_only_where_it_is_unusual():
    failed = one_call("Error: no such currency", {})
    assert not explain(failed, good(lambda n: one_call("Error: down" if n % 5 == 0 else 80 + n, {}))).suspects
    assert first(explain(failed, good(lambda n: one_call(80 + n, {}), 80))) == ("rate", "result", "error")


def test_a_fault_that_a_minority_shares_is_found_unless_those_runs_are_vouched_for():
    runs = [one_call(0.0109 if n % 3 == 0 else 80 + n, {}) for n in range(20)]
    explanation = explain(runs[3], Baseline(runs[:3] + runs[4:]))
    assert "in 13 other calls it lies between 81 and 99 (6 more may share" in explanation.suspects[0].reason
    assert not explain(runs[4], Baseline(runs[:4] + runs[5:])).suspects
    assert not explain(runs[3], Baseline(runs[:3] + runs[4:], trusted=True)).suspects


def test_a_fault_that_every_run_since_a_release_shares_is_found():
    def drop(order):
        del order["customer"]

    runs = [shop_run(n) for n in range(15)] + [shop_run(n, drop) for n in range(15, 50)]
    assert first(explain(runs[-1], Baseline(runs[:-1]))) == ("get_order", "result", "missing key")


def test_a_key_that_has_always_come_and_gone_is_no_fault():
    runs = [shop_run(n, lambda order, n=n: n % 4 or order.pop("customer")) for n in range(41)]
    assert not explain(runs[-1], Baseline(runs[:-1])).suspects


def test_swapped_arguments_stand_out():
    def call(base, quote):
        return one_call(90, {"base": base, "quote": quote})

    baseline = good(lambda number: call(("USD", "EUR")[number % 2], "INR"))
    assert first(explain(call("INR", "EUR"), baseline)) == ("rate", "arguments", "swapped")


def test_a_new_answer_to_the_same_question_stands_out_only_for_a_step_that_never_varied():
    run = one_call("late", {"flight": "A1"})
    steady = explain(run, good(lambda _: one_call("on time", {"flight": "A1"})))
    assert 'given the same arguments, 30 other calls gave "on time"' in steady.suspects[0].reason
    assert not explain(run, good(lambda n: one_call(f"status {'abcdef'[n % 6]}", {"flight": "A1"}))).suspects


def test_a_rarely_used_tool_is_compared_with_others_that_return_the_same_record():
    order = basket(50)
    order["items"][0]["price"] *= 1000
    explanation = explain(make_run(tool("cancel_order", {}, order)), good())
    assert first(explanation) == ("cancel_order", "result.items[0].price", "magnitude")


def agent_run(number, invented=None, **lookup):
    card = f"card_{7000 + number}"
    history = [user(f"Refund me, I am user_{number}00."), asks("lookup", {"user": f"user_{number}00"})]
    refund = asks("refund", {"card": invented or card})
    return make_run(
        model(history[:1], history[1:]),
        tool("lookup", {"user": f"user_{number}00"}, lookup.get("result", {"card": card})),
        model([*history, answers({"card": card})], [refund]),
        tool("refund", {"card": invented or card}, "done"),
    )


def test_an_argument_that_came_from_nowhere_is_put_down_to_the_model_that_wrote_it():
    explanation = explain(agent_run(50, invented="card_1234"), good(agent_run))
    assert first(explanation) == ("refund", "arguments.card", "from nowhere")
    assert "chat gpt-4o wrote it" in explanation.suspects[0].reason
    assert not explain(agent_run(50), good(agent_run)).suspects


def test_an_argument_is_not_said_to_come_from_nowhere_when_an_earlier_result_was_hidden():
    explanation = explain(agent_run(50, result=markers.mask("path")), good(agent_run))
    assert not explanation.suspects
    assert "lookup" in explanation.limits[0]


def test_follows_a_value_through_rounding_and_a_models_text():
    def run(rate):
        said = f"The rate is about {round(rate, 3)}."
        return make_run(
            tool("fx_rate", {}, rate),
            model([user("Convert it")], [assistant(said), asks("convert", {"rate": round(rate, 3)})]),
            tool("convert", {"rate": round(rate, 3)}, round(rate * 1500, 2)),
            result=f"That is {rate * 1500:,.2f}.",
        )

    explanation = explain(run(0.01093), good(lambda number: run(80.12345 + number)))
    assert names(explanation.suspects) == ["fx_rate"]
    assert names(explanation.chain) == ["quote", "convert", "fx_rate"]
    assert explanation.chain[1].link.rounded
    assert explanation.chain[1].link.through.kind == "model"


def test_follows_a_pseudonym():
    who = markers.pseudonym("email", "3fa9c2d1e07b")
    run = make_run(tool("lookup", {}, {"email": who}), tool("send", {"to": f"Dear {who}"}, "sent 4711"))
    explanation = explain(run, Baseline([]), "4711")
    assert names(explanation.suspects) == ["send", "lookup"]


def test_a_given_value_leads_to_its_origin_and_what_that_was_made_from():
    run = make_run(
        tool("weather", {"city": "Pune"}, "hot"),
        tool("fx_rate", {"base": "EUR"}, 0.0109),
        tool("total", {"rate": 0.0109}, 13.0812),
        result="Your total is 13.08 INR.",
    )
    explanation = explain(run, Baseline([]), "13.08")
    assert names(explanation.suspects) == ["total", "fx_rate"]
    assert "no other runs" in explanation.limits[0]
    assert explain(run, Baseline([]), "77.7").value_is_absent


def test_a_given_value_puts_its_own_cause_before_a_stronger_but_unrelated_one():
    def run(stock, rate):
        return make_run(
            tool("stock", {"sku": "A"}, stock),
            tool("rate", {"of": "B"}, rate),
            tool("use", {"r": rate}, "ok"),
        )

    baseline = good(lambda number: run(50 + number, 80.5 + number))
    assert names(explain(run("many", -90.5), baseline).suspects) == ["stock", "rate"]
    assert names(explain(run("many", -90.5), baseline, "-90.5").suspects) == ["rate", "stock"]


def test_an_odd_input_is_put_down_to_the_run_that_was_given_it():
    def run(amount):
        return make_run(tool("double", {"n": amount}, amount * 2), arguments={"amount": amount}, result="ok")

    explanation = explain(run(9_000_000), good(lambda number: run(100 + number)))
    assert [(s.step.name, s.path) for s in explanation.suspects] == [("quote", "arguments.amount")]


def test_an_exception_is_put_down_to_the_innermost_step_that_raised_it():
    failure = {"error": "KeyError: 'EUR'"}
    run = make_run(step("price", {}, MISSING, tool("rate", {}, **failure), **failure), **failure)
    explanation = explain(run, Baseline([]))
    assert [suspect.reason for suspect in explanation.suspects] == ["rate raised KeyError: 'EUR'"]


def test_a_broken_contract_on_arguments_is_put_down_to_the_step_that_supplied_the_value():
    broken = {"rule": "min", "path": "arguments.rate", "value": 0.0109}
    run = make_run(tool("fx_rate", {}, 0.0109), tool("total", {"rate": 0.0109}, 13.08, violation=broken))
    assert names(explain(run, Baseline([])).suspects) == ["fx_rate", "total"]


def test_markers_are_never_taken_for_faults():
    def hide(order):
        order["items"][0]["price"] = markers.mask("path")
        order["items"][1:] = [markers.cut("3 more items")]
        del order["vouchers"]
        order[markers.cut("1 more keys")] = None

    explanation = explain(shop_run(50, hide), good())
    assert not explanation.suspects
    assert "hidden, cut or not recorded" in explanation.limits[0]


def test_the_answer_does_not_depend_on_the_order_of_the_other_runs():
    runs, spoiled = [shop_run(number) for number in range(30)], shop_run(50, price(lambda p: p * 1000))
    shuffled = copy.copy(runs)
    random.Random(1).shuffle(shuffled)
    assert explain(spoiled, Baseline(runs)).suspects == explain(spoiled, Baseline(shuffled)).suspects


def test_the_baseline_is_bounded_but_reaches_a_rare_tool_and_leaves_out_broken_runs(monkeypatch):
    monkeypatch.setattr(baselines, "MAX_RUNS", 50)
    rare = [make_run(tool("rare", {}, number), name="other") for number in range(3)]
    broken = make_run(tool("rare", {}, 1, violation="min"))
    common = [make_run(tool("common", {}, number)) for number in range(300)]
    run = make_run(tool("common", {}, 1), tool("rare", {}, 1))
    baseline = gather(MemorySource([*rare, broken, *common, run]), run)
    assert baseline.is_sample
    assert len(baseline.runs) <= 50
    assert set(rare) <= set(baseline.runs)
    assert not {run, broken} & set(baseline.runs)


def test_the_baseline_reaches_back_past_a_flood_of_runs_that_share_the_fault():
    def at(hour, number, rate):
        return make_run(tool("rate", {}, rate), start_ns=(1000 + hour) * 3600 * 10**9 + number * 10**8)

    runs = [at(0, n, 80 + n) for n in range(30)] + [at(30, n, 0.0109) for n in range(1000)]
    assert first(explain(runs[-1], gather(MemorySource(runs), runs[-1]))) == ("rate", "result", "magnitude")


def test_a_search_of_the_store_for_a_rare_tool_gives_up_in_time(monkeypatch):
    monkeypatch.setattr(baselines, "_MAX_PASSED_OVER", 20)
    far, near = (make_run(tool("rare", {}, 1), name="other") for _ in range(2))
    mentions = [make_run(tool("list_tools", {}, ["rare"]), name="other") for _ in range(30)]
    run = make_run(tool("rare", {}, 1))
    store_runs([far, near, *mentions, run])
    assert not gather(open_source(None, load_policy()), run).runs
    monkeypatch.setattr(baselines, "_MAX_PASSED_OVER", 200)
    assert len(gather(open_source(None, load_policy()), run).runs) == 2


@settings(max_examples=150)
@given(st.lists(st.tuples(recorded_values, recorded_values), min_size=2, max_size=4), st.booleans())
def test_any_values_get_an_answer_that_names_steps_of_the_run(pairs, trusted):
    *others, run = (
        make_run(tool("a", {"x": x}, y), step("b", y, x), model([user(str(x))], [asks("a", y)]), result=y)
        for x, y in pairs
    )
    for value in (None, "12"):
        explanation = explain(run, Baseline(others * 20, trusted=trusted), value)
        assert {each.step for each in (*explanation.suspects, *explanation.chain)} <= set(run.steps)
    assert align(run, run).first is None
    assert len(align(others[0], run).pairs) >= len(run.steps)
