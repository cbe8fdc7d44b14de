"""Hypothesis strategies for the values that tools take and return."""

import collections
import types

from hypothesis import strategies as st

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=30,
)

_any_text = st.text(st.characters() | st.characters(categories=["Cs"]))
_hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    _any_text,
    st.binary(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.uuids(),
    st.fractions(),
    st.complex_numbers(),
    st.builds(object),
)
any_values = st.recursive(
    _hashable | st.decimals() | st.just(len) | st.just(int),
    lambda inner: st.one_of(
        st.lists(inner),
        st.tuples(inner, inner),
        st.frozensets(_hashable),
        st.dictionaries(_hashable, inner),
        st.builds(collections.deque, st.lists(inner)),
        st.builds(types.SimpleNamespace, field=inner),
        st.builds(ValueError, inner),
    ),
    max_leaves=20,
)
