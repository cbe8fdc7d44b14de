import pytest

from whichspan.replay.comparison import Comparison
from whichspan.replay.drift import callouts, diff_lines

JO, AL = "[email#aaaaaaaaaaaa]", "[email#bbbbbbbbbbbb]"


@pytest.mark.parametrize(
    ("before", "after", "agrees"),
    [
        (f"To {JO}.", "To jo@example.com.", True),
        (f"To {JO}.", f"To {AL}.", False),
        (f"To {JO}.", f"Cc {JO}.", False),
        (f"{JO} to {AL}", f"{AL} to {JO}", False),
        ("[redacted:path]", {"any": "thing"}, True),
        ("Once upon[cut:9 more bytes]", "Once upon a time", True),
        ("Once upon[cut:9 more bytes]", "Twice upon a time", False),
        ([1, "[cut:2 more items]"], [1, 2, 3], True),
        ([1, "[cut:2 more items]"], [2, 2, 3], False),
        ({"a": 1, "[cut:1 more keys]": None}, {"a": 1, "b": 2}, True),
        ({JO: 1}, {"jo@example.com": 1}, True),
        ({JO: 1}, {"jo@example.com": 2}, False),
        ({"a": 1}, {"b": 1}, False),
    ],
)
def test_a_hidden_part_agrees_with_anything_but_another_person(before, after, agrees):
    comparison = Comparison()
    assert (comparison.differences(before, after) == []) is agrees
    assert comparison.unseen or not agrees


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("Drafts are kept for 30 days.", "We keep drafts for 30 days.", []),
        ("It costs 1,200.50 INR.", "It costs 1200.5 INR.", []),
        ("- a cat\n- a dog", "* a cat\n* a dog\n* an eel", []),
        ("It usually works.", "Usually it works.", []),
        ("Drafts are kept for 30 days.", "Drafts are kept for some days.", [("lost content", "30")]),
        (
            "Order A-17 ships.",
            "Order ships, but it depends.",
            [("lost content", "17"), ("new hedge", '"it depends"')],
        ),
        (
            "1. Pack\n2. Ship",
            "Pack, ship",
            [("format drift", "numbered items: 2 before, none now (a list was flattened)")],
        ),
        ("Hi", "Hi. I can\u2019t help with that.", [("new refusal", '"i can\'t help"')]),
        (
            {"a": {"b": True}, "c": True},
            {"c": None},
            [("lost content", "result.a is gone"), ("lost content", "result.c is null")],
        ),
        ({"n": 5}, {"n": "5"}, [("format drift", "result.n was number, now string")]),
    ],
)
def test_only_drift_that_matters_is_called_out(before, after, expected):
    assert [(each.kind, each.detail) for each in callouts(before, after)] == expected


def test_a_change_far_into_a_long_answer_is_in_the_diff():
    lines = [f"line {n}" for n in range(9000)]
    assert "+ new" in diff_lines("\n".join(lines), "\n".join([*lines[:8000], "new", *lines[8000:]]))


def test_a_change_deep_in_a_paragraph_is_in_the_diff():
    padding = "This goes on and on. " * 50
    assert "+ It is late." in diff_lines(f"{padding}It is due.", f"{padding}It is late.")


def test_a_text_with_many_masks_is_compared_to_its_end():
    before = "key [redacted:api_key] for " * 5000 + JO
    clear = before.replace("[redacted:api_key]", "abc")
    assert Comparison().differences(before, clear) == []
    assert Comparison().differences(before, clear.replace(JO, AL))
