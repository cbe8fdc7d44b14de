"""Filters take a personal value as the user knows it, though the span holds a pseudonym."""

import pytest

import whichspan as library
from tests.support.cli import whichspan

CONVERSATIONS = [
    "ana@example.com",
    "chat:bob@example.com:7",
    "sk-proj-" + "a1B2c3D4e5F6g7H8i9J0" * 2,
    "sk-proj-" + "z1B2c3D4e5F6g7H8i9J0" * 2,
]


@pytest.fixture(autouse=True)
def _recorded(_isolated):
    library.instrument()
    for number, conversation in enumerate(CONVERSATIONS):
        labels = {"number": number, "customer_name": "Bo Li" if number else "Ana Lopez"}
        with library.run("chat", conversation=conversation, labels=labels):
            library.milestone("greeted", passed=number == 2)
    library.uninstrument()


def numbers(*options):
    return [run["labels"]["number"] for run in whichspan("runs", "--json", *options).json]


@pytest.mark.parametrize("source", [[], ["--from", "runs.jsonl"]])
def test_a_conversation_or_label_is_matched_through_its_pseudonym(source):
    whichspan("export", "--to", "runs.jsonl")
    assert "@example.com" not in whichspan("runs", "--json", *source).stdout
    assert numbers("--conversation", CONVERSATIONS[0], *source) == ["0"]
    assert numbers("--conversation", CONVERSATIONS[1], *source) == ["1"]
    assert numbers("--label", "customer_name=Ana Lopez", *source) == ["0"]
    assert numbers("--conversation", "eve@example.com", *source) == []


def test_purge_erases_the_conversation_that_is_named_and_no_other():
    assert whichspan("purge", "--conversation", CONVERSATIONS[0], "--yes").status == 0
    assert numbers() == ["3", "2", "1"]


def test_masked_conversations_are_not_taken_for_one():
    assert whichspan("purge", "--conversation", CONVERSATIONS[2], "--yes").status == 1
    assert whichspan("funnel", "--conversations", "--json").json["runs"] == 4


@pytest.mark.parametrize("command", ["runs", "purge"])
def test_under_another_key_it_says_why_nothing_matched(command, monkeypatch):
    monkeypatch.setenv("WHICHSPAN_HASH_KEY", "another-key-0123456789abcdef")
    assert "different hash key" in whichspan(command, "--conversation", CONVERSATIONS[0]).stderr
    assert "hash key" not in whichspan(command, "--label", "number=nine").stderr
