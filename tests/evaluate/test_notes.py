import json
import random
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import whichspan
from tests.support.runs import make_run, store_runs, tool
from tests.support.tracing import program, write
from whichspan.evaluate.review import representative_sample
from whichspan.policy import schema
from whichspan.store.store import Store

NOTES = Path("whichspan-notes.jsonl")


def stored(count):
    runs = [make_run(tool("refund", {"amount": number}, "done")) for number in range(count)]
    store_runs(runs)
    return [run.trace_id for run in runs]


def said():
    return [
        (each.get("tag"), each.get("note"), each["by"]) for each in whichspan("tag", "list", "--json").json
    ]


def test_review_saves_each_answer_and_does_not_offer_a_run_twice():
    stored(5)
    keys = ["amount has taxes in it #bad_params@refund", "s", "#oops", "u", "m", "#9", "#1", "", "q"]
    session = whichspan("review", input="\n".join(keys))
    assert "Reviewed 3 runs" in session.stdout
    assert "no tag number 9" in session.stderr
    assert said() == [
        ("bad_params", None, "person"),
        (None, "amount has taxes in it", "person"),
        ("bad_params", None, "person"),
        (None, None, "person"),
    ]
    assert "1 of 2" in whichspan("review", input="").stdout


def test_the_sample_for_review_undoes_the_bias_of_a_sampled_store():
    runs = [make_run(name="kept") for _ in range(500)] + [
        make_run(name="usual", weight=9) for _ in range(500)
    ]
    assert 82 <= [run.name for run in representative_sample(runs, 100, (), seed=1)].count("usual") <= 96


def test_tags_can_be_added_renamed_merged_and_removed():
    first, second = stored(2)
    whichspan("tag", "add", first[:8], "bad_args", "slow", "--note", "₹\u2028 in the amount")
    whichspan("tag", "add", second, "bad_arguments", "--by", "model")
    assert whichspan("tag", "merge", "bad_args", "bad_arguments", "bad_params").status == 0
    assert whichspan("tag", "remove", first, "slow").status == 0
    assert set(said()) >= {("bad_params", None, "person"), ("bad_params", None, "model")}
    assert (None, "₹\u2028 in the amount", "person") in said()
    assert whichspan("tag", "list", "slow").status == whichspan("tag", "rename", "gone", "new").status == 1


def test_a_tagged_run_outlives_the_stores_limits_until_its_tag_goes():
    tagged, _ = stored(2)
    whichspan("tag", "add", tagged, "keep_me")

    def left_after_eviction():
        with Store(Path(".whichspan"), schema.Store(max_size="1KB", max_age="1ms")) as store:
            store.trim()
        return [run["trace_id"] for run in json.loads(whichspan("runs", "--all", "--json").stdout or "[]")]

    assert left_after_eviction() == [tagged]
    whichspan("tag", "remove", tagged)
    assert left_after_eviction() == []


def test_scripts_that_tag_at_the_same_time_lose_nothing():
    (run,) = stored(1)
    scripts = [subprocess.Popen([program("whichspan"), "tag", "add", run, f"tag{n}"]) for n in range(6)]
    assert [script.wait() for script in scripts] == [0] * 6
    assert len(said()) == 6


LINE = '{"format":1,"trace_id":"' + "a" * 32 + '","by":"person","tag":"slow"}'


def test_the_first_format_opens_however_an_editor_saved_it():
    NOTES.write_bytes(f"\ufeff{LINE}\r\n\r\n{LINE}\r\n".encode())
    assert said() == [("slow", None, "person")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("<<<<<<< HEAD", "line 2: a merge is unfinished"),
        (LINE[:-9], "line 2: "),
        (LINE.replace('"tag"', '"tga"'), "did you mean 'tag'"),
        (LINE.replace(":1,", ":2,"), "newer whichspan"),
    ],
)
def test_a_damaged_file_is_named_and_left_untouched(line, message):
    (run,) = stored(1)
    NOTES.write_text(f"{LINE}\n{line}\n")
    refused = whichspan("tag", "add", run, "new")
    assert (refused.status, message in refused.stderr, NOTES.read_text()) == (2, True, f"{LINE}\n{line}\n")


def test_a_rule_reports_its_agreement_and_replaces_only_its_own_tags():
    runs = stored(4)
    for run, tags in zip(runs, ([], ["large"], ["large"], ["large"]), strict=True):
        whichspan("tag", "add", run, *tags)
    for least, tagged, agreed in ((0, 4, 0.75), (3, 1, 0.5)):
        rule = f'[[tag]]\nname = "large"\ntool = "refund"\npath = "arguments.amount"\nmin = {least}'
        write({"whichspan.toml": rule})
        (summary,) = whichspan("tag", "rules", "--json").json
        assert (summary["tagged"], summary["agreement"]["agreed"]) == (tagged, agreed)
    assert (said().count(("large", None, "rule")), said().count(("large", None, "person"))) == (1, 3)


def teach(truths, texts):
    runs = [make_run(tool("refund", {}, text)) for text in texts]
    store_runs(runs)
    lines = (
        {"format": 1, "trace_id": run.trace_id, "by": "person", **({"tag": "declined"} if truth else {})}
        for run, truth in zip(runs, truths, strict=False)
    )
    NOTES.write_text("\n".join(map(json.dumps, lines)))
    return whichspan("tag", "train", "declined", "--json")


def test_a_classifier_learns_a_tag_and_gives_it_to_unread_runs():
    texts = [f"the bank {'declined' if n % 2 else 'accepted'} refund {n}" for n in range(30)]
    (summary,) = teach([n % 2 for n in range(20)], texts).json
    assert (summary["runs"], summary["tagged"], summary["agreement"]["agreed"]) == (10, 5, 1)
    assert said().count(("declined", None, "model")) == 5


def test_a_classifiers_agreement_is_on_runs_that_it_was_not_shown():
    chance = random.Random(0)
    noise = [" ".join(f"word{chance.randrange(150)}" for _ in range(20)) for _ in range(60)]
    (summary,) = teach([n % 2 for n in range(60)], noise).json
    assert summary["agreement"]["agreed"] < 0.75


def test_too_few_examples_are_refused():
    refused = teach([True, False], ["a", "b"])
    assert (refused.status, "needs 5 reviewed runs" in refused.stderr) == (2, True)


def test_review_takes_a_dotted_step_and_refuses_one_that_the_run_lacks():
    store_runs([make_run(tool("Writer.summarise"))])
    session = whichspan("review", input="#long@Writer.sumarise\n#long@Writer.summarise")
    assert "did you mean 'Writer.summarise'" in session.stderr
    assert [each.get("step") for each in whichspan("tag", "list", "--json").json] == ["Writer.summarise"]


def test_after_a_rename_a_rule_still_replaces_its_own_tags():
    stored(4)
    rule = '[[tag]]\nname = "{}"\ntool = "refund"\npath = "arguments.amount"\nmin = {}'
    write({"whichspan.toml": rule.format("big", 1)})
    whichspan("tag", "rules")
    whichspan("tag", "rename", "big", "large")
    write({"whichspan.toml": rule.format("large", 3)})
    whichspan("tag", "rules")
    assert said() == [("large", None, "rule")]
