from pathlib import Path

from tests.support.cli import whichspan
from tests.support.runs import make_run, store_runs, tool
from whichspan.values import markers

POLICY = '[[contract]]\ntool = "fx_rate"\nmin = 1\nmax = 500\n'


def rates(*results, **more):
    runs = [make_run(tool("fx_rate", {}, result), **more) for result in results]
    store_runs(runs)
    return runs


def test_check_takes_what_learn_prints():
    rates(*[83.2, 94.6, 105.9] * 4, labels={"version": "v12"})
    [bad] = rates(0.0109, labels={"version": "v13"})
    Path("learned.toml").write_text(whichspan("learn", "--label", "version=v12").stdout)
    assert whichspan("check", "--policy", "learned.toml", "--label", "version=v12").status == 0
    checked = whichspan("check", "--policy", "learned.toml", "--json")
    assert checked.status == 1
    [violation] = checked.json
    ids = {"trace_id": bad.trace_id, "span_id": bad.tools[0].span_id}
    assert (
        violation.items()
        >= (ids | {"name": "fx_rate", "path": "result", "rule": "min", "value": 0.0109}).items()
    )


def test_learn_says_when_it_has_too_little_to_go_on():
    rates(83.2, 94.6)
    learned = whichspan("learn")
    assert (learned.status, learned.stdout) == (1, "")
    assert "fx_rate (2)" in learned.stderr


def test_check_counts_and_lists_the_unknown_apart():
    Path("whichspan.toml").write_text(POLICY)
    *_, hidden = rates(91.8, 0.0109, 900, markers.mask("path"))
    assert (
        "4 calls: 1 passed, 2 broke a contract (2 would be blocked), 1 unknown." in whichspan("check").stdout
    )
    assert [item["value"] for item in whichspan("check", "--json").json] == [900, 0.0109]
    assert [item["trace_id"] for item in whichspan("check", "--json", "--unknown").json] == [hidden.trace_id]
    alone = whichspan("check", hidden.trace_id, "--json")
    assert (alone.status, alone.json) == (0, [])
    assert "0 passed" in alone.stderr


def test_check_does_not_pass_when_it_checked_nothing():
    rates(91.8)
    assert whichspan("check").status == 2
    Path("whichspan.toml").write_text(POLICY.replace("fx_rate", "fx_rates"))
    checked = whichspan("check")
    assert checked.status == 1
    assert "No recorded call falls under these contracts" in checked.stdout


def test_with_no_contracts_in_the_policy_it_says_that_a_decorators_are_not_seen():
    outcome = whichspan("check")
    assert (outcome.status, "given to a decorator are not seen" in outcome.stderr) == (2, True)
