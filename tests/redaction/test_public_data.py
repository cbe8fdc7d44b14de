"""Measurements on public data. ``pytest -s`` prints the figures."""

import json
import re
from collections import Counter

import pytest

from tests.support.redaction import Run, redact
from whichspan.values.paths import leaves

PERSONAL_PATH = re.compile(r"\.(first_name|last_name|dob|email|address1|address2|city|zip)$")


@pytest.fixture(scope="module")
def sentences(data):
    return json.loads((data / "pii-presidio" / "synth_dataset_v2.subset.json").read_bytes())


@pytest.fixture(scope="module")
def conversations(data):
    """Each conversation as (recorded, redacted) messages, redacted in order within one run."""
    recordings = json.loads((data / "tau-bench" / "gpt-4o-airline.json").read_bytes())
    return [
        [(message, run(message)) for message in recording["traj"]]
        for recording in recordings
        for run in [Run()]
    ]


def test_cards_ssns_and_ibans_are_hidden(sentences):
    hidden = [
        span["entity_value"] not in redact(sentence["full_text"])
        for sentence in sentences
        for span in sentence["spans"]
        if span["entity_type"] in ("CREDIT_CARD", "US_SSN", "IBAN_CODE")
    ]
    print(f"\n{sum(hidden)} of {len(hidden)} cards, SSNs and IBANs hidden")
    assert len(hidden) == 142
    assert sum(hidden) >= 0.99 * len(hidden)


def test_sentences_with_nothing_to_hide_are_untouched(sentences):
    clean = [sentence["full_text"] for sentence in sentences if not sentence["spans"]]
    assert len(clean) > 50
    assert [text for text in clean if redact(text) != text] == []


def test_personal_fields_of_tool_results_are_hidden_and_other_values_are_not(conversations):
    counts = Counter()
    for conversation in conversations:
        for recorded, redacted in conversation:
            if recorded["role"] == "tool":
                pairs = zip(leaves("", recorded["content"]), leaves("", redacted["content"]), strict=True)
                for (path, before), (_, after) in pairs:
                    counts[bool(PERSONAL_PATH.search(path)), before != after] += 1
    others = counts[False, True] + counts[False, False]
    print(f"\n{counts[True, True]} personal fields hidden; {counts[False, True]} of {others} others touched")
    assert counts[True, True] > 1000
    assert counts[True, False] == 0
    assert counts[False, True] <= 0.001 * others


def test_redacting_the_messages_again_changes_nothing(conversations):
    for conversation in conversations:
        redacted = [message for _, message in conversation]
        assert redact(redacted) == redacted


def test_what_a_tool_identified_is_hidden_in_later_messages(conversations):
    repeated, left = Counter(), Counter()
    for conversation in conversations:
        known = set()
        for recorded, redacted in conversation:
            if recorded["role"] == "tool":
                fields = (
                    (PERSONAL_PATH.search(path), value) for path, value in leaves("", recorded["content"])
                )
                known |= {(field[1], value) for field, value in fields if field and field[1] != "city"}
                continue
            for field, value in known:
                word = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)")
                for count, message in ((repeated, recorded), (left, redacted)):
                    count[field] += sum(len(word.findall(str(text))) for _, text in leaves("", message))
    print(f"\nrepeated in later messages: {dict(repeated)}; left: {dict(+left)}")
    assert repeated["dob"] > 100
    assert repeated["first_name"] > 100
    assert +left == Counter()
