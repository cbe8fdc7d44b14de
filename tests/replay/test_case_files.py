from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whichspan.replay.yaml_files import parse_yaml, settled, to_yaml

from .projects import app, failures, golden, whichspan

ECHO = """
    import datetime, decimal

    @whichspan.run
    def echo(text: str = "", flag: bool = False, n: int = 0, x: float = 0,
             price: decimal.Decimal = 0, day: datetime.date = None, any=0):
        return repr(text or flag or n or x or price or day or any)
"""


@pytest.fixture(autouse=True)
def _echo():
    app(ECHO)


@pytest.mark.parametrize(
    ("typed", "received"),
    [
        ("text: no", "'no'"),
        ("text: 007", "'007'"),
        ("text: 1.10", "'1.10'"),
        ("text: 12:30", "'12:30'"),
        ("text: 1e3", "'1e3'"),
        ("text: 2026-03-01", "'2026-03-01'"),
        ("flag: Yes", "True"),
        ("n: 010", "10"),
        ("n: 1_000", "1000"),
        ("x: 1e-3", "0.001"),
        ("x: .5", "0.5"),
        ("price: 19.90", "Decimal('19.90')"),
        ("day: 2026-03-01", "datetime.date(2026, 3, 1)"),
        ("any: 007", "'007'"),
        ("any: +4915112", "'+4915112'"),
        ("any: [1, 1e-3, TRUE, ~, 'no', !!str 5]", "[1, 0.001, True, None, 'no', '5']"),
        ("any: {on: 1, 404: x}", "{'on': 1, '404': 'x'}"),
        ("any: [&a {k: 1}, {<<: *a, j: 2}]", "[{'k': 1}, {'k': 1, 'j': 2}]"),
    ],
)
def test_a_value_is_read_as_its_parameter_wants_it(typed, received):
    assert golden(f"case: 007\ninput:\n  {typed}", "--json").json[0]["answers"] == [received]


def test_text_in_an_assertion_is_as_it_was_typed():
    case = "case: a\ninput: {text: no 007 1.50 null}\nassert:\n  must_contain: [no, 007, 1.50, null]\n"
    assert failures(case) == ""
    assert 'contain "1.500"' in failures(case.replace("1.50,", "1.500,"))


BOMB = "case: a\ninput:\n  k0: &k0 [x, x]\n" + "".join(
    f"  k{n}: &k{n} [*k{n - 1}, *k{n - 1}]\n" for n in range(1, 60)
)
TOWER = "case: a\ninput:\n  k0: &k0 x\n" + "".join(f"  k{n}: &k{n} [*k{n - 1}]\n" for n in range(1, 2000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ": is empty"),
        ("just words", "should be a case"),
        ("input: {}", "the key 'case' is missing"),
        ("case: '...'", "case: should be a name"),
        (
            "case: a\nassert:\n  must_contian: x",
            "assert #1: unknown key 'must_contian'; did you mean 'must_contain'?",
        ),
        ("case: a\nassert:\n  max_words: many", "assert #1.max_words: expected a whole number"),
        ("case: a\nassert:\n  min: 1,000", "min = '1,000' should be a number"),
        ("case: a\nassert:\n  must_contain: #1 seller", "starts with #"),
        (
            "case: a\nassert:\n  must_contain:\n  - Total: 5",
            "assert #1.must_contain #1: expected text in quotes",
        ),
        ("case: a\nassert:\n  step: x", "asserts nothing"),
        ("case: a\nassert:\n  path: total\n  min: 1", "not a value path"),
        ("case: a\nassert:\n  equals: no", ':3: no could be text or a flag; write "no" or false'),
        ("case: a\ninput: {any: off}", ":2: off could be text or a flag"),
        ("case: a\ninput: {txt: x}", "input: echo has no parameter 'txt'; did you mean 'text'?"),
        ("case: a\nside_effects: {send_email: maybe}", "side_effects.*: expected true or false"),
        ("case: a\nrecorded: [{tool: x}]", "recorded #1: give it a result"),
        ("case: a\nassert:\n  max_words: 1\n  max_words: 2", ":4: the key 'max_words' is there twice"),
        ("case: a\ninput:\n\ttext: x", ":3: is not valid YAML"),
        ("case: a\ninput:\n\ttext: x", "does not allow tabs"),
        ("case: a\ninput: Total: 5", "in quotes"),
        ("case:\xa0a\ninput: 5", "no-break space"),
        (
            "case: a\ninput: !!python/object/apply:print [EXECUTED]",
            ":2: the tag !!python/object/apply:print is not allowed",
        ),
        ("case: a\ninput: &a [*a]", "*a refers to no anchor"),
        ("case: a\ninput: {{name}}", "a key must be text"),
        ("whichspan: 2\ncase: a\nnew_key: 1", "this is format 2"),
        pytest.param(BOMB, "once its aliases are written out", id="bomb"),
        pytest.param(TOWER, "nested more than", id="tower"),
        pytest.param("case: a\ninput: " + "[" * 5000, "nest", id="deep"),
    ],
)
def test_a_broken_case_gets_a_message_with_its_file_and_key(text, message):
    outcome = golden(text)
    assert outcome.status == 2
    assert "golden/case.yaml" in outcome.stderr
    assert message in outcome.stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    Path("a.yaml").write_text(
        "case: é\ninput: {text: é}\nassert: {must_contain: é}\n", encoding, newline="\r\n"
    )
    assert [(each["case"], each["passed"]) for each in whichspan("golden", "--json").json] == [("é", True)]


def test_a_file_may_hold_several_cases():
    assert len(golden("- case: a\n- case: b\n---\ncase: c\n---\n", "--json").json) == 3


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
tricky = st.sampled_from(
    ["no", "007", "1e3", "~", "", "1_0", "a\n...\n", " a\nb ", "<<", "+1", "a\x85b", "1."]
)
values = st.recursive(
    scalars | tricky, lambda inner: st.lists(inner) | st.dictionaries(st.text() | tricky, inner), max_leaves=8
)


@given(values)
def test_what_is_written_reads_back_the_same(value):
    (read,) = parse_yaml(to_yaml({"a": value}) + to_yaml({"b": 1}), "test")
    assert repr(settled(read)) == repr({"a": value, "b": 1})


def test_a_decimal_keeps_its_digits():
    assert str(settled(parse_yaml(to_yaml([Decimal("19.90")]), "test"), Decimal)[0][0]) == "19.90"
