import dataclasses
import json
import tomllib
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import whichspan
from tests.support.recorded_values import awkward_text, recorded_values
from tests.support.runs import make_run, tool
from tests.support.tracing import stored_runs, traced
from whichspan import attributes as names
from whichspan.investigate.check import Trial
from whichspan.investigate.learn import learn
from whichspan.investigate.profile import Profile
from whichspan.investigate.shape import MAX_FIELDS, MAX_PLACES
from whichspan.investigate.toml_text import to_toml
from whichspan.policy import load_policy
from whichspan.values import markers


def runs_of(results, name="tool"):
    return [make_run(tool(name, {"n": number}, result)) for number, result in enumerate(results)]


def learned_toml(runs, **options):
    return to_toml(learn(runs, **options).proposals)


def tables(results, **options):
    contracts = tomllib.loads(learned_toml(runs_of(results), **options)).get("contract", [])
    return {contract["path"]: contract for contract in contracts}


def breaks(results, candidates):
    """Which of the candidates break the contracts learned from the results."""
    trial = Trial(load_policy(tomllib.loads(learned_toml(runs_of(results)))))
    return [run.tools[0].result for run in runs_of(candidates) if list(trial.check(run))]


def test_a_range_leaves_room_but_not_for_another_magnitude():
    rates = [83.2, 105.9, 94.6] * 5
    assert breaks(rates, [60.0, 91.8, 140, 0.0109, 91800, -91.8, "91.8"]) == [0.0109, 91800, -91.8, "91.8"]


def test_each_contract_only_marks_and_has_its_evidence_in_a_comment():
    text = learned_toml(runs_of([83.2, 105.9, 94.6] * 5))
    assert text.startswith("# 15 values: numbers from 83.2 to 105.9.\n[[contract]]")
    assert 'on_violation = "mark"' in text


def test_proposes_nothing_on_thin_evidence():
    assert learn(runs_of([83.2, 90.1, 94.6])).too_few == {"tool": 3}
    assert not learn([make_run(*(tool("tool", {}, n) for n in range(50)))]).proposals
    assert tables([83.2, 90.1, 94.6], min_calls=3)


def test_failed_runs_and_calls_teach_nothing():
    bad = [
        make_run(tool("tool", {}, 0.01, violation="min")),
        make_run(tool("tool", {}, 0.01), error="Bad: x"),
    ]
    learned = learn(runs_of(range(80, 100)) + bad)
    assert learned.failed_runs == 2
    assert learned.proposals[0].table["min"] > 1


def test_numbers_that_lie_far_apart_are_pointed_out():
    assert learn(runs_of([83.2, 0.0109, 94.6] * 5)).proposals[0].is_doubtful
    assert not learn(runs_of([83.2, 94.6] * 5)).proposals[0].is_doubtful


def order(number, **changes):
    lines = [{"price": 10.5 + number, "count": 1 + number % 3}]
    return {"currency": "EUR", "lines": lines} | ({"tip": 5 + number} if number % 2 else {}) | changes


@pytest.mark.parametrize("wrap", [lambda value: value, json.dumps])
def test_learns_keys_types_and_lists_also_inside_text(wrap):
    fine = [order(40), order(41), order(41, note="a new key")]
    faulty = [
        order(1, lines=[]),
        order(1, lines="two lines"),
        order(1, lines=json.dumps(order(1)["lines"])),
        order(1, lines=[{"cost": 12.5, "count": 1}]),
        order(1, lines=[{"price": 12.5, "count": 0.5}]),
        order(1, currency=978),
        order(1, tip=-6),
        {"lines": order(1)["lines"]},
    ]
    results = [wrap(order(number)) for number in range(30)]
    assert breaks(results, map(wrap, fine + faulty)) == list(map(wrap, faulty))


def test_what_was_sometimes_null_or_empty_may_be_again():
    results = [{"eta": n or None, "hits": [{"score": 0.5}] * (n % 3)} for n in range(30)]
    assert breaks(results, [{"eta": None, "hits": []}, {"eta": -4, "hits": []}]) == [{"eta": -4, "hits": []}]


def test_an_error_sentence_is_allowed_only_where_tools_give_them():
    texts = [json.dumps(order(number)) for number in range(30)]
    assert breaks([*texts, "Error: no such order"], ["Error: closed", "all fine"]) == ["all fine"]
    assert breaks(texts, ["Error: closed"]) == ["Error: closed"]


def test_a_number_written_as_text_keeps_its_sign_and_size():
    results = [f"{200 + number}.5" for number in range(20)]
    faulty = ["-250.5", "250500.0", "0.004", "lots"]
    assert breaks(results, ["312.25", "99", *faulty]) == faulty


def test_a_record_that_comes_in_a_few_forms_must_be_one_of_them():
    forms = [[{"kind": "card", "brand": f"b{n}"}, {"kind": "gift", "amount": 50 + n}] for n in range(20)]
    assert breaks(forms, [[{"kind": "gift", "amount": 60}], [{"kind": "gift"}]]) == [[{"kind": "gift"}]]


def test_bakes_in_no_ids_and_nothing_that_was_hidden():
    email = markers.pseudonym("email", "3fa9c2d1e07b")
    results = [
        {
            "order_id": 880_000 + number,
            "cards": {"card_4421486": {"limit": 500 + number}},
            "by_person": {email: 3},
            "email": email,
            "salary": markers.mask("path"),
        }
        for number in range(20)
    ]
    text, found = learned_toml(runs_of(results)), tables(results)
    assert not [each for each in ("880", "4421486", "3fa9c2d1e07b", "redacted") if each in text]
    assert "max" not in found["result.order_id"]
    assert "result.cards[*].limit" in found
    assert not {"result.email", "result.salary"} & found.keys()


def test_an_object_whose_keys_come_and_go_is_learned_as_a_map():
    assert "result[*]" in tables([{f"city {chr(97 + number)}": 20.5 + number} for number in range(26)])


def test_arguments_are_learned_when_asked_for():
    assert "arguments.n" not in tables(range(20))
    assert tables(range(20), arguments=True)["arguments.n"]["type"] == "integer"


def test_memory_does_not_grow_with_ever_new_keys():
    def places(shape):
        return 1 + sum(map(places, filter(None, [*shape.fields.values(), shape.members])))

    def word(number):
        return "".join(chr(97 + int(digit)) for digit in str(number))

    profile = Profile()
    for n in range(3000):
        profile.add("tool", [("result", {word(n): {word(n % 97): {word(n % 89): n}}})])
    assert places(profile.shapes["tool", "result"]) <= MAX_PLACES + MAX_FIELDS


@settings(max_examples=300)
@given(
    name=awkward_text.filter(bool),
    results=st.lists(recorded_values, min_size=1, max_size=4),
    key=awkward_text,
)
def test_whatever_was_recorded_the_toml_loads_and_its_own_runs_pass(name, results, key):
    runs = runs_of(results * 3, name) + runs_of([{key: result} for result in results] * 3, "nested")
    proposals = learn(runs, min_calls=1).proposals
    text = to_toml(proposals)
    assert text.isascii()
    assert tomllib.loads(text) == ({"contract": [proposal.table for proposal in proposals]} if text else {})
    if proposals:
        trial = Trial(load_policy(tomllib.loads(text)))
        assert [v.message for run in runs for v in trial.check(run) if not v.unknown] == []
        assert not trial.unused()


@dataclasses.dataclass
class Invoice:
    number: int
    total: Decimal
    lines: tuple
    email: str


def invoice(n, **changes):
    made = Invoice(n, Decimal(100 + n), ({"net": Decimal("9.50") + n},), f"user{n}@example.com")
    return dataclasses.replace(made, **changes)


@pytest.mark.parametrize(
    ("good", "faulty"),
    [
        (invoice, [invoice(1, total=Decimal("0.01")), invoice(1, lines=()), invoice(1, lines="none")]),
        (lambda n: json.dumps(order(n)) if n % 7 else "Error: busy", ["{}", json.dumps(order(1, lines=[]))]),
        (lambda n: f"{100 + n}.5", ["-100.5", 100.5]),
        (lambda n: 80.5 + n, [float("nan"), None, True, "80.5"]),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_learned_contracts_judge_live_calls_as_check_judges_their_recordings(good, faulty, streamed):
    given = []

    @whichspan.tool(name="fetch")
    def returning():
        return given[-1]

    @whichspan.tool(name="fetch")
    def yielding():
        yield given[-1]

    def play(results):
        for result in results:
            given.append(result)
            list(yielding()) if streamed else returning()

    whichspan.instrument({}, announce=False)
    play(map(good, range(20)))
    policy = tomllib.loads(learned_toml(stored_runs()))
    trials = [good(21), good(22), *faulty]
    play(trials)
    trial = Trial(load_policy(policy))
    recorded = [any(not verdict.unknown for verdict in trial.check(run)) for run in stored_runs()[20:]]
    whichspan.uninstrument()

    app = traced(policy)
    play(trials)
    live = [names.VIOLATION in span.attributes for span in app.spans]
    assert live == recorded == [False, False] + [True] * len(faulty)


def test_the_words_of_a_call_that_was_marked_as_failed_are_allowed_too():
    runs = runs_of(json.dumps(order(number)) for number in range(20))
    runs.append(make_run(tool("tool", {}, "Error: no such order", error="ToolError: failed")))
    trial = Trial(load_policy(tomllib.loads(learned_toml(runs))))
    assert not list(trial.check(runs[-1]))


def test_a_balance_may_be_zero_but_not_the_inverse_of_one():
    assert breaks([0.0, 40.5, 75.25, 120.0] * 5, [0, 0.0, 12.5, 1 / 75.25]) == [1 / 75.25]
