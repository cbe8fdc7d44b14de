import json

import pytest

from tests.support.runs import (
    answers,
    asks,
    assistant,
    make_run,
    make_trace,
    model,
    step,
    store_runs,
    tool,
    user,
    write_runs,
)
from whichspan.errors import InputError
from whichspan.investigate import find_targets as targets
from whichspan.investigate.find import find
from whichspan.policy import load_policy
from whichspan.runs.sources import open_source


@pytest.fixture(params=["store", "file"])
def search(request, tmp_path):
    """Gives (name, path, role) for each hit."""

    def search(target, *runs, **options):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        where = store_runs(runs, folder) if request.param == "store" else write_runs(folder, runs)
        search.findings = find(open_source(str(where), load_policy()), target, **options)
        return [(hit.name, hit.path, hit.role) for hit in search.findings.hits]

    return search


def returning(value):
    return make_run(tool("t", {}, value))


def test_the_tool_is_the_origin_and_the_rest_only_carry_it(search):
    run = make_run(
        step("price", {}, {"rate": 0.0109}, tool("fx_rate", {"base": "EUR"}, 0.0109)),
        tool("compute_total", {"rate": 0.0109}, {"total": 1.09, "rate": 0.0109}),
        result="1.09 INR, at 0.0109.",
    )
    assert search("0.0109", run) == [
        ("fx_rate", "result", "origin"),
        ("quote", "result", "carried"),
        ("price", "result.rate", "carried"),
        ("compute_total", "arguments.rate", "carried"),
        ("compute_total", "result.rate", "carried"),
    ]


def test_a_step_that_makes_a_value_and_hands_it_to_a_child_is_its_origin(search):
    run = make_run(step("price", {}, 0.0109, tool("log", {"rate": 0.0109}, None)))
    assert search("0.0109", run)[0] == ("price", "result", "origin")


def test_an_error_message_can_be_the_origin(search):
    run = make_run(tool("book", {}, error="Declined: code E-4471"), error="Declined: code E-4471")
    assert search("E-4471", run) == [("book", "error", "origin"), ("quote", "error", "carried")]


def test_a_blocked_value_is_found_once(search):
    blocked = tool("fx_rate", {}, 0.0109, violation={"blocked": True}, error="ContractViolation: got 0.0109")
    assert search("0.0109", make_run(blocked)) == [("fx_rate", "result", "origin")]


def test_an_origin_whose_input_is_unknown_is_not_certain(search):
    search("0.0109", make_run(tool("a", result=0.0109), tool("b", {}, 0.0109)))
    assert [hit.certain for hit in search.findings.hits] == [False, True]


@pytest.mark.parametrize(
    ("wanted", "value", "path"),
    [
        ("1.09e-2", 0.0109, "result"),
        ("0.0109", {"quotes": [{"rate": "0.01090"}]}, "result.quotes[0].rate"),
        ("0.0109", json.dumps({"body": json.dumps([0.0109])}), "result.body[0]"),
        ("0.0109", "the rate:\n1.09E-2.", "result"),
        ("0.0109", "EUR0.0109", "result"),
        ("1250", "Total: ₹1,250.00", "result"),
        ("1,250", 1250.0, "result"),
        ("250", "took 250ms", "result"),
        ("-3", "from -3 to 4", "result"),
        ("4", "days 3-4", "result"),
        ("0", {"count": 0}, "result.count"),
        ("12345678901234567891", 12345678901234567891, "result"),
        ("007", "agent 007", "result"),
        ("Zürich", ["to Zürich."], "result[0]"),
        ("Zürich", "Zu\u0308rich", "result"),
        ("東京", "明日は東京へ", "result"),
        ('say "hi"', 'I say "hi"', "result"),
        ("card_17", {"card_17": {"amount": 5}}, "result.card_17"),
        ("true", {"ok": True}, "result.ok"),
        ("NaN", "NaN", "result"),
    ],
)
def test_a_value_is_found_however_it_is_held(search, wanted, value, path):
    assert search(wanted, returning(value)) == [("t", path, "origin")]


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        ("0.0109", [10.0109, 0.01091, -0.0109, "10.0109", "0.01091", "-0.0109", "1.0.0109", "0.0109e3"]),
        ("109", ["HAT109", "1.109.2", "0.109", "109.5", "1,109", "109,000", "ab109cd3", "0109"]),
        ("20", ["2024-05-20", "at 10:20", "[cut:20 more items]"]),
        ("1", [True]),
        ("12345678901234567891", 12345678901234567890),
        ("EUR", ["EUROPE", "eur"]),
        ("rate", {"rate": 5}),
    ],
)
def test_a_lookalike_is_no_match(search, wanted, value):
    assert search(wanted, returning(value)) == []


@pytest.mark.parametrize(
    ("target", "found"),
    [
        (targets.between("0", "1"), [0, 1]),
        (targets.between("91.8", None), [2, 3]),
        (targets.near("0.011", "1%"), [0]),
        (targets.near("90", "2"), [2]),
        (targets.containing("me-00"), [4]),
        (targets.containing("109"), [0]),
        (targets.matching(r"^ACME-\d{4}$"), [4]),
        (targets.matching(r"(?i)acme|inr"), [3, 4]),
    ],
)
def test_ranges_tolerances_substrings_and_patterns(search, target, found):
    run = returning([0.0109, 1, 91.8, "4,500 INR", "ACME-0042"])
    assert [path for _, path, _ in search(target, run)] == [f"result[{index}]" for index in found]


def test_in_a_range_each_number_has_its_own_origin(search):
    run = make_run(tool("halve", {"n": 0.5}, [0.5, 0.25]))
    assert search(targets.between("0", "1"), run)[0] == ("halve", "result[1]", "origin")


@pytest.mark.parametrize(
    "make",
    [
        lambda: targets.exactly(" "),
        lambda: targets.between("2", "1"),
        lambda: targets.between("low", None),
        lambda: targets.near("EUR", "1"),
        lambda: targets.matching("("),
        lambda: targets.matching("a*"),
    ],
)
def test_a_senseless_target_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_a_limit_keeps_the_newest_and_says_whether_there_are_more(search):
    runs = [returning(7), returning(7), returning(7)]
    search("7", *runs, limit=2)
    assert [hit.trace_id for hit in search.findings.hits] == [runs[2].trace_id, runs[1].trace_id]
    assert not search.findings.complete
    search("7", *runs, limit=3)
    assert search.findings.complete


@pytest.mark.parametrize(
    ("gap", "run"),
    [
        ("masked", returning("[redacted:path]")),
        ("pseudonyms", returning("[email#0123456789ab]")),
        ("cut", returning(["a", "[cut:9 more items]"])),
        ("sampled", make_run(weight=10.0)),
        ("partial", make_run(attributes={"whichspan.capture": "final"})),
    ],
)
def test_it_knows_what_it_could_not_see(search, gap, run):
    search("0.0109", run, returning(1))
    coverage = search.findings.coverage
    assert [
        each for each in ("masked", "pseudonyms", "cut", "sampled", "partial") if getattr(coverage, each)
    ] == [gap]
    assert coverage.runs == 2


class TestHandWrittenLoops:
    exchange = (user("quote"), asks("fx_rate", {"base": "EUR"}), answers('{"rate": 0.0109}'))
    later = (*exchange, assistant("It is 0.0109"), user("thanks"))

    def origins(self, hits):
        return [(name, path) for name, path, role in hits if role == "origin"]

    def test_the_tool_is_named_and_the_model_only_carries(self, search):
        run = make_run(model(self.exchange, self.later[3:4]), model(self.later, []))
        assert self.origins(search("0.0109", run)) == [("fx_rate", "result.rate")]
        origin = search.findings.hits[0]
        assert (origin.inferred, origin.span_id) == (True, run.model_calls[0].span_id)

    def test_requests_that_are_traces_of_their_own_give_one_origin(self, search):
        runs = [make_trace(model(messages, [])) for messages in (self.exchange, self.later, self.later)]
        assert self.origins(search("0.0109", *runs)) == [("fx_rate", "result.rate")]
        assert search.findings.hits[0].trace_id == runs[0].trace_id

    def test_a_history_names_the_tool_if_its_own_run_was_not_kept(self, search):
        runs = [make_run(model(self.later, [])), make_run(model(self.later, []))]
        assert self.origins(search("0.0109", *runs)) == [("fx_rate", "result.rate")]

    def test_a_traced_tool_is_not_doubled_by_other_traces(self, search):
        traced = make_trace(tool("fx_rate", {"base": "EUR"}, {"rate": 0.0109}))
        search("0.0109", traced, make_trace(model(self.exchange, [])), make_run(model(self.later, [])))
        assert [hit.span_id for hit in search.findings.origins] == [traced.root.span_id]

    def test_the_same_call_in_two_conversations_is_two_origins(self, search):
        runs = [make_run(model(self.exchange, [])), make_run(model(self.exchange, []))]
        assert len(self.origins(search("0.0109", *runs))) == 2

    def test_a_message_keeps_its_number_when_the_history_before_it_was_cut(self, search):
        marker = {**user("[cut:10 messages]"), "role": "system"}
        run = make_run(model([user("hi"), marker, user("It is 121")], []))
        assert search("121", run) == [("chat gpt-4o", "arguments.messages[11].parts[0].content", "carried")]
