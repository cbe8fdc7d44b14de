"""Hypothesis strategies for awkward recorded values."""

from hypothesis import strategies as st

awkward_text = st.text(st.sampled_from("ab \"'\\\n\r\t\x00\x1b\x7f#[]*?.=é\u2028😀"), max_size=5)
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**70), 2**70),
    st.floats(allow_nan=False, allow_infinity=False),
    awkward_text,
    st.sampled_from(
        ["Error: x", "12", "-0.5", "1e5", "[1]", '{"a": 1}', "[redacted:path]", "[cut:2 more items]"]
    ),
)
recorded_values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(awkward_text | st.just("a"), inner, max_size=3)
    ),
    max_leaves=8,
)
