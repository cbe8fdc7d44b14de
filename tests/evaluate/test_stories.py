"""The examples and the public benchmarks, with every figure computed from traces."""

import json
import random
import shutil
from pathlib import Path

import pytest

from tests.support.cli import whichspan
from tests.support.tracing import execute
from whichspan.evaluate.gate import objections
from whichspan.evaluate.outcomes import Assessor
from whichspan.evaluate.scoreboard import Scorer, Side
from whichspan.policy import load_policy
from whichspan.runs.query import Query
from whichspan.runs.sources import open_source

EXAMPLES = Path(__file__).parents[2] / "examples"


def play(example, script):
    shutil.copytree(EXAMPLES / example, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    assert execute("python", script).returncode == 0


def rows(board, box):
    return {row["name"]: row for row in board[box]}


def test_the_support_funnel_points_at_evidence_and_remedy():
    play("support_funnel", "support.py")
    funnel = whichspan("funnel", "--json").json
    assert (funnel["runs"], [stage["reached"] for stage in funnel["milestones"]]) == (
        100,
        [95, 88, 61, 40, 37],
    )
    printed = whichspan("funnel").stdout
    assert "The biggest leak is evidence_gathered" in printed
    assert "The next is remedy_within_policy" in printed
    assert "LookupError" in whichspan("show", funnel["milestones"][2]["examples"][0]).stdout


def test_the_billing_fix_lifts_success_and_clears_its_tag():
    play("billing_release", "billing.py")
    compared = whichspan("compare", "v1", "v2", "--json", "--gate")
    success, tags = compared.json["success"][0], rows(compared.json, "tags")
    assert (compared.status, success["values"], success["verdict"]) == (0, [0.42, 0.58], "better")
    assert (tags["bad_params"]["values"], tags["bad_params"]["note"]) == ([0.16, 0], "100% at refund")
    assert (tags["policy_violation"]["verdict"], tags["policy_violation"]["note"]) == (
        "unclear",
        "100% at refund",
    )
    printed = whichspan("compare", "v1", "v2").stdout
    assert all(box in printed for box in ("Task success", "Milestones", "Tags", "Cost, tokens and latency"))
    assert whichspan("compare", "v2", "v1", "--gate").status == 1


def test_pass_k_is_as_published(data):
    board = whichspan("compare", str(data / "tau-bench/gpt-4o-airline.json"), "--json").json
    figures = [round(rows(board, "success")[f"pass^{k}"]["values"][0], 3) for k in (1, 2, 3, 4)]
    assert figures == [0.420, 0.273, 0.220, 0.200]


def tau2(data, name):
    return data / f"tau2-bench/airline_{name}.json"


@pytest.mark.parametrize(
    ("base", "candidate", "rates", "verdict", "status"),
    [
        ("claude-sonnet-4-5", "qwen2.5-7b", [36 / 50, 9 / 50], "worse", 1),
        ("gpt-4.1", "gpt-4.1-finetuned", [10 / 20, 13 / 20], "unclear", 0),
        ("gpt-4.1-finetuned", "gpt-4.1", [13 / 20, 10 / 20], "unclear", 0),
    ],
)
def test_the_gate_fails_a_real_regression_and_calls_no_small_difference(
    data, base, candidate, rates, verdict, status
):
    compared = whichspan("compare", tau2(data, base), tau2(data, candidate), "--gate", "--json")
    success = compared.json["success"][0]
    assert (success["values"], success["verdict"], compared.status) == (rates, verdict, status)
    assert any("paired on" in note for note in compared.json["notes"])


def test_prices_agree_with_what_the_benchmark_was_charged(data):
    recorded = json.loads(tau2(data, "claude-sonnet-4-5").read_bytes())["simulations"]
    sides = tau2(data, "claude-sonnet-4-5"), tau2(data, "qwen2.5-7b")
    known, unknown = rows(whichspan("compare", *sides, "--json").json, "costs")["cost"]["values"]
    assert known == pytest.approx(sum(each["agent_cost"] for each in recorded) / 50, rel=0.01)
    assert unknown is None


@pytest.mark.parametrize(("size", "paired"), [(100, True), (100, False), (15, False)])
def test_over_random_splits_of_one_version_false_alarms_stay_under_the_stated_level(data, size, paired):
    tools = ["get_user_details", "get_reservation_details", "cancel_reservation"]
    policy = load_policy({"milestone": [{"name": tool, "tool": tool} for tool in tools]})
    outcomes = Assessor(policy).outcomes(
        open_source(str(data / "tau-bench/gpt-4o-airline.json"), policy), Query()
    )
    for outcome in outcomes:
        outcome.questions = ()
        if not paired:
            del outcome.labels["task_id"]
    chance, alarms = random.Random(0), 0
    for _ in range(500):
        chance.shuffle(outcomes)
        board = Scorer(policy, [Side("a", outcomes[:size]), Side("b", outcomes[-size:])]).scoreboard()
        alarms += any(objections(board, policy.gate))
    print(f"{alarms} false alarms in 500 splits")
    assert alarms / 500 <= 1 - policy.gate.confidence
