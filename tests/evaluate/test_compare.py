import json
import math
import random
import time

import pytest
from scipy import stats

from tests.support.cli import whichspan
from tests.support.providers import Provider, Verbatim
from tests.support.runs import assistant, make_run, model, store_runs, tool, user
from tests.support.tracing import write
from whichspan.evaluate.gate import objections
from whichspan.evaluate.outcomes import Outcome
from whichspan.evaluate.scoreboard import Scorer, Side
from whichspan.evaluate.statistics import Observation, difference
from whichspan.policy import load_policy


def release(version, passed, failed, *calls, **options):
    outcomes = [True] * passed + [False] * failed
    return [
        make_run(*calls, labels={"version": version}, milestones={"done": ok}, **options) for ok in outcomes
    ]


def row(name, *words):
    board = whichspan("compare", *words, "--json").json
    return next(each for box in ("success", "tags", "costs") for each in board[box] if each["name"] == name)


def observed(values, paired):
    return [Observation(value, 1, task if paired else object()) for task, value in enumerate(values)]


@pytest.mark.parametrize("paired", [True, False])
def test_intervals_for_amounts_agree_with_scipy(paired):
    chance = random.Random(0)
    base, candidate = ([chance.gauss(mean, 1) for _ in range(12)] for mean in (5, 6))
    ours = difference(observed(base, paired), observed(candidate, paired), is_rate=False).interval(0.95)
    theirs = (stats.ttest_rel if paired else stats.ttest_ind)(candidate, base).confidence_interval()
    # Unpaired, ours takes the smaller side's degrees of freedom, and is a little wider.
    assert ours == pytest.approx(theirs, abs=0.002 if paired else 0.08)


@pytest.mark.parametrize("weight", [1, 10])
def test_intervals_for_rates_cover_the_truth_also_in_a_sampled_store(weight):
    chance, covered = random.Random(1), 0

    def side(rate):
        runs = (chance.random() < rate for _ in range(60 * weight))
        return [
            Observation(ok, weight if ok else 1, object())
            for ok in runs
            if not ok or chance.random() < 1 / weight
        ]

    for _ in range(400):
        low, high = difference(side(0.8), side(0.7), is_rate=True).interval(0.95)
        covered += low <= -0.1 <= high
    assert covered / 400 >= 0.93


def test_an_unknown_price_or_usage_is_unknown_not_zero():
    def call(name, tokens):
        return model([user("hi")], [assistant("hello")], name, tokens)

    store_runs(
        release("priced", 3, 0, call("gpt-4o", (1000, 100)))
        + release("home-made", 3, 0, call("gpt-4o", (1000, 100)), call("our-own-model", (10, 10)))
        + release("streamed", 3, 0, call("gpt-4o", (1000, 100)), call("gpt-4o", None))
    )
    priced, unknown = row("cost", "priced", "home-made")["values"]
    assert (math.isclose(priced, 0.0035), unknown) == (True, None)
    assert row("tokens", "home-made", "streamed")["values"] == [1120, None]


def test_conversations_have_rates_of_asking_again_and_of_giving_up():
    def talk(conversation, *questions, solved):
        return [
            make_run(
                arguments={"question": question},
                conversation=conversation,
                labels={"arm": conversation[0]},
                milestones={"solved": solved and question == questions[-1]},
            )
            for question in questions
        ]

    store_runs(
        talk("a1", "Where is my invoice?", "where is my INVOICE please", solved=False)
        + talk("a2", "Where is my invoice?", "How do I change my plan?", solved=True)
        + talk("b1", "Where is my invoice?", "Thanks", solved=True)
    )
    assert (
        row("asked again", "arm=a", "arm=b")["values"]
        == row("abandoned", "a", "b", "--by", "arm")["values"]
        == [0.5, 0]
    )


@pytest.mark.parametrize(
    ("threshold", "objection"),
    [
        ("", None),
        ("min_success = 0.7", None),
        ("min_success = 0.75", "below min_success"),
        ("max_success_drop = 0.05", "more than max_success_drop"),
        ("min_milestones = { done = 0.9 }", "done is reached by 70.0%"),
        ("max_tokens_increase = 1.0", None),
        ("max_tokens_increase = 0.5", "tokens rose from 110 to 220"),
        ("max_cost_increase = 5", "cost is unknown"),
    ],
)
def test_the_gate_holds_the_policys_thresholds(threshold, objection):
    store_runs(
        release("v1", 8, 2, model([user("hi")], [], "our-own-model", (100, 10)))
        + release("v2", 7, 3, model([user("hi")], [], "our-own-model", (200, 20)))
    )
    write({"whichspan.toml": f"[gate]\n{threshold}"})
    gated = whichspan("compare", "v1", "v2", "--gate")
    assert (gated.status, (objection or "Gate passed") in gated.stdout) == (int(bool(objection)), True)
    assert whichspan("compare", "v1", "v2").status == 0


def test_a_milestone_that_collapses_fails_the_gate_even_if_success_holds():
    def runs(version, checked):
        return [
            make_run(labels={"version": version, "success": "true"}, milestones={"checked": checked})
            for _ in range(20)
        ]

    store_runs(runs("v1", True) + runs("v2", False))
    assert "checked fell from 100.0% to 0.0%" in whichspan("compare", "v1", "v2", "--gate").stdout


def test_a_version_without_runs_never_passes_the_gate():
    store_runs(release("v1", 5, 0))
    refused = whichspan("compare", "v1", "v2", "--gate")
    assert (refused.status, "no runs with label version=v2" in refused.stderr) == (1, True)


def test_markdown_keeps_a_recorded_name_as_text():
    name = "a|b <img src=x> [x](http://example.com) @team\n# big"
    store_runs([make_run(labels={"version": version}, milestones={name: True}) for version in ("v1", "v2")])
    text = whichspan("compare", "v1", "v2", "--markdown", "--gate").stdout
    (line,) = (line for line in text.splitlines() if "img" in line)
    assert "**Gate passed**" in text
    assert line.replace("\\|", "").count("|") == 7
    assert not any(live in line for live in (" <img", " [x]", "@team", "http://"))


@pytest.mark.parametrize(("passed_now", "calls"), [(19, 0), (4, 1)])
def test_a_webhook_is_called_when_a_milestone_shifts_between_windows(passed_now, calls):
    def ago(minutes):
        return time.time_ns() - minutes * 60 * 10**9

    store_runs(
        release("v", 0, 30, start_ns=ago(300))
        + release("v", 18, 2, start_ns=ago(90))
        + release("v", passed_now, 20 - passed_now, start_ns=ago(10))
    )
    with Provider(Verbatim(200, "text/plain", b"ok")) as hook:
        assert whichspan("compare", "--window", "1h", "--webhook", f"{hook.url}/hook").status == 0
    assert len(hook.requests) == calls
    assert all("done: 90.0% → 20.0%" in request.json["text"] for request in hook.requests)


def test_a_webhook_that_refuses_is_an_error_that_does_not_show_its_address():
    store_runs(release("v1", 20, 0) + release("v2", 0, 20))
    with Provider(Verbatim(403, "text/plain", b"no")) as hook:
        refused = whichspan("compare", "v1", "v2", "--webhook", f"{hook.url}/tr0ub4dor")
    assert (refused.status, "403" in refused.stderr, "tr0ub4dor" in refused.text) == (2, True, False)


def transcripts(name, *labels):
    lines = (json.dumps({"messages": [{"role": "user", "content": "hi"}], **each}) for each in labels)
    write({name: "\n".join(lines)})
    return name


def test_a_grade_that_is_not_a_yes_is_no_success():
    grades = [1, "1.0", "True", "passed", 0.5, math.nan, "n/a", "timeout", "error", None]
    file = transcripts("runs.jsonl", *({"reward": grade} for grade in grades))
    assert row("success", file)["values"] == [0.4]
    assert "2 of runs.jsonl do not say whether they succeeded" in whichspan("compare", file).stdout


@pytest.mark.parametrize("candidate", [{}, {"reward": 1}])
def test_the_gate_does_not_pass_runs_that_never_say_how_they_went(candidate):
    sides = transcripts("a.jsonl", *[{}] * 30), transcripts("b.jsonl", *[candidate] * 30)
    success, gated = row("success", *sides), whichspan("compare", *sides, "--gate")
    assert (success["values"][0], success["verdict"]) == (None, None)
    assert (gated.status, "success is unknown" in gated.stdout) == (1, True)


def test_a_saved_tag_gives_way_to_its_rule_as_it_is_now():
    store_runs(release("v1", 1, 0, tool("pay", error="OSError: down")) + release("v1", 0, 1, error="Bad: x"))
    write({"whichspan.toml": '[[tag]]\nname = "broken"\nstatus = "error"'})
    assert whichspan("tag", "rules", "--json").json[0]["tagged"] == 2
    write({"whichspan.toml": '[[tag]]\nname = "broken"\nerror = "OSError"'})
    assert row("broken", "v1")["values"] == [0.5]


@pytest.mark.parametrize("command", [["funnel"], ["compare", "v1"]])
def test_sampled_conversations_come_with_a_warning(command):
    store_runs(release("v1", 1, 1, conversation="c-1", weight=10))
    assert "can be far off" in whichspan(*command, "--conversations").text


def trials(version, rates, count, chance):
    """What ``compare`` makes of ``count`` runs of each task, without the cost of recording them."""
    runs = [(task, chance.random() < rate) for task, rate in enumerate(rates) for _ in range(count)]
    return Side(
        version,
        [
            Outcome(str(n), n, 1.0, {"task": str(task)}, None, {"done": ok}, False)
            for n, (task, ok) in enumerate(runs)
        ],
    )


def is_stopped(base, candidate, count, chance):
    policy = load_policy({})
    sides = [trials("v1", base, count, chance), trials("v2", candidate, count, chance)]
    return any(objections(Scorer(policy, sides).scoreboard(), policy.gate))


@pytest.mark.parametrize(
    ("base", "candidate"), [([0.9], [0.1]), ([0.9, 0.9], [0.9, 0.1]), ([0.9] * 10, [0.75] * 10)]
)
def test_many_runs_of_a_few_tasks_are_enough_to_stop_a_collapse(base, candidate):
    assert is_stopped(base, candidate, 100, random.Random(0))


@pytest.mark.parametrize(("tasks", "count"), [(1, 30), (2, 4), (3, 20), (5, 3), (10, 10), (20, 4)])
def test_with_repeated_trials_false_alarms_stay_under_the_stated_level(tasks, count):
    chance = random.Random(0)
    rates = [chance.uniform(0.3, 0.9) for _ in range(tasks)]
    assert sum(is_stopped(rates, rates, count, chance) for _ in range(200)) <= 0.05 * 200


@pytest.mark.parametrize(
    ("second", "expected"),
    [("new/b.jsonl", ["a.jsonl", "b.jsonl"]), ("new/a.jsonl", ["old/a.jsonl", "new/a.jsonl"])],
)
def test_files_go_by_their_names_where_those_differ(second, expected):
    sides = (transcripts(name, {"reward": 1}) for name in ("old/a.jsonl", second))
    assert whichspan("compare", *sides, "--json").json["sides"] == expected
