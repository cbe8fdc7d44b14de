import sys

import pytest

from tests.support.runs import make_run, step, tool
from tests.support.tracing import write
from whichspan import attributes as names
from whichspan.errors import InputError
from whichspan.investigate.check import Trial
from whichspan.policy import load_policy
from whichspan.values import markers
from whichspan.values.paths import MISSING


def outcome(contract, *calls):
    """The calls by how they came out, and the verdicts."""
    trial = Trial(load_policy({"contract": [{"tool": "t"} | contract]}))
    verdicts = list(trial.check(make_run(*calls)))
    return dict(+trial.calls), verdicts


def test_reports_each_broken_rule_with_its_place_and_value():
    calls, verdicts = outcome(
        {"path": "result[*]", "min": 1}, tool("t", {}, [5, 0.5, -2]), tool("t", {}, [7])
    )
    assert calls == {"violated": 1, "passed": 1}
    assert [(v.path, v.rule, v.value) for v in verdicts] == [
        ("result[1]", "min", 0.5),
        ("result[2]", "min", -2),
    ]


@pytest.mark.parametrize(
    ("contract", "result"),
    [
        ({"min": 1}, markers.mask("path")),
        ({"min": 1}, MISSING),
        ({"type": "string"}, markers.mask("path")),
        ({"matches": "^call"}, f"call {markers.pseudonym('phone', '0' * 12)}"),
        ({"path": "result[*]", "min": 1}, [5, markers.cut("9 more items")]),
    ],
)
def test_what_was_hidden_cut_or_not_recorded_neither_passes_nor_fails(contract, result):
    calls, verdicts = outcome(contract, tool("t", {}, result))
    assert calls == {"unknown": 1}
    assert all(verdict.rule in contract for verdict in verdicts)


def test_a_call_that_raised_has_arguments_to_check_but_no_result():
    failed = tool("t", {"n": 0}, error="ValueError: no")
    assert outcome({"min": 1}, failed)[0] == {}
    assert outcome({"path": "arguments.n", "min": 1}, failed)[0] == {"violated": 1}


def test_comes_from_sees_only_what_had_been_returned_when_the_call_began():
    contract = {"path": "arguments.id", "comes_from": "search:result[*].id"}
    search, use = tool("search", {}, [{"id": "a"}]), tool("t", {"id": "a"}, "ok")
    assert outcome(contract, search, use)[0] == {"passed": 1}
    assert outcome(contract, use, search)[0] == {"violated": 1}
    assert outcome(contract, tool("t", {"id": "a"}, "ok", search))[0] == {"violated": 1}
    assert outcome(contract, tool("search", {}, markers.mask("path")), use)[0] == {"unknown": 1}


def test_a_generators_items_are_checked_one_by_one():
    streamed = tool("t", {}, [5, 0], attributes={names.STREAMED: True})
    assert [verdict.value for verdict in outcome({"min": 1}, streamed)[1]] == [0]


def test_a_contract_may_name_a_method():
    method = step("write", {}, 0, attributes={names.FUNCTION: "app.agent.Writer.write"})
    assert outcome({"tool": "Writer.write", "min": 1}, method)[0] == {"violated": 1}
    assert outcome({"tool": "agent.*", "min": 1}, method)[0] == {}


def test_a_check_is_imported_from_the_policys_folder(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    policy = '[[contract]]\ntool = "t"\ncheck = "{}"\n'
    write(
        {
            "far/parity_checks.py": "def even(n): return n % 2 == 0",
            "far/p.toml": policy.format("parity_checks:even"),
        }
    )
    trial = Trial(load_policy("far/p.toml"))
    assert [verdict.value for verdict in trial.check(make_run(tool("t", {}, 2), tool("t", {}, 3)))] == [3]
    write({"far/p.toml": policy.format("parity_checks:odd")})
    with pytest.raises(InputError, match="cannot be imported"):
        Trial(load_policy("far/p.toml"))
