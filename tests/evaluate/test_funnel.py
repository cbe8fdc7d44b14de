import pytest

import whichspan as product
from tests.support.cli import whichspan
from tests.support.runs import make_run, store_runs, tool
from tests.support.tracing import write


def reached(*options):
    return {
        stage["name"]: stage["reached"]
        for stage in whichspan("funnel", "--json", *options).json["milestones"]
    }


def test_milestones_set_in_code_keep_the_codes_order_and_count_only_after_those_before():
    product.instrument({})
    for outcomes in ([True, True, True], [True, False, True], [True, False, True], [False]):
        with product.run("support"):
            for name, passed in zip(("understood", "evidence", "answered"), outcomes, strict=False):
                product.milestone(name, passed=passed)
    product.flush()
    assert list(reached().items()) == [("understood", 3), ("evidence", 1), ("answered", 1)]


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ('tool = "fx_*"', 2),
        ('tool = "fx_rate"\nstatus = "any"', 4),
        ('tool = "fx_rate"\nmin = 1', 1),
        ('tool = "fx_rate"\npath = "arguments.base"\nequals = "EUR"', 1),
        ('violation = "in_*"', 1),
        ('error = "^Timeout"', 1),
        ('status = "failed"', 2),
        ('matches = "INR"', 1),
        ('label = "reward"', 1),
        ('label = "reward"\nmin = 0.5', 2),
        ("label = { reward = 0.5 }", 1),
        ('tool = "fx_rate"\nlabel = "reward"\nmax = 0.9', 1),
        ('predicate = "my_predicates:has_one_tool"', 4),
    ],
)
def test_a_rule_judges_runs_that_are_already_recorded(rule, count):
    store_runs(
        [
            make_run(tool("fx_rate", {"base": "USD"}, 83.2), result="83 INR", labels={"reward": "1"}),
            make_run(tool("fx_rate", {"base": "EUR"}, 0.0109), result="?", labels={"reward": "0.5"}),
            make_run(tool("fx_rate", {"base": "EUR"}, 0.0109, violation="in_range"), labels={"reward": "0"}),
            make_run(tool("fx_rate", {"base": "EUR"}, error="TimeoutError: slow")),
            make_run(),
        ]
    )
    predicates = "def has_one_tool(run):\n    return len(run.tools) == 1"
    write({"whichspan.toml": f'[[milestone]]\nname = "it"\n{rule}', "my_predicates.py": predicates})
    assert reached() == {"it": count}


def test_a_hidden_value_is_unknown_and_no_pass():
    store_runs([make_run(tool("fx_rate", {}, "[redacted:path]"))])
    write({"whichspan.toml": '[[milestone]]\nname = "priced"\ntool = "fx_rate"\nmin = 1'})
    (stage,) = whichspan("funnel", "--json").json["milestones"]
    assert (stage["reached"], stage["unknown"]) == (0, 1)


def test_rates_are_corrected_for_sampling_and_say_so():
    product.instrument({"sample": {"rate": 0.1, "method": "every_nth", "keep": []}})
    for number in range(1000):
        with product.run("support"):
            failed = number >= 800
            product.milestone("answered", passed=not failed)
            if failed:
                product.keep("failed")
    product.flush()
    funnel = whichspan("funnel", "--json").json
    assert (funnel["recorded"], funnel["runs"], funnel["milestones"][0]["reached"]) == (280, 1000, 800)
    assert "corrected by sampling weight" in whichspan("funnel").stdout


def test_a_conversation_passes_what_any_of_its_runs_did_and_slices_follow_a_label():
    store_runs(
        [
            make_run(milestones={"asked": True, "solved": False}, conversation="a", labels={"arm": "x"}),
            make_run(milestones={"solved": True}, conversation="a", labels={"arm": "x"}),
            make_run(milestones={"asked": True, "solved": False}, conversation="b", labels={"arm": "y"}),
        ]
    )
    assert reached() == {"asked": 2, "solved": 0}
    sliced = whichspan("funnel", "--conversations", "--by", "arm", "--json").json
    assert {arm: each["milestones"][1]["reached"] for arm, each in sliced["slices"].items()} == {
        "x": 1,
        "y": 0,
    }


def test_without_milestones_it_says_how_to_get_some():
    store_runs([make_run()])
    answer = whichspan("funnel")
    assert (answer.status, "[[milestone]]" in answer.stderr) == (1, True)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ('tool = "a"', "'name' is missing"),
        ('name = "a"\ntoll = "a"', "did you mean 'tool'"),
        ('name = "a"\njudge = "polite"', "no [[judge]] named 'polite'"),
        ('name = "a"\npredicate = "gone:check"', "cannot be imported"),
        ('name = "a"\npredicate = "math:sqrt"', "raised TypeError"),
    ],
)
def test_a_broken_rule_gets_one_message(rule, message):
    store_runs([make_run()])
    write({"whichspan.toml": f"[[milestone]]\n{rule}"})
    refused = whichspan("funnel")
    assert (refused.status, message in refused.stderr) == (2, True)
