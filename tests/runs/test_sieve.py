"""The index may only ever save work: whatever reading every run would find, it must find too."""

import json
import math

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from tests.support.runs import call, make_trace
from whichspan.errors import InputError
from whichspan.investigate import find_targets as targets
from whichspan.investigate.find import hits_in
from whichspan.runs.formats import otlp_protobuf
from whichspan.runs.local.segment import summarise, traces_holding
from whichspan.runs.numbers import numbers_in

numbers = st.one_of(
    st.integers(-(10**20), 10**20),
    st.integers(-2000, 2000),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(-5000, 5000, places=4).map(float),
)
spellings = st.sampled_from(["", ",", "e", "E", ".17g", ".6f", ",.2f", ".0f", ".2e"])
neighbours = st.text(' \n\t"\\,.-+:$£€é中_eEkg0159[(', max_size=3)
words = st.text("abEK09 _-.@/+'\"\\\néÉ中😀", min_size=1, max_size=8)
wrappings = st.sampled_from(
    [
        json.dumps,
        lambda value: json.dumps([7, value, 100], separators=(",", ":"), ensure_ascii=False),
        lambda value: json.dumps(json.dumps({"inner": value})),
        lambda value: value,
    ]
)


def passes(target, recorded):
    """Whether the run holds the target, and whether the sieve lets it through."""
    run = make_trace(call("execute_tool t", {"gen_ai.tool.call.result": recorded}))
    data = otlp_protobuf.write(run.spans)
    segment, vocabulary = summarise({1: data}, store=None)
    patterns = target.sieve(vocabulary) if target.sieve else {b"."}
    return any(hits_in(run, target)), bool(patterns and traces_holding(patterns, segment, data))


def assert_not_missed(target, recorded):
    is_there, is_let_through = passes(target, recorded)
    assume(is_there)
    assert is_let_through


@settings(max_examples=300)
@given(numbers, wrappings)
def test_a_number_is_never_missed(number, wrap):
    assert passes(targets.exactly(repr(number)), wrap(number)) == (True, True)
    assert passes(targets.between(repr(number), repr(number)), wrap(number)) == (True, True)


@settings(max_examples=400)
@example(0.0006, ".17g", "1", "", json.dumps)
@given(numbers, spellings, neighbours, neighbours, wrappings)
def test_a_number_in_text_is_never_missed(number, spelling, before, after, wrap):
    text = before + format(number, spelling) + after
    for _, read in numbers_in(text):
        assume(math.isfinite(read))
        for target in (
            targets.exactly(repr(read)),
            targets.near(repr(read), "0.01%"),
            targets.between(repr(read), None),
            targets.between(None, repr(read)),
        ):
            assert_not_missed(target, wrap(text))


@settings(max_examples=300)
@given(words, neighbours, neighbours, wrappings)
def test_text_is_never_missed(word, before, after, wrap):
    assume(word.strip())
    assert_not_missed(targets.containing(word.swapcase()), wrap(before + word + after))
    assert_not_missed(targets.exactly(word), wrap(before + word + after))


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from([*"ab-.?*+|()", "cd", r"\d", r"\.", "[a)]", "{0,2}", "(?i)", "(x|y)", r"\x61"]),
        max_size=6,
    ),
    st.text("abcdAB-x1.", max_size=8),
)
def test_a_pattern_is_never_missed(pieces, text):
    try:
        target = targets.matching("".join(pieces))
    except InputError:
        return
    is_there, is_let_through = passes(target, json.dumps(text))
    assert is_let_through or not is_there


@pytest.mark.parametrize(
    "target",
    [
        targets.exactly("0.0109"),
        targets.exactly("109"),
        targets.exactly("ORD-17"),
        targets.between("0.01", "0.02"),
        targets.between(None, "-1"),
        targets.near("95.5", "0.01"),
        targets.containing("euro"),
        targets.matching(r"ORD-1\d"),
    ],
)
def test_it_does_rule_spans_out(target):
    assert passes(target, '{"rate": 91.8, "id": "ab109e1f", "order": "ORD 27 USD"}') == (False, False)
