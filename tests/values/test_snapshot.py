import collections
import dataclasses
import datetime
import enum
import json
import pathlib
import sqlite3
import uuid
from decimal import Decimal
from typing import NamedTuple

import numpy
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.values import any_values, json_values
from whichspan.values import markers, plain
from whichspan.values.snapshot import decode, encode, snapshot


def strictly_parsed(data):
    return json.loads(data.decode(), parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def recorded(value):
    return strictly_parsed(snapshot(value))


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: int


@dataclasses.dataclass(slots=True)
class Account:
    owner: str
    pin: str = dataclasses.field(repr=False)


class Login(pydantic.BaseModel, extra="allow"):
    user: str
    word: pydantic.SecretStr
    hint: str = pydantic.Field(repr=False)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (float("nan"), "NaN"),
        ({"a": [None, float("-inf")]}, {"a": [None, "-Infinity"]}),
        ({"a": None, "b": float("nan")}, {"a": None, "b": "NaN"}),
        (Decimal("91.80"), 91.8),
        (Decimal("NaN"), "NaN"),
        (datetime.date(2026, 3, 1), "2026-03-01"),
        (datetime.datetime(2026, 3, 1, 9, 30, tzinfo=datetime.UTC), "2026-03-01T09:30:00+00:00"),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (b"caf\xc3\xa9 \xff", "café \\xff"),
        ({10, 9, "a"}, [9, 10, "a"]),
        (Colour.RED, "red"),
        (Point(1, 2), {"x": 1, "y": 2}),
        (pathlib.PurePosixPath("a/b"), "a/b"),
        (collections.Counter("aab"), {"a": 2, "b": 1}),
        (numpy.float32(0.0109), 0.0109),
        (numpy.int64(2**60), 2**60),
        (numpy.array([[1.5, numpy.nan]]), [[1.5, "NaN"]]),
        ({1: "a", None: "b", (1, 2): "c"}, {"1": "a", "null": "b", "[1, 2]": "c"}),
        ("half a pair: \ud83d", "half a pair: \\ud83d"),
        ("₹ प्रति यूरो", "₹ प्रति यूरो"),
    ],
)
def test_values_that_json_lacks_are_still_shown(value, expected):
    assert recorded(value) == expected


def test_fields_that_a_class_keeps_out_of_its_repr_are_masked():
    assert recorded(Account("shop", "4821")) == {"owner": "shop", "pin": "[redacted:field]"}
    assert recorded(Login(user="shop", word="swordfish", hint="a fish", plan="free")) == {
        "user": "shop",
        "word": "[redacted:secret]",
        "hint": "[redacted:field]",
        "plan": "free",
    }


def test_no_code_of_an_unknown_object_runs():
    called = []

    class Row:
        def __init__(self):
            self.total = 3
            self._session = "private"

        lazy = property(lambda self: called.append("property"))

        def __getattr__(self, name):
            called.append(name)
            raise AttributeError(name)

    for method in ("__repr__", "__str__", "__iter__", "__len__", "__eq__", "__bool__", "json"):
        setattr(Row, method, lambda *_, method=method: called.append(method))

    assert recorded([Row()]) == [{"total": 3}]
    assert called == []


def test_a_librarys_object_is_named_and_not_opened():
    connection = sqlite3.connect(":memory:")
    assert recorded({"db": connection}) == {"db": "[object:sqlite3.Connection]"}
    connection.close()


def test_an_iterator_is_not_consumed():
    numbers = iter([1, 2])
    snapshot(numbers)
    assert list(numbers) == [1, 2]


def test_a_cycle_is_marked():
    loop = {"name": "a"}
    loop["self"] = loop
    assert recorded(loop) == {"name": "a", "self": "[cut:cycle]"}


def doubled(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return value


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: doubled(40),
        lambda: nested(100_000),
        lambda: list(range(1_000_000)),
        lambda: range(10**12),
        lambda: ["x" * 1_000_000] * 100_000,
        lambda: {"text": "word " * 4_000_000},
        lambda: numpy.broadcast_to(1.0, (10**5, 10**5)),
    ],
)
def test_past_the_limits_a_value_is_cut_and_marked(make):
    data = snapshot(make())
    assert len(data) < plain.MAX_CHARACTERS * 1.1
    assert markers.holds_marker(strictly_parsed(data), markers.CUT)


@pytest.mark.parametrize("secret", ["4111 1111 1111 1111", "sk-" + "a1B2" * 10])
def test_the_hard_limit_leaves_no_half_secret(secret):
    for inside in (5, 10, len(secret) - 1):
        text = "word " * (plain.MAX_CHARACTERS // 5)
        assert secret[:4].encode() not in snapshot(text[: -inside - 1] + " " + secret + " end")


@given(any_values)
def test_any_value_becomes_valid_json(value):
    assert strictly_parsed(snapshot(value)) == decode(snapshot(value))


@given(json_values)
def test_json_data_is_recorded_exactly(value):
    assert recorded(value) == value


@given(st.recursive(st.none() | st.floats() | st.text(), lambda inner: st.dictionaries(st.text(), inner)))
def test_the_quick_path_and_the_walk_agree(value):
    assert snapshot(value) == encode(plain.Walk().plain(value))
