import json
import random
import string

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.redaction.planting import FRAGMENTS, jumble, planted
from tests.support.redaction import STANDARD, Run, redactor
from whichspan.redaction import personal, rules
from whichspan.redaction.fields import HINTS, QUALIFIERS
from whichspan.values.snapshot import snapshot

FIELDS = STANDARD.rules.fields
near_misses = st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


@settings(max_examples=400)
@given(planted())
def test_a_planted_secret_is_gone_and_the_rest_is_json(case):
    value, secret = case
    assert secret not in json.dumps(Run()(value), ensure_ascii=False)


def assert_settled(value):
    once = Run().inner.json(snapshot(value))
    assert Run().inner.json(once).decode() == once.decode()


@settings(max_examples=300)
@given(planted())
def test_redacting_a_planted_secret_again_changes_nothing(case):
    assert_settled(case[0])


def test_redacting_near_misses_again_changes_nothing():
    chance = random.Random(0)
    for _ in range(1000):
        assert_settled(jumble(chance))


def test_the_quick_scans_miss_nothing_that_a_full_look_finds():
    chance, thorough = random.Random(0), redactor()
    every_shape = list(range(len(thorough.rules._shapes)))
    thorough.rules._triggered = thorough.rules.suspect = lambda _data: every_shape
    for trace_id in range(1, 5000):
        earlier, data = snapshot({"token": jumble(chance), "last_name": "Quill"}), snapshot(jumble(chance))
        quick, full = STANDARD.for_run(-trace_id), thorough.for_run(trace_id)
        assert (quick.json(earlier), quick.json(data)) == (full.json(earlier), full.json(data))


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(["db", "user", "my", "x"]), max_size=2),
    st.sampled_from(sorted(FIELDS.phrases)),
    st.sampled_from(["", "s"]),
    st.lists(st.sampled_from([*sorted(QUALIFIERS), "1", "02"]), max_size=2),
    st.sampled_from(["_", "-", ".", " ", ""]),
    st.sampled_from([str.lower, str.upper, str.title]),
)
def test_the_quick_scan_sees_every_spelling_of_a_sensitive_key(before, phrase, plural, after, gap, case):
    key = gap.join(map(case, [*before, *(phrase + plural).split("_"), *after]))
    if FIELDS[key] and FIELDS[key] not in HINTS:
        assert STANDARD.rules.suspect(snapshot({key: 1}))
        assert STANDARD.rules.suspect(snapshot(json.dumps({key: 1}, indent=1)))


@given(st.text(string.printable + "é李\ud800\0", max_size=60) | near_misses)
def test_any_text_can_be_redacted_and_searched_for(text):
    run = Run()
    assert isinstance(run.inner.text(text), str)
    for key in ("password", *personal.KINDS, "first_name"):
        run({key: text})
    assert isinstance(run.inner.text(text), str)
    assert all("#" in pseudonym for pseudonym in STANDARD.pseudonyms(text))


def test_the_private_method_of_re2_that_scans_has_not_moved():
    scan = rules._scanner(["a+b", "c"])
    assert (scan(b"xyz"), sorted(scan(b"c aab"))) == ([], [0, 1])
