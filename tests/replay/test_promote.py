import json
import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.runs import make_run, tool, write_runs
from tests.support.tracing import execute

from .projects import EXAMPLES, QUOTES, app, edit, record, whichspan


def promote(trace, *options):
    outcome = whichspan("golden", "promote", trace, "--json", *options)
    assert outcome.status == 0, outcome.stderr
    return Path(outcome.json["file"])


def test_the_example_goes_from_a_wrong_total_to_a_green_test():
    shutil.copytree(
        EXAMPLES / "incident",
        ".",
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".whichspan", "sent.txt"),
    )
    assert "1200 EUR in rupees? Your total is 13.08 INR." in execute("python", "quotes.py").stdout
    sent = Path("sent.txt").read_text()
    trace = whichspan("find", "13.08", "--json").json[0]["trace_id"]
    assert whichspan("why", trace, "--json").json["suspects"][0]["name"] == "fx_rate"

    case = promote(trace, "--name", "euro-total").read_text()
    assert "example.com" not in case
    keys = yaml.safe_load(case)
    assert (keys["incident"]["bad_value"], keys["incident"]["diagnosis"], keys["live"]) == (
        0.0109,
        "",
        ["fx_rate"],
    )

    red = execute("pytest", "-q")
    assert "1 failed, 1 passed" in red.stdout
    assert "result of fx_rate is 0.0109" in red.stdout
    edit('Decimal("0.0109")', 'Decimal("91.8")', "quotes.py")
    assert "the step changed" in execute("whichspan", "replay", trace, "fx_rate").stdout
    assert "2 passed" in execute("pytest", "-q").stdout
    assert Path("sent.txt").read_text() == sent


DEFECTS = {
    "dropped_record": ["required_fields_present", "field_values_match", "evidence_order_match"],
    "wrong_number": ["field_values_match"],
    "swapped_order": ["evidence_order_match"],
    "averaged_confidence": ["confidence_rule_holds"],
    "none": [],
}


@pytest.mark.parametrize("mode", ["block", "mark"])
@pytest.mark.parametrize("defect", DEFECTS)
def test_each_defect_of_the_policy_report_is_rejected_by_its_contract(monkeypatch, defect, mode):
    shutil.copytree(
        EXAMPLES / "policy_report", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".whichspan")
    )
    monkeypatch.setenv("DEFECT", defect)
    monkeypatch.setenv("WHICHSPAN_ON_VIOLATION", mode)
    trace = record(lambda report: report.answer(report.QUESTION), module="policy_report")
    promote(trace, *["--good"] * (defect == "none"))

    (result,) = whichspan("golden", "--json").json
    named = [
        name
        for name in DEFECTS["dropped_record"] + ["confidence_rule_holds"]
        if name in json.dumps(result["failures"])
    ]
    assert named == DEFECTS[defect][: 1 if mode == "block" else None]
    assert whichspan("golden", "accept").status == (0 if defect == "none" else 1)
    monkeypatch.setenv("DEFECT", "none")
    assert whichspan("golden", "accept").status == 0


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--step", "fx_rate"],
        ["--value", "0.0109"],
        ["--value", "13.08"],
        ["--step", "fx_rate", "--expect", "91.8"],
    ],
)
def test_a_lone_run_gives_a_case_that_is_red_and_then_green(options):
    app(QUOTES)
    promote(record(lambda app: app.answer("1200 EUR")), *options)
    assert whichspan("golden").status == 1
    edit("0.0109", "91.8")
    assert whichspan("golden").status == 0


def test_an_expected_value_rejects_a_wrong_fix():
    app(QUOTES)
    promote(record(lambda app: app.answer("1200 EUR")), "--step", "fx_rate", "--expect", "91.8")
    edit("0.0109", "9.18")
    assert "expects 91.8" in whichspan("golden").stdout


def test_a_run_that_raised_is_red_and_then_green():
    app(QUOTES)
    promote(record(lambda app: app.answer("5 CHF")))
    assert "KeyError" in whichspan("golden").stdout
    edit('"USD"', '"CHF"')
    assert whichspan("golden").status == 0


def test_the_other_tools_are_frozen():
    app(QUOTES.replace("0.0109", "91.8").replace("amount * rate", "amount / rate"))
    promote(record(lambda app: app.answer("1200 EUR")), "--step", "compute_total")
    edit("return RATES[base]", "raise SystemError")
    edit("amount / rate", "amount * rate")
    assert whichspan("golden", "--json").json[0]["answers"] == ["Total: 110160.0 INR"]


def test_a_case_is_not_replaced_unasked_and_its_name_stays_in_the_folder():
    app(QUOTES)
    trace = record(lambda app: app.answer("1200 EUR"))
    assert promote(trace, "--name", "../up") == Path("golden/up.yaml")
    assert "--force" in whichspan("golden", "promote", trace, "--name", "up").stderr
    assert promote(trace, "--name", "up", "--force") == Path("golden/up.yaml")


def test_a_trace_that_was_never_redacted_gives_a_case_that_is():
    app(QUOTES, toml='[redact.paths]\nfx_rate = ["result.margin"]')
    function = {"code.function.name": "app.answer"}
    found = {"first_name": "Marisol", "token": "ghp_" + "a1B2" * 9, "margin": "wide-as-a-barn"}
    run = make_run(
        tool("fx_rate", {"base": "jo@example.com"}, found),
        tool("compute_total", {}, error="ValueError: no card 4242 4242 4242 4242"),
        name="answer",
        arguments={"question": "Marisol here, jo@example.com"},
        result="Bye Marisol",
        attributes=function,
    )
    file = write_runs(Path("theirs.jsonl"), [run])
    outcome = whichspan(
        "golden", "promote", run.trace_id, "--from", file, "--symptom", "jo@example.com wrote"
    )
    text = outcome.text + next(Path("golden").iterdir()).read_text()
    assert "Bye [name#" in text
    for secret in ("Marisol", "jo@", "ghp_", "4242", "barn"):
        assert secret not in text


def test_a_live_tool_with_a_redacted_input_is_given_a_test_value():
    app("""
        @whichspan.tool
        def tier(email):
            return "gold" if email.endswith("@example.com") and False else "none"

        @whichspan.run
        def greet(email):
            return tier(email)
    """)
    case = promote(record(lambda app: app.greet("jo@example.com")), "--step", "tier")
    assert "would run live on a placeholder" in whichspan("golden").stdout
    for old, new in (("# supply", "supply"), ("#   ", "  "), (": ...", ": test@example.com")):
        edit(old, new, case)
    assert 'result of tier is "none"' in whichspan("golden").stdout
    edit(" and False", "")
    assert whichspan("golden").status == 0


def test_the_turns_of_a_conversation_are_promoted_together():
    app("""
        TOPICS = []

        @whichspan.run(conversation="c-1")
        def chat(message):
            TOPICS.append(message)
            return TOPICS[0]
    """)
    trace = record(lambda app: app.chat("password"), lambda app: app.chat("invoice"))
    assert len(yaml.safe_load(promote(trace, "--turns").read_text())["turns"]) == 2
    assert whichspan("golden").status == 1
    edit("TOPICS[0]", "TOPICS[-1]")
    assert whichspan("golden").status == 0


def test_a_run_that_is_a_block_gives_a_case_for_its_step():
    app(
        QUOTES
        + "\ndef serve():\n    with whichspan.run('request'):\n        compute_total(5, fx_rate('EUR'))"
    )
    trace = record(lambda app: app.serve())
    assert "--step" in whichspan("golden", "promote", trace).stderr
    promote(trace, "--step", "fx_rate")
    assert whichspan("golden").status == 1
    edit("0.0109", "91.8")
    assert whichspan("golden").status == 0
