import pytest

from tests.support.cli import whichspan
from tests.support.runs import make_run, store_runs, tool, write_runs

EUROS = (3, 6, 9, 12, 15, 18)


def demo(*options):
    return {
        int(number): trace for number, trace in whichspan("demo", "--json", *options).json["traced"].items()
    }


def suspects(*arguments):
    return [suspect["name"] for suspect in whichspan("why", *arguments, "--json").json["suspects"]]


def flat(text):
    return " ".join(text.split())


def test_why_blames_fx_rate_in_each_euro_run_and_nothing_in_the_others():
    traces = demo()
    assert {n: suspects(trace[:12]) for n, trace in traces.items()} == {
        n: ["fx_rate"] if n in EUROS else [] for n in range(20)
    }
    wrong, healthy = whichspan("why", traces[3]), whichspan("why", traces[4])
    assert wrong.status == 0
    assert "fx_rate returned 0.0109; in 14 other calls it lies between 83.2 and 105.9" in flat(wrong.stdout)
    assert "Compared with 19 other runs" in wrong.stderr
    assert healthy.status == 1
    assert "nothing stands out" in healthy.stdout


def test_why_walks_back_from_a_given_value():
    trace = demo()[3]
    answer = whichspan("why", trace, "13.08", "--json").json
    assert [hop["name"] for hop in answer["chain"]] == ["quote", "summarise", "compute_total", "fx_rate"]
    assert answer["suspects"][0].keys() >= {"span_id", "name", "path", "reason"}
    absent = whichspan("why", trace, "-77.5")
    assert (absent.status, absent.stdout) == (1, "No recorded value of this run holds -77.5.\n")


def test_why_narrows_a_hidden_rate_to_two_steps_and_says_why_it_stops_there():
    traces = demo("--redact")
    assert suspects(traces[3]) == ["fx_rate", "compute_total"]
    assert "cannot be narrowed further, because what passed between them was hidden" in flat(
        whichspan("why", traces[3]).stdout
    )
    assert suspects(traces[4]) == []


@pytest.mark.parametrize("value", [(), ("13.08",)])
def test_why_says_that_the_cause_was_not_recorded_when_only_the_answer_was(value):
    trace = demo("--detail", "final")[3]
    assert "The cause was not recorded" in whichspan("why", trace, *value).stdout
    assert suspects(trace, *value) == ["quote"]


def test_why_takes_its_good_runs_from_another_source_or_by_label(tmp_path):
    good = [make_run(tool("rate", {}, 80 + n), name="old", labels={"v": "1"}) for n in range(20)]
    bad = [make_run(tool("rate", {}, 0.0109)) for _ in range(5)]
    store_runs(bad)
    assert suspects(bad[0].trace_id) == []
    assert suspects(bad[0].trace_id, "--baseline", write_runs(tmp_path / "good.jsonl", good)) == ["rate"]
    store_runs(good)
    assert "20 other runs" in whichspan("why", bad[0].trace_id, "--label", "v=1").stderr


def test_diff_shows_where_two_runs_part(tmp_path):
    a, b = (make_run(tool("rate", {"base": "EUR"}, r), tool("use", {"r": r}, "ok")) for r in (91.8, 0.0109))
    store_runs([a])
    command = "diff", a.trace_id, b.trace_id, "--b-from", write_runs(tmp_path / "b.jsonl", [b])
    assert "They first part at rate: same input, new output. result A 91.8 B 0.0109" in flat(
        whichspan(*command).stdout
    )
    assert [step["change"] for step in whichspan(*command, "--json").json["steps"]] == [
        "same",
        "output",
        "input",
    ]
    assert "The runs are the same." in whichspan("diff", a.trace_id, a.trace_id).stdout


def test_recorded_text_stays_text():
    evil = "\x1b[2J\nforged line"
    good = [make_run(tool(evil, {}, {evil: n}), tool("use", {evil: n}, 1), name=evil) for n in range(20, 40)]
    bad = make_run(tool(evil, {}, {evil: evil}), tool("use", {evil: evil}, error=f"E: {evil}"), name=evil)
    store_runs([*good, bad])
    for outcome in (whichspan("why", bad.trace_id), whichspan("diff", good[0].trace_id, bad.trace_id)):
        assert "forged line" in flat(outcome.stdout)
        assert "\x1b" not in outcome.text
        assert "\nforged" not in outcome.text
