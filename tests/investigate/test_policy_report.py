import json
import runpy
from pathlib import Path

import pytest

import whichspan
from tests.support import cli
from tests.support.tracing import execute, stored_runs

EXAMPLE = Path(__file__).parents[2] / "examples" / "policy_report"
RIGHT = {"retention_days": 30, "export_approval": "video lead", "confidence": "low"}
# The symptom, the contracts that fail, and the first invalid artifact.
DEFECTS = {
    "dropped_record": (
        {"retention_days": "video lead", "export_approval": None},
        {"required_fields_present", "field_values_match", "evidence_order_match"},
        "filter_records",
    ),
    "wrong_number": ({"retention_days": 365}, {"field_values_match"}, "structure"),
    "swapped_order": (
        {"retention_days": "video lead", "export_approval": 30},
        {"evidence_order_match"},
        "structure",
    ),
    "averaged_confidence": ({"confidence": "high"}, {"confidence_rule_holds"}, "write_report"),
}


@pytest.fixture
def report(monkeypatch):
    example = runpy.run_path(str(EXAMPLE / "policy_report.py"))

    def report(defect):
        monkeypatch.setenv("DEFECT", defect)
        answer = example["answer"](example["QUESTION"])
        return {key: answer[key] for key in RIGHT}

    return report


def blamed(run):
    return [suspect["name"] for suspect in cli.whichspan("why", run.trace_id, "--json").json["suspects"]]


def test_marking_shows_exactly_each_defects_failures_and_why_names_the_first(report, monkeypatch):
    monkeypatch.setenv("WHICHSPAN_ON_VIOLATION", "mark")
    whichspan.instrument(EXAMPLE / "whichspan.toml")
    assert report("none") == RIGHT
    for defect, (symptom, _, _) in DEFECTS.items():
        assert report(defect) == RIGHT | symptom
    healthy, *faulty = stored_runs()
    assert not healthy.violations
    assert blamed(healthy) == []
    for run, (_, contracts, first) in zip(faulty, DEFECTS.values(), strict=True):
        assert {violation.rule for _, violation in run.violations} == contracts
        assert blamed(run) == [first]


@pytest.mark.parametrize("defect", DEFECTS)
def test_blocking_produces_no_wrong_report(report, defect):
    whichspan.instrument(EXAMPLE / "whichspan.toml")
    with pytest.raises(whichspan.ContractViolation):
        report(defect)
    assert blamed(stored_runs()[0]) == [DEFECTS[defect][2]]
    assert report("none") == RIGHT


@pytest.mark.parametrize("defect", DEFECTS)
def test_without_contracts_why_needs_only_some_good_runs_and_check_finds_the_same_failures(report, defect):
    whichspan.instrument({})
    for each in ["none"] * 5 + [defect]:
        report(each)
    _, contracts, first = DEFECTS[defect]
    assert blamed(stored_runs()[-1]) == [first]
    checked = cli.whichspan("check", "--policy", EXAMPLE / "whichspan.toml", "--json")
    assert {violation["rule"] for violation in checked.json} == contracts


def test_runs_as_a_script():
    script, policy = str(EXAMPLE / "policy_report.py"), str(EXAMPLE / "whichspan.toml")
    assert json.loads(execute("python", script, WHICHSPAN_POLICY=policy).stdout).items() >= RIGHT.items()
    stopped = execute("python", script, WHICHSPAN_POLICY=policy, DEFECT="wrong_number")
    assert (stopped.returncode, stopped.stdout) == (1, "")
    assert "No report: structure returned 365" in stopped.stderr
