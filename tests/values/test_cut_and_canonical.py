import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.values import json_values
from whichspan.values import markers
from whichspan.values.canonical import canonical_text
from whichspan.values.cut import cut_json, cut_text
from whichspan.values.snapshot import encode


@given(st.lists(json_values, max_size=20) | json_values | st.text(min_size=100), st.integers(16, 400))
def test_a_cut_value_fits_parses_and_says_so(value, limit):
    data = encode(value)
    shorter = cut_json(data, limit)
    assert len(shorter) <= limit
    assert shorter == data or markers.holds_marker(json.loads(shorter), markers.CUT)


def test_a_total_after_a_long_list_survives():
    shorter = json.loads(cut_json(encode({"items": list(range(10_000)), "total": 91.8}), 300))
    assert shorter["total"] == 91.8
    assert shorter["items"][:3] == [0, 1, 2]


@given(st.text(min_size=30), st.integers(16, 100))
def test_cut_text_fits(text, limit):
    assert len(cut_text(text, limit).encode()) <= limit


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0109, "0.0109"),
        (5000.0, "5000"),
        (-0.0, "0"),
        (1e-05, "0.00001"),
        (1e-7, "1e-7"),
        (1e20, "100000000000000000000"),
        (1.5e21, "1.5e+21"),
        (2**70, "1180591620717411303424"),
        (True, "true"),
        (None, "null"),
    ],
)
def test_a_scalar_has_one_spelling(value, text):
    assert canonical_text(value) == text
